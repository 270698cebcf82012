package pipeline_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

// A rival is a shared set that gains the next of its pages at each Lock. It records the
// order of the engine's calls.
type rival struct {
	pages [][]pipeline.ID
	err   error
	calls []string
}

func (r *rival) Contains(pipeline.ID) bool { return false }
func (r *rival) Unlock()                   { r.calls = append(r.calls, "unlock") }

func (r *rival) Lock(ctx) (added []pipeline.ID, err error) {
	r.calls = append(r.calls, "lock")
	if len(r.pages) > 0 {
		added, r.pages = r.pages[0], r.pages[1:]
	}
	return added, r.err
}

func (r *rival) excluder() pipeline.Stage {
	return pipeline.ExcluderFunc(spec{Name: "shared"}, func(ctx, *request) (pipeline.Set, error) { return r, nil })
}

// source offers the three lowest ids that it may, after a delay.
func (r *rival) source(delay time.Duration) pipeline.Stage {
	return pipeline.SourceFunc(spec{Name: "lowest"}, func(_ ctx, _ *request, out *pipeline.Candidates) error {
		time.Sleep(delay)
		for id := pipeline.ID(0); out.Len() < 3; id++ {
			out.Add(id, 0)
		}
		r.calls = append(r.calls, "source")
		return nil
	})
}

func TestPageIsChosenAgainOnlyOnConflict(t *testing.T) {
	for _, c := range []struct {
		name        string
		rivals      [][]pipeline.ID
		page, calls string
	}{
		{"alone", nil, "0 1", "source rank lock"},
		{"no overlap", [][]pipeline.ID{{2, 9}}, "0 1", "source rank lock"},
		{"enough left", [][]pipeline.ID{{0}}, "1 2", "source rank lock rank"},
		{"too few left", [][]pipeline.ID{{0, 1}, {2}}, "3 4", "source rank lock rank unlock source rank lock rank"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := &rival{pages: c.rivals}
			rank := hydrator(spec{Name: "rank"}, func(ctx) error { r.calls = append(r.calls, "rank"); return nil })
			page, err := build(t, r.source(0), r.excluder(), rank).Run(t.Context(), request{User: "u", Limit: 2})
			if err != nil {
				t.Fatal(err)
			}
			wantIDs(t, page, strings.Fields(c.page)...)
			if got := strings.Join(r.calls, " "); got != c.calls {
				t.Errorf("the calls were %q, want %q", got, c.calls)
			}
		})
	}
}

func TestSparesSaveAskingASourceAThirdTime(t *testing.T) {
	r := &rival{pages: [][]pipeline.ID{{0, 1, 2}, {3, 4, 5, 6}}}
	var asked, ranked []int
	source := pipeline.SourceFunc(spec{Name: "lowest"}, func(_ ctx, _ *request, out *pipeline.Candidates) error {
		want := out.Widen(3)
		for id := pipeline.ID(0); out.Len() < want; id++ {
			out.Add(id, 0)
		}
		asked = append(asked, want)
		return nil
	})
	rank := pipeline.HydratorFunc(spec{Name: "rank"}, func(_ ctx, _ *request, b *batch) error {
		ranked = append(ranked, b.Len())
		return nil
	})
	page, err := build(t, source, r.excluder(), rank).Run(t.Context(), request{User: "u", Limit: 2})
	if err != nil {
		t.Fatal(err)
	}
	wantIDs(t, page, "7", "8")
	if !slices.Equal(asked, []int{3, 24}) || slices.Max(ranked) != 3 {
		t.Errorf("the source was asked for %v, and batches held %v", asked, ranked)
	}
}

func TestNoTimeToRefillIsOverloadNotAShortPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rival{pages: [][]pipeline.ID{{0, 1, 2}}}
		_, err := build(t, r.source(3*time.Second), r.excluder()).Run(t.Context(), request{User: "u", Limit: 2})
		if !errors.Is(err, pipeline.ErrOverloaded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestFailedLockIsAFailureOfTheExcluder(t *testing.T) {
	r := &rival{err: pipeline.ErrUnavailable}
	_, err := build(t, numbers(1), r.excluder()).Run(t.Context(), request{User: "u"})
	if failed, ok := errors.AsType[*pipeline.StageError](err); !ok || failed.Stage != "shared" || !errors.Is(err, r.err) {
		t.Errorf("required: got %v", err)
	}
	page, err := build(t, numbers(1), pipeline.Optional(r.excluder(), time.Minute)).Run(t.Context(), request{User: "u"})
	if err != nil || !slices.Equal(page.Degraded, []string{"shared"}) {
		t.Errorf("optional: got %v, %v", page, err)
	}
	if _, err := build(t, numbers(1), r.excluder()).Run(t.Context(), request{User: "u", DryRun: true}); err != nil {
		t.Errorf("a dry run took the lock: %v", err)
	}
}
