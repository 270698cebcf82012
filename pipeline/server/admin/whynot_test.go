package admin_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/pipeline/server/admin"
	"github.com/winnowfeed/winnow/stages"
)

type article struct {
	id, author             string
	quality                int
	sent, viewed, withheld bool
}

// fates works out each article's verdict with plain loops. The list is in the source's
// order, and the source stops once it has offered enough that are unseen.
func fates(list []article, offers, limit int) (want map[string]string, funnel string) {
	want = map[string]string{}
	var left []article
	reached := 0
	for _, a := range list {
		if len(left) < offers {
			reached++
		}
		switch {
		case a.sent || a.viewed:
			how := map[[2]bool]string{{true, false}: "sent", {false, true}: "viewed", {true, true}: "sent and viewed"}[[2]bool{a.sent, a.viewed}]
			if want[a.id] = "excluded drop_seen 0/0 It was " + how + ", so drop_seen excludes it."; len(left) == offers {
				want[a.id] += " No source offered it, either."
			}
		case len(left) == offers:
			want[a.id] = "not_offered  0/0"
		default:
			left = append(left, a)
		}
	}
	left = slices.DeleteFunc(left, func(a article) bool {
		if a.withheld {
			want[a.id] = "filtered withheld 0/0"
		}
		return a.withheld
	})
	slices.SortFunc(left, func(a, b article) int { return cmp.Compare(b.quality, a.quality) })
	var varied []article
	byAuthor := map[string]int{}
	for i, a := range left {
		if byAuthor[a.author]++; byAuthor[a.author] > 2 {
			want[a.id] = fmt.Sprintf("cut max_per_author %d/%d", i+1, len(left))
		} else {
			varied = append(varied, a)
		}
	}
	for i, a := range varied {
		if want[a.id] = fmt.Sprintf("on_page  %d/0", i+1); i >= limit {
			want[a.id] = fmt.Sprintf("cut  %d/%d", i+1, len(varied))
		}
	}
	return want, fmt.Sprintf("[{list %d} {merged %[1]d} {drop_seen %d} {withheld %d} {max_per_author %d} {page %d}]", reached, offers, len(left), len(varied), limit)
}

func TestWhyNotForEveryItem(t *testing.T) {
	const size, offers, limit = 48, 20, 5
	w, rng, ctx := newWorld(t), rand.New(rand.NewPCG(9, 9)), t.Context()
	var (
		list   []article
		scored []featureclient.Scored
	)
	for i, quality := range rng.Perm(size) {
		a := article{
			id: []string{"", "post-"}[i%2] + strconv.Itoa(i), author: fmt.Sprint("author-", rng.IntN(5)), quality: quality,
			sent: rng.IntN(5) == 0, viewed: rng.IntN(5) == 0, withheld: rng.IntN(4) == 0,
		}
		list, scored = append(list, a), append(scored, featureclient.Scored{ID: a.id, Score: float64(size - i)})
		check(w.writer.PutItems(ctx, []ingest.Item{{ID: a.id, Attributes: map[string]string{
			"title": "On " + a.id, "author": a.author, "quality": strconv.Itoa(quality), "withheld": strconv.FormatBool(a.withheld),
		}}}))
		if a.sent {
			check(w.history.MarkSent(ctx, "ann", time.Now(), []pipeline.ID{pipeline.IDOf(a.id)}))
		}
		if a.viewed {
			must(w.writer.Write(ctx, []ingest.Event{{User: "ann", Item: a.id, Action: "view"}}))
		}
	}
	check(w.features.PutList(ctx, "picks", scored))

	quality, author, withheld := pipeline.Float("quality"), pipeline.Label("author"), pipeline.Label("withheld")
	feed := must(pipeline.New("home",
		stages.List(w.features, "picks").Limit(offers),
		stages.DropSeen(w.history),
		stages.Fetch(w.features, quality, author, withheld),
		pipeline.FilterFunc(pipeline.Spec{Name: "withheld", Reads: []pipeline.Key{withheld}},
			func(_ context.Context, _ *pipeline.Request, b *pipeline.Batch, keep []bool) error {
				for row, text := range withheld.In(b) {
					keep[row] = text != "true"
				}
				return nil
			}),
		stages.WeightedSum(stages.Weight(quality, 1)),
		stages.MaxPer(author, experiment.Int("per_author", 2)),
		stages.MarkSent(w.history)))
	page := admin.New(feed, admin.Config{Features: w.features})

	want, funnel := fates(list, offers, limit)
	kinds := map[string]bool{}
	var shown []string
	for _, a := range list {
		run := explain(t, page, fmt.Sprintf("user=ann&limit=%d&item=%s", limit, a.id)).Runs[0]
		v := run.WhyNot
		got := fmt.Sprintf("%s %s %d/%d", v.Outcome, v.Stage, v.Rank, v.Of)
		if kind := v.Outcome + v.Stage; v.Outcome == "excluded" {
			got += " " + v.Answer
			kinds[got] = true
		} else {
			kinds[kind] = true
		}
		if got != want[a.id] || v.Item.Labels["title"] != "On "+a.id {
			t.Errorf("%s: got %q with the labels %v, want %q", a.id, got, v.Item.Labels, want[a.id])
		}
		if v.Outcome != "excluded" && v.Outcome != "not_offered" && v.Item.Features["quality"] != float64(a.quality) {
			t.Errorf("%s has the features %v, want the quality %d", a.id, v.Item.Features, a.quality)
		}
		if fmt.Sprint(run.Funnel) != funnel || slices.Contains(ids(run.RunnersUp), "") || len(run.RunnersUp) != 5 {
			t.Fatalf("the funnel is %v, want %s; the runners-up are %v", run.Funnel, funnel, run.RunnersUp)
		}
		shown = ids(run.Items)
	}
	if len(kinds) < 9 {
		t.Errorf("the catalogue meets too few kinds of fate: %v", kinds)
	}
	if served := pipelinetest.IDs(must(feed.Run(ctx, pipeline.Request{User: "ann", Limit: limit}))); !slices.Equal(served, shown) {
		t.Errorf("the user gets %q, and the dry runs showed %q", served, shown)
	}
}

func TestWhyNotAnswers(t *testing.T) {
	items, scores := pipelinetest.Items("1", "2", "3"), pipelinetest.Scores(3, 2, 1)
	reverse := pipeline.SelectorFunc(pipeline.Spec{Name: "reverse"},
		func(_ context.Context, _ *pipeline.Request, _ *pipeline.Batch, rows []int) ([]int, error) {
			slices.Reverse(rows)
			return rows, nil
		})
	broken := pipeline.Optional(pipeline.SourceFunc(pipeline.Spec{Name: "broken"},
		func(_ context.Context, _ *pipeline.Request, out *pipeline.Candidates) error {
			out.Add(4, 0)
			return errors.New("no luck")
		}), 0)
	// It offers 1 and 2, and when the page comes up short, 1 to 16.
	widening := pipeline.SourceFunc(pipeline.Spec{Name: "widening"},
		func(_ context.Context, _ *pipeline.Request, out *pipeline.Candidates) error {
			for id := range out.Widen(2) {
				out.Add(pipeline.ID(id+1), 0)
			}
			out.HoldBack()
			return nil
		})
	for _, tc := range []struct {
		query, want string
		stages      []pipeline.Stage
	}{
		{"item=2", "It is on the page, in 2nd place.", []pipeline.Stage{items, scores}},
		{"item=02", "No source offered it.", []pipeline.Stage{items}},
		{"item=2", "block excludes it.", []pipeline.Stage{items, stages.Block("2")}},
		{"item=2&params=block.enabled=false", "It is on the page, in 2nd place.", []pipeline.Stage{items, pipeline.Switchable(stages.Block("2"))}},
		{"item=2&params=items.enabled=false", "No source offered it. The source items is off.", []pipeline.Stage{items}},
		{"item=4", "No source offered it. The source broken was degraded.", []pipeline.Stage{items, broken}},
		{"item=1", "It ranked 3rd of 3, and the page ends at 2. It was 1st until reverse moved it down.", []pipeline.Stage{items, scores, reverse}},
		{"item=1", "It ranked 3rd of 3, and the page ends at 2.", []pipeline.Stage{items, reverse, scores}},
		{"item=2", "It is on the page, in 1st place.", []pipeline.Stage{widening, stages.Block("1")}},
		{"item=12", "It ranked 11th of 15, and the selector top cut it.", []pipeline.Stage{widening, stages.Block("1"), stages.Top()}},
	} {
		if got := explain(t, pageOf(tc.stages...), "user=u&limit=2&"+tc.query).Runs[0].WhyNot.Answer; got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.query, got, tc.want)
		}
	}
	got := fmt.Sprint(explain(t, pageOf(widening, broken, stages.Block("1"), stages.Top()), "user=u&limit=2").Runs[0].Funnel)
	if want := "[{widening 16} {broken 0} {merged 16} {block 15} {top 2} {page 2}]"; got != want {
		t.Errorf("after two rounds the funnel is %s, want %s", got, want)
	}
}
