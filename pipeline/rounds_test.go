package pipeline_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

// walk offers the ids below n as a ready-made source would, and calls ended if it gets through them.
func walk(n int, ended func(*pipeline.Candidates)) pipeline.Source {
	return pipeline.SourceFunc(spec{Name: "walk"}, func(_ ctx, _ *request, out *pipeline.Candidates) error {
		want := out.Widen(10)
		for id := range n {
			if out.Len() == want {
				out.HoldBack()
				return nil
			}
			out.Add(pipeline.ID(id), 0)
		}
		if ended != nil {
			ended(out)
		}
		return nil
	})
}

func only(passes func(pipeline.ID) bool) pipeline.Filter {
	return pipeline.FilterFunc(spec{Name: "only"}, func(_ ctx, _ *request, b *batch, keep []bool) error {
		for row, id := range b.IDs() {
			keep[row] = passes(id)
		}
		return nil
	})
}

func from(least pipeline.ID) pipeline.Filter {
	return only(func(id pipeline.ID) bool { return id >= least })
}

func first(n int) pipeline.Selector {
	return pipeline.BestFunc(spec{Name: "first"}, func(*request) int { return n })
}

// seenBackwards excludes the ids below 100 and allows repeats. The lower an id, the later it was seen.
func seenBackwards() pipeline.Excluder {
	const n = 100
	return pipeline.ExcluderFunc(spec{Name: "seen"}, func(_ ctx, req *request) (pipeline.Set, error) {
		req.RepeatOldest(func() map[pipeline.ID]time.Time {
			times := map[pipeline.ID]time.Time{}
			for id := range n {
				times[pipeline.ID(id)] = time.Unix(int64(n-id), 0)
			}
			return times
		})
		return below(n), nil
	})
}

func TestAShortPageSaysWhy(t *testing.T) {
	broken := pipeline.Optional(pipeline.SourceFunc(spec{Name: "broken"}, func(ctx, *request, *pipeline.Candidates) error {
		return errors.New("down")
	}), 0)
	block := pipeline.ExcluderFunc(spec{Name: "block"}, func(ctx, *request) (pipeline.Set, error) { return below(99), nil })
	truncated, whole := (*pipeline.Candidates).Truncated, (*pipeline.Candidates).OfferedCatalogue

	for _, tc := range []struct {
		name   string
		stages stages
		want   string // items, exhausted and degraded
	}{
		{"full from far down", stages{walk(100_000, nil), from(99_990)}, "[99990 99991 99992] false []"},
		{"the source ran out", stages{walk(100_000, nil), from(99_999)}, "[99999] true []"},
		{"nothing passes", stages{walk(500, nil), from(500)}, "[] true []"},
		{"a filter after a cut", stages{walk(500, nil), first(3), from(60)}, "[60 61 62] false []"},
		{"too many rounds", stages{walk(500, nil), first(3), from(400)}, "[] false [short_page]"},
		{"a selector passed items over", stages{walk(500, nil), first(2)}, "[0 1] false [short_page]"},
		{"a selector allows nothing", stages{walk(500, nil), first(0)}, "[] true []"},
		{"a list ended", stages{walk(2, truncated)}, "[0 1] false [short_page]"},
		{"another source had all", stages{walk(1, truncated), walk(2, whole)}, "[0 1] true []"},
		{"a source failed", stages{walk(2, nil), broken}, "[0 1] false [broken]"},
		{"repeats wait for the new", stages{walk(500, nil), seenBackwards(), from(497)}, "[497 498 499] false []"},
		{"repeats are the oldest", stages{walk(101, nil), seenBackwards()}, "[98 99 100] false []"},
		{"repeats are filtered", stages{walk(101, nil), seenBackwards(), only(func(id pipeline.ID) bool { return id != 99 })}, "[97 98 100] false []"},
		{"repeats are blocked", stages{walk(101, nil), block, seenBackwards()}, "[99 100] true []"},
		{"no repeats after a failure", stages{walk(101, nil), broken, seenBackwards()}, "[100] false [broken]"},
	} {
		p, err := pipeline.Config{Timeout: time.Minute}.New("test", tc.stages...)
		if err != nil {
			t.Fatal(err)
		}
		for range 2 { // The second request may reuse the memory of the first.
			page, err := p.Run(t.Context(), request{User: "u", Limit: 3})
			if err != nil {
				t.Fatalf("%s: %v", tc.name, err)
			}
			if got := fmt.Sprint(pipelinetest.IDs(page), page.Exhausted, page.Degraded); got != tc.want {
				t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
			}
		}
	}
}

func TestARejectedItemIsJudgedOnceAndKeepsItsTrail(t *testing.T) {
	judged := map[pipeline.ID]int{}
	page := pipelinetest.Run(t, request{Limit: 3, Follow: "5"}, walk(1000, nil), only(func(id pipeline.ID) bool {
		judged[id]++
		return id >= 900
	}))
	for id := range pipeline.ID(900) {
		if judged[id] != 1 {
			t.Fatalf("item %d was judged %d times", id, judged[id])
		}
	}
	var trail []string
	for _, s := range page.Trail {
		trail = append(trail, fmt.Sprintf("%s %d>%d", s.Stage, s.Before, s.After))
	}
	if want := "[walk 6>6 only 6>0]"; fmt.Sprint(trail) != want {
		t.Errorf("the trail is %s, want %s", trail, want)
	}
}

func TestAFailingStoreIsNotAskedForMore(t *testing.T) {
	calls := 0
	page := pipelinetest.Run(t, request{Limit: 3}, walk(1000, nil),
		pipeline.Optional(hydrator(spec{Name: "fetch", Writes: keys{x}}, func(ctx) error {
			calls++
			return errors.New("down")
		}), 0),
		pipeline.FilterFunc(spec{Name: "safe", Reads: keys{x}}, func(ctx, *request, *batch, []bool) error { return nil }))
	if calls != 1 || page.Exhausted || len(page.Degraded) == 0 {
		t.Errorf("after %d calls, exhausted is %v and degraded is %q", calls, page.Exhausted, page.Degraded)
	}
}

// learnsLate is a catalogue that hears of the ids below 2 only after its first answer.
type learnsLate struct{ asked bool }

func (c *learnsLate) Withheld(ctx, time.Time) (pipeline.Set, error) {
	if !c.asked {
		c.asked = true
		return below(0), nil
	}
	return below(2), nil
}

func TestAnItemWithheldDuringTheRequestIsReplaced(t *testing.T) {
	p, err := pipeline.Config{Catalogue: &learnsLate{}}.New("test", walk(100, nil))
	if err != nil {
		t.Fatal(err)
	}
	page, err := p.Run(t.Context(), request{User: "u", Limit: 3})
	if err != nil {
		t.Fatal(err)
	}
	wantIDs(t, page, "2", "3", "4")
}
