// Package ann finds the vectors that have the highest dot product with a query.
//
// A small index compares the query with every vector. A large one is an inverted file: k-means
// divides the vectors into clusters, and each keeps its members' differences from its centre
// at one byte a number. A search estimates scores from those bytes, a cluster at a time, and
// then scores the best estimates exactly.
//
// There is no fixed number of clusters to visit. Each has a bound, which is its centre's score
// plus a multiple of its spread, and a search ends when no bound is above the worst score that
// it is keeping. The multiple is measured on the vectors themselves. So vectors that do not
// cluster make a search slower, and not less accurate.
package ann

import (
	"context"
	"slices"
	"sync"

	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
)

// maxExact is the most items in an index that is always searched exactly.
const maxExact = 1 << 16

// Clusters are trained anew once this share of the items has arrived or changed, since every
// search scores all of those, or once the larger share has gone.
const (
	maxUnclustered = 1.0 / 64
	maxRemoved     = 1.0 / 4
)

// An Item is an id and its vector.
type Item struct {
	ID     pipeline.ID
	Vector []float32
}

// An Index never changes, and is safe for concurrent use.
type Index struct {
	dimension int
	stride    int                      // the dimension, padded with zeros to whole registers
	ids       idset.Index[pipeline.ID] // numbered by row
	vectors   []float32                // by row; the rows of a cluster are together
	searches  sync.Pool

	// The rest is set only in an index of more than maxExact items.
	space       space
	clusters    []cluster
	unclustered int     // the first row of the items that arrived or changed after training
	bounds      codes   // a row for each cluster, whose estimate is its bound
	reach       float32 // how many spreads a bound is above its centre
	trainedOn   int     // how many items there were at training
}

// A cluster is a run of rows whose vectors are close together.
type cluster struct {
	first, end int
	centre     []float32
	members    codes   // their differences from the centre
	spread     float32 // the deviation of their scores, for a query of unit weight
}

// Build returns an index of a copy of items. Their ids must be distinct, and their vectors
// finite and of one length. An exact search gives equal scores in the order of items.
//
// If previous is not nil and held nearly the same items, its clusters are kept, which saves most
// of the work. If it held the very same, it is the result. The only error is that of ctx.
func Build(ctx context.Context, items []Item, previous *Index) (*Index, error) {
	x := &Index{}
	if len(items) > 0 {
		x.dimension = len(items[0].Vector)
		x.stride = roundUp(x.dimension, floatsPerRegister)
	}
	rows, changed := previous.rowsOf(items)
	switch {
	case previous != nil && changed == 0 && len(items) == previous.Len():
		return previous, nil
	case len(items) <= maxExact:
		x.store([][]Item{items})
		return x, nil
	}

	groups := previous.regroup(items, rows)
	kept := groups != nil
	if kept {
		x.space, x.reach, x.trainedOn = previous.space, previous.reach, previous.trainedOn
	} else {
		x.space, x.trainedOn = spaceOf(items, x.stride), len(items)
		var err error
		if groups, err = x.space.cluster(ctx, items); err != nil {
			return nil, err
		}
		groups = append(groups, nil)
	}
	x.store(groups)
	x.encode(groups)
	if !kept {
		x.reach = x.measureReach(ctx)
	}
	for i, c := range x.clusters {
		x.bounds.setOffset(i, x.reach*c.spread)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return x, nil
}

// Len returns the number of items.
func (x *Index) Len() int { return len(x.ids.IDs()) }

// Dimension returns the length of the vectors.
func (x *Index) Dimension() int { return x.dimension }

// Vector returns the vector of an item, which must not be changed, or nil if there is none.
func (x *Index) Vector(id pipeline.ID) []float32 {
	if row, ok := x.ids.Find(id); ok {
		return x.row(row)[:x.dimension]
	}
	return nil
}

func (x *Index) row(row int) []float32 { return x.vectors[row*x.stride:][:x.stride] }

// rowsOf returns the row of each item, or -1 for those that are new or have changed, and how
// many of those there are. A nil index has no items.
func (x *Index) rowsOf(items []Item) (rows []int, changed int) {
	if x == nil {
		return nil, len(items)
	}
	rows = make([]int, len(items))
	for i, item := range items {
		row, ok := x.ids.Find(item.ID)
		if !ok || !slices.Equal(item.Vector, x.row(row)[:x.dimension]) {
			row = -1
			changed++
		}
		rows[i] = row
	}
	return rows, changed
}

// regroup divides items as the index does, with those that it has not clustered in a last group.
// It returns nil if the clusters no longer suit the items.
func (x *Index) regroup(items []Item, rows []int) [][]Item {
	if x == nil || x.clusters == nil {
		return nil
	}
	last := len(x.clusters)
	groups := make([][]Item, last+1)
	for i, item := range items {
		group := last
		if rows[i] >= 0 {
			group = x.clusterOf(rows[i])
		}
		groups[group] = append(groups[group], item)
	}
	unclustered := len(groups[last])
	removed := x.trainedOn - (len(items) - unclustered)
	if float64(unclustered) > maxUnclustered*float64(len(items)) || float64(removed) > maxRemoved*float64(x.trainedOn) {
		return nil
	}
	return groups
}

// clusterOf returns the number of a row's cluster, or len(x.clusters) if it is in none.
func (x *Index) clusterOf(row int) int {
	i, _ := slices.BinarySearchFunc(x.clusters, row, func(c cluster, row int) int { return c.end - 1 - row })
	return i
}

// store copies the items into rows, a group after another.
func (x *Index) store(groups [][]Item) {
	count := 0
	for _, group := range groups {
		count += len(group)
	}
	x.ids.Reset(count)
	x.vectors = make([]float32, count*x.stride)
	for _, group := range groups {
		for _, item := range group {
			row, _ := x.ids.Number(item.ID)
			copy(x.row(row), item.Vector)
		}
	}
}

// encode makes a cluster of each stored group that has items. The last is the unclustered one.
func (x *Index) encode(groups [][]Item) {
	first := 0
	for _, group := range groups[:len(groups)-1] {
		if len(group) > 0 {
			x.clusters = append(x.clusters, x.newCluster(first, first+len(group)))
			first += len(group)
		}
	}
	x.unclustered = first
	x.bounds = newCodes(len(x.clusters), x.stride)
	for i := range x.clusters {
		c := &x.clusters[i]
		x.bounds.set(i, x.space, c.centre, x.space.mean)
		c.spread += x.bounds.scale(i) // The centre's own score is an estimate too.
	}
}

func (x *Index) newCluster(first, end int) cluster {
	c := cluster{first: first, end: end, members: newCodes(end-first, x.stride)}
	mean := newMean(x.stride)
	for row := first; row < end; row++ {
		mean.add(x.row(row))
	}
	c.centre = mean.vector()
	var squares float64
	for row := first; row < end; row++ {
		squares += c.members.set(row-first, x.space, x.row(row), c.centre)
	}
	c.spread = sqrt(squares / float64((end-first)*x.dimension))
	return c
}
