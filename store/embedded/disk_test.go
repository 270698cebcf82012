package embedded_test

import (
	"errors"
	"io/fs"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

// A smallDisk is a disk in memory that can fill up, and lose power.
type smallDisk struct {
	vfs.FS
	memory *vfs.MemFS
	// room is how many more times a file whose name has only in it can be created,
	// written, synced or renamed. After that none can.
	room    atomic.Int64
	only    string
	refused atomic.Int64
	// before, if set, sees each operation first, and may fail it or hold it up.
	before atomic.Pointer[func(errorfs.Op) error]
}

func newSmallDisk(memory *vfs.MemFS) *smallDisk {
	d := &smallDisk{memory: memory}
	d.free()
	d.FS = errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if before := d.before.Load(); before != nil {
			if err := (*before)(op); err != nil {
				return err
			}
		}
		needsRoom := []errorfs.OpKind{
			errorfs.OpCreate, errorfs.OpReuseForWrite, errorfs.OpRename,
			errorfs.OpFileWrite, errorfs.OpFileSync, errorfs.OpFileSyncData, errorfs.OpFileSyncTo,
		}
		if slices.Contains(needsRoom, op.Kind) && (d.full() || strings.Contains(op.Path, d.only) && d.room.Add(-1) < 0) {
			d.refused.Add(1)
			return &fs.PathError{Op: "write", Path: op.Path, Err: syscall.ENOSPC}
		}
		return nil
	}))
	return d
}

func (d *smallDisk) free()      { d.room.Store(math.MaxInt64) }
func (d *smallDisk) full() bool { return d.room.Load() < 0 }

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	if d.full() {
		return vfs.DiskUsage{TotalBytes: 1 << 30, UsedBytes: 1 << 30}, nil
	}
	return vfs.DiskUsage{TotalBytes: 1 << 30, AvailBytes: 1 << 30}, nil
}

// afterPowerCut returns a disk with only what was synced.
func (d *smallDisk) afterPowerCut() *smallDisk {
	return newSmallDisk(d.memory.CrashClone(vfs.CrashCloneCfg{}))
}

func (d *smallDisk) options(more ...embedded.Option) []embedded.Option {
	return append(more, embedded.FileSystem(d), embedded.WriteBuffer(256<<10), embedded.WithLogger(slog.New(slog.DiscardHandler)))
}

// eventually fails the test unless try succeeds soon.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		if err := try(); err == nil || time.Since(began) > time.Minute {
			check(t, err)
			return
		}
	}
}

func checkFull(t *testing.T, err error) {
	t.Helper()
	const want = "unavailable: the store cannot write to its disk: no space left on device"
	if !errors.Is(err, syscall.ENOSPC) || !errors.Is(err, pipeline.ErrUnavailable) || !strings.HasSuffix(err.Error(), want) {
		t.Fatalf("got %v, want %s", err, want)
	}
}

// appendBulk stores row n, of which a few fill the write buffer.
func appendBulk(t *testing.T, s *embedded.Store, n int) error {
	items := make([]byte, 30<<10)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(items)
	return s.AppendHistory(t.Context(), []dedupclient.Row{{User: "u", Kind: dedupclient.Sent, Time: now, Tie: uint64(n), Items: items}})
}

// checkBulk checks that rows 0 to n-1 are stored.
func checkBulk(t *testing.T, s *embedded.Store, n int) {
	t.Helper()
	next := 0
	eventually(t, func() error {
		return s.ScanHistory(t.Context(), "u", dedupclient.Sent, now, n, func(row dedupclient.Row) bool {
			if row.Tie == uint64(next) {
				next++
			}
			return true
		})
	})
	if next < n {
		t.Fatalf("row %d of %d is lost", next, n)
	}
}

// TestFullDisk fills the disk at each of the first steps on each kind of file.
func TestFullDisk(t *testing.T) {
	for file, steps := range map[string]int64{".log": 16, ".sst": 8, "MANIFEST": 6} {
		for step := range steps {
			t.Run(file+"/"+strconv.FormatInt(step, 10), func(t *testing.T) {
				t.Parallel()
				disk := newSmallDisk(vfs.NewCrashableMem())
				disk.only = file
				s := open(t, "data", disk.options()...)
				disk.room.Store(step)
				n, err := 0, appendBulk(t, s, 0)
				for ; err == nil && n < 1000; err = appendBulk(t, s, n) {
					n++
				}
				checkFull(t, err)
				checkBulk(t, s, n)
				checkFull(t, appendBulk(t, s, n))
				checkFull(t, s.Ping(t.Context()))
				checkBulk(t, open(t, "data", disk.afterPowerCut().options()...), n)

				disk.free()
				eventually(t, func() error { return appendBulk(t, s, n) })
				check(t, s.Ping(t.Context()))
				checkBulk(t, s, n+1)
				checkBulk(t, open(t, "data", disk.afterPowerCut().options()...), n+1)
			})
		}
	}
}

// TestOpenOnFullDisk fills the disk at every step of opening a new store and an old one.
func TestOpenOnFullDisk(t *testing.T) {
	disk := newSmallDisk(vfs.NewCrashableMem())
	for stored := range 2 {
		for step := int64(0); ; step++ {
			disk := disk.afterPowerCut()
			disk.room.Store(step)
			s, err := embedded.Open("data", disk.options()...)
			if disk.free(); err == nil {
				check(t, s.Close())
				if step < 10 {
					t.Errorf("opening took only %d steps", step)
				}
				break
			}
			if !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("step %d: %v", step, err)
			}
			s = open(t, "data", disk.options()...)
			checkBulk(t, s, stored)
			check(t, s.Close())
		}
		s := open(t, "data", disk.options()...)
		check(t, errors.Join(appendBulk(t, s, stored), s.Close()))
	}
}

func TestCloseOnFullDisk(t *testing.T) {
	for _, syncs := range []bool{true, false} {
		disk := newSmallDisk(vfs.NewCrashableMem())
		opts := disk.options()
		if !syncs {
			opts = disk.options(embedded.NoSync())
		}
		s := open(t, "data", opts...)
		check(t, appendBulk(t, s, 0))
		disk.room.Store(-1)
		if err := s.Close(); syncs {
			check(t, err)
		} else {
			checkFull(t, err) // the row may be lost
		}
	}
}
