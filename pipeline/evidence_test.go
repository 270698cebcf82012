package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

func ExampleRequest_Explain() {
	likes := pipeline.Float("likes")

	boost := pipeline.ScorerFunc(pipeline.Spec{Name: "boost", Reads: []pipeline.Key{likes}, ReadsScores: true},
		func(_ context.Context, req *pipeline.Request, b *pipeline.Batch, scores []float64) error {
			for row, n := range likes.In(b) {
				scores[row] += n / 100
			}
			if row, ok := b.Followed(); ok {
				req.Note("A hundred likes are worth one point.")
				req.Explain(func() pipeline.Evidence {
					return pipeline.Evidence{Terms: []pipeline.Term{
						{Name: "earlier score", Value: b.Scores()[row]},
						{Name: "likes", Value: likes.In(b)[row] / 100},
					}}
				})
			}
			return nil
		})

	feed, _ := pipeline.New("home", pipelinetest.Items("a", "b"), pipelinetest.Fill(likes, 0, 50), pipelinetest.Scores(1, 3), boost)
	page, _ := feed.Run(context.Background(), pipeline.Request{User: "ann", Follow: "b"})
	for _, s := range page.Trail {
		if s.Stage == "boost" {
			fmt.Println(s.Notes[0], s.Terms[0].Value, "+", s.Terms[1].Value, "=", s.Score)
		}
	}
	// Output: A hundred likes are worth one point. 3 + 0.5 = 3.5
}

func TestEvidenceIsGatheredAfterTheStagesAndOnlyForAFollowedItem(t *testing.T) {
	var order []string
	stage := func(name string) pipeline.Stage {
		return pipeline.ScorerFunc(pipeline.Spec{Name: name}, func(_ context.Context, req *pipeline.Request, _ *pipeline.Batch, _ []float64) error {
			order = append(order, name)
			req.Explain(func() pipeline.Evidence {
				order = append(order, "explain "+name)
				return pipeline.Evidence{}
			})
			return nil
		})
	}
	for follow, want := range map[string]string{"": "[a b]", "2": "[a b]", "1": "[a b explain a explain b]"} {
		order = nil
		pipelinetest.Run(t, pipeline.Request{Follow: follow}, pipelinetest.Items("1"), stage("a"), stage("b"))
		if got := fmt.Sprint(order); got != want {
			t.Errorf("following %q: got %s, want %s", follow, got, want)
		}
	}
}

func TestMissesSayWhy(t *testing.T) {
	never := pipeline.Condition{Holds: func(*pipeline.Request) bool { return false }}
	source := func(name string, f func(*pipeline.Request, *pipeline.Candidates) error) pipeline.Stage {
		return pipeline.SourceFunc(pipeline.Spec{Name: name}, func(_ context.Context, req *pipeline.Request, out *pipeline.Candidates) error {
			return f(req, out)
		})
	}
	page := pipelinetest.Run(t, pipeline.Request{Follow: "1", Limit: 1, Params: pipeline.Params{"off.enabled": false}},
		pipelinetest.Items("1"),
		pipeline.Named("off", pipelinetest.Items("1")),
		pipeline.When(never, pipeline.Named("unmet", pipelinetest.Items("1"))),
		pipeline.Optional(source("broken", func(*pipeline.Request, *pipeline.Candidates) error { return errors.New("no luck") }), 0),
		source("deep", func(req *pipeline.Request, out *pipeline.Candidates) error {
			out.Add(2, 0)
			out.HoldBack()
			req.Note("It is %dth.", 9)
			return nil
		}))
	var got []string
	for _, s := range page.Misses {
		got = append(got, fmt.Sprint(s.Stage, " ", s.Of, s.Notes))
	}
	want := []string{
		"off 0 [It is off, since off.enabled is false.]",
		"unmet 0 [It is off, since its condition does not hold for this request.]",
		"broken 0 [It was degraded: no luck.]",
		"deep 1 [It stopped at its limit, so the item may lie further down. It is 9th.]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestAFailureHasItsTraceAtFullDetail(t *testing.T) {
	stuck := pipeline.LoaderFunc(pipeline.Spec{Name: "stuck"}, func(ctx context.Context, _ *pipeline.Request) error {
		<-ctx.Done()
		return ctx.Err()
	})
	twice := pipeline.SelectorFunc(pipeline.Spec{Name: "twice"}, func(context.Context, *pipeline.Request, *pipeline.Batch, []int) ([]int, error) {
		return []int{0, 0}, nil
	})
	feed, err := pipeline.Config{Timeout: time.Minute}.New("home", stuck, pipelinetest.Items("1"), twice)
	if err != nil {
		t.Fatal(err)
	}
	for detail, want := range map[pipeline.Detail][]string{
		pipeline.DetailItems: nil,
		pipeline.DetailAll:   {"stuck true <nil>", "items false <nil>", "twice false it selected row 0 twice"},
	} {
		_, err := feed.Run(t.Context(), pipeline.Request{User: "u", Detail: detail})
		failure, ok := errors.AsType[*pipeline.StageError](err)
		if !ok {
			t.Fatalf("got the error %v", err)
		}
		var got []string
		for _, span := range failure.Trace {
			got = append(got, fmt.Sprintf("%s %v %v", span.Stage, span.Unfinished, span.Err))
		}
		if !slices.Equal(got, want) {
			t.Errorf("at detail %d: got %q, want %q", detail, got, want)
		}
	}
}
