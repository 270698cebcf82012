package embedded_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/storetest"
)

var now = time.Date(2026, 1, 2, 15, 37, 20, 0, time.UTC)

func TestMain(m *testing.M) {
	if dir := os.Getenv("WINNOW_TEST_HOLD"); dir != "" {
		// The other process of TestOneOwner: it holds dir until its input ends.
		_, err := embedded.Open(dir)
		fmt.Println(err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	goleak.VerifyTestMain(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, opts ...embedded.Option) *embedded.Store {
	t.Helper()
	s, err := embedded.Open(dir, opts...)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func rows(t *testing.T, s *embedded.Store, kind dedupclient.Kind) (n int) {
	t.Helper()
	check(t, s.ScanHistory(t.Context(), "u", kind, time.Time{}, 1, func(row dedupclient.Row) bool { n += max(1, len(row.Views)); return true }))
	return n
}

func TestHistory(t *testing.T) {
	storetest.History(t, func(t *testing.T) dedupclient.Store { return open(t, t.TempDir()) })
}

func TestFeatures(t *testing.T) {
	storetest.Features(t, func(t *testing.T) featureclient.Store { return open(t, "", embedded.InMemory()) })
}

func TestOneOwner(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "data")
	other := exec.CommandContext(t.Context(), os.Args[0])
	other.Env = append(os.Environ(), "WINNOW_TEST_HOLD="+dir)
	in, err := other.StdinPipe()
	check(t, err)
	out, err := other.StdoutPipe()
	check(t, err)
	check(t, other.Start())
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "<nil>\n" {
		t.Fatalf("the other process said %q", line)
	}
	if _, err := embedded.Open(dir); !errors.Is(err, embedded.ErrLocked) || !strings.Contains(err.Error(), dir) {
		t.Errorf("held by another process: %v", err)
	}
	check(t, errors.Join(in.Close(), other.Wait()))
	open(t, dir)
	if _, err := embedded.Open(dir); !errors.Is(err, embedded.ErrLocked) {
		t.Errorf("held by this process: %v", err)
	}
}

func TestOpenRefuses(t *testing.T) {
	newer, file := t.TempDir(), filepath.Join(t.TempDir(), "file")
	s := open(t, newer)
	check(t, errors.Join(s.SetRaw([]byte("v"), []byte{9}), s.Close(), os.WriteFile(file, nil, 0o600)))
	for dir, want := range map[string]string{newer: "format version is 9", file: "not a directory", "": "directory is missing"} {
		for range 2 { // a refusal leaves no lock behind
			if _, err := embedded.Open(dir); err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, embedded.ErrLocked) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestUseDuringAndAfterClose(t *testing.T) {
	s := open(t, "", embedded.InMemory())
	var started, ended sync.WaitGroup
	row := []dedupclient.Row{dedupclient.NewRow("u", dedupclient.Sent, now, []pipeline.ID{1})}
	for _, use := range []func() error{
		func() error { return s.AppendHistory(t.Context(), row) },
		func() error { return s.EraseHistory(t.Context(), "v") },
		func() error { return s.SweepHistory(t.Context(), now) },
		func() error { _, err := s.ReadLists(t.Context(), []string{"a"}); return err },
		func() error {
			return s.ScanHistory(t.Context(), "u", dedupclient.Sent, now, 1, func(dedupclient.Row) bool {
				return s.AppendHistory(t.Context(), row) == nil
			})
		},
	} {
		started.Add(1)
		ended.Go(func() {
			err := use()
			for started.Done(); err == nil; {
				err = use()
			}
			if !errors.Is(err, embedded.ErrClosed) {
				t.Error(err)
			}
		})
	}
	started.Wait()
	check(t, s.Close())
	ended.Wait()
}

func TestSweepHistory(t *testing.T) {
	s := open(t, "", embedded.InMemory())
	edge := now.AddDate(0, 0, -30)
	all := []dedupclient.Row{
		{User: "u", Kind: dedupclient.Sent, Time: edge},
		{User: "u", Kind: dedupclient.Viewed, Time: time.Date(1969, 1, 1, 0, 0, 0, 0, time.UTC)},
	}
	for tie := range uint64(50_010) { // more than one batch of deletions
		all = append(all, dedupclient.Row{User: "u", Kind: dedupclient.Sent, Time: edge.Add(-time.Millisecond), Tie: tie})
	}
	check(t, errors.Join(s.AppendHistory(t.Context(), all), s.SweepHistory(t.Context(), now)))
	if sent, viewed := rows(t, s, dedupclient.Sent), rows(t, s, dedupclient.Viewed); sent != 1 || viewed != 1 {
		t.Errorf("%d sent and %d viewed rows are left, want 1 of each", sent, viewed)
	}
}

func TestCorruptRowIsNamed(t *testing.T) {
	s := open(t, "", embedded.InMemory())
	check(t, s.SetRaw([]byte("h\x01\x03ann"+strings.Repeat("\x00", 16)), []byte{7}))
	err := s.ScanHistory(t.Context(), "ann", dedupclient.Sent, now, 1, func(dedupclient.Row) bool { return true })
	if err == nil || !strings.Contains(err.Error(), `sent row of user "ann": corrupt value: format version 7`) {
		t.Error(err)
	}
}

// TestPowerCut drops all that was not synced, after each write.
func TestPowerCut(t *testing.T) {
	survivors := func(t *testing.T, opts ...embedded.Option) (whole int) {
		start := func(files vfs.FS) (*embedded.Store, *featureclient.Client, *ingest.Writer) {
			s := open(t, "", append(opts, embedded.FileSystem(files))...)
			features, err := featureclient.New(s, featureclient.DefaultSchema())
			check(t, err)
			w, err := ingest.NewWriter(t.Context(), s, features, ingest.WithClock(func() time.Time { return now }))
			check(t, err)
			return s, features, w
		}
		files := vfs.NewCrashableMem()
		s, _, w := start(files)
		var events []ingest.Event
		for n := 1; n <= 5; n++ {
			events = append(events, ingest.Event{User: "u", Item: "a", Action: "view", Time: now.Add(-time.Duration(n) * time.Minute)})
			_, err := w.Write(t.Context(), events)
			check(t, err)
			check(t, s.AppendHistory(t.Context(), []dedupclient.Row{{User: "u", Kind: dedupclient.Sent, Time: now, Tie: uint64(n)}}))

			s, features, w := start(files.CrashClone(vfs.CrashCloneCfg{}))
			sent, viewed := rows(t, s, dedupclient.Sent), rows(t, s, dedupclient.Viewed)
			result, err := w.Write(t.Context(), events)
			check(t, err)
			count := pipeline.Data{Name: "events_1h"}
			check(t, features.Read(t.Context(), featureclient.Item, []pipeline.ID{pipeline.IDOf("a")}, now, &count))
			if count.Floats[0] != float64(n) || viewed != result.Duplicates {
				t.Errorf("after %d events and a retry: count %v, %d viewed rows, %+v", n, count.Floats[0], viewed, result)
			}
			if sent == n && viewed == n {
				whole++
			}
		}
		return whole
	}
	if n := survivors(t); n != 5 {
		t.Errorf("%d of 5 cuts lost nothing", n)
	}
	if survivors(t, embedded.NoSync()) == 5 {
		t.Error("nothing was lost without syncing, so the cuts prove nothing")
	}
}
