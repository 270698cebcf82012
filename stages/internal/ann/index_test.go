package ann

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
)

const large = maxExact + 2000

// generate returns items around 100 centres. shape may then change each vector.
func generate(n, dimension int, noise float64, shape func(*rand.Rand, []float32)) []Item {
	rng := rand.New(rand.NewPCG(2, 2))
	centres := make([]float64, 100*dimension)
	for i := range centres {
		centres[i] = rng.NormFloat64()
	}
	items := make([]Item, n)
	for i := range items {
		vector, centre := make([]float32, dimension), centres[rng.IntN(100)*dimension:]
		for d := range vector {
			vector[d] = float32(centre[d] + noise*rng.NormFloat64())
		}
		if shape != nil {
			shape(rng, vector)
		}
		items[i] = Item{pipeline.ID(i), vector}
	}
	return items
}

func normalise(_ *rand.Rand, v []float32) { multiply(v, 1/math.Sqrt(product(v, v))) }

func multiply(v []float32, factor float64) {
	for d := range v {
		v[d] *= float32(factor)
	}
}

func product(a, b []float32) (sum float64) {
	for d := range a {
		sum += float64(a[d]) * float64(b[d])
	}
	return sum
}

func build(t testing.TB, items []Item, previous *Index) *Index {
	t.Helper()
	index, err := Build(t.Context(), items, previous)
	if err != nil {
		t.Fatal(err)
	}
	return index
}

// first returns the first k items of a search whose ids are multiples of every.
func first(t testing.TB, index *Index, q Query, k, every int) (ids []pipeline.ID) {
	q.Expected = k
	for id := range index.Nearest(t.Context(), q) {
		if int(id)%every != 0 {
			continue
		}
		if ids = append(ids, id); len(ids) == k {
			break
		}
	}
	return ids
}

// recall returns the share of found that is among as many of the best items, by brute force.
func recall(items []Item, query []float32, found []pipeline.ID, every int) float64 {
	var scores []float64
	for i := 0; i < len(items); i += every {
		score := product(query, items[i].Vector)
		if len(scores) < len(found) || score > scores[0] {
			at, _ := slices.BinarySearch(scores, score)
			scores = slices.Insert(scores, at, score)
			scores = scores[max(0, len(scores)-len(found)):]
		}
	}
	right := 0
	for _, id := range found {
		if product(query, items[id].Vector) >= scores[0] {
			right++
		}
	}
	return float64(right) / float64(len(found))
}

func TestRecall(t *testing.T) {
	const dimension, queries = 20, 10
	for name, c := range map[string]struct {
		noise float64
		shape func(*rand.Rand, []float32)
	}{
		"clusters":           {0.5, normalise},
		"no clusters":        {100, normalise},
		"long-tailed length": {0.5, func(rng *rand.Rand, v []float32) { multiply(v, math.Exp(rng.NormFloat64())) }},
		"uneven dimensions": {0.5, func(_ *rand.Rand, v []float32) {
			for d := range v {
				v[d] /= float32(d + 1)
			}
			v[3], v[4] = 5, v[4]+3
		}},
	} {
		t.Run(name, func(t *testing.T) {
			all := generate(large+4*queries, dimension, c.noise, c.shape)
			items, others := all[:large], all[large:]
			index := build(t, items, nil)
			for _, search := range []struct{ pooled, k, every int }{{1, 200, 1}, {4, 200, 1}, {4, 20, 1}, {1, 50, 100}} {
				var total float64
				for group := range slices.Chunk(others, 4) {
					mean := newMean(dimension)
					for _, item := range group[:search.pooled] {
						mean.add(item.Vector)
					}
					found := first(t, index, Query{Vector: mean.vector()}, search.k, search.every)
					total += recall(items, mean.vector(), found, search.every) * float64(len(found)) / float64(search.k)
				}
				if t.Logf("%+v: %.3f", search, total/queries); !(total/queries >= 0.95) {
					t.Errorf("%+v: the recall is under 0.95", search)
				}
			}
		})
	}
}

func TestAWalkHasEveryItemOnce(t *testing.T) {
	for name, shape := range map[string]func(*rand.Rand, []float32){
		"clusters":  nil,
		"all equal": func(_ *rand.Rand, v []float32) { copy(v, []float32{1, 2, 3}) },
		"two kinds": func(rng *rand.Rand, v []float32) { copy(v, []float32{1, 2, float32(rng.IntN(2))}) },
		"huge":      func(_ *rand.Rand, v []float32) { multiply(v, 1e30) },
		"tiny":      func(_ *rand.Rand, v []float32) { multiply(v, 1e-30) },
	} {
		items := generate(large, 3, 0.5, shape)
		index, query := build(t, items, nil), []float32{1, -2, 0.5}
		for _, exact := range []bool{false, true} {
			seen, count, last := make([]bool, large), 0, float32(math.Inf(1))
			for id, score := range index.Nearest(t.Context(), Query{Vector: query, Exact: exact}) {
				v := items[id].Vector
				if seen[id] || math.Abs(float64(score)-product(query, v)) > 1e-5*math.Sqrt(product(v, v)) || exact && score > last {
					t.Fatalf("%s, exact %v: item %d has the score %v, after %v; seen before: %v", name, exact, id, score, last, seen[id])
				}
				seen[id], count, last = true, count+1, score
			}
			if count != large {
				t.Errorf("%s, exact %v: the walk had %d items of %d", name, exact, count, large)
			}
		}
	}
}

func TestASearchAmongASubset(t *testing.T) {
	items := generate(large, 8, 0.5, normalise)
	index, query := build(t, items, nil), items[1].Vector
	for _, every := range []int{2, 100} { // The first is searched for, and the second scanned.
		var ids []pipeline.ID
		for i := 0; i < large; i += every {
			ids = append(ids, pipeline.ID(i))
		}
		among := index.Union(index.Subset(ids[:len(ids)/2]), index.Subset(append(ids[len(ids)/3:], large+1)))
		found := first(t, index, Query{Vector: query, Among: &among}, 200, 1)
		if got := recall(items, query, found, every); len(found) != 200 || got < 0.95 {
			t.Errorf("one in %d: %d items, at a recall of %v", every, len(found), got)
		}
		var all []pipeline.ID
		for id := range index.Nearest(t.Context(), Query{Vector: query, Among: &among}) {
			all = append(all, id)
		}
		if slices.Sort(all); !slices.Equal(all, ids) {
			t.Errorf("one in %d: the walk had %d items, and not the subset's %d", every, len(all), len(ids))
		}
	}
}

func TestBuildFollowsChanges(t *testing.T) {
	items := generate(large, 9, 0.5, func(rng *rand.Rand, v []float32) {
		v[8] = 0
		normalise(rng, v)
	})
	old := build(t, items, nil)
	if build(t, items, old) != old {
		t.Error("the same items made a new index")
	}

	// One item is removed, and two point where none did before.
	removed, away := items[0], []float32{8: 1}
	items = append(slices.Clone(items[1:]), Item{large, away})
	items[0].Vector = []float32{0: 0.1, 8: 0.9}
	index := build(t, items, old)
	if index.Len()-index.unclustered != 2 {
		t.Errorf("%d items are outside the clusters, want 2", index.Len()-index.unclustered)
	}
	for _, query := range [][]float32{away, {0: 0.2, 8: 1}} {
		if got := first(t, index, Query{Vector: query}, 2, 1); !slices.Equal(got, []pipeline.ID{large, 1}) {
			t.Errorf("the nearest to %v are %v", query, got)
		}
	}
	query := Query{Vector: removed.Vector}
	if !slices.Contains(first(t, old, query, 5, 1), removed.ID) || slices.Contains(first(t, index, query, large, 1), removed.ID) {
		t.Error("the removed item must be in the old index alone")
	}

	for i := range large / 50 {
		items[i].Vector = away
	}
	if index = build(t, items, index); index.unclustered != index.Len() {
		t.Error("many changes did not train the clusters again")
	}
}

func TestBuildStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Build(ctx, generate(large, 2, 1, nil), nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestShortlistEqualsSorting(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 3))
		var s shortlist
		s.reset(1+rng.IntN(100), noFloor)
		all := make([]hit, rng.IntN(1000))
		for i := range all {
			scores := []float64{float64(rng.IntN(5)), rng.NormFloat64(), math.Exp(15 * rng.NormFloat64())}
			if all[i] = (hit{float32(scores[seed%3]), uint32(i)}); all[i].score >= s.floor {
				s.hits = append(s.hits, all[i])
				s.cutIfLong()
			}
		}
		s.sort()
		slices.SortStableFunc(all, func(a, b hit) int { return cmp.Compare(b.score, a.score) })
		if len(s.hits) < min(s.want, len(all)) || !slices.Equal(s.hits, all[:len(s.hits)]) {
			t.Fatalf("seed %d: the best %d of %d are not %v", seed, s.want, len(all), s.hits)
		}
	}
}

func TestKernelsAgreeWithPortableOnes(t *testing.T) {
	for dimension := 1; dimension < 140; dimension += 9 {
		items := generate(70+dimension, dimension, 1, nil)
		x := build(t, items, nil)
		x.space = spaceOf(items, x.stride)
		c, query := x.newCluster(0, x.Len()), x.row(0)
		var p probe
		p.set(x.space, query)
		var got, want estimates
		estimate(&got, &c.members, 1, c.members.blocks(), &p, 0.5, 1)
		estimatePortable(&want, &c.members, 1, c.members.blocks(), &p, 0.5, 1)
		hits := got.appendPassed(nil, chunkBlocks, blockRows)
		if len(hits) == 0 || !slices.Equal(hits, want.appendPassed(nil, chunkBlocks, blockRows)) {
			t.Fatalf("%d dimensions: the estimates differ", dimension)
		}
		portable := slices.Clone(hits)
		rescore(hits, query, x.vectors)
		rescorePortable(portable, query, x.vectors)
		for i, h := range hits {
			exact := product(query, x.row(int(h.row)))
			if math.Abs(float64(h.score)-exact)+math.Abs(float64(portable[i].score)-exact) > 1e-3 {
				t.Fatalf("%d dimensions: row %d scored %v and %v, want %v", dimension, h.row, h.score, portable[i].score, exact)
			}
		}
	}
}

func BenchmarkSearch(b *testing.B) {
	const items = 200_000
	all := generate(items+500, 64, 0.5, normalise)
	index := build(b, all[:items], nil)
	for i := 0; b.Loop(); i++ {
		first(b, index, Query{Vector: all[items+i%500].Vector}, 200, 1)
	}
}
