package kv

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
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
type disk struct {
	vfs.FS
	spill *vfs.MemFS // the files made since the failure, by base name

	once   sync.Once
	failed chan struct{}
	cause  error // set before failed is closed
}

func newDisk(files vfs.FS) *disk {
	return &disk{FS: files, spill: vfs.NewMem(), failed: make(chan struct{})}
}

// err returns nil until a write has failed.
func (d *disk) err() error {
	select {
	case <-d.failed:
		return d.cause
	default:
		return nil
	}
}

func (d *disk) frozen() bool { return d.err() != nil }

// fail freezes the files, unless err is nil.
func (d *disk) fail(err error) {
	if err == nil {
		return
	}
	d.once.Do(func() {
		if in, ok := errors.AsType[*fs.PathError](err); ok {
			err = in.Err // this reaches remote callers, who have no use for a path
		}
		d.cause = fmt.Errorf("%w: the store cannot write to its disk: %w", pipeline.ErrUnavailable, err)
		close(d.failed)
	})
}

// try makes a change unless the files are frozen, and reports whether it was made.
func (d *disk) try(change func() error) bool {
	if d.frozen() {
		return false
	}
	err := change()
	d.fail(err)
	return err == nil
}

func (d *disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.create(name, category, func() (vfs.File, error) { return d.FS.Create(name, category) })
}

func (d *disk) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.create(name, category, func() (vfs.File, error) { return d.FS.ReuseForWrite(old, name, category) })
}

func (d *disk) create(name string, category vfs.DiskWriteCategory, onDisk func() (vfs.File, error)) (vfs.File, error) {
	f := &diskFile{disk: d, table: strings.HasSuffix(name, ".sst")}
	if !d.try(func() (err error) { f.File, err = onDisk(); return err }) {
		return d.spill.Create(d.PathBase(name), category)
	}
	return f, nil
}

func (d *disk) OpenDir(name string) (vfs.File, error) {
	f, err := d.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return &diskFile{File: f, disk: d}, nil
}

func (d *disk) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if f, err := d.spill.Open(d.PathBase(name)); err == nil {
		return f, nil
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
	d.try(func() error { return d.FS.Rename(old, name) })
	return nil
}

func (d *disk) Remove(name string) error {
	if d.frozen() {
		return d.spill.RemoveAll(d.PathBase(name)) // the frozen manifest may need the file
	}
	return d.FS.Remove(name)
}

// A diskFile is a file or directory that was opened for writing before any failure.
type diskFile struct {
	vfs.File
	disk *disk
	// A table is read back, so Pebble has to hear that it is not whole. It then
	// writes it again, in memory.
	table bool
}

func (f *diskFile) change(do func() error) error {
	if !f.disk.try(do) && f.table {
		return f.disk.err()
	}
	return nil
}

func (f *diskFile) Write(p []byte) (int, error) {
	if err := f.change(func() error { _, err := f.File.Write(p); return err }); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *diskFile) Sync() error     { return f.change(f.File.Sync) }
func (f *diskFile) SyncData() error { return f.change(f.File.SyncData) }

func (f *diskFile) SyncTo(length int64) (full bool, err error) {
	err = f.change(func() (err error) { full, err = f.File.SyncTo(length); return err })
	return full, err
}

// Preallocate only saves time, so its failure is none of the disk's.
func (f *diskFile) Preallocate(offset, length int64) error {
	if f.disk.frozen() {
		return nil
	}
	return f.File.Preallocate(offset, length)
}

func (f *diskFile) Close() error {
	err := f.File.Close() // frozen or not
	return f.change(func() error { return err })
}
