package kv

import (
	"archive/tar"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// incompleteNote is the first file that [Unpack] writes, and removing it is the last step.
const incompleteNote = "INCOMPLETE"

var errIncomplete = errors.New("it is a backup that was never finished: delete it, and use another")

// Unpack makes dir a copy of the directory that [DB.Backup] archived. The folder must be empty
// or not exist. Until the copy is whole and on disk, [Open] refuses it.
func Unpack(files vfs.FS, dir string, archive io.Reader) error {
	dir = filepath.Clean(dir)
	created, err := beginFolder(files, dir)
	if err != nil {
		return err
	}
	if err := extract(files, dir, archive); err != nil {
		return errors.Join(err, abandonFolder(files, dir, created))
	}
	if err := files.Remove(files.PathJoin(dir, incompleteNote)); err != nil {
		return err
	}
	return syncDirectory(files, dir)
}

// beginFolder leaves dir holding only the note, and reports whether it had to create the folder.
func beginFolder(files vfs.FS, dir string) (created bool, err error) {
	note := []byte("This backup is being written, or was interrupted. It cannot be used.\n")
	switch names, err := files.List(dir); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return false, err
	case slices.Contains(names, incompleteNote):
		return false, fmt.Errorf("%s holds a backup that is under way or was interrupted: delete it, or choose another folder", dir)
	case slices.ContainsFunc(names, func(name string) bool { return name != "lost+found" }):
		return false, fmt.Errorf("%s is not empty: a backup needs a folder of its own", dir)
	default:
		return false, replaceFile(files, dir, incompleteNote, note)
	}

	// An empty folder would open as a new store, so it gets its name only once it has the note.
	draft := dir + "." + rand.Text()[:8]
	if err := makeDirectory(files, draft); err != nil {
		return false, err
	}
	if err = replaceFile(files, draft, incompleteNote, note); err == nil {
		err = files.Rename(draft, dir)
	}
	if err != nil {
		return false, errors.Join(err, files.RemoveAll(draft))
	}
	return true, syncDirectory(files, files.PathDir(dir))
}

// abandonFolder frees the space of a backup that failed. A folder that was there before keeps
// the note, or it would open as a new store.
func abandonFolder(files vfs.FS, dir string, created bool) error {
	names, err := files.List(dir)
	for _, name := range names {
		if name != incompleteNote && name != "lost+found" {
			err = errors.Join(err, files.RemoveAll(files.PathJoin(dir, name)))
		}
	}
	if err != nil || !created {
		return err
	}
	return files.RemoveAll(dir)
}

func extract(files vfs.FS, dir string, archive io.Reader) error {
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return fmt.Errorf("read the backup: %w", err)
	}
	in, hasStore := tar.NewReader(unzipped), false
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("read the backup: %w", err)
		}
		if header.Typeflag != tar.TypeReg || !filepath.IsLocal(header.Name) {
			return fmt.Errorf("the archive is not a backup: it holds %q", header.Name)
		}
		file := files.PathJoin(dir, header.Name)
		if err := makeDirectory(files, files.PathDir(file)); err != nil {
			return err
		}
		if err := errors.Join(writeFile(files, file, in), syncDirectory(files, files.PathDir(file))); err != nil {
			return fmt.Errorf("copy %s: %w", header.Name, err)
		}
		hasStore = hasStore || header.Name == inventoryFile
	}
	// Gzip compares its checksum only at the very end.
	if _, err := io.Copy(io.Discard, unzipped); err != nil {
		return fmt.Errorf("read the backup: %w", err)
	}
	if !hasStore {
		return errors.New("the archive is not a backup: it holds no store")
	}
	return nil
}
