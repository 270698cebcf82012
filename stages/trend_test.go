package stages_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// ladderWorld has a reader that knows the counters hour, week and all. The writer counts them
// only once build is called.
func ladderWorld(t *testing.T) (w *world, build func()) {
	w, schema := newWorld(t), featureclient.DefaultSchema()
	for name, halfLife := range map[string]time.Duration{"hour": time.Hour, "week": 7 * 24 * time.Hour, "all": 0} {
		schema.Counters = append(schema.Counters, featureclient.Counter{Name: name, HalfLife: halfLife, OncePerUser: true, Ranked: true})
	}
	w.features = must(w.features.WithSchema(schema))
	return w, func() { check(w.writer.Reconfigure(t.Context(), w.features, ingest.WithClock(w.clock.Now))) }
}

// gather has so many users view an item, all at this instant.
func (w *world) gather(item string, users int) {
	events := make([]ingest.Event, users)
	for i := range events {
		events[i] = ingest.Event{User: fmt.Sprint(item, i), Item: item, Action: "view", Time: w.clock.Now()}
	}
	must(w.writer.Write(w.t.Context(), events))
}

func wantScoresNear(t *testing.T, page *pipeline.Page, want ...float64) {
	t.Helper()
	for i, item := range page.Items {
		if !(math.Abs(item.Score-want[i]) < 0.001) {
			t.Errorf("place %d has the score %v, want %v", i+1, item.Score, want[i])
		}
	}
}

func TestLadderUsesTheShortestMemoryWithEvidence(t *testing.T) {
	w, build := ladderWorld(t)
	build()
	w.clock.Advance(time.Minute - time.Millisecond) // Ages are those at the end of the minute.
	ladder := stages.Ladder{Counters: []string{"hour", "week", "all"}}
	pageBy := func(column string, params pipeline.Params) *pipeline.Page {
		return w.page(pipeline.Request{User: "ann", Limit: 3, Params: params}, ladder.Trending(w.features),
			stages.Popular(w.features, "all"), ladder.Trend(w.features), stages.WeightedSum(stages.Weight(pipeline.Float(column), 1)), stages.Top())
	}
	for _, item := range span(1, 6) {
		w.gather(item, 8)
	}
	wantScoresNear(t, pageBy("lasting", nil), 1, 1, 1)

	// A week on, the old items have 0 by the hour and 4 by the week. The leaders' mean is then
	// 3 and 5.2, so 4 is reached with 6/11 of the hour and 5/11 of the week.
	w.clock.Advance(7 * 24 * time.Hour)
	w.gather("new", 9)
	w.gather("newer", 5)
	w.gather("lonely", 1)
	hour := w.page(pipeline.Request{User: "ann", Limit: 3}, ladder.Trending(w.features))
	wantIDs(t, hour, "new", "newer", "1")
	page := pageBy("trend", nil)
	wantIDs(t, page, "new", "newer", "1")
	wantScoresNear(t, page, 9.0/4, 5.0/4, 5.0/11)

	// No memory has leaders with 100 users, so all time decides.
	page = pageBy("trend", pipeline.Params{"trend.evidence": 100.0})
	wantIDs(t, page, "new", "1", "2")
	wantScoresNear(t, page, 0.09, 0.08, 0.08)
}

func TestLadderFallsBackWhileItsCountersAreBuilt(t *testing.T) {
	w, build := ladderWorld(t)
	w.gather("1", 2)
	w.gather("2", 3)
	w.view("fan", "3", "3", "3", "3")
	pageBy := func(fallback ...string) *pipeline.Page {
		ladder := stages.Ladder{Counters: []string{"hour", "all"}, Fallback: fallback}
		feed := must(pipeline.New("feed", ladder.Trending(w.features), stages.Newest(w.features), ladder.Trend(w.features),
			stages.WeightedSum(stages.Weight(pipeline.Float("trend"), 1)), stages.Top()))
		page := must(feed.Run(t.Context(), pipeline.Request{User: "ann", Limit: 3, Now: w.clock.Now()}))
		if degraded := len(page.Degraded) > 0; degraded != (fallback == nil) {
			t.Errorf("with the fallback %q, the degraded stages are %v", fallback, page.Degraded)
		}
		return page
	}
	wantIDs(t, pageBy(), "3", "1", "2") // as the sources offered them
	wantIDs(t, pageBy("events_1d", "events_all"), "3", "2", "1")
	build()
	wantIDs(t, pageBy("events_1d", "events_all"), "2", "1", "3")
}

func TestSimilarByUsersDiscountsRepeats(t *testing.T) {
	w, build := ladderWorld(t)
	build()
	for _, user := range []string{"bo", "cy", "di"} {
		w.view(user, "seed", "sequel")
	}
	for range 9 { // The fillers push the pair out of the recent list, so that it meets again.
		w.view("bot", append([]string{"seed", "pushed"}, span(0, 50)...)...)
	}
	w.view("ann", "seed")
	page := w.page(pipeline.Request{User: "ann", Limit: 5}, stages.SimilarByUsers(w.features, "all"))
	wantIDs(t, page, "sequel")
}
