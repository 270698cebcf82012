package pipeline_test

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

func TestIDsComeBackAsSent(t *testing.T) {
	ids := []string{"42", "0042", "0", "-1", "+42", "4.2", "9223372036854775807", "9223372036854775808", "héllo"}
	wantIDs(t, pipelinetest.Run(t, request{}, pipelinetest.Items(ids...)), ids...)
	for _, text := range ids {
		canonical := text == "42" || text == "0" || text == "9223372036854775807"
		if id := pipeline.IDOf(text); id.Hashed() == canonical || canonical && fmt.Sprint(uint64(id)) != text {
			t.Errorf("IDOf(%q) = %d", text, id)
		}
	}
}

func TestHashedIDWithoutTextFails(t *testing.T) {
	p := build(t, pipeline.SourceFunc(spec{Name: "raw"}, func(_ ctx, _ *request, out *pipeline.Candidates) error {
		out.Add(pipeline.IDOf("a"), 0)
		return nil
	}))
	if _, err := p.Run(t.Context(), request{User: "u"}); err == nil || !strings.Contains(err.Error(), "source raw offered the hashed id") {
		t.Errorf("got %v", err)
	}
}

func TestMergeKeepsSources(t *testing.T) {
	var scores []float64
	page := pipelinetest.Run(t, request{},
		pipeline.Named("left", pipelinetest.Items("a", "2", "a")),
		pipeline.Named("right", pipelinetest.Items("3", "2")),
		pipelinetest.Capture(pipeline.SourceScore("right"), &scores))
	var items []string
	for _, item := range page.Items {
		items = append(items, fmt.Sprintf("{%s %v %v}", item.ID, item.Score, item.Sources))
	}
	if got, want := fmt.Sprint(items, scores), "[{a NaN [left]} {2 NaN [left right]} {3 NaN [right]}] [NaN 0 0]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOrderEqualsAPlainSort(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	odd := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1), 5e-324, -1, 1, math.Nextafter(1, 2)}
	draws := []func() float64{
		rng.NormFloat64,
		func() float64 { return float64(rng.IntN(4)) },
		func() float64 { return 1.7e9 + rng.Float64() },
		func() float64 { return odd[rng.IntN(len(odd))] },
	}
	for trial := range 100 {
		order := rng.Perm(rng.IntN(400))
		ids, scores, scoreOf := make([]string, len(order)), make([]float64, len(order)), map[int]float64{}
		for i, id := range order {
			ids[i], scores[i] = strconv.Itoa(id), draws[(trial+rng.IntN(1+trial%3))%len(draws)]()
			scoreOf[id] = scores[i]
		}
		items, scorer := pipelinetest.Items(ids...), pipelinetest.Scores(scores...)
		// cmp.Compare puts NaN below everything, and -0 level with 0.
		slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(scoreOf[b], scoreOf[a]), a-b) })
		var want []string
		for _, id := range order[:min(300, len(order))] {
			want = append(want, strconv.Itoa(id))
		}
		wantIDs(t, pipelinetest.Run(t, request{Limit: 300}, items, scorer), want...)

		// What follows the cut sees its order, and a cut that follows keeps another's.
		n := trial % 90
		best := pipeline.BestFunc(spec{Name: "best"}, func(*request) int { return n })
		reverse := pipeline.SelectorFunc(spec{Name: "reverse"}, func(_ ctx, _ *request, _ *batch, rows []int) ([]int, error) {
			slices.Reverse(rows)
			return rows, nil
		})
		want = want[:min(n, len(want))]
		wantIDs(t, pipelinetest.Run(t, request{Limit: 300}, items, scorer, best), want...)
		slices.Reverse(want)
		wantIDs(t, pipelinetest.Run(t, request{Limit: 300}, items, scorer, best, reverse, best), want...)
	}
}

// Columns move lazily, so this checks that they follow their rows through any
// mix of stages, also when the memory is reused.
func TestColumnsFollowTheirRows(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 50 {
		list := stages{numbers(200)}
		for i := range 12 {
			column, salt := pipeline.Label(strconv.Itoa(i)), pipeline.ID(3+rng.IntN(20))
			checked := pipeline.Label(strconv.Itoa(rng.IntN(i + 1)))
			list = append(list,
				pipeline.HydratorFunc(spec{Name: "write", Writes: keys{column}}, func(_ ctx, _ *request, b *batch) error {
					for row, id := range b.IDs() {
						column.In(b)[row] = fmt.Sprint(column.Name(), id)
					}
					return nil
				}),
				stages{
					pipeline.FilterFunc(spec{Name: "filter"}, func(_ ctx, _ *request, b *batch, keep []bool) error {
						for row, id := range b.IDs() {
							keep[row] = id%salt != 0
						}
						return nil
					}),
					pipeline.ScorerFunc(spec{Name: "score"}, func(_ ctx, _ *request, b *batch, scores []float64) error {
						for row, id := range b.IDs() {
							scores[row] = float64(id % salt)
						}
						return nil
					}),
					pipeline.SelectorFunc(spec{Name: "reverse"}, func(_ ctx, _ *request, _ *batch, rows []int) ([]int, error) {
						slices.Reverse(rows)
						return rows[1:], nil
					}),
				}[rng.IntN(3)],
				pipeline.HydratorFunc(spec{Name: "check", Reads: keys{checked}}, func(_ ctx, _ *request, b *batch) error {
					for row, id := range b.IDs() {
						if got := checked.In(b)[row]; got != fmt.Sprint(checked.Name(), id) {
							return fmt.Errorf("item %d has %q in column %s", id, got, checked.Name())
						}
					}
					return nil
				}))
		}
		p := build(t, list...)
		for range 3 {
			if _, err := p.Run(t.Context(), request{User: "u"}); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestIndependentStagesOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nap := func(ctx) error { time.Sleep(time.Second); return nil }
		source := pipeline.SourceFunc(spec{Name: "source"}, func(ctx ctx, _ *request, out *pipeline.Candidates) error {
			err := nap(ctx)
			out.Add(1, 0)
			return err
		})
		lang := pipeline.NewValue[string]("lang")
		page := pipelinetest.Run(t, request{}, source, source,
			pipeline.ExcluderFunc(spec{Name: "history"}, func(ctx ctx, _ *request) (pipeline.Set, error) { return nil, nap(ctx) }),
			hydrator(spec{Name: "x", Writes: keys{x}}, nap),
			hydrator(spec{Name: "y", Writes: keys{y}}, nap),
			pipeline.LoaderFunc(spec{Name: "lang", Writes: keys{lang}}, func(ctx ctx, req *request) error {
				lang.Set(req, "en")
				return errors.Join(nap(ctx), nap(ctx), nap(ctx))
			}),
			pipeline.HydratorFunc(spec{Name: "both", Reads: keys{x, lang}}, func(_ ctx, req *request, _ *batch) error {
				if got, _ := lang.Get(req); got != "en" {
					return fmt.Errorf("lang is %q", got)
				}
				return nil
			}))
		var got []string
		for _, span := range page.Trace {
			got = append(got, fmt.Sprint(span.Stage, "@", span.Start, "+", span.Duration))
		}
		want := []string{"source@0s+1s", "source_2@0s+1s", "history@0s+1s", "lang@0s+3s", "x@1s+1s", "y@1s+1s", "both@3s+0s"}
		if !slices.Equal(got, want) {
			t.Errorf("trace is %q, want %q", got, want)
		}
	})
}

func TestSourcesFetchPastSlowExclusions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		page := pipelinetest.Run(t, request{},
			pipeline.Optional(pipeline.SourceFunc(spec{Name: "walk"}, func(_ ctx, _ *request, out *pipeline.Candidates) error {
				for id := pipeline.ID(0); id < 100 && out.Len() < 2; id++ {
					out.Add(id, 0)
				}
				return nil
			}), time.Millisecond),
			pipeline.ExcluderFunc(spec{Name: "history"}, func(ctx, *request) (pipeline.Set, error) {
				time.Sleep(time.Second)
				return below(50), nil
			}))
		wantIDs(t, page, "50", "51")
		if span := page.Trace[0]; span.In != 52 || span.Out != 2 || span.Err != nil {
			t.Errorf("the source's span is %+v", span)
		}
	})
}

func TestShortPageWidens(t *testing.T) {
	for _, tc := range []struct {
		name  string
		round time.Duration
		want  []string
	}{
		{"until full", 0, []string{"500", "501"}},
		{"not past the deadline", time.Second, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			page := pipelinetest.Run(t, request{Limit: 2},
				pipeline.SourceFunc(spec{Name: "walk"}, func(_ ctx, _ *request, out *pipeline.Candidates) error {
					for id := range out.Widen(10) {
						out.Add(pipeline.ID(id), 0)
					}
					out.HoldBack()
					return nil
				}),
				pipeline.FilterFunc(spec{Name: "picky"}, func(_ ctx, _ *request, b *batch, keep []bool) error {
					time.Sleep(tc.round)
					for row, id := range b.IDs() {
						keep[row] = id >= 500
					}
					return nil
				}))
			wantIDs(t, page, tc.want...)
		})
	}
}

func TestEffectsSeeThePageAndSkipDryRuns(t *testing.T) {
	var applied []string
	now := time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	p, err := pipeline.Config{Clock: pipelinetest.NewClock(now).Now}.New("test", pipelinetest.Items("a", "b", "c"),
		pipeline.EffectFunc(spec{Name: "log"}, func(_ ctx, req *request, b *batch, items []pipeline.Item) error {
			applied = append(applied, fmt.Sprint(req.Now.Year(), " ", b.Len(), " ", items[1].ID))
			return nil
		}))
	if err != nil {
		t.Fatal(err)
	}
	for _, dry := range []bool{true, false} {
		if _, err := p.Run(t.Context(), request{User: "u", Limit: 2, DryRun: dry}); err != nil {
			t.Fatal(err)
		}
	}
	if want := []string{"2026 2 b"}; !slices.Equal(applied, want) {
		t.Errorf("the effect saw %q, want %q", applied, want)
	}
}
