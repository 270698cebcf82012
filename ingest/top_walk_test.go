package ingest_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

// A feed takes the end of this walk to mean that it has had the whole catalogue.
func TestAWalkMissesNoItemThatEventsLift(t *testing.T) {
	store := must(embedded.Open("", embedded.InMemory()))
	defer store.Close()
	features := must(featureclient.New(store, featureclient.DefaultSchema()))
	writer := must(ingest.NewWriter(t.Context(), store, features))
	items := make([]ingest.Item, 1000)
	for i := range items {
		items[i].ID = strconv.Itoa(i)
	}
	if err := writer.PutItems(t.Context(), items); err != nil {
		t.Fatal(err)
	}

	times := map[pipeline.ID]int{}
	for e := range must(features.Top(t.Context(), "events_all", time.Now())) {
		if times[e.ID]++; e.ID < 300 { // Lift the item just walked, and one from the far end.
			must(writer.Write(t.Context(), []ingest.Event{
				{User: "u", Item: items[e.ID].ID, Action: "view"}, {User: "u", Item: items[999-e.ID].ID, Action: "view"},
			}))
		}
	}
	for id := range pipeline.ID(len(items)) {
		if times[id] != 1 {
			t.Fatalf("item %d came %d times", id, times[id])
		}
	}
}
