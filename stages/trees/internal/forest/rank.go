package forest

import (
	"math"
	"math/bits"
	"slices"
)

const (
	// cellsPerThreshold bounds the size of a grid.
	cellsPerThreshold = 4
	// window is how many thresholds the vector kernel compares at once.
	window = 4
	// maxVectorCrowd is the most thresholds in a cell for which scanning them
	// by windows is preferred to a binary search.
	maxVectorCrowd = 64
)

// A grid maps values to cells, in order. It reads the bits of a value's
// distance from an origin, which grow like a logarithm: a near origin suits
// skewed features such as counts, a far one evenly spread features.
//
// The assembly knows the order of the fields.
type grid struct {
	low, high float64 // values are clamped to these
	origin    float64 // at most low
	first     uint64  // the bits of low-origin
	shift     uint64
	missing   uint64  // the cell after the last
	band      float64 // magnitudes up to this are missing; negative for none
}

func (g *grid) cell(x float64) uint64 {
	// For floats that are not negative, the order of the bits is the order of
	// the values, and integers are clamped without a branch.
	distance := int64(math.Float64bits(x - g.origin))
	cell := uint64(max(distance, int64(g.first))-int64(g.first)) >> (g.shift & 63)
	return min(cell, g.missing-1)
}

// A ranker finds a value's rank: how many of a feature's thresholds are below
// it. A grid narrows the search, and comparisons of float64 decide it.
type ranker struct {
	grid
	feature    int
	count      int
	thresholds []float64 // count of them, sorted, then +Inf as far as a search reads
	starts     []uint32  // the lowest rank in each cell
	crowd      int       // the most thresholds in one cell
	// Mask firstMask+r holds the rows of rank r or more, and the mask after
	// those the rows that are missing.
	firstMask int
}

func (r *ranker) missingRank() int { return r.count + 1 }
func (r *ranker) ranks() int       { return r.count + 2 }

func (r *ranker) maskAbove(threshold float64) int {
	i, _ := slices.BinarySearch(r.thresholds[:r.count], threshold)
	return r.firstMask + i + 1
}

func newRanker(v view, thresholds []float64, firstMask int) ranker {
	r := ranker{feature: v.feature, count: len(thresholds), firstMask: firstMask}
	r.grid, r.crowd = bestGrid(thresholds)
	r.band = -1
	if v.zeroMissing {
		r.band = zeroBand
	}
	r.starts = make([]uint32, r.missing+1)
	for _, t := range thresholds {
		r.starts[r.cell(t)+1]++
	}
	for i := range r.missing {
		r.starts[i+1] += r.starts[i]
	}
	r.starts[r.missing] = uint32(r.missingRank())
	r.thresholds = slices.Concat(thresholds, slices.Repeat([]float64{math.Inf(1)}, 2*r.crowd+window+1))
	return r
}

// bestGrid tries origins from far to near, and returns the grid whose fullest
// cell has the fewest thresholds, with that number.
func bestGrid(thresholds []float64) (best grid, crowd int) {
	// Trainers write a huge threshold to part the missing from all the rest.
	// Such a one must not stretch the grid.
	const huge = 1e38
	from, _ := slices.BinarySearch(thresholds, -huge)
	to, _ := slices.BinarySearch(thresholds, huge)
	var low, high float64
	if from < to {
		low, high = thresholds[from], thresholds[to-1]
	}
	crowd = math.MaxInt
	for exp := 2; exp >= -30 && crowd > 1; exp -= 2 {
		g := grid{low: low, high: high, origin: low - math.Ldexp(high-low+zeroBand, exp)}
		g.first = math.Float64bits(low - g.origin)
		span := math.Float64bits(high-g.origin) - g.first
		g.shift = uint64(bits.Len64(span / uint64(cellsPerThreshold*len(thresholds)+1)))
		g.missing = span>>g.shift + 1
		most, start := 0, 0
		for i, t := range thresholds {
			if g.cell(t) != g.cell(thresholds[start]) {
				start = i
			}
			most = max(most, i-start+1)
		}
		if most < crowd {
			best, crowd = g, most
		}
	}
	return best, crowd
}

// rank fills the ranker's masks from one block of values.
func (r *ranker) rank(values []float64, s *scratch) {
	// Short passes keep many rows in flight, where one long one would wait on
	// each row's chain of loads. They also let the compiler select without a
	// branch, which it will not do for the address of a load.
	ranks, thresholds := s.cells[:len(values)], r.thresholds
	g, starts := &r.grid, r.starts
	for i, x := range values {
		cell, missing := g.cell(x), g.missing
		if !(math.Abs(x) > g.band) {
			cell = missing
		}
		ranks[i] = cell
	}
	for i, cell := range ranks {
		ranks[i] = uint64(starts[cell])
	}
	for step := uint64(1) << bits.Len(uint(r.crowd)) / 2; step > 0; step /= 2 {
		ahead := thresholds[step-1:]
		for i, x := range values {
			var below uint64
			if ahead[ranks[i]] < x {
				below = 1
			}
			ranks[i] += step & -below
		}
	}
	byRank := s.byRank[:r.ranks()]
	clear(s.cells[len(values):])
	for row := 0; row < len(values); row += 8 {
		// Loading eight ranks before any store spares each the wait for the last.
		eight := (*[8]uint64)(s.cells[row:])
		r0, r1, r2, r3, r4, r5, r6, r7 := eight[0], eight[1], eight[2], eight[3], eight[4], eight[5], eight[6], eight[7]
		word, bit := uint(row)/8%4, uint64(1)<<(uint(row)/32%8)
		byRank[r0][word] |= bit
		byRank[r1][word] |= bit << 8
		byRank[r2][word] |= bit << 16
		byRank[r3][word] |= bit << 24
		byRank[r4][word] |= bit << 32
		byRank[r5][word] |= bit << 40
		byRank[r6][word] |= bit << 48
		byRank[r7][word] |= bit << 56
	}

	masks := s.masks[r.firstMask:][:len(byRank)]
	masks[r.missingRank()] = byRank[r.missingRank()]
	var a, b, c, d uint64
	for i := r.count; i >= 0; i-- {
		m, to := &byRank[i], &masks[i]
		a, b, c, d = a|m[0], b|m[1], c|m[2], d|m[3]
		to[0], to[1], to[2], to[3] = a, b, c, d
	}
	clear(byRank)
}

// A categorySet is the mask of the rows that are neither missing nor in a
// node's categories. Membership flips at each end of a run of categories, so it
// is the XOR of the rows that are present and the rows above each end.
type categorySet struct {
	mask  int
	terms []uint32
}

func (s *categorySet) fill(masks []mask) {
	var a, b, c, d uint64
	for _, term := range s.terms {
		m := &masks[term]
		a, b, c, d = a^m[0], b^m[1], c^m[2], d^m[3]
	}
	masks[s.mask] = mask{a, b, c, d}
}
