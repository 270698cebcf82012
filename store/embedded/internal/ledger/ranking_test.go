package ledger

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// The scores tie often, the catalogue grows, and readers go to every depth between the changes.
func TestARankingEqualsSortingItsScores(t *testing.T) {
	for seed := range uint64(4) {
		rng, c, r := rand.New(rand.NewPCG(seed, 1)), &catalogue{}, &ranking{skipZero: seed%2 == 1}
		score := func() float64 { return float64(rng.IntN(40)) }
		grow := func(items int) {
			for range items {
				c.index.Number(pipeline.ID(rng.Uint64()))
				r.add(c, score())
			}
		}
		c.reserve(6 * leastDepth)
		grow(5 * leastDepth)
		deepest, shelved := []int{leastDepth + 100, 10 * leastDepth}[seed/2], 0
		for round := range 12 {
			grow(rng.IntN(20))
			for range rng.IntN(200) {
				r.set(c, rng.Uint32N(uint32(len(r.scores))), score())
			}
			if r.shelf != nil {
				shelved++
			}
			var want []featureclient.Entry
			for item, score := range r.scores {
				if score != 0 || !r.skipZero {
					want = append(want, featureclient.Entry{ID: c.id(uint32(item)), Score: score})
				}
			}
			slices.SortFunc(want, compareEntries)
			n := []int{deepest, 200, leastDepth}[round%3]
			if got := entriesOf(nil, r.best(c, n)); !slices.Equal(got, want[:min(n, len(want))]) {
				t.Fatalf("seed %d, round %d: the best %d are wrong", seed, round, n)
			}
		}
		if shelved == 0 {
			t.Errorf("seed %d: the long order was never put aside", seed)
		}
	}
}
