package forest

import (
	"math"
	"math/rand/v2"
)

// walk returns the leaf value that one row reaches.
func (t *Tree) walk(columns [][]float64, row int) float64 {
	at := t.root()
	for at >= 0 {
		if n := &t.Nodes[at]; n.goesLeft(columns[n.Feature][row]) {
			at = n.Left
		} else {
			at = n.Right
		}
	}
	return t.Leaves[^at]
}

func referenceSum(trees []Tree, columns [][]float64, rows int) []float64 {
	out := make([]float64, rows)
	for i := range trees {
		for row := range out {
			out[row] += trees[i].walk(columns, row)
		}
	}
	return out
}

// growTree splits random leaves, which gives the uneven shapes of leaf-wise training.
func growTree(rng *rand.Rand, leaves int, node func() Node, leaf func() float64) Tree {
	t := Tree{Nodes: make([]Node, leaves-1), Leaves: make([]float64, leaves)}
	links := []*int{new(int)} // what points to each leaf
	for i := range t.Nodes {
		old, n := rng.IntN(len(links)), &t.Nodes[i]
		*n = node()
		n.Left, n.Right = ^old, ^len(links)
		*links[old] = i
		links[old] = &n.Left
		links = append(links, &n.Right)
	}
	for i := range t.Leaves {
		t.Leaves[i] = leaf()
	}
	return t
}

// awkwardValue draws from a distribution that depends on the feature.
func awkwardValue(rng *rand.Rand, feature int) float64 {
	if rng.IntN(12) == 0 {
		special := []float64{0, 0.5, 1, 31, 32, zeroBand, 5e-324, 1e38, 1e300, math.MaxFloat64, math.Inf(1)}
		return math.Copysign(special[rng.IntN(len(special))], rng.NormFloat64())
	}
	switch feature % 6 {
	case 0:
		return rng.NormFloat64()
	case 1:
		return float64(rng.IntN(110) - 3)
	case 2:
		return math.Exp(8 * rng.NormFloat64())
	case 3:
		return 1 + float64(rng.IntN(400))*0x1p-52 // crowds one cell
	case 4:
		return math.Ldexp(rng.NormFloat64(), rng.IntN(2000)-1000)
	default:
		return 1.7e9 + float64(rng.IntN(50))
	}
}

// awkwardModel generates trees of every kind of node, and columns that lie on
// and beside their thresholds.
func awkwardModel(rng *rand.Rand, sizes []int, rows int) ([]Tree, [][]float64) {
	features := 1 + rng.IntN(8)
	thresholds := make([][]float64, features)
	node := func() Node {
		f := rng.IntN(features)
		n := Node{Feature: f, Threshold: awkwardValue(rng, f), MissingLeft: rng.IntN(2) == 0, ZeroMissing: rng.IntN(4) == 0}
		if f == 1 && rng.IntN(2) == 0 {
			n.Categories = make([]uint32, rng.IntN(4))
			for i := range n.Categories {
				n.Categories[i] = rng.Uint32()
			}
		}
		thresholds[f] = append(thresholds[f], n.Threshold)
		return n
	}
	var trees []Tree
	for _, leaves := range sizes {
		trees = append(trees, growTree(rng, leaves, node, rng.NormFloat64))
	}
	columns := make([][]float64, features)
	for f, used := range thresholds {
		if len(used) == 0 {
			continue
		}
		for range rows {
			x := awkwardValue(rng, f)
			if rng.IntN(2) == 0 {
				x = used[rng.IntN(len(used))]
			}
			switch rng.IntN(10) {
			case 0:
				x = math.Copysign(math.NaN(), x)
			case 1, 2:
				x = math.Nextafter(x, math.Inf(1))
			case 3, 4:
				x = math.Nextafter(x, math.Inf(-1))
			}
			columns[f] = append(columns[f], x)
		}
	}
	return trees, columns
}
