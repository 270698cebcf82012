//go:build integration

package admin_test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/testrig/testbrowser"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/server/admin"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/expression"
	"github.com/winnowfeed/winnow/stages/trees"
)

// stumpModel gives a raw score of 3 if quality is over 5, and otherwise -1. Its mean is 0.
const stumpModel = `tree
version=v4
num_class=1
num_tree_per_iteration=1
max_feature_idx=0
objective=binary sigmoid:1
feature_names=quality
feature_infos=[0:9]

Tree=0
num_leaves=2
num_cat=0
split_feature=0
threshold=5
decision_type=2
left_child=-1
right_child=-2
leaf_value=-1 3
leaf_count=3 1
internal_count=4

end of trees
`

// evidenceFeed serves a feed with every kind of evidence, and far too many columns.
func evidenceFeed(t *testing.T) string {
	w, ctx, now := newWorld(t), t.Context(), time.Now().UTC().Truncate(time.Hour)
	published := time.Date(2020, 3, 4, 5, 6, 0, 0, time.UTC)
	for _, row := range [][4]string{
		{"liked", markup, "ada", "5"},
		{"best", "The Best One", "bo", "9"},
		{"second", "The Second Best", "bo", "8"},
		{"third", "A Third", "cy", "4"},
		{"banned", "Banned", markup, "7"},
		{"poor", "Poor", "di", "0.9999"},
	} {
		check(w.writer.PutItems(ctx, []ingest.Item{{ID: row[0], Published: published, Attributes: map[string]string{"title": row[1], "author": row[2], "quality": row[3]}}}))
	}
	for _, view := range [][2]string{{"bob", "liked"}, {"bob", "best"}, {"ann", "liked"}} {
		must(w.writer.Write(ctx, []ingest.Event{{User: view[0], Item: view[1], Action: "view", Time: now.Add(-2 * time.Hour)}}))
	}
	quality, author, click := pipeline.Float("quality"), pipeline.Label("author"), pipeline.Float("click")
	list := []pipeline.Stage{
		stages.Similar(w.features), stages.Newest(w.features), stages.DropSeen(w.history), stages.Fetch(w.features, quality, author),
		stages.Where(author, func(name string) bool { return name != markup }),
		expression.Filter("quality >= 1"),
	}
	wide := pipeline.Spec{Name: "wide"}
	for i := range 14 {
		wide.Writes = append(wide.Writes, pipeline.Float(fmt.Sprint("extra_column_", i)))
	}
	list = append(list,
		pipeline.HydratorFunc(wide, func(context.Context, *pipeline.Request, *pipeline.Batch) error { return nil }),
		fragile(markup),
		stages.Trees(must(trees.Parse([]byte(stumpModel)))).Into(click),
		expression.Column(pipeline.Float("bonus"), "quality / 2 - 1"),
		stages.WeightedSum(stages.Weight(quality, 1), stages.Weight(pipeline.Float("bonus"), -0.5)),
		stages.Arrange(stages.Space(author, 2)))
	feed := must(pipeline.Config{Clock: func() time.Time { return now }}.New("home", list...))
	return serve(t, admin.New(feed, admin.Config{Features: w.features}))
}

// holds checks that a JavaScript condition is true.
func (p tab) holds(condition, otherwise string) {
	p.t.Helper()
	if !testbrowser.Get(p.Page, chromedp.Evaluate[bool](condition)) {
		p.t.Error(otherwise)
	}
}

// lookAtBothWidths checks what must hold of every explanation, on a phone and on a desk.
func (p tab) lookAtBothWidths(name string) {
	p.t.Helper()
	for _, width := range []int64{390, 1200} {
		p.Do(chromedp.EmulateViewport(width, 900))
		p.Screenshot(fmt.Sprint(name, "-", width))
		p.holds(`document.documentElement.scrollWidth <= innerWidth`, fmt.Sprint(name, " is wider than ", width))
		p.holds(`[...document.querySelectorAll(".score")].every(e => {
			e.closest("tr").scrollIntoView({block: "center"}); e.closest(".scroll").scrollLeft = 0
			const box = e.getBoundingClientRect()
			return document.elementFromPoint(box.left + 1, box.top + 5) == e && document.elementFromPoint(box.right - 1, box.top + 5) == e })`,
			fmt.Sprint(name, " has a score out of view at ", width))
	}
	p.want("img, script")
}

func TestIntegrationEvidenceInABrowser(t *testing.T) {
	base := evidenceFeed(t) + "/explain?user=ann&"
	p := tab{testbrowser.Open(t, base), t}
	ask := func(query string) { p.Do(chromedp.Navigate(base + query)) }
	in := func(stage string, selectors ...string) string {
		return fmt.Sprintf("[data-stage=%s] :is(%s)", stage, strings.Join(selectors, ", "))
	}

	p.holds(`{ const s = document.querySelector(".items .scroll"); s.scrollWidth > s.clientWidth }`, "the columns fit, so the score's place proves nothing")
	p.want(".item:first-child .chip", "newest 2020-03-04 05:06 UTC", "similar 1")
	p.follow(".item .score")
	p.lookAtBothWidths("terms")
	p.want(in("weighted_sum", "th", ".num"), "quality 1 × 9", "9", "bonus -0.5 × 3.5", "-1.750", "Sum", "7.250")
	p.want(in("compute_bonus", "h3", "th", ".num"), "compute_bonus set bonus to 3.500", "quality / 2", "4.500", "-(1)", "-1", "Sum", "3.500")
	p.want(in("trees", "th", ".num"), "quality is 9", "3", "base value the mean in training", "0", "Sum", "3", "Score = sigmoid(sum)", "0.953")
	p.want(in("similar", ".title", ".id"), markup, "liked")

	p.follow(in("similar", "a"))
	p.lookAtBothWidths("viewed")
	p.holds(`/^It was last viewed at \d{4}-\d\d-\d\d \d\d:00 UTC, 2h ago/.test(document.querySelector("[data-stage=drop_seen] .note").innerText)`, "the view has no time")

	ask("item=banned")
	p.want(in("where_author", ".facts b"), markup)
	p.want("img, script")
	ask("item=poor")
	p.want(in("filter", ".note", ".facts b"), "The test quality >= 1 is false.", "0.9999")
	ask("item=second&limit=2")
	p.want(in("arrange", ".note"), "The rule space_author kept it out of slot 2.")
	ask("item=third&params=newest.limit=0")
	p.lookAtBothWidths("off")
	p.want(".answer, "+in("newest", ".note"), "No source offered it. The source newest is off.", "It is off, since newest.limit is 0.")

	ask("item=best&vs_params=" + url.QueryEscape("weight.quality=-1"))
	p.lookAtBothWidths("arrows")
	p.want("#run-A .legend > span", "↑ n places higher than in B", "↓ n places lower", "= the same place", "only A not in B")
	p.want("#run-A .change", "↑ 2", "↓ 1", "↓ 1")

	ask("params=fail=true")
	p.lookAtBothWidths("failed")
	p.want(".timeline .bad th, .timeline .cause", "fragile", "unavailable: "+markup)
	ask("item=best&vs_params=fail=true")
	p.lookAtBothWidths("one-side")
	p.want("#run-A .item .id, .change", "best", "third", "second")
	p.want("#run-B .error, #run-B .timeline .bad th", "stage fragile: unavailable: "+markup, "fragile")
}
