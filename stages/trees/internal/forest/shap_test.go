package forest

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"testing"
)

// giveCovers draws a cover for each leaf under at, some of them 0, and returns their sum.
func (t *Tree) giveCovers(rng *rand.Rand, at int) float64 {
	if at < 0 {
		t.LeafCovers[^at] = float64(rng.IntN(6))
		return t.LeafCovers[^at]
	}
	t.NodeCovers[at] = t.giveCovers(rng, t.Nodes[at].Left) + t.giveCovers(rng, t.Nodes[at].Right)
	return t.NodeCovers[at]
}

// valueKnowing is the tree's value when only the features in a bit set are known.
func (t *Tree) valueKnowing(known uint, row []float64, at int) float64 {
	if at < 0 {
		return t.Leaves[^at]
	}
	n := &t.Nodes[at]
	left, right := t.valueKnowing(known, row, n.Left), t.valueKnowing(known, row, n.Right)
	switch {
	case known>>n.Feature&1 == 0:
		return t.share(at, n.Left)*left + t.share(at, n.Right)*right
	case n.goesLeft(row[n.Feature]):
		return left
	}
	return right
}

// shapley is the definition: a feature's gain over every set of the others.
func (t *Tree) shapley(row []float64, feature int) (value float64) {
	factorial := func(n int) float64 { return math.Gamma(float64(n + 1)) }
	for others := range uint(1) << len(row) {
		if size := bits.OnesCount(others); others>>feature&1 == 0 {
			gain := t.valueKnowing(others|1<<feature, row, t.root()) - t.valueKnowing(others, row, t.root())
			value += gain * factorial(size) * factorial(len(row)-size-1) / factorial(len(row))
		}
	}
	return value
}

func TestContributionsAreShapleyValues(t *testing.T) {
	rng := rand.New(rand.NewPCG(18, 2))
	for trial := range 200 {
		trees, columns := awkwardModel(rng, []int{1 + rng.IntN(40)}, 1)
		tree := &trees[0]
		tree.NodeCovers, tree.LeafCovers = make([]float64, len(tree.Nodes)), make([]float64, len(tree.Leaves))
		tree.giveCovers(rng, tree.root())
		row, got := make([]float64, len(columns)), make([]float64, len(columns))
		for feature, column := range columns {
			if column != nil {
				row[feature] = column[0]
			}
		}
		sum := tree.Contribute(row, got)
		for feature := range row {
			if want := tree.shapley(row, feature); !(math.Abs(got[feature]-want) < 1e-9) {
				t.Fatalf("trial %d: feature %d contributes %v, want %v", trial, feature, got[feature], want)
			}
			sum += got[feature]
		}
		if want := tree.walk(columns, 0); !(math.Abs(sum-want) < 1e-9) {
			t.Fatalf("trial %d: the parts add up to %v, and the leaf is %v", trial, sum, want)
		}
	}
}
