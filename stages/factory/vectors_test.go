package factory_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/factory"
	"github.com/winnowfeed/winnow/store/embedded"
)

// storedOnly hides the embedded store's live rankings, so that a client reads it as it does a
// shared store, whose top lists end at 65,536 items.
type storedOnly struct{ featureclient.Store }

func TestNearestOverALargeCatalogue(t *testing.T) {
	const items = 70_000
	store, err := embedded.Open("", embedded.InMemory())
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	schema := featureclient.DefaultSchema()
	schema.Attributes = []featureclient.Attribute{{Name: "embedding", Type: pipeline.TypeVector}, {Name: "shelf", Type: pipeline.TypeLabel}}
	live, err := featureclient.New(store, schema)
	check(t, err)
	stored, err := featureclient.New(storedOnly{store}, schema, featureclient.WithStaleness(0), featureclient.WithRateLimit(0))
	check(t, err)
	writer, err := ingest.NewWriter(t.Context(), store, live)
	check(t, err)

	// Item i is at the point i on a line, and ann's taste points along it. So the best items for
	// her have the highest ids, which a top list with no events leaves out.
	item := func(id string, at float64, shelf string) ingest.Item {
		return ingest.Item{ID: id, Attributes: map[string]string{"embedding": fmt.Sprintf("[%v, %.3f]", at, math.Sin(at)), "shelf": shelf}}
	}
	for from := 0; from < items; from += 1000 {
		var batch []ingest.Item
		for i := from; i < from+1000; i++ {
			batch = append(batch, item(fmt.Sprint(i), float64(i), fmt.Sprint("s", i%100)))
		}
		check(t, writer.PutItems(t.Context(), batch))
	}
	now := time.Now()
	_, err = writer.Write(t.Context(), []ingest.Event{{User: "ann", Item: "500", Action: "view", Time: now}})
	check(t, err)

	jobs := &factory.Jobs{Manual: true}
	var feeds []*pipeline.Pipeline
	for _, features := range []*featureclient.Client{live, stored} {
		feed, err := build(t, factory.Env{Features: features, Context: t.Context(), Jobs: jobs}, []string{
			"pool", "{stage: nearest, metric: dot, by: shelf, from: [request.shelf]}", "{stage: score, expr: source.nearest}", "top",
		})
		check(t, err)
		feeds = append(feeds, feed)
	}
	wantPages := func(pages map[string]string) {
		t.Helper()
		for i, feed := range feeds {
			for shelf, want := range pages {
				if got := pageOf(t, feed, pipeline.Request{Limit: 3, Attributes: map[string]string{"shelf": shelf}}); got != want {
					t.Errorf("feed %d, shelf %q: got %q, want %q", i, shelf, got, want)
				}
			}
		}
	}
	jobs.RunDue(now)
	wantPages(map[string]string{"": "69999 69998 69997", "s7": "69907 69807 69707", "s7,s8": "69908 69907 69808", "none": ""})

	check(t, writer.DeleteItems(t.Context(), []string{"69999"}))
	wantPages(map[string]string{"": "69998 69997 69996"})

	// A new item is found after one refresh, and a changed one after two, which read all.
	check(t, writer.PutItems(t.Context(), []ingest.Item{item("new", 80_000, "s7"), item("69907", 69_907, "s9")}))
	jobs.RunDue(now.Add(time.Minute))
	wantPages(map[string]string{"": "new 69998 69997", "s98": "69998 69898 69798"})
	jobs.RunDue(now.Add(2 * time.Minute))
	wantPages(map[string]string{"s7": "new 69807 69707", "s9": "69909 69907 69809"})
}
