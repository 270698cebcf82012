package embedded_test

import (
	"bytes"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

// files returns the names in the store's folder that match a pattern, in order.
func (d *smallDisk) files(t *testing.T, pattern string) []string {
	t.Helper()
	names, err := d.memory.List("data")
	check(t, err)
	names = slices.DeleteFunc(names, func(name string) bool { matches, _ := path.Match(pattern, name); return !matches })
	if len(names) == 0 {
		t.Fatalf("no file matches %s", pattern)
	}
	slices.Sort(names)
	return names
}

// edit replaces the content of one of the store's files, or removes it if change returns nil.
func (d *smallDisk) edit(t *testing.T, name string, change func([]byte) []byte) {
	t.Helper()
	f, err := d.memory.Open("data/" + name)
	check(t, err)
	content, err := io.ReadAll(f)
	check(t, errors.Join(err, f.Close(), d.memory.Remove("data/"+name)))
	if content = change(content); content != nil {
		f, err = d.memory.Create("data/"+name, vfs.WriteCategoryUnspecified)
		check(t, err)
		_, err = f.Write(content)
		check(t, errors.Join(err, f.Sync(), f.Close()))
	}
}

func remove([]byte) []byte        { return nil }
func halve(content []byte) []byte { return content[:len(content)/2] }

// flip changes the byte that is so far through a file. A second flip undoes the first.
func flip(share float64) func([]byte) []byte {
	return func(content []byte) []byte {
		if len(content) > 0 {
			content[int(share*float64(len(content)))] ^= 0x10
		}
		return content
	}
}

func checkNames(t *testing.T, err, kind error, file string) {
	t.Helper()
	if !errors.Is(err, kind) || !errors.Is(err, pipeline.ErrUnavailable) || !strings.Contains(err.Error(), file) {
		t.Fatalf("got %v, want %q naming %s", err, kind, file)
	}
}

// filledDisk returns a disk with an open store of 4 rows, the last of which is only in the log.
func filledDisk(t *testing.T) (*smallDisk, *embedded.Store) {
	disk := newSmallDisk(vfs.NewCrashableMem())
	s := open(t, "data", disk.options()...)
	for i := range 4 {
		if i == 3 {
			check(t, s.Backup(t.Context(), io.Discard)) // This puts the earlier rows in a table.
		}
		check(t, appendBulk(t, s, i))
	}
	return disk, s
}

func scanAll(t *testing.T, s *embedded.Store) error {
	return s.ScanHistory(t.Context(), "u", dedupclient.Sent, now, 1, func(dedupclient.Row) bool { return true })
}

func TestOpenNamesTheDamagedFile(t *testing.T) {
	for name, c := range map[string]struct {
		pattern string
		change  func([]byte) []byte
		killed  bool
	}{
		"missing log":              {"*.log", remove, false},
		"missing log after a kill": {"*.log", remove, true},
		"short log":                {"*.log", halve, false},
		"emptied log after a kill": {"*.log", func([]byte) []byte { return []byte{} }, true},
		"changed log":              {"*.log", flip(0.99), false},
		"missing manifest":         {"MANIFEST-*", remove, false},
		"short manifest":           {"MANIFEST-*", halve, true},
		"changed manifest":         {"MANIFEST-*", flip(0.9), true},
		"missing marker":           {"marker.manifest.*", remove, false},
		"missing table":            {"*.sst", remove, false},
		"short table":              {"*.sst", halve, false},
	} {
		t.Run(name, func(t *testing.T) {
			disk, s := filledDisk(t)
			if !c.killed {
				check(t, s.Close())
			}
			disk = disk.afterPowerCut()
			file := slices.Max(disk.files(t, c.pattern))
			var original []byte
			disk.edit(t, file, func(content []byte) []byte { original = bytes.Clone(content); return c.change(content) })
			named := strings.TrimSuffix(file, ".sst") // Pebble names a missing table by its number.
			if strings.HasPrefix(file, "marker") {
				named = c.pattern
			}
			for range 2 {
				_, err := embedded.Open("data", disk.options()...)
				checkNames(t, err, embedded.ErrDamaged, named)
			}

			// The refusals changed nothing, so the file is all that is needed.
			f, err := disk.memory.Create("data/"+file, vfs.WriteCategoryUnspecified)
			check(t, err)
			_, err = f.Write(original)
			check(t, errors.Join(err, f.Close()))
			checkBulk(t, open(t, "data", disk.options()...), 4)
		})
	}
}

func TestMissingLogOfFormat1(t *testing.T) {
	disk := format1Disk(t)
	disk.edit(t, disk.files(t, "*.log")[0], remove)
	_, err := embedded.Open("data", disk.options()...)
	checkNames(t, err, embedded.ErrDamaged, "*.log")
}

func TestDamagedTable(t *testing.T) {
	for finder, find := range map[string]func(*testing.T, *embedded.Store) error{
		"a read":   scanAll,
		"a backup": func(t *testing.T, s *embedded.Store) error { return s.Backup(t.Context(), io.Discard) },
		"a merge": func(t *testing.T, s *embedded.Store) (err error) {
			for n := 0; err == nil && n < 5000; n++ {
				err = appendBulk(t, s, n%4)
			}
			return err
		},
	} {
		t.Run(finder, func(t *testing.T) {
			disk, s := filledDisk(t)
			check(t, s.Close())
			disk.edit(t, disk.files(t, "*.sst")[0], flip(0.5))
			table := disk.files(t, "*.sst")[0]

			// A merge that Open starts may be the first to find it.
			s, err := embedded.Open("data", disk.options()...)
			if err == nil {
				checkNames(t, find(t, s), embedded.ErrDamaged, table)
				for _, err := range []error{s.Health(), s.Ping(t.Context()), scanAll(t, s), appendBulk(t, s, 9), s.Backup(t.Context(), io.Discard)} {
					checkNames(t, err, embedded.ErrDamaged, table)
				}
				check(t, s.Close())
			}
			_, err = embedded.Open("data", disk.options()...)
			checkNames(t, err, embedded.ErrDamaged, table)

			disk.edit(t, table, flip(0.5))
			checkBulk(t, open(t, "data", disk.options()...), 4)
		})
	}
}

func TestUnreadableTable(t *testing.T) {
	disk, s := filledDisk(t)
	disk.before.Store(new(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileReadAt {
			return syscall.EIO
		}
		return nil
	}))
	checkNames(t, scanAll(t, s), embedded.ErrDamaged, ".sst cannot be read (input/output error)")
}

// stall holds up every operation on the files with a suffix, until resume is called.
func (d *smallDisk) stall(suffix string) (resume func()) {
	resumed := make(chan struct{})
	d.before.Store(new(func(op errorfs.Op) error { //nolint:unparam // The hook has this type.
		if strings.HasSuffix(op.Path, suffix) {
			<-resumed
		}
		return nil
	}))
	return sync.OnceFunc(func() { close(resumed) })
}

func TestStalledDisk(t *testing.T) {
	for _, suffix := range []string{".log", ".sst"} {
		for _, closes := range []bool{false, true} {
			t.Run(suffix, func(t *testing.T) {
				t.Parallel()
				disk := newSmallDisk(vfs.NewCrashableMem())
				s := open(t, "data", disk.options(embedded.StallLimit(time.Second))...)
				check(t, appendBulk(t, s, 0))
				resume := disk.stall(suffix)
				defer resume()
				n, err := 0, error(nil)
				for err == nil {
					n++
					err = appendBulk(t, s, n) // The last of these is under way when the stall is noticed.
				}
				for _, err := range []error{err, s.Health(), scanAll(t, s), appendBulk(t, s, n)} {
					checkNames(t, err, embedded.ErrStalled, suffix)
				}
				if closes {
					checkNames(t, s.Close(), embedded.ErrStalled, suffix)
					checkBulk(t, open(t, "data", disk.afterPowerCut().options()...), n)
					return
				}
				resume()
				eventually(t, func() error { return appendBulk(t, s, n) })
				check(t, s.Health())
				checkBulk(t, s, n+1)
			})
		}
	}
}

func TestBrokenArchiveLeavesNoBackup(t *testing.T) {
	disk, s := filledDisk(t)
	var archive bytes.Buffer
	check(t, s.Backup(t.Context(), &archive))
	whole := archive.Bytes()
	broken := [][]byte{nil, halve(whole), whole[:len(whole)-1], flip(0.5)(bytes.Clone(whole))}
	for i, archive := range broken {
		if err := embedded.UnpackBackupOn(disk, "copy", bytes.NewReader(archive)); err == nil {
			t.Errorf("archive %d was taken for a whole one", i)
		}
		if _, err := disk.Stat("copy"); err == nil {
			t.Errorf("archive %d left a folder", i)
		}
	}
	check(t, embedded.UnpackBackupOn(disk, "copy", bytes.NewReader(whole)))
	if err := embedded.UnpackBackupOn(disk, "copy", bytes.NewReader(whole)); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("a second backup in one folder: %v", err)
	}
	checkBulk(t, open(t, "copy", disk.options()...), 4)
}
