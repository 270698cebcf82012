package embedded_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/store/embedded"
)

// numberedWriter returns a function that stores the next hundred of a series of numbered events.
func numberedWriter(t *testing.T, s *embedded.Store, stored *atomic.Int64) func() error {
	t.Helper()
	features, err := featureclient.New(s, featureclient.DefaultSchema())
	check(t, err)
	writer, err := ingest.NewWriter(t.Context(), s, features)
	check(t, err)
	return func() error {
		events := make([]ingest.Event, 100)
		for i := range events {
			n := int(stored.Load()) + i
			events[i] = ingest.Event{ID: strconv.Itoa(n), User: fmt.Sprint("u", n%50), Item: fmt.Sprint("i", n%300), Action: "like", Time: time.Now()}
		}
		if _, err := writer.Write(t.Context(), events); err != nil {
			return err
		}
		stored.Add(int64(len(events)))
		return nil
	}
}

// countNumbered reads the events in dir, and fails unless they are the series from its start.
func countNumbered(t *testing.T, dir string) (n int64) {
	t.Helper()
	for e, err := range embedded.ReadEvents(t.Context(), dir) {
		check(t, err)
		if e.ID != fmt.Sprint(n) || e.Item != fmt.Sprint("i", n%300) {
			t.Fatalf("event %d is %+v", n, e)
		}
		n++
	}
	return n
}

func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		check(t, err)
		files[entry.Name()] = string(content)
	}
	return files
}

func TestReadEventsWhileTheStoreIsWritten(t *testing.T) {
	// Small buffers have logs reused, and tables merged and deleted, during the reads.
	dir := t.TempDir()
	var stored atomic.Int64
	write := numberedWriter(t, open(t, dir, embedded.WriteBuffer(128<<10), embedded.CheckpointEvery(500)), &stored)
	done := make(chan error, 1)
	go func() {
		var err error
		for err == nil && stored.Load() < 15_000 {
			err = write()
		}
		done <- err
	}()
	for writing := true; writing; {
		select {
		case err := <-done:
			check(t, err)
			writing = false
		default:
		}
		least := stored.Load()
		if got := countNumbered(t, dir); got < least || got%100 != 0 {
			t.Fatalf("read %d events after %d had been stored, in hundreds", got, least)
		}
	}
}

func TestReadEventsLeavesNoTrace(t *testing.T) {
	dir, temporary := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	s := open(t, dir, embedded.WriteBuffer(128<<10))
	write := numberedWriter(t, s, new(atomic.Int64))
	for range 30 {
		check(t, write())
	}
	check(t, s.Close())
	before := filesIn(t, dir)
	if got := countNumbered(t, dir); got != 3000 {
		t.Errorf("read %d events of 3000", got)
	}
	for range embedded.ReadEvents(t.Context(), dir) {
		break
	}
	if !maps.Equal(before, filesIn(t, dir)) || len(filesIn(t, temporary)) > 0 {
		t.Error("the store was changed, or a temporary file was left")
	}
}

func TestReadEventsRefusesWhatIsNoWholeStore(t *testing.T) {
	damaged := t.TempDir()
	s := open(t, damaged)
	check(t, numberedWriter(t, s, new(atomic.Int64))())
	check(t, s.Close())
	logs, err := filepath.Glob(filepath.Join(damaged, "*.log"))
	check(t, err)
	for _, log := range logs {
		check(t, os.Truncate(log, 10))
	}
	for dir, want := range map[string]string{t.TempDir(): "holds no store", filepath.Join(damaged, "typo"): "no such file", damaged: "damaged"} {
		var last error
		for _, err := range embedded.ReadEvents(t.Context(), dir) {
			last = err
		}
		if last == nil || !strings.Contains(last.Error(), want) {
			t.Errorf("got %v, want %q", last, want)
		}
	}
}
