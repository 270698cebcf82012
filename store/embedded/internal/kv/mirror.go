package kv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// A mirror is tried mirrorTries times, mirrorPause apart, while the DB's files keep changing.
	mirrorTries = 200
	mirrorPause = 20 * time.Millisecond
	// logBlock is the size of the blocks in which Pebble frames its logs.
	logBlock = 32 << 10
)

var errMoved = errors.New("its files changed each time that they were read")

// A Mirror is a private copy of a DB as a crash would have left it, made without the lock and
// without writing to the DB's directory. To read it, give [Open] its Dir, with itself as the FS.
//
// Only the logs and the small files are copied. A table never changes, so the mirror keeps it open
// instead, which outlasts its deletion, and has an empty file of the same name in its place.
type Mirror struct {
	vfs.FS
	// Dir is a temporary folder, which Close removes.
	Dir  string
	held map[string]vfs.File // the DB's files, by name
}

// NewMirror mirrors the DB in dir, which another process may be writing to. The mirror has every
// write that had returned, and been synced, before the call.
func NewMirror(ctx context.Context, dir string) (*Mirror, error) {
	for try := 1; ; try++ {
		private, err := os.MkdirTemp("", "winnow-mirror-")
		if err != nil {
			return nil, err
		}
		m := &Mirror{FS: vfs.Default, Dir: private, held: map[string]vfs.File{}}
		if err = m.fill(dir); err == nil {
			return m, nil
		}
		if err = errors.Join(err, m.Close()); !errors.Is(err, errMoved) || try == mirrorTries {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(mirrorPause):
		}
	}
}

// fill returns errMoved if the DB has changed in a way that could make the mirror inconsistent.
func (m *Mirror) fill(dir string) error {
	before, err := readOutline(dir)
	if err != nil {
		return err
	}
	if err := m.hold(dir); err != nil {
		return err
	}
	// If the manifest has not grown meanwhile, every table and log that it needs is held.
	if after, err := readOutline(dir); err != nil {
		return err
	} else if !maps.Equal(before, after) {
		return errMoved
	}
	for name := range m.held {
		if err := m.copyIn(name, before[name]); err != nil {
			return fmt.Errorf("copy %s: %w", name, err)
		}
	}
	// Pebble renames a spent log and then writes over it, so one that kept its name was read intact.
	after, err := readOutline(dir)
	for name := range before {
		if _, kept := after[name]; err == nil && isLog(name) && !kept {
			return errMoved
		}
	}
	return err
}

// mirrored reports whether a mirror needs the named file. It must leave out the lock, which a
// process loses as soon as it closes any handle to that file.
func mirrored(name string) bool {
	passing := strings.HasSuffix(name, ".new") || strings.HasSuffix(name, ".dbtmp") || strings.HasPrefix(name, snapshotPrefix)
	return name == incompleteNote || ownFile.MatchString(name) && name != "LOCK" && !passing
}

// readOutline returns the names of a DB's files other than tables, with the size of each manifest.
func readOutline(dir string) (map[string]int64, error) {
	names, err := vfs.Default.List(dir)
	if err != nil {
		return nil, err
	}
	outline := map[string]int64{}
	for _, name := range names {
		switch {
		case !mirrored(name) || isTable(name):
		case isManifest(name):
			info, err := os.Stat(filepath.Join(dir, name))
			if errors.Is(err, fs.ErrNotExist) {
				return nil, errMoved
			} else if err != nil {
				return nil, err
			}
			outline[name] = info.Size()
		default:
			outline[name] = 0
		}
	}
	return outline, nil
}

// hold opens the DB's files, but for those that are deleted first.
func (m *Mirror) hold(dir string) error {
	names, err := m.List(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !mirrored(name) {
			continue
		}
		switch f, err := m.FS.Open(filepath.Join(dir, name)); {
		case err == nil:
			m.held[name] = f
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
	return nil
}

// copyIn gives the mirror its own version of a held file. Of a manifest it takes manifestSize bytes.
func (m *Mirror) copyIn(name string, manifestSize int64) (err error) {
	to, err := os.Create(filepath.Join(m.Dir, name))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, to.Close()) }()
	switch from := m.held[name]; {
	case isTable(name):
	case isLog(name):
		err = copyBackwards(to, from)
	case isManifest(name):
		_, err = io.CopyN(to, from, manifestSize)
	default:
		_, err = io.Copy(to, from)
	}
	return err
}

// copyBackwards copies a log from its last block to its first. Going forwards, it could be overtaken
// by the writer of a reused log, and leave a gap before later records, which Pebble takes for damage.
func copyBackwards(to io.WriterAt, from vfs.File) error {
	info, err := from.Stat()
	if err != nil {
		return err
	}
	block := make([]byte, logBlock)
	for offset := info.Size() / logBlock * logBlock; offset >= 0; offset -= logBlock {
		n, err := from.ReadAt(block, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if _, err := to.WriteAt(block[:n], offset); err != nil {
			return err
		}
	}
	return nil
}

// table returns the held table that a path stands for, or nil.
func (m *Mirror) table(path string) vfs.File {
	if !isTable(path) {
		return nil
	}
	return m.held[filepath.Base(path)]
}

// Open implements [vfs.FS].
func (m *Mirror) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	if table := m.table(path); table != nil {
		return lentFile{table}, nil
	}
	return m.FS.Open(path, opts...)
}

// Stat implements [vfs.FS].
func (m *Mirror) Stat(path string) (vfs.FileInfo, error) {
	if table := m.table(path); table != nil {
		return table.Stat()
	}
	return m.FS.Stat(path)
}

// Close lets go of the DB's files and removes the mirror's own.
func (m *Mirror) Close() error {
	err := os.RemoveAll(m.Dir)
	for _, f := range m.held {
		err = errors.Join(err, f.Close())
	}
	return err
}

// A lentFile stays open when its borrower closes it. Tables are read by offset, so borrowers can share one.
type lentFile struct{ vfs.File }

func (lentFile) Close() error { return nil }
