package kv

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// lockDirectory creates dir if need be and takes its lock. Pebble would do both,
// but its error would not tell a held lock from any other failure.
func lockDirectory(files vfs.FS, dir string) (*pebble.Lock, error) {
	if err := makeDirectory(files, dir); err != nil {
		return nil, err
	}
	lock, err := pebble.LockDirectory(dir, files)
	if _, cannotCreate := errors.AsType[*fs.PathError](err); err != nil && !cannotCreate {
		return nil, fmt.Errorf("%w (%w)", ErrLocked, err)
	}
	return lock, err
}

// makeDirectory is MkdirAll that syncs each parent, so that dir survives a power cut.
func makeDirectory(files vfs.FS, dir string) error {
	parent := files.PathDir(dir)
	if _, err := files.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDirectory(files, parent); err != nil {
		return err
	}
	if err := files.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return syncDirectory(files, parent)
}
