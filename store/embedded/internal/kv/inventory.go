package kv

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const inventoryFile = "INVENTORY"

// An inventory records what the logs and manifests of a directory are known to hold.
//
// Pebble reads whichever logs it finds, and takes a bad record near the end of a log, or anywhere
// in a manifest, for a write that a crash cut short. It would open without the rest, and then
// delete the tables that it no longer knows. So the files are checked against the inventory first.
//
// A file is entered after it has been synced, and taken out before it is removed. The inventory
// therefore never asks for more than a crash leaves.
type inventory struct {
	// Options names Pebble's file of options, which is new each time the directory is opened.
	// If it differs, a release that keeps no inventory has been here since.
	Options string            `json:"options"`
	Files   map[string]prefix `json:"files"`

	mu sync.Mutex // guards the fields above, and the file
}

// A prefix describes the bytes that a file begins with.
type prefix struct {
	Length int64  `json:"length"`
	CRC    uint32 `json:"crc32"`
}

// Write extends the prefix.
func (p *prefix) Write(data []byte) (int, error) {
	p.Length, p.CRC = p.Length+int64(len(data)), crc32.Update(p.CRC, crc32.IEEETable, data)
	return len(data), nil
}

// readPrefix describes a file up to a length, or to its end if it is shorter.
func readPrefix(files vfs.FS, path string, length int64) (p prefix, err error) {
	f, err := files.Open(path)
	if err != nil {
		return p, err
	}
	_, err = io.Copy(&p, io.LimitReader(f, length))
	return p, errors.Join(err, f.Close())
}

func isLog(name string) bool      { return strings.HasSuffix(name, ".log") && ownFile.MatchString(name) }
func isManifest(name string) bool { return strings.HasPrefix(name, "MANIFEST-") }
func isOptions(name string) bool  { return strings.HasPrefix(name, "OPTIONS-") }

// newestOptions returns the name of the latest file of options, or "" if there is none.
func newestOptions(names []string) (newest string) {
	for _, name := range names {
		if isOptions(name) && (len(name) > len(newest) || len(name) == len(newest) && name > newest) {
			newest = name
		}
	}
	return newest
}

// checkInventory returns the inventory of a directory that has the named files, or an
// [ErrDamaged] if they fall short of it.
func checkInventory(files vfs.FS, dir string, names []string) (*inventory, error) {
	options := newestOptions(names)
	inv := &inventory{}
	text, err := readFile(files, files.PathJoin(dir, inventoryFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case json.Unmarshal(text, inv) != nil:
		return nil, &damageError{inventoryFile, "cannot be decoded"}
	}
	if inv.Files == nil || options != "" && inv.Options != options {
		// All that is known is that Pebble makes a log before it writes its options.
		if options != "" && !slices.ContainsFunc(names, isLog) {
			return nil, &damageError{"the log file (*.log)", "is missing"}
		}
		return &inventory{Options: options, Files: map[string]prefix{}}, nil
	}
	for _, name := range slices.Sorted(maps.Keys(inv.Files)) {
		want := inv.Files[name]
		switch got, err := readPrefix(files, files.PathJoin(dir, name), want.Length); {
		case errors.Is(err, fs.ErrNotExist):
			return nil, &damageError{name, "is missing"}
		case err != nil:
			return nil, err
		case got.Length < want.Length:
			return nil, &damageError{name, fmt.Sprintf("has %d of its %d bytes", got.Length, want.Length)}
		case got != want:
			return nil, &damageError{name, badChecksum}
		}
	}
	return inv, nil
}

// update makes a change, and stores the inventory in dir if edit reports that there was one.
func (inv *inventory) update(files vfs.FS, dir string, edit func() (changed bool)) error {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if !edit() {
		return nil
	}
	text, err := json.Marshal(inv)
	if err != nil {
		return err
	}
	return replaceFile(files, dir, inventoryFile, text)
}

// inventoried reports whether the file at a path belongs in the inventory.
func (d *disk) inventoried(path string) bool {
	name := d.PathBase(path)
	return (isLog(name) || isManifest(name)) && path == d.PathJoin(d.dir, name)
}

// enter records what has been synced of a file.
func (d *disk) enter(path string, synced prefix) error {
	return d.inventory.update(d.FS, d.dir, func() bool {
		d.inventory.Files[d.PathBase(path)] = synced
		return true
	})
}

// takeOut forgets a file that is about to be removed or reused.
func (d *disk) takeOut(path string) error {
	if !d.inventoried(path) {
		return nil
	}
	return d.inventory.update(d.FS, d.dir, func() bool {
		_, listed := d.inventory.Files[d.PathBase(path)]
		delete(d.inventory.Files, d.PathBase(path))
		return listed
	})
}

// enterOptions records the name of the file of options that Pebble has just written.
func (d *disk) enterOptions(name string) error {
	return d.inventory.update(d.FS, d.dir, func() bool {
		d.inventory.Options = name
		return true
	})
}
