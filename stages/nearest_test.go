package stages_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
)

var nearestQuery = pipeline.NewValue[[]float32]("query")

// wholeVectors gives small whole numbers, whose dot products are exact and often tie.
func wholeVectors(r *rand.Rand, n, dimension int) []stages.Embedding {
	items := make([]stages.Embedding, n)
	for i := range items {
		items[i].ID = []string{"", "item-"}[i%2] + fmt.Sprint(i)
		for range dimension {
			items[i].Vector = append(items[i].Vector, float32(r.IntN(9)-4))
		}
	}
	return items
}

func bySourceScore() pipeline.Scorer {
	return stages.WeightedSum(stages.Weight(pipeline.SourceScore("nearest"), 1))
}

func TestNearestEqualsBruteForce(t *testing.T) {
	for seed := range uint64(120) {
		r, metric := rand.New(rand.NewPCG(seed, 1)), stages.Metric(seed%2)
		all := wholeVectors(r, 1+r.IntN(300), 1+r.IntN(20))
		query, items, limit, hidden := all[0].Vector, all[1:], 1+r.IntN(12), r.Float64()
		var blocked []string
		var want []pipeline.Item
		for _, item := range items {
			var qv, qq, vv float64
			for i, x := range item.Vector {
				qv, qq, vv = qv+float64(x*query[i]), qq+float64(query[i]*query[i]), vv+float64(x*x)
			}
			if metric == stages.ByCosine {
				qv /= math.Sqrt(qq * vv)
			}
			if r.Float64() < hidden {
				blocked = append(blocked, item.ID)
			} else if qq > 0 && !math.IsNaN(qv) {
				want = append(want, pipeline.Item{ID: item.ID, Score: qv})
			}
		}
		slices.SortFunc(want, func(a, b pipeline.Item) int {
			return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(pipeline.IDOf(a.ID), pipeline.IDOf(b.ID)))
		})
		index := stages.NewIndex(metric)
		check(index.Replace(items))
		page := pipelinetest.Run(t, pipeline.Request{Limit: limit}, pipelinetest.Set(nearestQuery, query),
			stages.Nearest(index, nearestQuery).Limit(limit), stages.Block(append(blocked, "other")...), bySourceScore())
		if len(page.Items) != min(limit, len(want)) {
			t.Fatalf("seed %d: %d items, want %d", seed, len(page.Items), min(limit, len(want)))
		}
		for i, got := range page.Items {
			// Rounding may swap equal cosines, so the item is found by its id.
			j := slices.IndexFunc(want, func(w pipeline.Item) bool { return w.ID == got.ID })
			if j < 0 || metric == stages.ByDot && j != i || math.Abs(got.Score-want[i].Score)+math.Abs(got.Score-want[j].Score) > 1e-5 {
				t.Fatalf("seed %d: item %d is %v, want %v", seed, i, got, want[i])
			}
		}
	}
}

func TestIndexRefusals(t *testing.T) {
	index := stages.NewIndex(stages.ByDot)
	run := func(query ...float32) (*pipeline.Page, error) {
		return must(pipeline.New("p", pipelinetest.Set(nearestQuery, query), stages.Nearest(index, nearestQuery))).Run(t.Context(), pipeline.Request{User: "u"})
	}
	if _, err := run(1); !errors.Is(err, pipeline.ErrUnavailable) {
		t.Errorf("an unfilled index gave %v", err)
	}
	good := stages.Embedding{ID: "a", Vector: []float32{1}}
	check(index.Replace([]stages.Embedding{good}))
	for want, items := range map[string][]stages.Embedding{
		"given twice":   {good, good},
		"2 dimensions":  {good, {ID: "b", Vector: []float32{1, 2}}},
		"not finite":    {{ID: "b", Vector: []float32{float32(math.Inf(1))}}},
		"id is missing": {{Vector: good.Vector}},
		"holds up to":   append([]stages.Embedding{{Vector: make([]float32, 1<<16)}}, make([]stages.Embedding, 1<<14)...),
	} {
		if err := index.Replace(items); !errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	wantIDs(t, must(run(1)), "a")
	wantIDs(t, must(run()))
	if _, err := run(1, 2); err == nil || !strings.Contains(err.Error(), "has 2 dimensions, and the index has 1") {
		t.Errorf("a longer query gave %v", err)
	}
}

// nearestFeeds returns Nearest, and a scan of one flat array that keeps the best in order.
func nearestFeeds(n int) map[string]*pipeline.Pipeline {
	const dimension, k = 64, 200
	all := wholeVectors(rand.New(rand.NewPCG(1, 1)), n+1, dimension)
	query, items := all[0].Vector, all[1:]
	slices.SortFunc(items, func(a, b stages.Embedding) int { return cmp.Compare(pipeline.IDOf(a.ID), pipeline.IDOf(b.ID)) })
	index := stages.NewIndex(stages.ByDot)
	check(index.Replace(items))
	var flat []float32
	for _, item := range items {
		flat = append(flat, item.Vector...)
	}
	plain := pipeline.SourceFunc(pipeline.Spec{Name: "nearest"}, func(_ context.Context, _ *pipeline.Request, out *pipeline.Candidates) error {
		type hit struct {
			row   int
			score float32
		}
		best := make([]hit, 0, k+1)
		for row := range n {
			h, v := hit{row: row}, flat[row*dimension:][:len(query)]
			for i, q := range query {
				h.score += q * v[i]
			}
			if len(best) < k || h.score > best[k-1].score {
				at, _ := slices.BinarySearchFunc(best, h, func(a, b hit) int { return cmp.Or(cmp.Compare(b.score, a.score), a.row-b.row) })
				best = slices.Insert(best, at, h)[:min(len(best)+1, k)]
			}
		}
		for _, h := range best {
			out.AddText(items[h.row].ID, float64(h.score))
		}
		return nil
	})
	return map[string]*pipeline.Pipeline{
		"winnow":   must(pipeline.New("p", pipelinetest.Set(nearestQuery, query), stages.Nearest(index, nearestQuery), bySourceScore())),
		"baseline": must(pipeline.New("p", plain, bySourceScore())),
	}
}

func TestNearestAgreesWithItsBaseline(t *testing.T) {
	feeds, req := nearestFeeds(3000), pipeline.Request{User: "u", Limit: 200}
	wantIDs(t, must(feeds["winnow"].Run(t.Context(), req)), pipelinetest.IDs(must(feeds["baseline"].Run(t.Context(), req)))...)
}

func BenchmarkNearest(b *testing.B) {
	feeds := nearestFeeds(50_000)
	for _, name := range []string{"winnow", "baseline"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(feeds[name].Run(b.Context(), pipeline.Request{User: "u"}))
			}
		})
	}
}
