package stages_test

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/expression"
	"github.com/winnowfeed/winnow/stages/trees"
)

// evidenceIn writes out what one stage said of the followed item. It checks that any terms add up to the score.
func evidenceIn(t *testing.T, page *pipeline.Page, stage string) string {
	t.Helper()
	all := slices.Concat(page.Trail, page.Misses)
	i := slices.IndexFunc(all, func(s pipeline.Sighting) bool { return s.Stage == stage })
	if i < 0 {
		t.Fatalf("%s did not see the item", stage)
	}
	parts, sum := slices.Clone(all[i].Notes), 0.0
	for _, term := range all[i].Terms {
		parts, sum = append(parts, fmt.Sprintf("%s (%s) %.4g", term.Name, term.Basis, term.Value)), sum+term.Value
	}
	if score := all[i].Score; all[i].Terms != nil && (math.Abs(sum-score) > 1e-12 || math.IsNaN(sum) != math.IsNaN(score)) {
		t.Errorf("the terms of %s add up to %v, and the score is %v", stage, sum, score)
	}
	return strings.Join(parts, " | ")
}

func TestEvidenceOfScorersAndFilters(t *testing.T) {
	likes, age, gap, country := pipeline.Float("likes_1d"), pipeline.Int("age"), pipeline.Float("gap"), pipeline.Label("user.country")
	text := string(must(os.ReadFile("trees/testdata/lightgbm.txt")))
	counted := strings.Replace(text, "leaf_value=1 2 4\n", "leaf_value=1 2 4\nleaf_count=2 1 1\ninternal_count=4 2\n", 1)
	boost := experiment.Float("boost", 3)
	for _, tc := range []struct {
		stage pipeline.Stage
		want  string
	}{
		{
			stages.WeightedSum(stages.Weight(likes, 2).Log(), stages.Weight(age, -0.5), stages.Weight(gap, 1).Or(7), stages.Weight(gap, 0)),
			"likes_1d (2 × ln(1 + 3)) 2.773 | age (-0.5 × 10) -5 | gap (1 × 7 in place of missing) 7",
		},
		{stages.WeightedSum(stages.Weight(gap, 1)), "gap (1 × missing) NaN"},
		{
			expression.Scorer("let l = likes_1d; l * params.boost - (age - score) + 1", age, boost),
			"params.boost is 3. | l * params.boost () 9 | -(age) () -10 | score () 5 | 1 () 1",
		},
		{
			expression.Filter("likes_1d > params.boost and age == 10 and gap < 1", age, boost),
			"The test likes_1d > params.boost is false. | The test gap < 1 has a missing value. | params.boost is 3.",
		},
		{expression.Filter("age == 10", age), ""},
		// The first tree's mean is 2. It is 3 knowing the likes, 2.5 knowing the country, and 4 knowing both.
		{stages.Trees(must(trees.Parse([]byte(counted)))), `likes_1d (is 3) 1.25 | user.country (is "de") 0.75 | base value (the mean in training) 2.5`},
		{
			stages.Trees(must(trees.Parse([]byte(text)))),
			"The score cannot be explained: the model does not say how much training data reached each node, as leaf_count and internal_count or sum_hessian do.",
		},
		{stages.MaxPer(country, experiment.Int("per_country", 1)), "Better candidates with the same user.country take all its places: per_country is 1."},
	} {
		page := pipelinetest.Run(t, pipeline.Request{Follow: "2"}, pipelinetest.Items("1", "2"),
			pipelinetest.Fill(likes, 0, 3), pipelinetest.Fill(age, 1, 10), pipelinetest.Fill(gap, 0, math.NaN()), pipelinetest.Fill(country, "de", "de"),
			pipelinetest.Scores(6, 5), pipeline.Named("it", tc.stage))
		if got := evidenceIn(t, page, "it"); got != tc.want {
			t.Errorf("got  %s\nwant %s", got, tc.want)
		}
	}
}

func TestEvidenceOfRules(t *testing.T) {
	author := pipeline.Label("author")
	lastFirst := stages.NewRule(pipeline.Spec{Name: "last_first"}, func(page *stages.Layout) stages.RuleState {
		slices.Reverse(page.Remaining())
		return stages.RuleState{}
	})
	worst := stages.NewRule(pipeline.Spec{Name: "worst"}, func(*stages.Layout) stages.RuleState {
		return stages.RuleState{Choose: func(suitable []int, _ int) int { return suitable[len(suitable)-1] }}
	})
	space, pin := stages.Space(author, 3), stages.Pin("ads", 1)
	for _, tc := range []struct {
		follow string
		rules  []stages.Rule
		want   string
	}{
		{"1", []stages.Rule{space}, ""},
		{"2", []stages.Rule{space}, "The rule space_author kept it out of 2 slots, from slot 2 to slot 3."},
		{"3", []stages.Rule{space}, "The rule space_author gave it slot 2, ahead of 1 that ranked higher."},
		{"1", []stages.Rule{space, pin}, "The rule pin_ads kept it out of slot 1."},
		{"5", []stages.Rule{space, pin}, "The rule pin_ads gave it slot 1, ahead of 4 that ranked higher."},
		{"5", []stages.Rule{space, stages.Quota("ads", 0, 0)}, "The rule quota_ads left no slot for it."},
		{"5", []stages.Rule{stages.Slots("ads", 9)}, "The rule slots_ads left no slot for it."},
		{"5", []stages.Rule{stages.Slots("ads", 2)}, "The rule slots_ads moved it up by 3."},
		{"1", []stages.Rule{lastFirst}, "The rule last_first moved it down by 4."},
		{"4", []stages.Rule{worst}, "The rule worst kept it out of slot 1. | The rule worst gave it slot 2, ahead of 3 that ranked higher."},
	} {
		run := func(follow string) *pipeline.Page {
			return pipelinetest.Run(t, pipeline.Request{Follow: follow}, pipelinetest.Items("1", "2", "3", "4"), pipeline.Named("ads", pipelinetest.Items("5")),
				pipelinetest.Fill(author, "a", "a", "b", "c", "d"), pipelinetest.Scores(5, 4, 3, 2, 1), stages.Arrange(tc.rules...))
		}
		page := run(tc.follow)
		if got := evidenceIn(t, page, "arrange"); got != tc.want {
			t.Errorf("item %s: got %q, want %q", tc.follow, got, tc.want)
		}
		wantIDs(t, page, pipelinetest.IDs(run(""))...)
	}
}

func TestEvidenceFromHistory(t *testing.T) {
	w := newWorld(t)
	w.view("bob", "post-a", "post-b")
	w.view("ann", "post-a", "7")
	check(w.history.MarkSent(t.Context(), "ann", w.clock.Now().Add(time.Hour), []pipeline.ID{7}))
	w.clock.Advance(3 * time.Hour)
	perItem := stages.Cap(w.history, w.features, stages.CapConfig{Source: "items", Max: 1, Within: 4 * time.Hour, Repeat: true})
	for _, tc := range []struct {
		req         pipeline.Request
		stage, want string
		stages      []pipeline.Stage
	}{
		{
			pipeline.Request{Follow: "post-b"},
			"similar",
			"The item is similar to 1 of the 2 that this source starts from. | post-a (closeness 1 ÷ 2) 0.5",
			[]pipeline.Stage{stages.Similar(w.features)},
		},
		{
			pipeline.Request{Follow: "post-b", Seeds: []string{"9", "9", "post-a"}},
			"similar",
			"The item is similar to 1 of the 2 that this source starts from. | post-a (closeness 1 ÷ 2) 0.5",
			[]pipeline.Stage{stages.SimilarToSeeds(w.features)},
		},
		{pipeline.Request{Follow: "post-b"}, "similar", "It is off, since similar.limit is 0.", []pipeline.Stage{stages.Similar(w.features).Limit(0)}},
		{
			pipeline.Request{Follow: "7"},
			"drop_seen",
			"It was last sent at 2026-01-02 16:37 UTC, 2h ago; sent.max_age is 6h. | It was last viewed at 2026-01-02 15:37 UTC, 3h ago; viewed.max_age is 30d.",
			[]pipeline.Stage{pipelinetest.Items("7"), stages.DropSeen(w.history)},
		},
		{
			pipeline.Request{Follow: "7"},
			"cap_items",
			"The same item has 1 sent in the last 4h, and 0 among better candidates; cap.items.max is 1.",
			[]pipeline.Stage{pipelinetest.Items("7"), stages.DropSeen(w.history), perItem, stages.MarkSent(w.history)},
		},
	} {
		tc.req.User, tc.req.DryRun = "ann", true
		if got := evidenceIn(t, w.page(tc.req, tc.stages...), tc.stage); got != tc.want {
			t.Errorf("got  %s\nwant %s", got, tc.want)
		}
	}
}
