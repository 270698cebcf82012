package kv

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// snapshotPrefix begins the name of a folder of hard links, which keeps the tables of one moment
// from being deleted while a backup reads them.
const snapshotPrefix = "winnow-snapshot-"

// Exists reports whether dir holds a DB.
func Exists(files vfs.FS, dir string) (bool, error) {
	names, err := files.List(dir)
	return slices.ContainsFunc(names, ownFile.MatchString), err
}

// Backup writes a gzipped tar archive of the DB as it is at one moment, and of the other files in
// its directory. It checks every table first, so that a damaged DB never gives a backup.
func (s *DB) Backup(ctx context.Context, to io.Writer) (err error) {
	snapshot := s.FS.PathJoin(s.dir, snapshotPrefix+rand.Text())
	defer func() {
		// A stalled disk would hold this up. The next Open removes what is left.
		if !errors.Is(err, ErrStalled) {
			err = errors.Join(err, s.FS.RemoveAll(snapshot))
		}
	}()
	if err := s.takeSnapshot(ctx, snapshot); err != nil {
		return err
	}
	if err := s.finishSnapshot(ctx, snapshot); err != nil {
		return err
	}

	// The tables are compressed already. Gzip is here for its checksum, which also marks the end.
	zipped, err := gzip.NewWriterLevel(to, gzip.NoCompression)
	if err != nil {
		return err
	}
	a := archiver{s.FS, tar.NewWriter(zipped)}
	if err := a.addFolder(ctx, snapshot, "", nil); err != nil {
		return err
	}
	notCopied := func(name string) bool { return ownFile.MatchString(name) || name == "lost+found" }
	if err := a.addFolder(ctx, s.dir, "", notCopied); err != nil {
		return err
	}
	if err := a.out.Close(); err != nil {
		return err
	}
	return zipped.Close()
}

func (s *DB) takeSnapshot(ctx context.Context, snapshot string) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.calls.Done()
	if err := s.refusal(); err != nil {
		return err
	}
	return s.unlessFrozen(func() error {
		// This puts every write that has returned in a table, so the backup needs no log.
		flushed, err := s.db.AsyncFlush()
		if err != nil {
			return err
		}
		select {
		case <-flushed:
			return s.db.Checkpoint(snapshot)
		case <-s.disk.failed:
			return s.disk.err()
		}
	})
}

// finishSnapshot checks the tables of a snapshot and gives it an inventory. It drops the logs,
// which were copied while they were being written.
func (s *DB) finishSnapshot(ctx context.Context, snapshot string) error {
	names, err := s.FS.List(snapshot)
	if err != nil {
		return err
	}
	inv := &inventory{Options: newestOptions(names), Files: map[string]prefix{}}
	for _, name := range names {
		switch file := s.FS.PathJoin(snapshot, name); {
		case isLog(name):
			err = s.FS.Remove(file)
		case isManifest(name):
			inv.Files[name], err = readPrefix(s.FS, file, math.MaxInt64)
		case isTable(name):
			if err = s.checkTable(file); errors.Is(err, ErrDamaged) {
				s.currentDisk().freeze(err)
			}
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	return inv.update(s.FS, snapshot, func() bool { return true })
}

// removeSnapshots clears away what backups left behind when their process was killed.
func (s *DB) removeSnapshots() error {
	names, err := s.FS.List(s.dir)
	for _, name := range names {
		if strings.HasPrefix(name, snapshotPrefix) {
			err = errors.Join(err, s.FS.RemoveAll(s.FS.PathJoin(s.dir, name)))
		}
	}
	return err
}

type archiver struct {
	files vfs.FS
	out   *tar.Writer
}

// addFolder adds what a folder holds under another name, but for the entries that skip picks.
func (a archiver) addFolder(ctx context.Context, dir, as string, skip func(name string) bool) error {
	names, err := a.files.List(dir)
	if err != nil || slices.Contains(names, incompleteNote) { // That may be this very backup.
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		if skip != nil && skip(name) {
			continue
		}
		file := a.files.PathJoin(dir, name)
		info, err := a.files.Stat(file)
		switch {
		case errors.Is(err, fs.ErrNotExist) && !ownFile.MatchString(name): // It has just been deleted.
			err = nil
		case err != nil:
		case info.IsDir():
			err = a.addFolder(ctx, file, path.Join(as, name), nil)
		case info.Mode().IsRegular():
			err = a.addFile(file, path.Join(as, name), info.Size())
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// addFile adds the first size bytes of a file, which may be growing.
func (a archiver) addFile(file, as string, size int64) error {
	f, err := a.files.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := a.out.WriteHeader(&tar.Header{Name: as, Size: size, Mode: 0o640}); err != nil {
		return err
	}
	if _, err := io.CopyN(a.out, f, size); err != nil {
		return fmt.Errorf("copy %s: %w", as, err)
	}
	return nil
}
