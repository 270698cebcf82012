package ann

import (
	"iter"
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
)

// A Subset is some of the items of one index, to which a search can be confined.
type Subset struct{ rows []uint32 } // ascending

// Subset returns those of ids that the index has.
func (x *Index) Subset(ids []pipeline.ID) Subset {
	rows := make([]uint32, 0, len(ids))
	for _, id := range ids {
		if row, ok := x.ids.Find(id); ok {
			rows = append(rows, uint32(row))
		}
	}
	slices.Sort(rows)
	return Subset{slices.Compact(rows)}
}

// Members yields the items in one of the index's subsets.
func (x *Index) Members(s Subset) iter.Seq[pipeline.ID] {
	return func(yield func(pipeline.ID) bool) {
		for _, row := range s.rows {
			if !yield(x.ids.IDs()[row]) {
				return
			}
		}
	}
}

// Union returns the items that are in any of the subsets, which are of this index.
func (x *Index) Union(subsets ...Subset) Subset {
	if len(subsets) == 1 {
		return subsets[0]
	}
	all := newRowSet(x.Len())
	for _, s := range subsets {
		for _, row := range s.rows {
			all.add(row)
		}
	}
	return Subset{all.rows()}
}

func (s *Subset) lacks(h hit) bool {
	_, found := slices.BinarySearch(s.rows, h.row)
	return !found
}

// cheaperToScan reports whether scoring all the subset costs less than searching an index of
// so many items deep enough to meet want members.
func (s *Subset) cheaperToScan(want, items int) bool {
	const searchCost = 16 // of each item that a deep search passes, in rows scored
	return len(s.rows)*len(s.rows) <= searchCost*want*items
}
