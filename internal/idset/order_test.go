package idset_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/winnowfeed/winnow/internal/idset"
)

func TestSorterAgreesWithAComparisonSort(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 4))
	odd := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1), math.MaxFloat64, math.SmallestNonzeroFloat64}
	draws := []func() float64{
		rng.NormFloat64,
		func() float64 { return float64(rng.IntN(4)) },
		func() float64 { return odd[rng.IntN(len(odd))] },
		func() float64 { return math.Float64frombits(rng.Uint64() >> rng.IntN(64)) },
	}
	var sorter idset.Sorter[uint64]
	for round := range 400 {
		n := rng.IntN(1 << (round % 12))
		scores, ids, want := make([]float64, n), make([]uint64, n), make([]int, n)
		for i := range n {
			scores[i], ids[i], want[i] = draws[rng.IntN(1+round%len(draws))](), rng.Uint64()>>rng.IntN(64), i
		}
		slices.SortStableFunc(want, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(ids[a], ids[b])) })
		if got := sorter.Order(make([]int, n), scores, ids); !slices.Equal(got, want) {
			t.Fatalf("round %d: got the order %v, want %v", round, got, want)
		}
	}
}
