package ledger

import (
	"math"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
)

const (
	// leastDepth is the fewest items that a ranking puts in order at once.
	leastDepth = 8192
	// unranked is the score of an item that a ranking leaves out.
	unranked = -math.MaxFloat64
)

// A ranking has a score for every item, and keeps the best of them in order. It sorts only
// as deep as readers have asked, so a change to an item far down costs one comparison.
type ranking struct {
	scores []float64 // by item number
	// skipZero leaves out the items whose score is 0.
	skipZero bool
	// members, unless it is nil, leaves out all other items.
	members itemSet
	// divided are the lists by attribute that share these scores, and so hear of each change.
	divided []*listsBy
	// walkers are the places of the walks under way.
	walkers []*walker

	// order is the best items, with none left out between them. It may be empty.
	order []ranked
	// complete says that order has every item that is ranked.
	complete bool
	depth    int // how long order may grow
	moves    int // how often order has changed since it was read
	shifted  int // how many entries changes have shifted since order was made
	// shelf is a longer order that has been put aside, or nil.
	shelf *shelf
	// version changes whenever order may have.
	version uint64
}

type ranked struct {
	featureclient.Entry
	item uint32
}

// ahead orders entries best first, with ties by id. No score here is NaN.
func ahead(a, b featureclient.Entry) bool {
	return a.Score > b.Score || a.Score == b.Score && a.ID < b.ID
}

func compareEntries(a, b featureclient.Entry) int {
	switch {
	case ahead(a, b):
		return -1
	case a == b:
		return 0
	}
	return 1
}

func compareRanked(a, b ranked) int { return compareEntries(a.Entry, b.Entry) }

func (r *ranking) ranks(score float64) bool { return score != unranked && (score != 0 || !r.skipZero) }

// add gives the catalogue's newest item its score.
func (r *ranking) add(c *catalogue, score float64) {
	r.scores = append(r.scores, unranked)
	r.set(c, uint32(len(r.scores)-1), score)
}

// set changes the score of an item.
func (r *ranking) set(c *catalogue, item uint32, score float64) {
	was := r.scores[item]
	r.scores[item] = score
	r.reorder(c, item, was, score)
	r.tellWalkers(c, item, was, score)
	for _, l := range r.divided {
		l.reorder(c, l.grouping.of(item), item, was, score)
	}
}

// reorder moves an item whose score has changed.
func (r *ranking) reorder(c *catalogue, item uint32, was, score float64) {
	if was != score && r.shelf != nil {
		r.shelf.changed.add(item)
	}
	if was == score || len(r.order) == 0 && !r.complete {
		return
	}
	from := featureclient.Entry{ID: c.id(item), Score: was}
	to := featureclient.Entry{ID: from.ID, Score: score}
	leaves, enters := r.ranks(was) && r.within(from), r.ranks(score) && r.within(to)
	if !leaves && !enters {
		return
	}
	r.version++
	if r.moves++; r.moves > max(leastDepth, len(r.order)) {
		r.order, r.complete = r.order[:0], false // Nobody is reading, so one sort later is cheaper.
		return
	}
	source, target := len(r.order), len(r.order)
	switch {
	case leaves && enters:
		source, target = r.position(from), r.position(to)
		r.move(source, target, ranked{to, item})
	case leaves:
		source = r.position(from)
		r.order = slices.Delete(r.order, source, source+1)
	default:
		target = r.position(to)
		if r.order = slices.Insert(r.order, target, ranked{to, item}); len(r.order) > r.depth {
			r.order, r.complete = r.order[:r.depth], false
		}
	}
	r.shifted += max(source-target, target-source)
	r.shelveIfCostly()
}

// within reports whether an entry belongs in the part that is in order.
func (r *ranking) within(e featureclient.Entry) bool {
	return r.complete || !ahead(r.order[len(r.order)-1].Entry, e)
}

// position returns how many entries of the order are ahead of e.
func (r *ranking) position(e featureclient.Entry) int {
	low, high := 0, len(r.order)
	for low < high {
		if mid := int(uint(low+high) / 2); ahead(r.order[mid].Entry, e) {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}

// move takes out the entry at one position, and puts e before the entry at another.
func (r *ranking) move(from, before int, e ranked) {
	if before <= from {
		copy(r.order[before+1:], r.order[before:from])
		r.order[before] = e
	} else {
		copy(r.order[from:], r.order[from+1:before])
		r.order[before-1] = e
	}
}

// best returns the best n items in order, or all if there are fewer. The slice is valid until
// the ranking next changes.
func (r *ranking) best(c *catalogue, n int) []ranked {
	if r.shelf != nil && n > leastDepth {
		r.unshelve(c)
	}
	if r.moves = 0; len(r.order) < n && !r.complete {
		r.sort(c, max(2*n, leastDepth))
	}
	return r.order[:min(n, len(r.order))]
}

// sort finds the best items in one pass, by keeping those that beat the worst kept so far.
func (r *ranking) sort(c *catalogue, depth int) {
	r.order, r.complete, r.depth, r.shifted = r.order[:0], true, depth, 0
	r.version++
	var worst featureclient.Entry
	cut := func() {
		if slices.SortFunc(r.order, compareRanked); len(r.order) > depth {
			r.order, r.complete = r.order[:depth], false
			worst = r.order[depth-1].Entry
		}
	}
	ids := c.index.IDs()
	for item, score := range r.all {
		if e := (featureclient.Entry{ID: ids[item], Score: score}); r.ranks(score) && (r.complete || ahead(e, worst)) {
			if r.order = append(r.order, ranked{e, item}); len(r.order) == 2*depth {
				cut()
			}
		}
	}
	cut()
}

// all yields the number and the score of each item that the ranking covers.
func (r *ranking) all(yield func(uint32, float64) bool) {
	if r.members != nil {
		for item := range r.members {
			if !yield(item, r.scores[item]) {
				return
			}
		}
		return
	}
	for item, score := range r.scores {
		if !yield(uint32(item), score) {
			return
		}
	}
}

func entriesOf(dst []featureclient.Entry, order []ranked) []featureclient.Entry {
	dst = slices.Grow(dst, len(order))
	for i := range order {
		dst = append(dst, order[i].Entry)
	}
	return dst
}
