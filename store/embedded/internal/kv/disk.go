package kv

import (
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/winnowfeed/winnow/pipeline"
)

// A disk is the file system as one run of Pebble sees it.
//
// Pebble panics if it cannot write its log or its manifest, and retries a table
// for ever while writers wait. So the first write that fails freezes the files, as
// a crash would, and Pebble runs on in memory until the store closes it. That
// makes Pebble's word worthless: a commit stands only if err is nil after it.
// Damage and stalls freeze the files too.
type disk struct {
	vfs.FS
	spill *vfs.MemFS // the files made since the failure, by base name

	dir       string
	inventory *inventory
	watch     *watch

	once   sync.Once
	failed chan struct{}
	cause  error // set before failed is closed
}

func newDisk(files vfs.FS, dir string, inventory *inventory, watch *watch) *disk {
	return &disk{FS: files, spill: vfs.NewMem(), dir: dir, inventory: inventory, watch: watch, failed: make(chan struct{})}
}

// err returns nil until the files are frozen.
func (d *disk) err() error {
	select {
	case <-d.failed:
		return d.cause
	default:
		return nil
	}
}

func (d *disk) frozen() bool { return d.err() != nil }

// freeze stops all changes to the files. The first cause is the one that is kept.
func (d *disk) freeze(cause error) {
	d.once.Do(func() {
		d.cause = cause
		close(d.failed)
	})
}

// try makes a change to a file unless the files are frozen, and reports whether it was made.
func (d *disk) try(name string, change func() error) bool {
	if d.frozen() {
		return false
	}
	defer d.watch.end(d.watch.begin(name))
	err := change()
	if err != nil {
		d.freeze(fmt.Errorf("%w: the store cannot write to its disk: %w", pipeline.ErrUnavailable, withoutPath(err)))
	}
	return err == nil
}

func (d *disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.create(name, category, func() (vfs.File, error) { return d.FS.Create(name, category) })
}

func (d *disk) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.create(name, category, func() (vfs.File, error) {
		if err := d.takeOut(old); err != nil {
			return nil, err
		}
		return d.FS.ReuseForWrite(old, name, category)
	})
}

func (d *disk) create(name string, category vfs.DiskWriteCategory, onDisk func() (vfs.File, error)) (vfs.File, error) {
	f := &diskFile{disk: d, name: name, table: isTable(name), inventoried: d.inventoried(name)}
	if !d.try(name, func() (err error) { f.File, err = onDisk(); return err }) {
		return d.spill.Create(d.PathBase(name), category)
	}
	return f, nil
}

func (d *disk) OpenDir(name string) (vfs.File, error) {
	f, err := d.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return &diskFile{File: f, disk: d, name: name}, nil
}

func (d *disk) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if f, err := d.spill.Open(d.PathBase(name)); err == nil {
		return f, nil
	}
	if isTable(name) {
		return d.openTable(name, opts...)
	}
	return d.FS.Open(name, opts...)
}

func (d *disk) Stat(name string) (vfs.FileInfo, error) {
	if info, err := d.spill.Stat(d.PathBase(name)); err == nil {
		return info, nil
	}
	return d.FS.Stat(name)
}

// Rename is for the file of options, which Pebble reads only when it opens.
func (d *disk) Rename(old, name string) error {
	d.try(name, func() error {
		if err := d.FS.Rename(old, name); err != nil || !isOptions(d.PathBase(name)) {
			return err
		}
		return d.enterOptions(d.PathBase(name))
	})
	return nil
}

func (d *disk) Remove(name string) error {
	if !d.try(name, func() error { return d.takeOut(name) }) {
		return d.spill.RemoveAll(d.PathBase(name)) // the frozen manifest may need the file
	}
	defer d.watch.end(d.watch.begin(name))
	return d.FS.Remove(name)
}

// A diskFile is a file or directory that was opened for writing before any failure.
type diskFile struct {
	vfs.File
	disk *disk
	name string
	// A table is read back, so Pebble has to hear that it is not whole. It then
	// writes it again, in memory.
	table bool

	// For a file that belongs in the inventory, these say how much of it has got how far.
	inventoried              bool
	written, synced, entered prefix
}

func (f *diskFile) change(do func() error) error {
	if !f.disk.try(f.name, do) && f.table {
		return f.disk.err()
	}
	return nil
}

func (f *diskFile) Write(p []byte) (int, error) {
	if f.inventoried {
		_, _ = f.written.Write(p) // This comes first, since a write may change p.
	}
	if err := f.change(func() error { _, err := f.File.Write(p); return err }); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *diskFile) Sync() error     { return f.sync(f.File.Sync) }
func (f *diskFile) SyncData() error { return f.sync(f.File.SyncData) }

// sync keeps the inventory up with a manifest. A log is synced far too often for that, so it is
// entered at its first sync, and again when it is closed.
func (f *diskFile) sync(onDisk func() error) error {
	return f.change(func() error {
		if err := onDisk(); err != nil || !f.inventoried {
			return err
		}
		f.synced = f.written
		if f.entered.Length > 0 && !isManifest(f.disk.PathBase(f.name)) {
			return nil
		}
		return f.enter()
	})
}

// enter brings the inventory up to what has been synced.
func (f *diskFile) enter() error {
	if f.entered == f.synced {
		return nil
	}
	if f.entered.Length == 0 { // The file's name must be on disk before anything asks for it.
		if err := syncDirectory(f.disk.FS, f.disk.dir); err != nil {
			return err
		}
	}
	f.entered = f.synced
	return f.disk.enter(f.name, f.synced)
}

func (f *diskFile) SyncTo(length int64) (full bool, err error) {
	err = f.change(func() (err error) { full, err = f.File.SyncTo(length); return err })
	return full, err
}

// Preallocate only saves time, so its failure is none of the disk's.
func (f *diskFile) Preallocate(offset, length int64) error {
	if f.disk.frozen() {
		return nil
	}
	defer f.disk.watch.end(f.disk.watch.begin(f.name))
	return f.File.Preallocate(offset, length)
}

func (f *diskFile) Close() error {
	err := f.File.Close() // frozen or not
	return f.change(func() error {
		if err != nil {
			return err
		}
		return f.enter()
	})
}
