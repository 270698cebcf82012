package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

// state is all that a reader can see.
func (r *rig) state(users, items []string) map[string]any {
	s := map[string]any{"newest": r.list(featureclient.NewestList)}
	for _, c := range r.features.Schema().Counters {
		if s[c.Name] = r.read(c.Entity, c.Name, slices.Concat(users, items)...); c.Ranked {
			s["top "+c.Name] = r.top(c.Name)
		}
	}
	for _, user := range users {
		s["viewed "+user], s["recent "+user] = r.viewed(user), r.list(featureclient.RecentList(user))
	}
	for _, item := range items {
		s["similar "+item] = r.list(featureclient.SimilarList(pipeline.IDOf(item)))
	}
	return s
}

func (r *rig) sameAs(clean *rig, users, items []string) {
	r.Helper()
	got := r.state(users, items)
	for name, want := range clean.state(users, items) {
		r.equal(name, got[name], want)
	}
}

type config struct {
	schema featureclient.Schema
	opts   []ingest.Option
}

func TestAlternatingConfigsEqualCleanRuns(t *testing.T) {
	only := func(c featureclient.Counter, tiles ...time.Duration) config {
		c.Name = "n"
		return config{schema: featureclient.Schema{Counters: []featureclient.Counter{c}, Tiles: tiles}}
	}
	// Each differs from the one before in one way that needs a rebuild, or in one
	// that does not but leaves something to go stale.
	configs := []config{
		only(featureclient.Counter{Window: time.Hour}),
		only(featureclient.Counter{Window: 20 * day}),
		only(featureclient.Counter{Window: 20 * day}, time.Minute, time.Hour),
		only(featureclient.Counter{Window: 20 * day, Ranked: true}, time.Minute, time.Hour),
		only(featureclient.Counter{Window: 20 * day}, time.Minute, time.Hour),
		only(featureclient.Counter{Window: 20 * day, Ranked: true}, time.Minute, time.Hour),
		only(featureclient.Counter{}),
		only(featureclient.Counter{Actions: []string{"like"}}),
		{richSchema(), []ingest.Option{ingest.WithViewActions("view")}},
		{featureclient.DefaultSchema(), []ingest.Option{ingest.WithSimilarActions("like", "share")}},
		{richSchema(), []ingest.Option{ingest.WithSimilarMinValue(1)}},
	}
	rng, users, items := rand.New(rand.NewPCG(5, 0)), texts("u", 5), texts("i", 60)
	catalogue := []ingest.Item{{ID: "never seen"}}
	r := newRig(t, featureclient.Schema{})
	r.check(r.writer.PutItems(t.Context(), catalogue))
	var history []func(*rig)
	for _, c := range configs {
		r.check(r.restart(r.store, c.schema, c.opts...))
		now, events := r.now.Add(47*time.Minute), make([]ingest.Event, 50)
		for i := range events {
			events[i] = randomEvent(rng, now, users, items)
		}
		history = append(history, func(r *rig) {
			r.now = now
			r.write(events...)
			r.check(r.writer.Sweep(t.Context()))
		})
		history[len(history)-1](r)

		clean := newRig(t, c.schema, c.opts...)
		r.check(clean.writer.PutItems(t.Context(), catalogue))
		for _, step := range history {
			step(clean)
		}
		r.sameAs(clean, users, items)
	}
}

func TestOnlyTheNewCounterIsMissingDuringABuild(t *testing.T) {
	rng, users, items := rand.New(rand.NewPCG(6, 0)), texts("u", 5), texts("i", 20)
	events := make([]ingest.Event, 26_000)
	for i := range events {
		events[i] = randomEvent(rng, start, users, items)
		if events[i].ID = fmt.Sprint(i); events[i].Time.After(start) {
			events[i].Time = start
		}
	}
	r := newRig(t, featureclient.DefaultSchema())
	r.write(events[:25_000]...)

	// The build stops at its second step, as if the process had died there.
	wider := richSchema()
	wider.Counters = append(wider.Counters, featureclient.Counter{Name: "events_35d", Window: 35 * day})
	ctx, stop := context.WithCancel(t.Context())
	var shares []float64
	r.features = must(featureclient.New(r.store, wider))
	_, err := ingest.NewWriter(ctx, r.store, r.features, ingest.WithClock(func() time.Time { return start }), ingest.WithBuildProgress(func(p ingest.BuildProgress) {
		if shares = append(shares, p.Share); len(shares) == 2 {
			stop()
		}
	}))
	r.equal("cut short", errors.Is(err, context.Canceled), true)
	r.equal("new counters", fmt.Sprint(r.read(featureclient.Item, "good", "0"), r.read(featureclient.Item, "events_35d", "0")), "[NaN] [NaN]")
	_, err = r.features.Top(t.Context(), "good", start)
	r.equal("a new ranking", errors.Is(err, featureclient.ErrNotBuilt), true)
	r.features = must(featureclient.New(r.store, featureclient.DefaultSchema()))
	r.matchBruteForce(events[:25_000], users, items)

	// The next writer goes on from there, in the background, and takes events meanwhile.
	r.check(r.restart(r.store, wider, ingest.WithBackgroundBuild(0), ingest.WithBuildProgress(func(p ingest.BuildProgress) { shares = append(shares, p.Share) })))
	for batch := range slices.Chunk(events[25_000:], 100) {
		r.write(batch...)
	}
	for r.writer.Building() {
		time.Sleep(time.Millisecond)
	}
	r.equal("progress never goes back, and ends", slices.IsSorted(shares) && shares[len(shares)-1] == 1, true)
	r.matchBruteForce(events, users, items)
}

func TestRebuildOfALongLog(t *testing.T) {
	rng, items := rand.New(rand.NewPCG(8, 0)), texts("i", 300)
	events := make([]ingest.Event, 20_100)
	for i := range events {
		events[i] = view(fmt.Sprint(i/40), pick(rng, items...), start.Add(time.Duration(i-len(events))*time.Second))
		if i%5 == 0 {
			events[i].Action = "like"
		}
	}
	schema := featureclient.Schema{Counters: []featureclient.Counter{{Name: "all", Ranked: true}}}
	r, clean := newRig(t, featureclient.Schema{}, ingest.WithSimilarActions("none")), newRig(t, schema, ingest.WithSimilarActions("like"))
	r.write(events...)
	for batch := range slices.Chunk(events, 7001) {
		clean.write(batch...)
	}
	var done []int
	r.check(r.restart(r.store, schema, ingest.WithSimilarActions("like"), ingest.WithBuildProgress(func(p ingest.BuildProgress) { done = append(done, p.Events) })))
	r.equal("progress", done, []int{8192, 16_384, 20_100, 20_100}) // The last report says that it is done.
	r.sameAs(clean, []string{"0", "499", "500"}, items)
}

func TestRebuildRespectsErasureAndAppendedRows(t *testing.T) {
	r := newRig(t, featureclient.DefaultSchema())
	r.write(view("u", "1", start), view("u2", "1", start))
	r.check(r.store.EraseHistory(t.Context(), "u"))
	r.write(view("u", "2", start), ingest.Event{User: "u", Item: "3", Action: "hover"})
	r.check(r.store.AppendHistory(t.Context(), []dedupclient.Row{dedupclient.NewRow("u", dedupclient.Viewed, start, idsOf("4"))}))
	r.check(r.restart(r.store, featureclient.DefaultSchema(), ingest.WithViewActions("view")))
	r.equal("erased user", r.viewed("u"), idsOf("2", "4"))
	r.equal("other user", r.viewed("u2"), idsOf("1"))
}
