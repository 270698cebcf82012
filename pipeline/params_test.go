package pipeline_test

import (
	"testing"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

// adding returns a scorer that appends the parameter's value to the score, as a digit.
func adding(n experiment.Param[int]) pipeline.Scorer {
	return pipeline.ScorerFunc(spec{Name: "add", Params: []pipeline.Param{n}}, func(_ ctx, req *request, _ *batch, scores []float64) error {
		scores[0] = 10*scores[0] + float64(n.Get(req))
		return nil
	})
}

func TestParametersBelongToTheirStage(t *testing.T) {
	one := func(name string) experiment.Param[int] { return experiment.Int(name, 1) }
	shared := one("add.n")
	for name, c := range map[string]struct {
		list      stages
		overrides pipeline.Params
		want      float64
	}{
		"other defaults":        {stages{adding(one("add.n")), adding(experiment.Int("add.n", 2))}, nil, 12},
		"the first's name":      {stages{adding(one("add.n")), adding(one("add.n"))}, pipeline.Params{"add.n": 5}, 51},
		"the second's name":     {stages{adding(one("add.n")), adding(one("add.n"))}, pipeline.Params{"add_2.n": 5}, 15},
		"a named stage":         {stages{adding(one("n")), pipeline.Named("last", adding(one("n")))}, pipeline.Params{"last.n": 5}, 15},
		"a named first stage":   {stages{pipeline.Named("first", adding(one("add.n"))), adding(one("add.n"))}, pipeline.Params{"add.n_2": 5}, 15},
		"one declaration":       {stages{adding(shared), adding(shared.About("n"))}, pipeline.Params{"add.n": 5}, 55},
		"a renamed, shared one": {stages{adding(one("add.n")), adding(shared), adding(shared)}, pipeline.Params{"add_2.n": 5}, 155},
	} {
		t.Run(name, func(t *testing.T) {
			page := pipelinetest.Run(t, request{Params: c.overrides}, append(stages{numbers(1), pipelinetest.Scores(0)}, c.list...)...)
			if got := page.Items[0].Score; got != c.want {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestSharedParameterKeepsEveryStagesBounds(t *testing.T) {
	n := experiment.Int("n", 1)
	feed := build(t, numbers(1), adding(n.Between(0, 3)), adding(n.Between(1, 9)))
	for value, valid := range map[int]bool{0: false, 2: true, 4: false} {
		if err := feed.Check(pipeline.Params{"n": value}); (err == nil) != valid {
			t.Errorf("%d: got %v", value, err)
		}
	}
}

func TestOptionalKeepsAnInnerTimeout(t *testing.T) {
	if got := build(t, pipeline.Optional(pipeline.Within(numbers(1), time.Second), 0)).Setting("items.timeout"); got != time.Second {
		t.Errorf("the timeout is %v", got)
	}
}
