package ingest_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

// servable returns those of ids that a client does not withhold at a time.
func servable(t testing.TB, features *featureclient.Client, at time.Time, ids ...string) []string {
	withheld := must(features.Withheld(t.Context(), at))
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return withheld != nil && withheld.Contains(pipeline.IDOf(id)) })
}

func TestAPlainCatalogueWithholdsNothing(t *testing.T) {
	r := newRig(t, featureclient.DefaultSchema())
	r.check(r.writer.PutItems(t.Context(), []ingest.Item{{ID: "a", Published: r.now}, {ID: "b"}}))
	r.equal("the set", must(r.features.Withheld(t.Context(), r.now)), nil)
}

func TestDeletingAnItemRemovesItsAttributes(t *testing.T) {
	schema := featureclient.DefaultSchema()
	schema.Counters = append(schema.Counters, featureclient.Counter{Name: "by_author", Entity: "author"})
	r := newRig(t, schema)
	byAnn := map[string]string{"author": "ann"}
	r.check(r.writer.PutItems(t.Context(), []ingest.Item{{ID: "a", Attributes: byAnn}, {ID: "b", Attributes: byAnn}}))
	r.write(view("u", "a", r.now), view("u", "b", r.now))
	r.check(r.writer.DeleteItems(t.Context(), []string{"a", "a", "never-seen"}))
	r.check(r.writer.PutItems(t.Context(), []ingest.Item{{ID: "a", Attributes: byAnn}}))

	author := pipeline.Data{Name: "author"}
	r.check(r.features.Read(t.Context(), featureclient.Item, idsOf("a", "b"), r.now, &author))
	r.equal("authors", author.Labels, []string{"", "ann"})
	r.equal("the author's events", r.read("author", "by_author", "ann"), []float64{1})

	for _, ids := range [][]string{{"b", ""}, slices.Repeat([]string{"b"}, ingest.MaxBatch+1)} {
		r.equal("a bad call is refused", errors.Is(r.writer.DeleteItems(t.Context(), ids), pipeline.ErrInvalid), true)
	}
	r.equal("what is left", servable(t, r.features, r.now, "a", "b"), []string{"b"})
}

func TestScheduleAgainstAModel(t *testing.T) { testSchedule(t, newMemoryShared(t), 400) }

// testSchedule makes random changes and restarts, and compares what a replica withholds, and
// what the local store does, with a plain record of each item's times.
func testSchedule(t *testing.T, shared ingest.Shared, steps int) {
	type times struct{ published, expires, deleted time.Time }
	var (
		rng, dir, now = rand.New(rand.NewPCG(1, 2)), t.TempDir(), start
		ids, model    = texts("video-", 30), map[string]times{}
		schema        = featureclient.DefaultSchema()
		replica       = must(featureclient.New(shared, schema, featureclient.WithStaleness(0)))
		r             = &rig{TB: t}
	)
	open := func() {
		r.store = must(embedded.Open(dir))
		r.features = must(featureclient.New(shared, schema, featureclient.WithStaleness(time.Hour)))
		mirrored := must(ingest.Mirror(t.Context(), r.store, shared, "writer"))
		r.writer = must(ingest.NewWriter(t.Context(), mirrored, r.features, ingest.WithClock(func() time.Time { return start })))
	}
	open()
	defer func() { r.check(r.store.Close()) }()
	someTime := func() time.Time {
		return pick(rng, time.Time{}, now.Add(time.Duration(rng.IntN(9)-4)*time.Hour))
	}
	for step := range steps {
		id := pick(rng, ids...)
		was := model[id]
		switch rng.IntN(5) {
		case 0:
			r.check(r.writer.DeleteItems(t.Context(), []string{id}))
			if was.deleted.IsZero() {
				model[id] = times{deleted: slices.MaxFunc([]time.Time{now, was.published}, time.Time.Compare)}
			}
		case 1:
			r.write(view("u", id, now))
		default:
			item := ingest.Item{ID: id, Published: someTime(), Expires: someTime()}
			r.check(r.writer.PutItems(t.Context(), []ingest.Item{item}))
			if !was.deleted.IsZero() && !item.Published.After(was.deleted) {
				break
			}
			if was.deleted = (time.Time{}); !item.Published.IsZero() {
				was.published = item.Published
			}
			if !item.Expires.IsZero() {
				was.expires = item.Expires
			}
			model[id] = was
		}
		if step%(steps/4) == 0 {
			r.check(r.store.Close())
			open()
		}
		at := now.Add(time.Duration(rng.IntN(5)) * time.Hour)
		want := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
			m := model[id]
			return !m.deleted.IsZero() || at.Before(m.published) || !m.expires.IsZero() && !at.Before(m.expires)
		})
		r.equal("on the writer", servable(t, r.features, at, ids...), want)
		r.equal("on a replica", servable(t, replica, at, ids...), want)
		r.equal("in the local store", servable(t, must(featureclient.New(r.store, schema)), at, ids...), want)
	}
}

// An outageStore is a shared store whose lists can be made unreadable.
type outageStore struct {
	featureclient.Store
	down atomic.Bool
}

func (s *outageStore) ReadLists(ctx context.Context, names []string) ([][]byte, error) {
	if s.down.Load() {
		return nil, pipeline.ErrUnavailable
	}
	return s.Store.ReadLists(ctx, names)
}

func TestWithheldFailsClosed(t *testing.T) {
	r := newRig(t, featureclient.DefaultSchema())
	store := &outageStore{Store: r.store}
	replica := must(featureclient.New(store, featureclient.DefaultSchema(), featureclient.WithStaleness(0)))
	duringOutage := func() (failed, goesOn bool) {
		store.down.Store(true)
		defer store.down.Store(false)
		_, err := replica.Withheld(t.Context(), r.now)
		return err != nil, errors.Is(err, pipeline.ErrStaleCatalogue)
	}
	failed, goesOn := duringOutage()
	r.equal("with no copy", []bool{failed, goesOn}, []bool{true, false})

	r.equal("before the deletion", servable(t, replica, r.now, "a"), []string{"a"})
	failed, goesOn = duringOutage()
	r.equal("with an empty copy", []bool{failed, goesOn}, []bool{true, true})

	r.check(r.writer.DeleteItems(t.Context(), []string{"a"}))
	r.equal("after the deletion", servable(t, replica, r.now, "a"), []string{})
	failed, goesOn = duringOutage()
	r.equal("with an old copy", []bool{failed, goesOn}, []bool{true, false})
}

// Format 1 kept the times of publication and had no schedule, as a put that goes around the writer does.
func TestItemsStoredWithNoScheduleWaitForTheirTime(t *testing.T) {
	r := newRig(t, featureclient.DefaultSchema())
	ledger := must(r.store.Claim(t.Context(), ingest.Rules{Features: r.features, Clock: func() time.Time { return r.now }, Progress: func(ingest.BuildProgress) {}}))
	r.check(ledger.Put(t.Context(), ingest.Put{Entity: featureclient.Item, Entries: []ingest.Entry{
		{ID: "old", Published: r.now.Add(-day)}, {ID: "coming", Published: r.now.Add(day)},
	}}))
	r.equal("before a writer opens", servable(t, r.features, r.now, "old", "coming"), []string{"old", "coming"})
	r.check(r.restart(r.store, featureclient.DefaultSchema()))
	r.equal("today", servable(t, r.features, r.now, "old", "coming"), []string{"old"})
	r.equal("tomorrow", servable(t, r.features, r.now.Add(day), "old", "coming"), []string{"old", "coming"})
}
