package exposure

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	suffix  = ".jsonl"
	maxLine = 64 << 20

	// A file's name is prefix, the hour in UTC, a dash, random letters and suffix.
	prefix     = "exposures-"
	hourLayout = "20060102T15"
)

// Files returns a sink that writes JSON Lines in dir, creating it. Each process
// starts a file of its own every hour, so replicas may share the folder.
func Files(dir string) (Sink, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("exposure log: %w", err)
	}
	return &files{dir: dir}, nil
}

type files struct {
	dir  string
	file *os.File
	hour string
}

func (f *files) Write(_ context.Context, lines []Line) (err error) {
	if hour := time.Now().UTC().Format(hourLayout); hour != f.hour || f.file == nil {
		if err := f.Close(); err != nil {
			return err
		}
		name := filepath.Join(f.dir, prefix+hour+"-"+strings.ToLower(rand.Text()[:8])+suffix)
		if f.file, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o640); err != nil {
			return err
		}
		f.hour = hour
	}
	var text []byte
	for _, line := range lines {
		text = append(append(text, line.JSON...), '\n')
	}
	end, err := f.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if _, err = f.file.Write(text); err != nil && f.file.Truncate(end) != nil {
		err = errors.Join(err, f.Close()) // a torn line may only ever be a file's last
	}
	return err
}

func (f *files) Close() error {
	file := f.file
	if f.file = nil; file == nil {
		return nil
	}
	return errors.Join(file.Sync(), file.Close())
}

// Read yields the records of a file, or of every .jsonl file in a folder, in no
// particular order. A last line that a crash cut short is passed over.
func Read(path string) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		paths, err := logsAt(path)
		for i := 0; err == nil && i < len(paths); i++ {
			err = readFile(paths[i], yield)
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

var errStopped = errors.New("the reader stopped")

func logsAt(path string) (paths []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix) {
			paths = append(paths, filepath.Join(path, entry.Name()))
		}
	}
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s holds no %s file", path, suffix)
	}
	return paths, err
}

func readFile(path string, yield func(*Record, error) bool) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	lines, unended := bufio.NewScanner(f), false
	lines.Buffer(nil, maxLine)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		unended = atEOF && !bytes.Contains(data, []byte{'\n'})
		return bufio.ScanLines(data, atEOF)
	})
	n := 1
	for ; lines.Scan(); n++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
		if unended {
			line = bytes.TrimRight(line, "\x00") // A power cut can leave zeros where the end was to be.
		}
		switch r, err := ParseRecord(line); {
		case len(line) == 0, errors.Is(err, errCutShort) && unended && line[0] == '{':
		case err != nil:
			return fmt.Errorf("%s:%d: %w", path, n, err)
		case !yield(r, nil):
			return errStopped
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s:%d: %w", path, n, err)
	}
	return nil
}
