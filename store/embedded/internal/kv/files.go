package kv

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"regexp"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ownFile matches the names that Pebble and this package use. The directory may hold others.
var ownFile = regexp.MustCompile(`^(\d{6,}\.(sst|blob|log)|(MANIFEST|OPTIONS)-\d+|marker\..+|.+\.dbtmp|LOCK|` +
	inventoryFile + `(\.new)?|` + damageNote + `(\.new)?|` + snapshotPrefix + `\w+)$`)

func readFile(files vfs.FS, path string) ([]byte, error) {
	f, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(f)
	return text, errors.Join(err, f.Close())
}

// writeFile creates a file and syncs it, but not its directory.
func writeFile(files vfs.FS, path string, content io.Reader) error {
	f, err := files.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, content); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// replaceFile writes a file in one durable step. It may overwrite content.
func replaceFile(files vfs.FS, dir, name string, content []byte) error {
	path := files.PathJoin(dir, name)
	if err := writeFile(files, path+".new", bytes.NewReader(content)); err != nil {
		return err
	}
	if err := files.Rename(path+".new", path); err != nil {
		return err
	}
	return syncDirectory(files, dir)
}

func syncDirectory(files vfs.FS, dir string) error {
	d, err := files.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// withoutPath strips the path from an error that will reach remote callers, who have no use for it.
func withoutPath(err error) error {
	if in, ok := errors.AsType[*fs.PathError](err); ok {
		return in.Err
	}
	return err
}
