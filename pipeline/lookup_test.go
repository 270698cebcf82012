package pipeline_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

type namerFunc func(ctx) ([]string, error)

func (f namerFunc) Names(ctx ctx, _ []pipeline.ID) ([]string, error) { return f(ctx) }

// hashedSource offers the item "text" by its hash alone.
func hashedSource(namer namerFunc) pipeline.Source {
	return pipeline.SourceFunc(spec{Name: "hashed"}, func(_ ctx, _ *request, out *pipeline.Candidates) error {
		out.NameWith(namer)
		out.Add(pipeline.IDOf("text"), 0)
		return nil
	})
}

func TestOptionalSourceWhoseLookupFailsIsSkipped(t *testing.T) {
	for name, namer := range map[string]namerFunc{
		"down":    func(ctx) ([]string, error) { return nil, pipeline.ErrUnavailable },
		"unknown": func(ctx) ([]string, error) { return []string{""}, nil },
		"slow":    func(ctx ctx) ([]string, error) { <-ctx.Done(); return nil, ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				optional := pipeline.Optional(hashedSource(namer), 20*time.Millisecond)
				page := pipelinetest.Run(t, request{Limit: 2, Follow: "text"}, optional, optional, numbers(3))
				wantIDs(t, page, "0", "1")
				if !slices.Equal(page.Degraded, []string{"hashed", "hashed_2"}) {
					t.Errorf("degraded is %q", page.Degraded)
				}
				if _, err := build(t, hashedSource(namer), numbers(3)).Run(t.Context(), request{User: "u"}); err == nil {
					t.Error("a required source failed, and the request did not")
				}
			})
		})
	}
}

func TestOptionalSourceIsLookedUpOnce(t *testing.T) {
	calls := 0
	source := hashedSource(func(ctx) ([]string, error) { calls++; return []string{"text"}, nil })
	page := pipelinetest.Run(t, request{Limit: 2}, pipeline.Optional(source, 0), numbers(3))
	wantIDs(t, page, "text", "0")
	if calls != 1 || page.Degraded != nil {
		t.Errorf("there were %d lookups, and degraded is %q", calls, page.Degraded)
	}
}

func TestFromRefusesAnUnknownSource(t *testing.T) {
	filter := pipeline.FilterFunc(spec{Name: "f"}, func(_ ctx, _ *request, b *batch, keep []bool) error {
		keep[0] = b.From(0, "itmes")
		return nil
	})
	for _, stage := range []pipeline.Stage{filter, pipeline.Optional(filter, 0)} {
		_, err := build(t, numbers(1), stage).Run(t.Context(), request{User: "u"})
		if _, ok := errors.AsType[*pipeline.StageError](err); !ok || !strings.Contains(err.Error(), `no source "itmes"; the sources are items`) {
			t.Errorf("got %v", err)
		}
	}
}
