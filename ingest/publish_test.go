package ingest_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/ranking/schedule"
	"github.com/winnowfeed/winnow/pipeline"
)

// An itemRecorder notes, after each write, what has changed about some items. The rows of one
// write may land in any order, so two changes that share a write share a note.
type itemRecorder struct {
	ingest.Shared
	items []string
	last  map[string]string
	notes map[string][]string
}

func (r *itemRecorder) WriteStamped(ctx context.Context, u featureclient.Update, stamp int64) error {
	if err := r.Shared.WriteStamped(ctx, u, stamp); err != nil {
		return err
	}
	times := must(schedule.Load(ctx, r.Shared, nil))
	for _, item := range r.items {
		state, author := "offered", ""
		if entry := times.Find(pipeline.IDOf(item)); entry.Deleted() {
			state = "deleted"
		} else if entry.From > time.Now().Add(time.Hour).UnixMilli() {
			state = "embargoed"
		}
		err := r.ReadAttributes(ctx, featureclient.Item, idsOf(item), func(_ int, row []byte) error {
			return attr.Scan(row, func(name, text []byte) {
				if string(name) == "author" {
					author = string(text)
				}
			})
		})
		if err != nil {
			return err
		}
		if state += "/" + author; state != r.last[item] {
			r.last[item], r.notes[item] = state, append(r.notes[item], state)
		}
	}
	return nil
}

func TestAttributesAndTheScheduleArriveInASafeOrder(t *testing.T) {
	// Each way gets all of the changes to the shared store.
	for name, way := range map[string]func(p *process, change func()){
		"OneAtATime": func(_ *process, change func()) { change() },
		"Together": func(p *process, change func()) {
			p.check(p.writer.Bulk(p.Context(), func() error { change(); return nil }))
		},
		"AfterACrash": func(p *process, change func()) {
			p.check(p.writer.Defer(p.Context(), ingest.DeferAll))
			change()
			p.check(p.start("p", mirrorSchema()))
		},
		"InACopyOfEverything": func(p *process, change func()) {
			p.startAlone(mirrorSchema())
			change()
			p.check(p.start("p", mirrorSchema()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			shared := &itemRecorder{newMemoryShared(t), []string{"going", "back", "back later", "postponed"}, map[string]string{}, map[string][]string{}}
			p := newSite(t, shared).process()
			put := func(id, author string, published time.Time) {
				p.check(p.writer.PutItems(t.Context(), []ingest.Item{{ID: id, Published: published, Attributes: map[string]string{"author": author}}}))
			}
			p.check(p.start("p", mirrorSchema()))
			for _, item := range shared.items {
				put(item, "ann", time.Time{})
			}
			earlier := p.now.Add(-time.Hour)
			p.check(p.writer.DeleteItemsAsOf(t.Context(), []ingest.ItemDeletion{{ID: "back", Time: earlier}, {ID: "back later", Time: earlier}}))
			clear(shared.notes)

			way(p, func() {
				p.check(p.writer.DeleteItems(t.Context(), []string{"going"}))
				put("back", "bob", earlier.Add(time.Minute))
				put("back later", "bob", p.now.Add(day))
				put("postponed", "bob", p.now.Add(day))
			})
			want := map[string][]string{
				"going":      {"deleted/ann", "deleted/"},
				"back":       {"deleted/bob", "offered/bob"},
				"back later": {"deleted/bob", "embargoed/bob"},
				"postponed":  {"embargoed/ann", "embargoed/bob"},
			}
			if name == "InACopyOfEverything" { // It cannot tell that the item had been deleted.
				want["back later"] = []string{"embargoed/", "embargoed/bob"}
			}
			p.equal("what replicas could see", shared.notes, want)
		})
	}
}

// A testClock can be moved while a store reads it.
type testClock struct {
	from   time.Time
	passed atomic.Int64
}

func (c *testClock) now() time.Time { return c.from.Add(time.Duration(c.passed.Load())) }

func TestDeferredChangesWaitNoLongerThanTheirLimits(t *testing.T) {
	p := newSite(t, newMemoryShared(t)).process()
	clock := &testClock{from: p.now}
	p.check(p.start("p", mirrorSchema(), ingest.WithClock(clock.now)))
	similar := []string{featureclient.SimilarList(pipeline.IDOf(p.items[0]))}
	users := 0
	covisit := func() {
		users++
		p.check(p.send([]ingest.Event{view(fmt.Sprint(users), p.items[0], p.now), view(fmt.Sprint(users), p.items[1], p.now)}))
	}
	// level reports whether the shared store has the count, the top list and the similar list.
	level := func() []bool {
		p.features = must(featureclient.New(p.shared, mirrorSchema()))
		top := p.top("all")
		return []bool{
			p.count("all", p.items[0]) == users, len(top) > 0 && top[0].Score == float64(users),
			slices.Equal(must(p.shared.ReadLists(t.Context(), similar))[0], must(p.local.ReadLists(t.Context(), similar))[0]),
		}
	}
	all, onlyCounts, nothing := []bool{true, true, true}, []bool{true, false, false}, []bool{false, false, false}
	covisit()

	p.check(p.writer.Defer(t.Context(), ingest.DeferLists))
	covisit()
	p.equal("with lists put off", level(), onlyCounts)
	clock.passed.Add(int64(2 * time.Second))
	covisit()
	p.equal("once short lists have waited", level(), all)

	p.check(p.writer.Defer(t.Context(), ingest.DeferAll))
	clock.passed.Add(int64(59 * time.Second))
	covisit()
	p.equal("with everything put off", level(), nothing)
	clock.passed.Add(int64(time.Second))
	covisit()
	p.equal("after a minute", level(), all)
	covisit()
	p.check(p.writer.Defer(t.Context(), ingest.DeferNothing))
	p.equal("at a pause", level(), all)

	// An erasure takes a checkpoint, so the log will not tell the next start of the waiting list.
	p.check(p.writer.Defer(t.Context(), ingest.DeferLists))
	covisit()
	p.check(p.writer.Erase(t.Context(), "nobody"))
	p.equal("after a checkpoint", level(), []bool{true, true, false})
	p.check(p.start("p", mirrorSchema()))
	p.equal("after a crash", level(), all)
}

func TestDeletingAUserReachesPairsThatAreNoLongerCounted(t *testing.T) {
	const pairs = "user+item"
	p := newSite(t, newMemoryShared(t)).process()
	p.check(p.start("p", mirrorSchema(featureclient.Counter{Name: "seen", Entity: pairs})))
	p.check(p.send([]ingest.Event{view("ann", "a", p.now), view("bob", "a", p.now)}))
	p.check(p.start("p", mirrorSchema()))
	p.check(p.writer.Sweep(t.Context()))
	p.check(p.writer.DeleteUsers(t.Context(), []string{"ann"}))

	users, left := []string{"ann", "bob"}, []string(nil)
	ids := []pipeline.ID{featureclient.PairID(pipeline.IDOf("ann"), pipeline.IDOf("a")), featureclient.PairID(pipeline.IDOf("bob"), pipeline.IDOf("a"))}
	p.check(p.shared.ReadTiles(t.Context(), pairs, ids, []featureclient.Tile{{}}, func(i, _ int, _ []byte) error {
		left = append(left, users[i])
		return nil
	}))
	p.equal("users who have a row", left, []string{"bob"})
}

func TestADeletionThatIsReadLateOutlastsARetriedPut(t *testing.T) {
	r := newRig(t, featureclient.DefaultSchema())
	asked := r.now.Add(-time.Hour)
	put := func(published time.Time) (withheld bool) {
		r.check(r.writer.PutItems(t.Context(), []ingest.Item{{ID: "a", Published: published}}))
		set := must(r.features.Withheld(t.Context(), r.now))
		return set != nil && set.Contains(pipeline.IDOf("a"))
	}
	put(asked.Add(5 * time.Second))
	r.check(r.writer.DeleteItemsAsOf(t.Context(), []ingest.ItemDeletion{{ID: "a", Time: asked}}))
	r.equal("withheld after the same put", put(asked.Add(5*time.Second)), true)
	r.equal("withheld after a later publication", put(asked.Add(time.Minute)), false)
}
