package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

func ExampleWhen() {
	unpaid := pipeline.Condition{Holds: func(req *pipeline.Request) bool { return req.Attributes["plan"] != "paid" }}
	ads := pipeline.Named("ads", pipelinetest.Items("2"))

	feed, err := pipeline.New("home", pipelinetest.Items("1"), pipeline.When(unpaid, ads))
	if err != nil {
		panic(err)
	}
	for _, plan := range []string{"free", "paid"} {
		page, err := feed.Run(context.Background(), pipeline.Request{User: "ann", Attributes: map[string]string{"plan": plan}})
		if err != nil {
			panic(err)
		}
		fmt.Println(plan, pipelinetest.IDs(page))
	}
	// Output:
	// free [1 2]
	// paid [1]
}

func hasAttribute(name string) pipeline.Condition {
	return pipeline.Condition{Holds: func(req *pipeline.Request) bool { return req.Attributes[name] != "" }}
}

func TestWhenSwitchesEveryKindOfStage(t *testing.T) {
	type (
		req   = *pipeline.Request
		batch = *pipeline.Batch
	)
	spec, ran := pipeline.Spec{Name: "probe"}, errors.New("the stage ran")
	for _, stage := range []pipeline.Stage{
		pipeline.LoaderFunc(spec, func(context.Context, req) error { return ran }),
		pipeline.ExcluderFunc(spec, func(context.Context, req) (pipeline.Set, error) { return nil, ran }),
		pipeline.SourceFunc(spec, func(context.Context, req, *pipeline.Candidates) error { return ran }),
		pipeline.HydratorFunc(spec, func(context.Context, req, batch) error { return ran }),
		pipeline.FilterFunc(spec, func(context.Context, req, batch, []bool) error { return ran }),
		pipeline.ScorerFunc(spec, func(context.Context, req, batch, []float64) error { return ran }),
		pipeline.SelectorFunc(spec, func(context.Context, req, batch, []int) ([]int, error) { return nil, ran }),
		pipeline.EffectFunc(spec, func(context.Context, req, batch, []pipeline.Item) error { return ran }),
	} {
		feed, err := pipeline.New("home", pipelinetest.Items("1"), pipeline.When(hasAttribute("a"), pipeline.When(hasAttribute("b"), stage)))
		if err != nil {
			t.Fatal(err)
		}
		both := map[string]string{"a": "1", "b": "1"}
		if _, err := feed.Run(t.Context(), pipeline.Request{User: "ann", Attributes: both}); !errors.Is(err, ran) {
			t.Errorf("%T: with both conditions, got %v", stage, err)
		}
		for _, off := range []pipeline.Request{
			{User: "ann", Attributes: map[string]string{"a": "1"}},
			{User: "ann", Attributes: map[string]string{"b": "1"}},
			{User: "ann", Attributes: both, Params: pipeline.Params{"probe.enabled": false}},
		} {
			if page, err := feed.Run(t.Context(), off); err != nil || len(page.Items) != 1 || len(page.Degraded) > 0 {
				t.Errorf("%T, %+v: got %+v, %v", stage, off, page, err)
			}
		}
	}
}

func TestAConditionIsAskedOnceThoughThePageTakesSeveralRounds(t *testing.T) {
	var asked, filtered atomic.Int64
	source := pipeline.SourceFunc(pipeline.Spec{Name: "endless"}, func(_ context.Context, _ *pipeline.Request, out *pipeline.Candidates) error {
		out.AddText("1", 0)
		out.HoldBack()
		return nil
	})
	filter := pipeline.FilterFunc(pipeline.Spec{Name: "count"}, func(context.Context, *pipeline.Request, *pipeline.Batch, []bool) error {
		filtered.Add(1)
		return nil
	})
	firstTime := pipeline.Condition{Holds: func(*pipeline.Request) bool { return asked.Add(1) == 1 }}
	pipelinetest.Run(t, pipeline.Request{}, source, pipeline.When(firstTime, filter))
	if asked.Load() != 1 || filtered.Load() < 2 {
		t.Errorf("the condition was asked %d times, and the filter ran %d times", asked.Load(), filtered.Load())
	}
}

func TestAFaultyCondition(t *testing.T) {
	if _, err := pipeline.New("home", pipeline.When(pipeline.Condition{}, pipelinetest.Items())); err == nil || !strings.Contains(err.Error(), "Holds") {
		t.Errorf("an empty condition gave %v", err)
	}
	buggy := pipeline.Condition{Holds: func(*pipeline.Request) bool { panic("a bug") }}
	feed, err := pipeline.New("home", pipelinetest.Items("1"), pipeline.When(buggy, pipelinetest.Scores(1)))
	if err != nil {
		t.Fatal(err)
	}
	_, err = feed.Run(t.Context(), pipeline.Request{User: "ann"})
	if _, ok := errors.AsType[*pipeline.PanicError](err); !ok {
		t.Errorf("a condition that panics gave %v", err)
	}
}
