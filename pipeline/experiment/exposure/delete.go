package exposure

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/bytedance/sonic"
)

// Flush returns once the records that were waiting when it was called have left the buffer.
func (l *Log) Flush(ctx context.Context) error {
	l.mu.Lock()
	goal := l.drained + len(l.waiting)
	l.mu.Unlock()
	for {
		l.mu.Lock()
		drained := l.drained
		l.mu.Unlock()
		if drained >= goal {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%d exposures are still waiting to be written: %w", goal-drained, ctx.Err())
		case <-time.After(writeEvery / 10):
		}
	}
}

// Delete removes from the files in a folder, which need not exist, each record that is not later
// than what until returns for its user. With the zero time, the user's records stay.
// It overwrites their lines with spaces, so other processes can go on appending to the files.
func Delete(ctx context.Context, dir string, until func(user string) time.Time) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix) && ctx.Err() == nil {
			err = errors.Join(err, blankLines(filepath.Join(dir, entry.Name()), until))
		}
	}
	return errors.Join(err, ctx.Err())
}

func blankLines(path string, until func(user string) time.Time) (err error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // It has just expired.
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	lines, offset, changed := bufio.NewReaderSize(f, 1<<20), int64(0), false
	for more := true; more; {
		line, err := lines.ReadBytes('\n')
		if more = err == nil; !more && !errors.Is(err, io.EOF) {
			return err
		}
		if last := until(field(line, "user")); !last.IsZero() && !timeOf(line).After(last) {
			blank := bytes.Repeat([]byte{' '}, len(bytes.TrimRight(line, "\r\n")))
			if _, err := f.WriteAt(blank, offset); err != nil {
				return err
			}
			changed = true
		}
		offset += int64(len(line))
	}
	if !changed {
		return nil
	}
	return f.Sync()
}

// field returns a field of a record that is text, or "". It reads no further than that field,
// which is quick, and works for a line that a crash cut short.
func field(line []byte, name string) string {
	node, err := sonic.Get(bytes.TrimPrefix(line, []byte("\uFEFF")), name)
	if err != nil {
		return ""
	}
	text, _ := node.StrictString()
	return text
}

// timeOf returns the time of a record to the millisecond, or the zero time if it has none.
func timeOf(line []byte) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, field(line, "time"))
	return at.Truncate(time.Millisecond)
}
