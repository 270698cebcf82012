package forest

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
)

func compile(t testing.TB, features int, trees []Tree) *Forest {
	t.Helper()
	f, err := Compile(features, trees)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// checkSum requires of both paths exactly the sums in want.
func checkSum(t *testing.T, f *Forest, columns [][]float64, want []float64) {
	t.Helper()
	for _, f.vector = range []bool{false, hasVector()} {
		out := slices.Repeat([]float64{-7}, len(want)+2)
		f.Sum(columns, out[1:len(want)+1])
		if out[0] != -7 || out[len(want)+1] != -7 {
			t.Fatalf("vector=%v, %d rows: wrote outside out", f.vector, len(want))
		}
		for row := range want {
			if got := out[row+1]; got != want[row] {
				t.Fatalf("vector=%v, row %d of %d: got %v, want %v", f.vector, row, len(want), got, want[row])
			}
		}
	}
}

func TestPathsAgreeWithTheWalk(t *testing.T) {
	lengths := []int{255, 256, 257, 288, 700}
	for n := range 71 {
		lengths = append(lengths, n)
	}
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 1))
			sizes := []int{[]int{1, 2, 8, 9, 64, 255, 256, 257, 511, 1200}[seed%10]}
			for range rng.IntN(20) {
				sizes = append(sizes, 1+rng.IntN(40))
			}
			trees, columns := awkwardModel(rng, sizes, 700)
			if got := len(trees[0].reachable()) + 1; got != sizes[0] {
				t.Fatalf("generated a tree of %d leaves, want %d", got, sizes[0])
			}
			f, want := compile(t, len(columns), trees), referenceSum(trees, columns, 700)
			for _, n := range lengths {
				checkSum(t, f, columns, want[:n])
			}
		})
	}
}

func stump(n Node, left, right float64) Tree {
	n.Left, n.Right = ^0, ^1
	return Tree{Nodes: []Node{n}, Leaves: []float64{left, right}}
}

func TestWorkedCases(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for name, c := range map[string]struct {
		trees   []Tree
		x, want []float64
	}{
		"no trees":        {nil, []float64{1}, []float64{0}},
		"threshold":       {[]Tree{stump(Node{Threshold: 0.1}, 1, 2)}, []float64{0.1, math.Nextafter(0.1, 1), nan, -inf}, []float64{1, 2, 2, 1}},
		"zero is missing": {[]Tree{stump(Node{Threshold: 5, ZeroMissing: true}, 1, 2)}, []float64{0, -1e-36, 1e-34, nan}, []float64{2, 2, 1, 2}},
		"categories": {
			[]Tree{stump(Node{Categories: []uint32{1 | 1<<31}, MissingLeft: true}, 1, 2)},
			[]float64{-1, -0.5, 0.9, 1, 31.9, 32, inf, nan},
			[]float64{2, 1, 1, 2, 1, 2, 2, 1},
		},
		"large leaves cancel": {
			[]Tree{stump(Node{}, 1e12+0.25, 3e14), stump(Node{}, -1e12, 0.5-3e14)},
			[]float64{-1, 1},
			[]float64{0.25, 0.5},
		},
	} {
		t.Run(name, func(t *testing.T) { checkSum(t, compile(t, 1, c.trees), [][]float64{c.x}, c.want) })
	}
}

func TestAChainOfManyNodes(t *testing.T) {
	const depth = 50_000
	tree := Tree{Leaves: []float64{-1}}
	for i := range depth {
		tree.Nodes = append(tree.Nodes, Node{Threshold: float64(i), Left: ^(i + 1), Right: i + 1})
		tree.Leaves = append(tree.Leaves, float64(i))
	}
	tree.Nodes[depth-1].Right = ^0
	checkSum(t, compile(t, 1, []Tree{tree}), [][]float64{{0, 254.5, depth - 1, depth}}, []float64{0, 255, depth - 1, -1})
}

func TestCompileRefuses(t *testing.T) {
	one := []float64{1}
	for want, trees := range map[string][]Tree{
		"no leaves":               {{}},
		"leaf 0 is +Inf":          {{Leaves: []float64{math.Inf(1)}}},
		"node 0 is reached twice": {{Nodes: []Node{{Right: ^0}}, Leaves: one}},
		"node 3 does not exist":   {{Nodes: []Node{{Left: 3, Right: ^0}}, Leaves: one}},
		"leaf 1 does not exist":   {{Nodes: []Node{{Left: ^0, Right: ^1}}, Leaves: one}},
		"feature 2":               {stump(Node{Feature: 2}, 0, 0)},
		"feature -1":              {stump(Node{Feature: -1}, 0, 0)},
		"threshold of NaN":        {stump(Node{Threshold: math.NaN()}, 0, 0)},
		"trees: the limit":        make([]Tree, MaxTrees+1),
		"members":                 {stump(Node{Categories: slices.Repeat([]uint32{math.MaxUint32}, maxCategories/32+1)}, 0, 0)},
	} {
		if _, err := Compile(2, trees); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestSumRefusesAShortColumn(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "column 0") {
			t.Errorf("got %s, want a panic that names the column", got)
		}
	}()
	compile(t, 1, []Tree{stump(Node{}, 1, 2)}).Sum([][]float64{make([]float64, 3, 64)}, make([]float64, 4))
}

func TestConcurrentSums(t *testing.T) {
	trees, columns := awkwardModel(rand.New(rand.NewPCG(1, 2)), []int{31, 300, 7}, 600)
	f, want := compile(t, len(columns), trees), referenceSum(trees, columns, 600)
	var wg sync.WaitGroup
	for g := range 8 {
		wg.Go(func() {
			out := make([]float64, 600-70*g)
			for range 20 {
				if f.Sum(columns, out); !slices.Equal(out, want[:len(out)]) {
					t.Errorf("wrong sums for %d rows", len(out))
				}
			}
		})
	}
	wg.Wait()
}

// FuzzSum reads a node from every 12 bytes, with links that may be wrong.
func FuzzSum(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\xf0\x3f\x01\xff\x00\x00\x05\x00\x00\x80\x00\x00\x00\x40\xfe\xfd\x00\x07"), 2.0)
	f.Fuzz(func(t *testing.T, data []byte, x float64) {
		tree := Tree{Leaves: []float64{1, 2, 4, 8, 16, 32, 64, 128}}
		values := []float64{x, -x, 0, math.NaN(), math.Inf(1), math.Inf(-1)}
		for ; len(data) >= 12; data = data[12:] {
			word := binary.LittleEndian.Uint64(data)
			n := Node{
				Threshold: math.Float64frombits(word), Left: int(int8(data[8])), Right: int(int8(data[9])),
				Feature: int(data[10] % 3), MissingLeft: data[11]&1 != 0, ZeroMissing: data[11]&2 != 0,
			}
			if data[11]&4 != 0 {
				n.Categories = []uint32{uint32(word), uint32(word >> 32)}
			}
			tree.Nodes = append(tree.Nodes, n)
			values = append(values, n.Threshold, math.Nextafter(n.Threshold, x), float64(data[0])/2)
		}
		trees, columns := []Tree{tree}, [][]float64{values, values}
		if forest, err := Compile(2, trees); err == nil {
			checkSum(t, forest, columns, referenceSum(trees, columns, len(values)))
		}
	})
}
