package kv

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
)

// damageNote names a table that was found damaged. Without it, a restart would look like a cure
// until the bad block was next read.
const damageNote = "DAMAGED"

// checkDirectory looks for the damage that Pebble would overlook, before Pebble changes anything.
func (s *DB) checkDirectory() (*inventory, error) {
	names, err := s.FS.List(s.dir)
	if err != nil {
		return nil, err
	}
	if slices.Contains(names, incompleteNote) {
		return nil, errIncomplete
	}
	// Without this marker Pebble would start a new store, and delete the tables of the old.
	if newestOptions(names) != "" || slices.ContainsFunc(names, isTable) {
		if !slices.ContainsFunc(names, isManifestMarker) {
			return nil, &damageError{"marker.manifest.*", "is missing"}
		}
	}
	if slices.Contains(names, damageNote) {
		if err := s.checkNotedTable(); err != nil {
			return nil, err
		}
	}
	return checkInventory(s.FS, s.dir, names)
}

func isManifestMarker(name string) bool { return strings.HasPrefix(name, "marker.manifest.") }

// noteDamage has the next Open check a damaged table again.
func (s *DB) noteDamage(cause error) {
	damage, ok := errors.AsType[*damageError](cause)
	if !ok || !isTable(damage.file) {
		return
	}
	if err := replaceFile(s.FS, s.dir, damageNote, []byte(damage.file+"\n")); err != nil {
		s.Logger.Error("store could not leave a note of its damage", "dir", s.dir, "error", err)
	}
}

// checkNotedTable removes the note if its table is sound again, as after a copy from a backup.
func (s *DB) checkNotedTable() error {
	note := s.FS.PathJoin(s.dir, damageNote)
	name, err := readFile(s.FS, note)
	if err != nil {
		return err
	}
	if err := s.checkTable(s.FS.PathJoin(s.dir, strings.TrimSpace(string(name)))); err != nil {
		return err
	}
	return s.FS.Remove(note)
}

// checkTable reads a whole table, and returns an [ErrDamaged] unless every block is sound.
func (s *DB) checkTable(path string) error {
	f, err := s.FS.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &damageError{s.FS.PathBase(path), "is missing"}
	} else if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return errors.Join(err, f.Close())
	}
	options := &pebble.Options{}
	options.EnsureDefaults()
	table, err := sstable.NewReader(context.Background(), readable, options.MakeReaderOptions())
	if err != nil {
		_ = readable.Close() // It was only read.
	} else {
		err = errors.Join(table.ValidateBlockChecksums(), table.Close())
	}
	if err != nil {
		s.Logger.Error("store file failed its check", "file", path, "error", err)
		return &damageError{s.FS.PathBase(path), badChecksum}
	}
	return nil
}

// explainOpenError makes an [ErrDamaged] of those errors of [pebble.Open] that mean damage. Some
// can be told only by their text.
func (s *DB) explainOpenError(err error) error {
	switch {
	case err == nil:
		return nil
	case pebble.IsCorruptionError(err) && strings.Contains(err.Error(), "replaying WAL"):
		names, _ := s.FS.List(s.dir) // Pebble does not say which log it was.
		logs := slices.DeleteFunc(names, func(name string) bool { return !isLog(name) })
		slices.Sort(logs)
		return &damageError{strings.Join(logs, " or "), badChecksum}
	case pebble.IsCorruptionError(err), errors.Is(err, fs.ErrNotExist), strings.Contains(err.Error(), "size mismatch"):
		return fmt.Errorf("%w: %w; restore a backup", ErrDamaged, err)
	}
	return err
}
