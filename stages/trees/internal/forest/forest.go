// Package forest sums decision trees over columns of float64. Every row reaches
// exactly the leaves that a walk from the root would, and the leaves are added
// as float64 in the order of the trees, so a sum has the same bits on every CPU
// and in every batch. A Forest is immutable and safe for concurrent use.
//
// Rows are taken 256 at a time, and a set of them is a 256-bit mask, so that one
// AND takes all of them through a node:
//
//  1. Each value is ranked among its feature's thresholds. That yields, for
//     every threshold, the mask of the rows above it.
//  2. A tree starts with all rows in one slot. Each node moves the rows that go
//     right into a new slot, which leaves one slot for each leaf.
//  3. The slots are encoded as one byte a row, the number of its leaf.
//  4. The bytes index the leaves' values.
//
// Time is proportional to the number of nodes times the number of blocks.
package forest

import (
	"fmt"
	"sync"
)

const (
	blockRows = 256
	// partSlots is how many leaves a byte can tell apart.
	partSlots = 256
	// chunkSlots is how many slots are encoded in one step.
	chunkSlots = 8
	// groupParts is how many leaves are added to a row between a load and a store.
	groupParts = 8
)

// A mask is a set of a block's rows. Row r is bit r/32 of byte r%32, counting
// bytes little-endian, which is the order that encoding turns into row order.
type mask = [4]uint64

// maskBytes is the size of a mask. Splits hold byte offsets, which saves the
// kernels a shift for each operand.
const maskBytes = 32

// The first masks of a block are constant.
const (
	noRows = iota
	allRows
	constantMasks
)

// A split moves to the next free slot those rows of slot from that are in
// either of two masks.
type split struct{ above, missing, from uint32 }

// A part is up to partSlots leaves of one tree. Most trees are a single part.
type part struct {
	splits []split // of the whole tree, in its first part
	slot   int     // the first of the part's slots
	chunks int
}

// A group is the parts whose leaves are added to the sums in one pass.
type group struct {
	parts  [groupParts]part
	leaves [groupParts]*[partSlots]float64
}

// Forest is a compiled model.
type Forest struct {
	rankers []ranker
	sets    []categorySet
	groups  []group
	masks   int
	slots   int
	ranks   int // the most that one ranker has
	vector  bool
	scratch sync.Pool
}

// scratch is the working memory of one call to Sum.
type scratch struct {
	index  [groupParts][blockRows]uint8
	sums   [blockRows]float64
	values [blockRows]float64 // a column's last rows, padded
	cells  [blockRows]uint64  // each row's cell, then its rank
	masks  []mask
	slots  []mask
	byRank []mask // empty between uses
}

func (f *Forest) newScratch() any {
	// The allocator aligns a size that is a multiple of 64 to a cache line.
	masks := func(n int) []mask { return make([]mask, n+n%2) }
	s := &scratch{masks: masks(f.masks), slots: masks(f.slots), byRank: masks(f.ranks)}
	s.masks[allRows] = fullMask()
	return s
}

func fullMask() mask { return mask{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)} }

// Sum sets out[row] to the sum of the leaves that columns[feature][row] reach.
// The column of a feature that no tree uses may be nil; Sum panics if any other
// is shorter than out. It runs on the calling goroutine and, once warm,
// allocates nothing.
func (f *Forest) Sum(columns [][]float64, out []float64) {
	if len(out) == 0 {
		return
	}
	for i := range f.rankers {
		if c := f.rankers[i].feature; c >= len(columns) || len(columns[c]) < len(out) {
			panic(fmt.Sprintf("forest: column %d has fewer than %d rows", c, len(out)))
		}
	}
	s := f.scratch.Get().(*scratch)
	for start := 0; start < len(out); start += blockRows {
		end := min(start+blockRows, len(out))
		for i := range f.rankers {
			r := &f.rankers[i]
			if values := columns[r.feature][start:end]; f.vector && r.crowd <= maxVectorCrowd {
				next := f.rankers[min(i+1, len(f.rankers)-1)].feature
				r.rankVector(values, &columns[next][start], s)
			} else {
				r.rank(values, s)
			}
		}
		for i := range f.sets {
			f.sets[i].fill(s.masks)
		}
		clear(s.sums[:])
		for i := range f.groups {
			if f.vector {
				f.groups[i].addVector(s, end-start)
			} else {
				f.groups[i].add(s, end-start)
			}
		}
		copy(out[start:end], s.sums[:])
	}
	f.scratch.Put(s)
}
