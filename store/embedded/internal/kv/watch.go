package kv

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// stallTicks is how many times a watch looks at the disk within the stall limit. It counts its
// looks and reads no clock, so a process that was suspended does not wake up to a stall.
const stallTicks = 20

// A watch knows which operations are waiting for the disk.
type watch struct {
	mu      sync.Mutex
	next    uint64
	ticks   int
	waiting map[uint64]operation
}

type operation struct {
	file  string
	began int // in ticks
}

// begin records an operation on a file, and returns the number to end it with.
func (w *watch) begin(file string) uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting == nil {
		w.waiting = map[uint64]operation{}
	}
	w.next++
	w.waiting[w.next] = operation{file, w.ticks}
	return w.next
}

func (w *watch) end(number uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.waiting, number)
}

// tick returns a file that has kept an operation waiting for too long, if there is one.
func (w *watch) tick() (file string, stalled bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ticks++
	for _, op := range w.waiting {
		if w.ticks-op.began > stallTicks {
			return op.file, true
		}
	}
	return "", false
}

// watchDisk freezes the disk when it stalls, until stop is closed.
func (s *DB) watchDisk(stop <-chan struct{}) {
	ticker := time.NewTicker(s.StallLimit / stallTicks)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		file, stalled := s.watch.tick()
		if disk := s.currentDisk(); stalled && !disk.frozen() {
			disk.freeze(fmt.Errorf("%w: %s has not answered for %s", ErrStalled, s.FS.PathBase(file), s.StallLimit))
			s.Logger.Error("store's disk has stalled", "file", file)
		}
	}
}

func isTable(name string) bool { return strings.HasSuffix(name, ".sst") }

// openTable opens a table for reading. Pebble would retry for ever to merge one that cannot be
// read, and writes would come to wait for that. So such a table counts as damaged.
func (d *disk) openTable(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	defer d.watch.end(d.watch.begin(name))
	f, err := d.FS.Open(name, opts...)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		d.unreadable(name, err)
	}
	if err != nil {
		return nil, err
	}
	return &tableFile{f, d, name}, nil
}

func (d *disk) unreadable(name string, err error) {
	d.freeze(&damageError{d.PathBase(name), fmt.Sprintf("cannot be read (%v)", withoutPath(err))})
}

// A tableFile is a table that is open for reading.
type tableFile struct {
	vfs.File
	disk *disk
	name string
}

func (f *tableFile) ReadAt(p []byte, offset int64) (int, error) {
	defer f.disk.watch.end(f.disk.watch.begin(f.name))
	n, err := f.File.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		f.disk.unreadable(f.name, err)
	}
	return n, err
}
