package ingest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

// memoryShared is an [ingest.Shared] for tests that have no server.
type memoryShared struct {
	featureclient.Store // nil: a mirror never calls WriteFeatures
	mu                  sync.Mutex
	owner               ingest.Owner
	values              map[string][]byte
	stamps              map[string]int64
	deletions           map[string]featureclient.Update // of each value but the names
}

func newMemoryShared(*testing.T) ingest.Shared {
	return &memoryShared{values: map[string][]byte{}, stamps: map[string]int64{}, deletions: map[string]featureclient.Update{}}
}

func (s *memoryShared) get(key ...any) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[fmt.Sprintln(key...)]
}

func (s *memoryShared) ReadOwner(context.Context) (ingest.Owner, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.owner, nil
}

func (s *memoryShared) SwapOwner(_ context.Context, old, next ingest.Owner) (ingest.Owner, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner.Run == old.Run && s.owner.Stamp <= old.Stamp {
		s.owner = next
	}
	return s.owner, nil
}

func (s *memoryShared) WriteStamped(_ context.Context, u featureclient.Update, stamp int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	set := func(value []byte, deletion featureclient.Update, key ...any) {
		if k := fmt.Sprintln(key...); stamp > s.stamps[k] {
			s.values[k], s.stamps[k], s.deletions[k] = bytes.Clone(value), stamp, deletion
		}
	}
	for _, t := range u.Tiles {
		set(t.Row, featureclient.Update{Tiles: []featureclient.TileRow{{Entity: t.Entity, ID: t.ID, Tile: t.Tile}}}, "tile", t.Entity, t.ID, t.Tile)
	}
	for _, a := range u.Attributes {
		set(a.Row, featureclient.Update{Attributes: []featureclient.AttributeRow{{Entity: a.Entity, ID: a.ID}}}, "attributes", a.Entity, a.ID)
	}
	for name, list := range u.Lists {
		set(list, featureclient.Update{Lists: map[string][]byte{name: nil}}, "list", name)
	}
	for id, text := range u.Names {
		set([]byte(text), featureclient.Update{}, "name", id)
	}
	return nil
}

func (s *memoryShared) ScanOlder(_ context.Context, stamp int64, yield func(featureclient.Update) error) error {
	older := featureclient.Update{Lists: map[string][]byte{}}
	s.mu.Lock()
	for key, deletion := range s.deletions {
		if s.values[key] != nil && s.stamps[key] <= stamp {
			older.Tiles, older.Attributes = append(older.Tiles, deletion.Tiles...), append(older.Attributes, deletion.Attributes...)
			maps.Copy(older.Lists, deletion.Lists)
		}
	}
	s.mu.Unlock()
	return yield(older)
}

func (s *memoryShared) ReadTiles(_ context.Context, entity string, ids []pipeline.ID, tiles []featureclient.Tile, yield func(int, int, []byte) error) (err error) {
	for i, id := range ids {
		for j, t := range tiles {
			if row := s.get("tile", entity, id, t); row != nil && err == nil {
				err = yield(i, j, row)
			}
		}
	}
	return err
}

func (s *memoryShared) ReadAttributes(_ context.Context, entity string, ids []pipeline.ID, yield func(int, []byte) error) (err error) {
	for i, id := range ids {
		if row := s.get("attributes", entity, id); row != nil && err == nil {
			err = yield(i, row)
		}
	}
	return err
}

func (s *memoryShared) ReadLists(_ context.Context, names []string) (lists [][]byte, _ error) {
	for _, name := range names {
		lists = append(lists, s.get("list", name))
	}
	return lists, nil
}

func (s *memoryShared) ReadNames(_ context.Context, ids []pipeline.ID) (names []string, _ error) {
	for _, id := range ids {
		names = append(names, string(s.get("name", id)))
	}
	return names, nil
}

var errCrash = errors.New("crash")

// A fault fails every step of a process from some point on. Each write to either
// store has a point before it and one after.
type fault struct {
	left  int    // points to pass; negative never fails
	watch func() // called at each point
}

func (f *fault) point() error {
	if f.watch != nil {
		f.watch()
	}
	if f.left == 0 {
		return errCrash
	}
	f.left--
	return nil
}

func (f *fault) step(do func() error) error {
	if err := f.point(); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	return f.point()
}

type faultyLocal struct {
	ingest.Local
	*fault
}

func (l faultyLocal) WriteLink(ctx context.Context, link ingest.Link) error {
	return l.step(func() error { return l.Local.WriteLink(ctx, link) })
}

type faultyShared struct {
	ingest.Shared
	*fault
	site *site
}

func (s faultyShared) SwapOwner(ctx context.Context, old, next ingest.Owner) (now ingest.Owner, err error) {
	err = s.step(func() (err error) { now, err = s.Shared.SwapOwner(ctx, old, next); return err })
	return now, err
}

// WriteStamped can also fail with only the tiles of odd ids written.
func (s faultyShared) WriteStamped(ctx context.Context, u featureclient.Update, stamp int64) error {
	s.site.sent = append(s.site.sent, func() error { return s.Shared.WriteStamped(ctx, u, stamp) })
	odd := slices.DeleteFunc(slices.Clone(u.Tiles), func(t featureclient.TileRow) bool { return t.ID%2 == 0 })
	if err := s.step(func() error { return s.Shared.WriteStamped(ctx, featureclient.Update{Tiles: odd}, stamp) }); err != nil {
		return err
	}
	return errors.Join(s.Shared.WriteStamped(ctx, u, stamp), s.point())
}

// A site is a shared store, and the events that it should count.
type site struct {
	*rig
	shared ingest.Shared
	items  []string
	events map[string]ingest.Event
	sent   []func() error // every write ever tried, to deliver again
}

func newSite(t *testing.T, shared ingest.Shared) *site {
	return &site{rig: &rig{TB: t, now: time.Now()}, shared: shared, items: texts("i", 6), events: map[string]ingest.Event{}}
}

// A process is a writer with its own directory.
type process struct {
	*site
	fault
	dir    string
	local  *embedded.Store
	mirror *ingest.Mirrored
	writer *ingest.Writer
}

func (s *site) process() *process {
	p := &process{site: s, fault: fault{left: -1}, dir: s.TempDir()}
	s.Cleanup(p.stop)
	return p
}

func (p *process) stop() {
	if p.local != nil {
		// With every step failing, closing can take no checkpoint, and so is like a crash.
		left, watch := p.left, p.watch
		p.left, p.watch = 0, nil
		p.check(p.local.Close())
		p.left, p.watch = left, watch
	}
}

func (p *process) reopen() {
	p.stop()
	p.local = must(embedded.Open(p.dir, embedded.WithCacheSize(1<<20)))
}

// backup stops the process, and returns another with a copy of its directory.
func (p *process) backup() *process {
	p.stop()
	other := p.process()
	p.check(os.CopyFS(other.dir, os.DirFS(p.dir)))
	return other
}

func (p *process) start(name string, schema featureclient.Schema, opts ...ingest.Option) (err error) {
	p.reopen()
	if p.mirror, err = ingest.Mirror(p.Context(), faultyLocal{p.local, &p.fault}, faultyShared{p.shared, &p.fault, p.site}, name); err != nil {
		return err
	}
	p.writer, err = ingest.NewWriter(p.Context(), p.mirror, must(featureclient.New(p.shared, schema)), opts...)
	return err
}

// startAlone starts a writer with no mirror.
func (p *process) startAlone(schema featureclient.Schema) {
	p.reopen()
	p.writer = must(ingest.NewWriter(p.Context(), p.local, must(featureclient.New(p.local, schema))))
}

func (p *process) send(events []ingest.Event) error {
	_, err := p.writer.Write(p.Context(), events)
	return err
}

// batch returns new events for every item, which the site then expects.
func (s *site) batch() (events []ingest.Event) {
	for i := range 2 * len(s.items) {
		n := len(s.events)
		e := view(fmt.Sprint("u", n%3), s.items[i%len(s.items)], s.now.Add(-time.Duration(n%5)*17*time.Hour))
		e.ID, e.Action = fmt.Sprint(n), []string{"view", "like"}[i/len(s.items)]
		events, s.events[e.ID] = append(events, e), e
	}
	return events
}

func mirrorSchema(more ...featureclient.Counter) featureclient.Schema {
	return featureclient.Schema{Tiles: []time.Duration{time.Minute, 10 * time.Minute, 2 * time.Hour}, Counters: append(more,
		featureclient.Counter{Name: "all", Ranked: true}, featureclient.Counter{Name: "day", Window: day})}
}

// wantCounts compares what a new reader finds with brute force.
func (s *site) wantCounts(schema featureclient.Schema, orMissing bool) {
	s.Helper()
	s.features = must(featureclient.New(s.shared, schema))
	for _, c := range schema.Counters {
		for i, got := range s.read(featureclient.Item, c.Name, s.items...) {
			var want float64
			for e := range maps.Values(s.events) {
				if e.Item == s.items[i] && (c.Window == 0 || s.now.Sub(e.Time) < c.Window) && (c.Actions == nil || slices.Contains(c.Actions, e.Action)) {
					want++
				}
			}
			if !orMissing || !math.IsNaN(got) {
				s.equal(c.Name+" of "+s.items[i], got, want)
			}
		}
	}
}

// wantLevel checks the counts, and that lists, names and attributes are the ledger's.
func (p *process) wantLevel(schema featureclient.Schema) {
	p.Helper()
	p.wantCounts(schema, false)
	ids, names := idsOf(p.items...), []string{"manifest", "newest", featureclient.RecentList("u0")}
	for _, id := range ids {
		names = append(names, featureclient.SimilarList(id))
	}
	contents := func(s featureclient.Store) []any {
		rows := map[int]string{}
		p.check(s.ReadAttributes(p.Context(), featureclient.Item, ids, func(i int, row []byte) error { rows[i] = string(row); return nil }))
		top := slices.Collect(must(must(featureclient.New(s, schema)).Top(p.Context(), "all", p.now)))
		return []any{must(s.ReadLists(p.Context(), names)), must(s.ReadNames(p.Context(), ids)), rows, top}
	}
	p.equal("contents", contents(p.shared), contents(p.local))
}

// redeliver has every write arrive again, the oldest last.
func (s *site) redeliver() {
	for _, write := range slices.Backward(s.sent) {
		s.check(write())
	}
	s.sent = nil
}
