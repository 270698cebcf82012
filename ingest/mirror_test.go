package ingest_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

func TestMirror(t *testing.T) { testMirror(t, newMemoryShared) }

// testMirror runs each case on a shared store that empty returns.
func testMirror(t *testing.T, empty func(*testing.T) ingest.Shared) {
	for name, run := range map[string]func(*site){
		"CrashInACommit":       crashInACommit,
		"CrashInARebuild":      crashInARebuild,
		"RebuildWritesOnce":    rebuildWritesOnce,
		"Outage":               outage,
		"OtherLedgers":         otherLedgers,
		"TwoCopiesAtOnce":      twoCopies,
		"ClockSetBack":         clockSetBack,
		"WritesWithNoMirror":   writesWithNoMirror,
		"LateSwapOfAKilledRun": lateSwap,
		"HandOver":             handOver,
		"TakeOver":             takeOver,
		"TakeOverIsRefused":    takeOverIsRefused,
	} {
		t.Run(name, func(t *testing.T) { run(newSite(t, empty(t))) })
	}
	t.Run("CrashInTheFirstCopy", func(t *testing.T) {
		for point, crashed := 0, true; crashed; point++ {
			crashed = crashInTheFirstCopy(newSite(t, empty(t)), point)
		}
	})
}

// crashed reports whether err is the fault's, and lets the process work again.
func (p *process) crashed(err error) bool {
	p.Helper()
	if p.left = -1; !errors.Is(err, errCrash) {
		p.check(err)
	}
	return err != nil
}

func (s *site) wantRefusal(err error, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !errors.Is(err, ingest.ErrOwned) || !strings.Contains(err.Error(), part) {
			s.Fatalf("got error %v, want an ErrOwned with %q", err, part)
		}
	}
}

func crashInACommit(s *site) {
	p, schema := s.process(), mirrorSchema()
	s.check(p.start("p", schema))
	for _, restart := range []bool{true, false} {
		for point, crashed := 0, true; crashed; point++ {
			events := s.batch()
			p.left = point
			if crashed = p.crashed(p.send(events)); restart {
				s.check(p.start("p", schema))
			}
			if !restart { // otherwise the start alone must do
				s.check(p.send(events))
			}
			p.wantLevel(schema)
		}
	}
	s.redeliver()
	p.wantLevel(schema)
}

func crashInTheFirstCopy(s *site, point int) (crashed bool) {
	p, schema := s.process(), mirrorSchema()
	p.startAlone(schema)
	s.check(p.send(s.batch()))
	s.check(p.local.WriteFeatures(s.Context(), featureclient.Update{
		Attributes: []featureclient.AttributeRow{{Entity: featureclient.Item, ID: 2, Row: []byte{1}}},
	}))
	p.left = point
	if crashed = p.crashed(p.start("p", schema)); must(s.shared.ReadLists(s.Context(), []string{"manifest"}))[0] != nil {
		s.wantCounts(schema, true)
	} else {
		s.check(s.shared.ReadTiles(s.Context(), featureclient.Item, idsOf(s.items...), []featureclient.Tile{{}}, func(int, int, []byte) error {
			return errors.New("a tile came before any manifest, so readers take the rest for 0")
		}))
	}
	s.check(p.start("p", schema))
	s.redeliver()
	p.wantLevel(schema)
	p.stop()
	return crashed
}

var likesCounter = featureclient.Counter{Name: "likes", Actions: []string{"like"}, Window: 3 * day}

func crashInARebuild(s *site) {
	p, before, after := s.process(), mirrorSchema(), mirrorSchema(likesCounter)
	for point, crashed := 0, true; crashed; point++ {
		s.check(p.start("p", before))
		s.check(p.send(s.batch()))
		p.left = point
		// No event has this action, so the similar lists must go.
		crashed = p.crashed(p.start("p", after, ingest.WithSimilarActions("share")))
		s.wantCounts(after, true)
		s.wantCounts(before, false)
		s.check(p.start("p", after, ingest.WithSimilarActions("share")))
		s.redeliver()
		p.wantLevel(after)
	}
}

func rebuildWritesOnce(s *site) {
	p, before, after := s.process(), mirrorSchema(), mirrorSchema(likesCounter)
	s.check(p.start("p", before))
	var events []ingest.Event
	for len(events) <= 20_000 { // more than one step of a rebuild
		events = append(events, s.batch()...)
	}
	s.check(p.send(events))

	// This reader has not yet heard of the rebuild, and goes straight to the tiles.
	allTime := func() (rows int) {
		s.check(s.shared.ReadTiles(s.Context(), featureclient.Item, idsOf(s.items...), []featureclient.Tile{{}},
			func(int, int, []byte) error { rows++; return nil }))
		return rows
	}
	p.watch = func() {
		s.wantCounts(after, true)
		s.wantCounts(before, false)
		s.equal("rows for all time", allTime(), len(s.items))
	}
	var writes []int64
	s.check(p.start("p", after, ingest.WithBuildProgress(func(progress ingest.BuildProgress) {
		if !progress.Done {
			writes = append(writes, p.mirror.Writes())
		}
	})))
	s.equal("distinct totals of writes while the log is read", len(slices.Compact(writes)), 1)
	p.wantLevel(after)
}

func outage(s *site) {
	p, schema := s.process(), mirrorSchema()
	s.check(p.start("p", schema))
	var events []ingest.Event
	again := func() []ingest.Event {
		for i := range events {
			events[i].ID += "+"
			s.events[events[i].ID] = events[i]
		}
		return events
	}
	events = s.batch()
	base := p.mirror.Writes()
	s.check(p.send(events))
	one := p.mirror.Writes() - base
	for range 10 {
		p.left = 2 // the ledger takes the commit, and the shared store does not
		s.equal("failed", p.crashed(p.send(again())), true)
	}
	s.equal("result", must(p.writer.Write(s.Context(), events)), ingest.Result{Duplicates: len(events)})
	p.wantLevel(schema)
	if ten := p.mirror.Writes() - base - one; ten == 0 || ten > one+1 { // the manifest moves on the hour
		s.Errorf("ten commits of the same keys took %d writes, and one took %d", ten, one)
	}
}

func otherLedgers(s *site) {
	p, schema := s.process(), mirrorSchema()
	unlinked := p.backup()
	s.check(p.start("import on a", schema))
	s.check(p.send(s.batch()))
	s.wantRefusal(s.process().start("fresh", schema), `"import on a"`, "another ledger")
	s.wantRefusal(unlinked.start("lost", schema), `"import on a"`, "another ledger")

	// A snapshot of a running writer's disk has its run, but not its last commit.
	link := must(p.local.ReadLink(s.Context()))
	s.check(p.send(s.batch()))
	snapshot := p.backup()
	snapshot.reopen()
	s.check(snapshot.local.WriteLink(s.Context(), link))
	s.wantRefusal(snapshot.start("snapshot", schema), `"import on a"`, "this copy is older")

	older := p.backup()
	s.check(p.start("serve on a", schema))
	s.check(p.send(s.batch()))
	older.startAlone(schema)
	for range 20 { // commits of its own do not make it newer
		s.check(older.send([]ingest.Event{view("u", "0", time.Time{})}))
	}
	s.wantRefusal(older.start("restored", schema), `"serve on a"`, "another copy")

	s.check(p.send(s.batch()))
	p.wantLevel(schema)
	if err := p.start(" ", schema); !errors.Is(err, pipeline.ErrInvalid) {
		s.Errorf("a blank name gave %v", err)
	}
}

func twoCopies(s *site) {
	a, schema := s.process(), mirrorSchema()
	s.check(a.start("a", schema))
	s.check(a.send(s.batch()))
	b := a.backup()
	s.check(a.start("a", schema))
	b.reopen()
	s.check(b.local.WriteLink(s.Context(), must(a.local.ReadLink(s.Context())))) // as if copied now

	s.check(b.start("b", schema))
	s.check(b.send(s.batch()))
	stray := []ingest.Event{view("u", "0", s.now)}
	for range 2 {
		s.wantRefusal(a.send(stray), `"b"`, "another copy")
	}
	s.wantRefusal(a.start("a", schema), `"b"`)
	s.redeliver()
	b.wantLevel(schema)

	old := b.mirror
	must(ingest.Mirror(s.Context(), b.local, s.shared, "b again"))
	s.wantRefusal(old.HandOver(s.Context(), "nobody"), "newer mirror")
	s.check(b.start("b", schema))
}

func lateSwap(s *site) {
	p, schema := s.process(), mirrorSchema()
	s.check(p.start("p", schema))
	p.left = 2
	s.equal("failed", p.crashed(p.send(s.batch())), true)
	old := must(s.shared.ReadOwner(s.Context()))
	late := old
	late.Position, late.Stamp = old.Position+1, old.Stamp+1
	p.watch = func() { must(s.shared.SwapOwner(s.Context(), old, late)) } // first after the restart has read the owner
	s.check(p.start("p", schema))
	p.wantLevel(schema)
}

func clockSetBack(s *site) {
	p, schema := s.process(), mirrorSchema()
	p.reopen()
	ahead := s.now.Add(day).UnixMicro() // the clock during an earlier run
	s.check(p.local.WriteLink(s.Context(), ingest.Link{Ledger: "l", Stamp: ahead}))
	for range 3 {
		s.check(p.start("p", schema))
		s.check(p.send(s.batch()))
		s.redeliver()
		p.wantLevel(schema)
	}
	s.equal("stamps stay ahead", must(s.shared.ReadOwner(s.Context())).Stamp > ahead, true)
}

func writesWithNoMirror(s *site) {
	p, before, after := s.process(), mirrorSchema(), mirrorSchema(likesCounter)
	s.check(p.start("p", before))
	s.check(p.send(s.batch()))
	p.startAlone(after)
	s.check(p.send(s.batch()))
	s.check(p.start("p", after))
	p.wantLevel(after)

	s.check(p.mirror.WriteFeatures(s.Context(), featureclient.Update{Lists: map[string][]byte{"mine": {1}}}))
	s.equal("list", must(s.shared.ReadLists(s.Context(), []string{"mine"})), [][]byte{{1}})
}

func handOver(s *site) {
	p, schema := s.process(), mirrorSchema()
	s.check(p.start("p", schema))
	p.left = 2
	s.equal("failed", p.crashed(p.send(s.batch())), true)
	s.check(p.mirror.HandOver(s.Context(), "the job"))
	p.wantLevel(schema)
	s.wantRefusal(p.send([]ingest.Event{view("u", "0", s.now)}), `"the job"`, "handed over")
	s.wantRefusal(p.start("p", schema), `"the job"`, "handed over")

	// The successor, by the documented steps. It empties a tile, which shows that its writes stand.
	was := must(s.shared.ReadOwner(s.Context()))
	s.equal("name and ledger", []string{was.Name, was.Ledger}, []string{"the job", ""})
	job := ingest.Owner{Name: "the job", Ledger: "state", Run: "run", Position: was.Position, Stamp: was.Stamp + 1}
	s.equal("owner", must(s.shared.SwapOwner(s.Context(), was, job)), job)
	s.check(s.shared.WriteStamped(s.Context(), featureclient.Update{Tiles: []featureclient.TileRow{{Entity: featureclient.Item}}}, job.Stamp))
	s.redeliver()
	s.features = must(featureclient.New(s.shared, schema))
	s.equal("counts", s.read(featureclient.Item, "all", "0", "2"), []float64{0, 2})
	s.equal("a stale swap", must(s.shared.SwapOwner(s.Context(), was, ingest.Owner{Run: "late", Stamp: math.MaxInt64})), job)
	s.wantRefusal(p.start("p", schema), `"the job"`, "another ledger")
}
