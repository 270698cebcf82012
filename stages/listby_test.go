package stages_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
)

// newListsWorld is a world with lists by language and by author.
func newListsWorld(t testing.TB) *world {
	w, schema := newWorld(t), featureclient.DefaultSchema()
	schema.Attributes = []featureclient.Attribute{
		{Name: "tags", Type: pipeline.TypeList},
		{Name: "language", Type: pipeline.TypeLabel},
		{Name: "language", Entity: featureclient.User, Type: pipeline.TypeLabel},
	}
	schema.Lists = []featureclient.AttributeLists{{By: "language"}, {By: "author", Of: []string{featureclient.NewestList}}}
	w.features = must(w.features.WithSchema(schema))
	check(w.writer.Reconfigure(t.Context(), w.features, ingest.WithClock(w.clock.Now)))
	return w
}

// publish adds the items 0 to n-1, oldest first. Item i is in the language l(i%languages), and
// by the author i%5.
func (w *world) publish(n, languages int) {
	items := make([]ingest.Item, n)
	for i := range items {
		w.clock.Advance(time.Second)
		items[i] = ingest.Item{ID: fmt.Sprint(i), Published: w.clock.Now(), Attributes: map[string]string{
			"language": fmt.Sprint("l", i%languages), "author": fmt.Sprint(i % 5), "tags": fmt.Sprintf("t%d|t%d", i, i+1),
		}}
	}
	check(w.writer.PutItems(w.t.Context(), items))
}

func (w *world) editSet(edit ingest.SetEdit) {
	check(w.writer.EditSets(w.t.Context(), []ingest.SetEdit{edit}))
}

// inOrderOf returns the stages that show a source's items in its own order.
func inOrderOf(source stages.Source, more ...pipeline.Stage) []pipeline.Stage {
	order := stages.WeightedSum(stages.Weight(pipeline.SourceScore(source.Spec().Name), 1))
	return slices.Concat([]pipeline.Stage{source}, more, []pipeline.Stage{order, stages.Top()})
}

func TestTheRequestOrTheUserChoosesTheList(t *testing.T) {
	w := newListsWorld(t)
	w.publish(9, 3)
	check(w.writer.PutUsers(t.Context(), []ingest.User{{ID: "ann", Attributes: map[string]string{"language": "l1"}}}))
	w.view("other", "4", "4", "1", "0", "0", "0")
	by := stages.By{Attribute: "language", From: []string{"request.lang", "user.language"}}
	ask := func(source stages.Source, user, language string) *pipeline.Page {
		return w.page(pipeline.Request{User: user, Limit: 4, Attributes: map[string]string{"lang": language}}, inOrderOf(source)...)
	}
	newest := stages.NewestBy(w.features, by)
	wantIDs(t, ask(newest, "ann", ""), "7", "4", "1")
	wantIDs(t, ask(newest, "ann", " l2"), "8", "5", "2")
	wantIDs(t, ask(newest, "ann", "l0, l2"), "8", "6", "5", "3")
	wantIDs(t, ask(newest, "ann", "unknown"))
	wantIDs(t, ask(newest, "stranger", ""), "8", "7", "6", "5")
	wantIDs(t, ask(stages.TrendingBy(w.features, "events_1d", by), "ann", ""), "4", "1")
	wantIDs(t, ask(stages.PopularBy(w.features, "events_all", by), "ann", ""), "4", "1", "7")
}

func TestANarrowFeedDeliversAllItsItemsAndIsThenExhausted(t *testing.T) {
	w := newListsWorld(t)
	w.publish(6000, 2)
	by := stages.By{Attribute: "language", From: []string{"request.language"}}
	for user, source := range map[string]stages.Source{"a": stages.NewestBy(w.features, by), "b": stages.PopularBy(w.features, "events_all", by)} {
		shown := map[string]bool{}
		req := pipeline.Request{User: user, Limit: 500, Params: pipeline.Params{"sent.max_items": 5000}, Attributes: map[string]string{"language": "l1"}}
		feed := append(inOrderOf(source, stages.DropSeen(w.history)), stages.MarkSent(w.history))
		for range 6 {
			for _, id := range pipelinetest.IDs(w.page(req, feed...)) {
				shown[id] = true
			}
		}
		if last := w.page(req, feed...); len(shown) != 3000 || shown["0"] || len(last.Items) > 0 || !last.Exhausted {
			t.Errorf("%s showed %d items, and then %d more with exhausted %t", source.Spec().Name, len(shown), len(last.Items), last.Exhausted)
		}
	}
}

func TestFollowingMergesTheNewestOfEachAuthor(t *testing.T) {
	w := newListsWorld(t)
	w.publish(12, 1)
	ask := func(user string) *pipeline.Page {
		return w.page(pipeline.Request{User: user}, inOrderOf(stages.Following(w.features, "follows/{user}", "author"))...)
	}
	w.editSet(ingest.SetEdit{Name: "follows/a/b", Add: []string{"1", "3", "nobody"}})
	wantIDs(t, ask("a/b"), "11", "8", "6", "3", "1")
	wantIDs(t, ask("a"))
	w.editSet(ingest.SetEdit{Name: "follows/a/b", Add: []string{"2"}, Remove: []string{"1"}})
	wantIDs(t, ask("a/b"), "8", "7", "3", "2")
}

func TestASetFiltersAColumnOfAnyType(t *testing.T) {
	w := newListsWorld(t)
	w.publish(5, 5)
	check(w.writer.PutItems(t.Context(), []ingest.Item{{ID: "bare", Published: w.clock.Now().Add(-time.Hour)}}))
	w.editSet(ingest.SetEdit{Name: "mutes/ann", Add: []string{"1", "2", "l1", "l2", "t2"}})
	ask := func(more ...pipeline.Stage) *pipeline.Page {
		return w.page(pipeline.Request{User: "ann"}, inOrderOf(stages.Newest(w.features), more...)...)
	}
	for _, column := range []pipeline.Key{pipeline.Label("language"), pipeline.Float("author"), pipeline.List("tags")} {
		fetch := stages.Fetch(w.features, column)
		wantIDs(t, ask(fetch, stages.NotInSet(w.features, "mutes/{user}", column)), "4", "3", "0", "bare")
		wantIDs(t, ask(fetch, stages.InSet(w.features, "mutes/{user}", column)), "2", "1")
	}
	wantIDs(t, ask(stages.BlockSet(w.features, "mutes/{user}")), "4", "3", "0", "bare")
}

func TestMistakesInListsAndSetsAreRefused(t *testing.T) {
	f := newListsWorld(t).features
	for want, stage := range map[string]pipeline.Stage{
		"add {by: author, of: [events_1d]}": stages.TrendingBy(f, "events_1d", stages.By{Attribute: "author", From: []string{"request.author"}}),
		"by needs from":                     stages.NewestBy(f, stages.By{Attribute: "language"}),
		"request.NAME or user.NAME":         stages.NewestBy(f, stages.By{Attribute: "language", From: []string{"language"}}),
		"KIND/{user}":                       stages.Following(f, "{user}/follows", "author"),
		"holds vectors":                     stages.InSet(f, "s", pipeline.Vector("v")),
	} {
		if err := stage.Spec().Err; !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
