package stages_test

import (
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
)

func ownRule(begin func(*stages.Layout) stages.RuleState) stages.Rule {
	return stages.NewRule(pipeline.Spec{Name: "own"}, begin)
}

func TestOwnRulesChooseDropAndPin(t *testing.T) {
	worstFirst := ownRule(func(*stages.Layout) stages.RuleState {
		return stages.RuleState{Choose: func(suitable []int, _ int) int { return suitable[len(suitable)-1] }}
	})
	abstain := ownRule(func(*stages.Layout) stages.RuleState {
		return stages.RuleState{Choose: func(_ []int, choice int) int { return choice }}
	})
	dropNext := ownRule(func(page *stages.Layout) stages.RuleState {
		return stages.RuleState{Placed: func(placed int) { page.Drop(func(row int) bool { return row == placed+1 }) }}
	})
	bestLast := ownRule(func(page *stages.Layout) stages.RuleState { return page.Pin(page.Remaining()[0], page.Size()-1) })
	for want, rules := range map[string][]stages.Rule{
		"4 3 2 1": {worstFirst, abstain},
		"1 3":     {dropNext},
		"2 3 4 1": {bestLast},
	} {
		page := pipelinetest.Run(t, pipeline.Request{}, pipelinetest.Items("1", "2", "3", "4"), pipelinetest.Scores(4, 3, 2, 1), stages.Arrange(rules...))
		wantIDs(t, page, strings.Fields(want)...)
	}
}

func TestOwnRuleMistakes(t *testing.T) {
	stubborn := ownRule(func(*stages.Layout) stages.RuleState {
		return stages.RuleState{Choose: func([]int, int) int { return 0 }}
	})
	needsScores := stages.NewRule(pipeline.Spec{ReadsScores: true}, func(*stages.Layout) stages.RuleState { return stages.RuleState{} })
	for want, rule := range map[string]stages.Rule{
		"not among the suitable rows": stubborn,
		"no scorer comes before it":   needsScores,
		"make it with NewRule":        {},
	} {
		feed, err := pipeline.New("home", pipelinetest.Items("1", "2"), stages.Arrange(rule))
		if err == nil {
			_, err = feed.Run(t.Context(), pipeline.Request{User: "ann"})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
