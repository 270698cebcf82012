package embedded_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

// Where TestFaults has many callers and judges their pages, these tests have one caller, and so
// know exactly what the store must hold. They kill it at a step of the disk that the seed picks.

// killDuring runs work, and kills the process before one of its changes to the disk. It returns the
// disk that the next process finds, or nil if work ended first. What was not synced is lost in
// a power cut, kept after kill -9, or kept in part.
func (d *smallDisk) killDuring(rng *rand.Rand, step int, work func()) (after *smallDisk) {
	var mu sync.Mutex
	crash := vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * rng.IntN(3), RNG: rand.New(rand.NewPCG(rng.Uint64(), 0))}
	var left *smallDisk
	d.before.Store(new(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			if step--; step == -1 {
				left = newSmallDisk(d.memory.CrashClone(crash))
			}
		}
		return nil
	}))
	work()
	d.before.Store(nil)
	mu.Lock()
	defer mu.Unlock()
	return left
}

func startServer(ctx context.Context, disk *smallDisk, dir string, schema featureclient.Schema, opts ...ingest.Option) (_ *server, err error) {
	s := &server{}
	if s.store, err = embedded.Open(dir, disk.options(embedded.WithCacheSize(8<<20), embedded.CheckpointEvery(30))...); err != nil {
		return nil, err
	}
	if s.features, err = featureclient.New(s.store, schema); err == nil {
		s.writer, err = ingest.NewWriter(ctx, s.store, s.features, append(opts, ingest.WithClock(func() time.Time { return now }))...)
	}
	if err != nil {
		return nil, errors.Join(err, s.store.Close())
	}
	return s, nil
}

// A crashRun is a store, and all that it has acknowledged.
type crashRun struct {
	t      *testing.T
	rng    *rand.Rand
	seen   map[string]int
	schema featureclient.Schema

	disk    *smallDisk
	server  *server
	changes []change
	lastID  int
}

func TestCrashes(t *testing.T) { runCrashes(t, *seedFlag, 12) }

func runCrashes(t *testing.T, seed uint64, rounds int) {
	r := &crashRun{t: t, rng: rand.New(rand.NewPCG(seed, 0)), seen: map[string]int{}, disk: newSmallDisk(vfs.NewCrashableMem())}
	r.schema = featureclient.Schema{
		Attributes: []featureclient.Attribute{{Name: "author", Type: pipeline.TypeLabel}},
		Counters: []featureclient.Counter{
			{Name: "all", Ranked: true},
			{Name: "hour", Window: time.Hour, Ranked: true},
			{Name: "by_author", Entity: "author"},
			{Name: "by_user", Entity: featureclient.User, Window: 2 * time.Hour},
			{Name: "added"},
		},
	}
	check(t, r.start())
	defer func() { check(t, r.server.store.Close()) }()
	r.make(change{moved: &ingest.Item{ID: "0", Attributes: map[string]string{"author": authorName(0)}}})
	r.make(change{events: r.events(9000, "skip")}) // A build of so many takes more than one step.
	for range rounds {
		for _, upset := range []func(){r.killWhileWriting, r.killWhileBuilding, r.killWhileWriting, r.killWhileBackingUp, r.damageFile} {
			upset()
			check(t, newModel(r.changes).audit(t.Context(), r.server))
		}
	}
	t.Log(r.seen)
	for _, what := range []string{"kill in a write", "kill in a build", "unfinished backup", "whole backup", "damage", "move", "erasure"} {
		if r.seen[what] == 0 {
			t.Errorf("there was no %s", what)
		}
	}
}

func (r *crashRun) open(dir string, opts ...ingest.Option) (*server, error) {
	return startServer(r.t.Context(), r.disk, dir, r.schema, append(opts, ingest.WithViewActions("view"), ingest.WithSimilarActions("view"))...)
}

func (r *crashRun) start(opts ...ingest.Option) error {
	s, err := r.open("data", opts...)
	if err == nil {
		r.server = s
	}
	return err
}

// restartOn starts the next process. What the last one does as it closes never reaches this disk.
func (r *crashRun) restartOn(disk *smallDisk) {
	r.t.Helper()
	check(r.t, r.server.store.Close())
	r.disk = disk
	check(r.t, r.start())
}

func (r *crashRun) events(n int, actions ...string) []ingest.Event {
	events := make([]ingest.Event, n)
	for i := range events {
		r.lastID++
		events[i] = ingest.Event{
			ID: strconv.Itoa(r.lastID), User: strconv.Itoa(r.rng.IntN(modelUsers)), Item: strconv.Itoa(r.rng.IntN(modelItems)),
			Action: actions[r.rng.IntN(len(actions))], Time: now.Add(-time.Duration(r.rng.IntN(3*3600)) * time.Second),
		}
	}
	return events
}

func (r *crashRun) nextChange() change {
	switch r.rng.IntN(6) {
	case 0:
		r.seen["move"]++
		author := map[string]string{"author": authorName(r.rng.IntN(modelAuthors))}
		return change{moved: &ingest.Item{ID: strconv.Itoa(r.rng.IntN(modelItems)), Attributes: author}}
	case 1:
		r.seen["erasure"]++
		return change{erased: strconv.Itoa(r.rng.IntN(modelUsers))}
	}
	return change{events: r.events(1+r.rng.IntN(12), "view", "view", "like", "skip")}
}

func (r *crashRun) make(c change) {
	r.t.Helper()
	check(r.t, r.server.apply(r.t.Context(), c))
	r.changes = append(r.changes, c)
}

// killWhileWriting makes changes until one is cut off, and makes that one again after the restart.
func (r *crashRun) killWhileWriting() {
	for {
		c := r.nextChange()
		if after := r.disk.killDuring(r.rng, r.rng.IntN(30), func() { r.make(c) }); after != nil {
			r.seen["kill in a write"]++
			r.restartOn(after)
			check(r.t, r.server.apply(r.t.Context(), c))
			return
		}
	}
}

// killWhileBuilding replaces a counter with one that the store lacks. It kills the process as it
// builds that, or while it writes beside the build.
func (r *crashRun) killWhileBuilding() {
	r.seen["build"]++
	r.schema.Counters = slices.Clone(r.schema.Counters)
	r.schema.Counters[len(r.schema.Counters)-1] = []featureclient.Counter{
		{Name: "added", Actions: []string{"like", "skip"}, Window: 90 * time.Minute, Ranked: true},
		{Name: "added", Actions: []string{"view", "skip"}, Entity: "author"},
	}[r.seen["build"]%2]
	features, err := featureclient.New(r.server.store, r.schema)
	check(r.t, err)
	reconfigure := func() {
		check(r.t, r.server.writer.Reconfigure(r.t.Context(), features, ingest.WithBackgroundBuild(0),
			ingest.WithViewActions("view"), ingest.WithSimilarActions("view"), ingest.WithClock(func() time.Time { return now })))
	}
	if after := r.disk.killDuring(r.rng, r.rng.IntN(10), reconfigure); after != nil {
		r.seen["kill in a build"]++
		r.restartOn(after)
		return
	}
	r.make(r.nextChange())
	if r.server.writer.Building() {
		r.seen["kill in a build"]++
	}
	r.restartOn(r.disk.afterPowerCut())
}

func (r *crashRun) killWhileBackingUp() {
	dir := "backup-" + strconv.Itoa(len(r.changes))
	var (
		archive bytes.Buffer
		after   *smallDisk
	)
	pack := func() { check(r.t, r.server.store.Backup(r.t.Context(), &archive)) }
	unpack := func() { check(r.t, embedded.UnpackBackupOn(r.disk, dir, &archive)) }
	// The kill comes in turn as the server makes the archive, as it is unpacked, and afterwards.
	switch r.seen["backup"]++; r.seen["backup"] % 3 {
	case 0:
		after = r.disk.killDuring(r.rng, r.rng.IntN(60), func() { pack(); unpack() })
	case 1:
		pack()
		after = r.disk.killDuring(r.rng, r.rng.IntN(50), unpack)
	default:
		pack()
		unpack()
	}
	finished := after == nil
	if finished {
		after = r.disk.afterPowerCut()
	}
	r.restartOn(after)
	if _, err := r.disk.Stat(dir); errors.Is(err, fs.ErrNotExist) && !finished {
		r.seen["backup that left nothing"]++
		return
	}
	if copied, err := r.open(dir); err != nil && !finished && strings.Contains(err.Error(), "never finished") {
		r.seen["unfinished backup"]++
	} else {
		r.seen["whole backup"]++
		check(r.t, err)
		check(r.t, errors.Join(newModel(r.changes).audit(r.t.Context(), copied), copied.store.Close()))
	}
	check(r.t, r.disk.RemoveAll(dir))
}

// damageFile harms one file. The store must either be right, or say that it is damaged. The way
// back is then to restore a backup and send the later changes again.
func (r *crashRun) damageFile() {
	var archive bytes.Buffer
	check(r.t, r.server.store.Backup(r.t.Context(), &archive))
	backedUp := len(r.changes)
	for range 5 {
		r.make(r.nextChange())
	}
	check(r.t, r.server.store.Close())
	names := r.disk.files(r.t, []string{"*.sst", "*.sst", "*.log", "MANIFEST-*", "INVENTORY"}[r.rng.IntN(5)])
	file := names[r.rng.IntN(len(names))]
	r.disk.edit(r.t, file, []func([]byte) []byte{flip(r.rng.Float64()), flip(r.rng.Float64()), halve, remove}[r.rng.IntN(4)])

	err := r.start()
	if err == nil {
		err = newModel(r.changes).audit(r.t.Context(), r.server)
	}
	if err == nil {
		err = r.server.store.Backup(r.t.Context(), &bytes.Buffer{}) // This finds what no read has met.
	}
	if err == nil {
		r.seen["harm to a spare file"]++
		return
	} else if !errors.Is(err, embedded.ErrDamaged) {
		r.t.Fatalf("after harm to %s: %v", file, err)
	}
	r.seen["damage"]++
	restored := newSmallDisk(vfs.NewCrashableMem())
	check(r.t, embedded.UnpackBackupOn(restored, "data", &archive))
	r.restartOn(restored)
	for _, c := range r.changes[backedUp:] {
		check(r.t, r.server.apply(r.t.Context(), c))
	}
}

// format1Disk returns a disk with a store that the first release wrote.
func format1Disk(t *testing.T) *smallDisk {
	memory := vfs.NewCrashableMem()
	_, err := vfs.Clone(vfs.Default, memory, "../internal/formattest/testdata/v1/embedded", "data", vfs.CloneSync)
	check(t, err)
	return newSmallDisk(memory.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(0, 0))}))
}

// TestCrashesInMigration kills a conversion from format 1 at each of its steps.
func TestCrashesInMigration(t *testing.T) {
	rng := rand.New(rand.NewPCG(*seedFlag, 0))
	convert := func(disk *smallDisk) *server {
		s, err := startServer(t.Context(), disk, "data", featureclient.Schema{Counters: []featureclient.Counter{{Name: "all", Ranked: true}}})
		check(t, err)
		return s
	}
	want := describe(t, convert(format1Disk(t)))
	for step := 0; ; step++ {
		disk := format1Disk(t)
		after := disk.killDuring(rng, step, func() { check(t, convert(disk).store.Close()) })
		if after == nil {
			if step < 20 {
				t.Errorf("the conversion took only %d steps", step)
			}
			return
		}
		if got := describe(t, convert(after)); got != want {
			t.Fatalf("after a kill at step %d the store holds\n%s\nwant\n%s", step, got, want)
		}
	}
}

// describe checks a server's top list against its log, closes it, and returns its events and lists.
func describe(t *testing.T, s *server) string {
	var text strings.Builder
	counts, lists := scores{}, map[string]bool{}
	for e, err := range s.store.Events(t.Context()) {
		check(t, err)
		fmt.Fprintln(&text, e.Item, e.Action, e.Time, e.Value)
		counts[pipeline.IDOf(e.Item)]++
		lists[featureclient.RecentList(e.User)], lists[featureclient.SimilarList(pipeline.IDOf(e.Item))] = true, true
	}
	top, err := s.features.Top(t.Context(), "all", now)
	check(t, err)
	got, err := scoresOf("top", slices.Collect(top))
	check(t, errors.Join(err, compare("top", got, counts)))
	entries, err := s.features.Lists(t.Context(), slices.Sorted(maps.Keys(lists))...)
	check(t, errors.Join(err, s.store.Close()))
	if len(counts) == 0 {
		t.Fatal("the store has no events")
	}
	return fmt.Sprint(&text, slices.DeleteFunc(entries, func(list []featureclient.Entry) bool { return len(list) == 0 }))
}
