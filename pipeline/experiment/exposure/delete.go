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
	"slices"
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

// DeleteUsers removes the records of some users from the files in a folder, which need not exist.
// It overwrites their lines with spaces, so other processes can go on appending to the files.
func DeleteUsers(ctx context.Context, dir string, users []string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix) && ctx.Err() == nil {
			err = errors.Join(err, blankLines(filepath.Join(dir, entry.Name()), users))
		}
	}
	return errors.Join(err, ctx.Err())
}

func blankLines(path string, users []string) (err error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	lines, offset, changed := bufio.NewReaderSize(f, 1<<20), int64(0), false
	for more := true; more; {
		line, err := lines.ReadBytes('\n')
		if more = err == nil; !more && !errors.Is(err, io.EOF) {
			return err
		}
		if slices.Contains(users, userOf(line)) {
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

// userOf returns the user of a record, or "". It reads no further than that field, which is
// quick, and works for a line that a crash cut short.
func userOf(line []byte) string {
	node, err := sonic.Get(bytes.TrimPrefix(line, []byte("\uFEFF")), "user")
	if err != nil {
		return ""
	}
	user, _ := node.StrictString() // Anything but text is no user.
	return user
}
