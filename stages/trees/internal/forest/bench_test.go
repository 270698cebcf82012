package forest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

const benchFeatures, benchTrees, benchRows = 50, 300, 2000

// benchModel generates trees whose thresholds are among 255 samples of each
// feature, as a trainer's are, and rows with one value in twenty missing.
func benchModel(leaves int) ([]Tree, [][]float64) {
	rng := rand.New(rand.NewPCG(5, 6))
	columns, cuts := make([][]float64, benchFeatures), make([][]float64, benchFeatures)
	for f := range columns {
		for range benchRows {
			x := rng.NormFloat64()
			if f%2 == 0 {
				x = math.Exp(2 * x)
			}
			columns[f] = append(columns[f], x)
		}
		sorted := slices.Sorted(slices.Values(columns[f]))
		for i := range 255 {
			cuts[f] = append(cuts[f], sorted[(i+1)*benchRows/256])
		}
		for range benchRows / 20 {
			columns[f][rng.IntN(benchRows)] = math.NaN()
		}
	}
	trees := make([]Tree, benchTrees)
	for i := range trees {
		trees[i] = growTree(rng, leaves, func() Node {
			f := rng.IntN(benchFeatures)
			return Node{Feature: f, Threshold: cuts[f][rng.IntN(255)], MissingLeft: rng.IntN(2) == 0}
		}, rng.NormFloat64)
	}
	return trees, columns
}

// flatTree is the baseline: compact nodes in an array, walked a tree at a time
// so that they stay in cache.
type flatTree struct {
	nodes  []flatNode
	leaves []float64
}

type flatNode struct {
	threshold   float64
	left, right int16
	feature     uint16
	missingLeft bool
}

func flatten(trees []Tree) []flatTree {
	flat := make([]flatTree, len(trees))
	for i, t := range trees {
		flat[i].leaves = t.Leaves
		for _, n := range t.Nodes {
			flat[i].nodes = append(flat[i].nodes, flatNode{n.Threshold, int16(n.Left), int16(n.Right), uint16(n.Feature), n.MissingLeft})
		}
	}
	return flat
}

func flatSum(trees []flatTree, columns [][]float64, out []float64) {
	clear(out)
	for _, t := range trees {
		for row := range out {
			var at int16
			for at >= 0 {
				n := &t.nodes[at]
				if x := columns[n.feature][row]; x <= n.threshold || math.IsNaN(x) && n.missingLeft {
					at = n.left
				} else {
					at = n.right
				}
			}
			out[row] += t.leaves[^at]
		}
	}
}

func TestBaselineAgrees(t *testing.T) {
	trees, columns := benchModel(31)
	want := make([]float64, 300)
	flatSum(flatten(trees), columns, want)
	checkSum(t, compile(t, benchFeatures, trees), columns, want)
}

func BenchmarkForest(b *testing.B) {
	for _, leaves := range []int{31, 64, 255} {
		trees, columns := benchModel(leaves)
		f, flat, out := compile(b, benchFeatures, trees), flatten(trees), make([]float64, benchRows)
		run := func(name string, sum func()) {
			b.Run(fmt.Sprintf("leaves=%d/%s", leaves, name), func(b *testing.B) {
				b.ReportAllocs()
				sum()
				for b.Loop() {
					sum()
				}
			})
		}
		run("winnow", func() { f.Sum(columns, out) })
		f.vector = false
		run("portable", func() { f.Sum(columns, out) })
		run("baseline", func() { flatSum(flat, columns, out) })
	}
}
