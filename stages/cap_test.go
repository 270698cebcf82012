package stages_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
)

// putAttribute gives items an attribute. Each pair is written item=value.
func (w *world) putAttribute(name, pairs string) {
	var items []ingest.Item
	for pair := range strings.FieldsSeq(pairs) {
		id, value, _ := strings.Cut(pair, "=")
		items = append(items, ingest.Item{ID: id, Published: w.clock.Now(), Attributes: map[string]string{name: value}})
	}
	check(w.writer.PutItems(w.t.Context(), items))
}

// marked puts stages between a DropSeen and a MarkSent.
func (w *world) marked(list ...pipeline.Stage) []pipeline.Stage {
	return slices.Concat([]pipeline.Stage{stages.DropSeen(w.history)}, list, []pipeline.Stage{stages.MarkSent(w.history)})
}

func TestCapHoldsAcrossPagesAndFeeds(t *testing.T) {
	w := newWorld(t)
	w.putAttribute("author", "a1=a a2=a a3=a a4=a a5=a b1=b")
	all := listing("all", "a1", "a2", "a3", "a4", "a5", "b1", "x", "y")
	capped := w.marked(all, stages.Cap(w.history, w.features, stages.CapConfig{By: "author", Max: 3, Within: 24 * time.Hour}))

	wantIDs(t, w.page(pipeline.Request{User: "u", Limit: 2}, w.marked(all)...), "a1", "a2")
	wantIDs(t, w.page(pipeline.Request{User: "u", Limit: 3, DryRun: true}, capped...), "a3", "b1", "x")
	wantIDs(t, w.page(pipeline.Request{User: "u", Limit: 3}, capped...), "a3", "b1", "x")
	last := w.page(pipeline.Request{User: "u", Limit: 3}, capped...)
	if wantIDs(t, last, "y"); !last.Exhausted {
		t.Errorf("with only capped items left, the page is not exhausted, and is degraded by %q", last.Degraded)
	}
	w.clock.Advance(23 * time.Hour) // DropSeen has forgotten by now, and the cap has not.
	wantIDs(t, w.page(pipeline.Request{User: "u", Limit: 2}, capped...), "b1", "x")
	w.clock.Advance(2 * time.Hour)
	wantIDs(t, w.page(pipeline.Request{User: "u", Limit: 4}, capped...), "a1", "a2", "a3", "y")
}

func TestOneLimitDoesNotWasteTheRoomOfAnother(t *testing.T) {
	w := newWorld(t)
	w.putAttribute("author", "a1=a a2=a")
	w.putAttribute("original", "r=a1")
	w.view("u", "r")
	page := w.page(pipeline.Request{User: "u"}, w.marked(listing("all", "a1", "a2"),
		stages.Cap(w.history, w.features, stages.CapConfig{By: "author", Max: 1, Within: time.Hour}),
		stages.DropRelated(w.history, w.features, "original"))...)
	wantIDs(t, page, "a2")
}

func TestRelatedItemsCountAsSeen(t *testing.T) {
	w := newWorld(t)
	w.putAttribute("original", "11=1 12=1 21=2 22=2.0 31=3 41=4 42=4")
	feed := w.marked(listing("all", "1", "11", "21", "22", "2", "31", "42", "41", "4", "5"), stages.DropRelated(w.history, w.features, "original"))
	w.view("u", "12", "3") // a repost, and an original
	wantIDs(t, w.page(pipeline.Request{User: "u", Limit: 2}, feed...), "21", "42")
	wantIDs(t, w.page(pipeline.Request{User: "u", Limit: 2}, feed...), "5")
}

// Each request has candidates of its own, so no two pages overlap and only the limits tie them.
func TestLimitsHoldForConcurrentRequests(t *testing.T) {
	const requests = 12
	w := newWorld(t)
	for i := range requests {
		w.putAttribute("author", fmt.Sprintf("a%d=ann", i))
		w.putAttribute("original", fmt.Sprintf("r%d=viral", i))
	}
	var drafted, done sync.WaitGroup
	drafted.Add(requests)
	pages := make([][]string, requests)
	for i := range requests {
		// No request takes the lock until all have chosen a page without it.
		waitForAll := sync.OnceFunc(func() { drafted.Done(); drafted.Wait() })
		barrier := pipeline.FilterFunc(pipeline.Spec{Name: "barrier"}, func(context.Context, *pipeline.Request, *pipeline.Batch, []bool) error {
			waitForAll()
			return nil
		})
		feed := must(pipeline.Config{Timeout: time.Minute}.New("home", w.marked(
			listing("own", fmt.Sprint("a", i), fmt.Sprint("r", i)),
			stages.DropRelated(w.history, w.features, "original"),
			stages.Cap(w.history, w.features, stages.CapConfig{By: "author", Max: 3, Within: time.Hour}), barrier)...))
		done.Go(func() {
			pages[i] = pipelinetest.IDs(must(feed.Run(t.Context(), pipeline.Request{User: "u", Now: w.clock.Now()})))
		})
	}
	done.Wait()
	if sent := strings.Join(slices.Concat(pages...), " "); strings.Count(sent, "a") != 3 || strings.Count(sent, "r") != 1 {
		t.Errorf("sent %q, want three by the author and one repost", sent)
	}
}

func TestAdsRepeatInTheirSlotsUnderTheirCap(t *testing.T) {
	w := newWorld(t)
	twice := stages.Cap(w.history, w.features, stages.CapConfig{Source: "ads", Max: 2, Within: time.Hour, Repeat: true})
	feed := w.marked(listing("ads", "ad1", "ad2", "ad3", "banned"), listing("all", span(0, 14)...), stages.Block("banned"), twice, stages.Slots("ads", 2, 4))
	req := pipeline.Request{User: "u", Limit: 4}
	wantIDs(t, w.page(req, feed...), "0", "ad1", "1", "ad2")
	w.view("u", "ad1")
	wantIDs(t, w.page(req, feed...), "2", "ad1", "3", "ad2")
	wantIDs(t, w.page(req, feed...), "4", "ad3", "5", "6")
	uncapped := pipeline.Request{User: "u", Limit: 4, DryRun: true, Params: pipeline.Params{"cap_ads.enabled": false}}
	wantIDs(t, w.page(uncapped, feed...), "7", "8", "9", "10")
	wantIDs(t, w.page(req, feed...), "7", "ad3", "8", "9")
	wantIDs(t, w.page(req, feed...), "10", "11", "12", "13")
	wantIDs(t, w.page(pipeline.Request{User: "v"}, listing("ads", "ad1", "ad2"), listing("all", "0"), stages.Slots("ads", 3)), "0")
}

func TestSlotsLeaveRoomForAQuota(t *testing.T) {
	page := newWorld(t).page(pipeline.Request{User: "u", Limit: 4}, listing("all", span(0, 9)...), listing("fresh", "f"), listing("ads", "ad"),
		stages.Arrange(stages.Slots("ads", 4), stages.Quota("fresh", 0.25, 1)))
	wantIDs(t, page, "0", "1", "f", "ad")
}

func TestLimitsRefuseMistakes(t *testing.T) {
	w := newWorld(t)
	w.putAttribute("author", "a1=a")
	capOf := func(config stages.CapConfig) pipeline.Stage { return stages.Cap(w.history, w.features, config) }
	repeating := capOf(stages.CapConfig{Source: "ads", Max: 1, Within: time.Hour, Repeat: true})
	for want, stage := range map[string]pipeline.Stage{
		"cannot be optional": pipeline.Optional(repeating, 0),
		"needs the source":   capOf(stages.CapConfig{Max: 1, Within: time.Hour, Repeat: true}),
		"source.adds":        capOf(stages.CapConfig{Source: "adds", Max: 1, Within: time.Hour}),
		"painter":            capOf(stages.CapConfig{By: "painter", Max: 1, Within: time.Hour}),
		"events_all":         capOf(stages.CapConfig{By: "events_all", Max: 1, Within: time.Hour}),
		"cap.item.max":       capOf(stages.CapConfig{Within: time.Hour}),
		"cap.item.within":    capOf(stages.CapConfig{Max: 1, Within: 31 * 24 * time.Hour}),
		"each from 1":        stages.Slots("ads", 0),
	} {
		if _, err := pipeline.New("home", w.marked(listing("ads", "ad"), stage)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestNewItemsAreSpreadUntilEachHasItsShare(t *testing.T) {
	const items, share = 30, 10
	w := newWorld(t)
	w.putAttribute("kind", "stale=new")
	w.clock.Advance(8 * 24 * time.Hour)
	for i := range items {
		w.putAttribute("kind", fmt.Sprintf("n%d=new", i))
	}
	feed := w.marked(listing("all", "old", "older"), stages.NewItems(w.features, "events_all", share), stages.Slots("new_items", 2))
	views := map[string]int{}
	for i := range items*share + 20 {
		user := fmt.Sprint("u", i)
		if shown := w.page(pipeline.Request{User: user, Limit: 2}, feed...).Items[1].ID; shown != "older" {
			w.view(user, shown)
			views[shown]++
		}
		if i == 2*items && len(views) < items*3/4 {
			t.Errorf("the first %d slots went to only %d items", i, len(views))
		}
	}
	for i := range items {
		if got := views[fmt.Sprint("n", i)]; got != share {
			t.Errorf("n%d had %d views, want %d", i, got, share)
		}
	}
	if len(views) != items {
		t.Errorf("%d items were taken for new, want %d", len(views), items)
	}
}
