//go:build unix

package stages_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// BenchmarkLists compares a narrow feed with a wide one, and a following feed with one of the
// newest items. The generated catalogue has 200,000 items, in 100 languages and by 10,000
// authors. The feeds take turns, so that the store's background work falls on all alike, and each
// is followed by 20 events and one new item. A figure is the CPU of the process during one feed.
func BenchmarkLists(b *testing.B) {
	const itemCount, languages, authors, users, follows = 200_000, 100, 10_000, 200, 1000
	w, rng, ctx := newListsWorld(b), rand.New(rand.NewPCG(1, 2)), b.Context()
	published := 0
	publish := func(n int) {
		items := make([]ingest.Item, n)
		for i := range items {
			w.clock.Advance(10 * time.Millisecond)
			items[i] = ingest.Item{ID: fmt.Sprint("v", published), Published: w.clock.Now(), Attributes: map[string]string{
				"language": fmt.Sprint("l", rng.IntN(languages)), "author": fmt.Sprint("a", rng.IntN(authors)),
			}}
			published++
		}
		check(w.writer.PutItems(ctx, items))
	}
	watch := func(n int) {
		events := make([]ingest.Event, n)
		for i := range events {
			item := int(itemCount * math.Pow(rng.Float64(), 5)) // Zipf, with the exponent 0.8
			events[i] = ingest.Event{User: fmt.Sprint("viewer", rng.IntN(50_000)), Item: fmt.Sprint("v", item), Action: "view"}
		}
		must(w.writer.Write(ctx, events))
	}
	for range 4 {
		publish(itemCount / 4)
	}
	for range 4 {
		watch(ingest.MaxBatch)
	}

	by, count := stages.By{Attribute: "language", From: []string{"request.language"}}, pipeline.Float("events_1d")
	narrow := []pipeline.Stage{stages.TrendingBy(w.features, "events_1d", by), stages.PopularBy(w.features, "events_all", by), stages.NewestBy(w.features, by)}
	feeds := []struct {
		name      string
		languages int // how many of them are asked for, in turn
		sources   []pipeline.Stage
	}{
		{"wide", 1, []pipeline.Stage{stages.Trending(w.features, "events_1d"), stages.Popular(w.features, "events_all"), stages.Newest(w.features)}},
		{"narrow", 1, narrow},
		{"every-language", languages, narrow},
		{"newest", 1, []pipeline.Stage{stages.Newest(w.features)}},
		{"following", 1, []pipeline.Stage{stages.Following(w.features, "follows/{user}", "author")}},
	}
	pipelines, spent := make([]*pipeline.Pipeline, len(feeds)), make([]time.Duration, len(feeds))
	for i, feed := range feeds {
		pipelines[i] = must(pipeline.New(feed.name, slices.Concat(feed.sources, []pipeline.Stage{
			stages.DropSeen(w.history), stages.Fetch(w.features, count), stages.WeightedSum(stages.Weight(count, 1)), stages.Top(), stages.MarkSent(w.history),
		})...))
	}
	serve := func(n int) {
		// Users come 200 at a time, and each asks for ten pages.
		user := fmt.Sprint(n/(10*users), "-", n%users)
		if n%(10*users) < users {
			edit := ingest.SetEdit{Name: "follows/following" + user}
			for _, author := range rng.Perm(authors)[:follows] {
				edit.Add = append(edit.Add, fmt.Sprint("a", author))
			}
			w.editSet(edit)
		}
		for i, feed := range feeds {
			req := pipeline.Request{User: feed.name + user, Now: w.clock.Now(), Attributes: map[string]string{"language": fmt.Sprint("l", n%feed.languages)}}
			before := cpuTime()
			page := must(pipelines[i].Run(ctx, req))
			spent[i] += cpuTime() - before
			if len(page.Items) != pipeline.DefaultLimit || len(page.Degraded) > 0 {
				b.Fatalf("%s gave a page of %d items, degraded by %q", feed.name, len(page.Items), page.Degraded)
			}
			watch(20)
			publish(1)
		}
	}
	for n := range users { // This fills the caches.
		serve(n)
	}
	clear(spent)
	for n := users; b.Loop(); n++ {
		serve(n)
	}
	for i, feed := range feeds {
		b.ReportMetric(float64(spent[i].Microseconds())/float64(b.N), feed.name+"-µs")
	}
}
