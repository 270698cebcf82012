package replay

import (
	"math"
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
)

// A decayedRanking orders items by a decayed count. It keeps the log2 of the sum of 2^t over an
// item's events, where t is in half-lives. That level cannot overflow, and the passing of time
// does not change it, so an event moves only its own item, and only upward.
type decayedRanking struct {
	ids   []pipeline.ID // by item, to settle ties as a pipeline does
	heap  []rankedItem  // each entry is ahead of its two children
	slots []int32       // by item, its index in heap, or -1
}

type rankedItem struct {
	level float64
	item  int32
}

func newDecayedRanking(ids []pipeline.ID) *decayedRanking {
	return &decayedRanking{ids: ids, slots: slices.Repeat([]int32{-1}, len(ids))}
}

func (r *decayedRanking) ahead(a, b rankedItem) bool {
	return a.level > b.level || a.level == b.level && r.ids[a.item] < r.ids[b.item]
}

// add counts an event at a time in half-lives, which must not be before the last one's.
func (r *decayedRanking) add(item int32, at float64) {
	entry, slot := rankedItem{at, item}, r.slots[item]
	if slot < 0 {
		slot, r.heap = int32(len(r.heap)), append(r.heap, entry)
	} else if gap := r.heap[slot].level - at; gap > -64 { // What is older has no effect on a float.
		entry.level += math.Log(1+math.Exp(gap*math.Ln2)) / math.Ln2
	}
	for slot > 0 && r.ahead(entry, r.heap[(slot-1)/2]) {
		parent := (slot - 1) / 2
		r.heap[slot], r.slots[r.heap[parent].item] = r.heap[parent], slot
		slot = parent
	}
	r.heap[slot], r.slots[item] = entry, slot
}

// bestFirst yields the items in order. It looks only at those that it yields and their children.
func (r *decayedRanking) bestFirst(yield func(item int32) bool) {
	if len(r.heap) == 0 {
		return
	}
	next := make([]int32, 1, 4*PageSize) // the slots whose parents were yielded, with the best last
	for len(next) > 0 {
		slot := next[len(next)-1]
		if next = next[:len(next)-1]; !yield(r.heap[slot].item) {
			return
		}
		for child := 2*slot + 1; child <= 2*slot+2 && int(child) < len(r.heap); child++ {
			at, _ := slices.BinarySearchFunc(next, r.heap[child], func(other int32, entry rankedItem) int {
				if r.ahead(entry, r.heap[other]) {
					return -1
				}
				return 1
			})
			next = slices.Insert(next, at, child)
		}
	}
}
