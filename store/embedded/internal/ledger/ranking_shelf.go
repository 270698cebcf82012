package ledger

import (
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
)

// After a reader has gone through the whole catalogue, a ranking's order is as long as that, and
// each event would shift much of it. So a long order that changes more than it is read is put
// aside, and brought up to date in one pass when the next reader goes that deep.

// shiftsPerPass is about how many entries can be shifted in the time that the pass takes for one.
const shiftsPerPass = 8

// A shelf is an order that has been put aside.
type shelf struct {
	order    []ranked
	complete bool
	depth    int
	// changed has the items whose entries in order may be wrong or missing.
	changed itemBits
}

// shelveIfCostly puts a long order aside once its changes have cost as much as a pass would.
// The ranking keeps the head of it.
func (r *ranking) shelveIfCostly() {
	if len(r.order) <= 2*leastDepth || r.shifted < shiftsPerPass*len(r.order) {
		return
	}
	r.shelf = &shelf{order: r.order, complete: r.complete, depth: r.depth}
	r.order, r.complete, r.depth = slices.Clone(r.order[:leastDepth]), false, leastDepth
}

// unshelve makes the order on the shelf the ranking's own again.
func (r *ranking) unshelve(c *catalogue) {
	s := r.shelf
	last := s.order[len(s.order)-1].Entry
	var changed []ranked
	for item := range s.changed.all {
		_, isMember := r.members[item]
		e := featureclient.Entry{ID: c.id(item), Score: r.scores[item]}
		if (isMember || r.members == nil) && r.ranks(e.Score) && (s.complete || !ahead(last, e)) {
			changed = append(changed, ranked{e, item})
		}
	}
	slices.SortFunc(changed, compareRanked)
	unchanged := slices.DeleteFunc(s.order, func(e ranked) bool { return s.changed.has(e.item) })

	r.order, r.shelf, r.shifted = mergeRanked(unchanged, changed), nil, 0
	r.complete, r.depth = s.complete, max(s.depth, len(r.order))
	r.version++
}

// mergeRanked adds more to order, in place. Both are best first.
func mergeRanked(order, more []ranked) []ranked {
	from := len(order) - 1
	order = append(order, more...)
	for to := len(order) - 1; len(more) > 0; to-- {
		if worst := more[len(more)-1]; from >= 0 && ahead(worst.Entry, order[from].Entry) {
			order[to], from = order[from], from-1
		} else {
			order[to], more = worst, more[:len(more)-1]
		}
	}
	return order
}
