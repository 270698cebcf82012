package stages

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// A Group is a type whose equal values put candidates in one group.
type Group interface{ string | int64 }

// MaxPer keeps the best n candidates for each value of column, such as an
// author. Candidates whose value is missing belong to no group, and all stay.
func MaxPer[T Group](column pipeline.Column[T], n experiment.Param[int]) pipeline.Selector {
	n = n.Between(1, pipeline.MaxCandidates)
	missing := missingGroup[T]()
	pool := sync.Pool{New: func() any { return &groupCounter{seed: maphash.MakeSeed()} }}
	spec := pipeline.Spec{Name: "max_per_" + column.Name(), Reads: keys(column), Params: params(n)}
	return pipeline.SelectorFunc(spec, func(_ context.Context, req *pipeline.Request, b *pipeline.Batch, rows []int) ([]int, error) {
		counter, limit, groups, kept := pool.Get().(*groupCounter), n.Get(req), column.In(b), rows[:0]
		defer pool.Put(counter)
		counter.reset(groups)
		for row, group := range groups {
			if counter.add(row) <= limit || group == missing {
				kept = append(kept, row)
			}
		}
		if row, ok := b.Followed(); ok && !slices.Contains(kept, row) {
			req.Note("Better candidates with the same %s take all its places: %s is %d.", column.Name(), n.Name(), limit)
		}
		return kept, nil
	})
}

// A groupCounter counts the rows of each group. It knows a label by a 64-bit hash, as the
// engine knows an item, which is cheaper than a Go map.
type groupCounter struct {
	seed   maphash.Seed
	keys   []uint64 // by row
	index  idset.Index[uint64]
	counts []int // by the number in index
}

// reset starts on a column of labels or ints.
func (c *groupCounter) reset(groups any) {
	c.keys, c.counts = c.keys[:0], c.counts[:0]
	switch groups := groups.(type) {
	case []string:
		// Labels lie all over the heap. Reading a byte of each first has the processor fetch many at once.
		for _, label := range groups {
			var first uint64
			if label != "" {
				first = uint64(label[0])
			}
			c.keys = append(c.keys, first)
		}
		for row, label := range groups {
			c.keys[row] ^= maphash.String(c.seed, label)
		}
	case []int64:
		for _, n := range groups {
			c.keys = append(c.keys, uint64(n))
		}
	}
	c.index.Reset(len(c.keys))
}

// add counts a row, and returns how many its group now has.
func (c *groupCounter) add(row int) int {
	group, fresh := c.index.Number(c.keys[row])
	if fresh {
		c.counts = append(c.counts, 0)
	}
	c.counts[group]++
	return c.counts[group]
}

func missingGroup[T Group]() (missing T) {
	if n, ok := any(&missing).(*int64); ok {
		*n = pipeline.MissingInt
	}
	return missing
}
