package ann

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// The reach is the least at which sample queries visit the clusters of this share of
	// their best measuredDepth items. Estimating from bytes then loses a few more.
	measuredRecall = 0.98
	measuredDepth  = 200
	sampleQueries  = 48
)

// measureReach returns how many spreads a cluster's bound must be above its centre. It tries
// two kinds of query, and suits the harder: an item's own vector, and the mean of a few items,
// which lies between clusters as a user's taste does. The bounds must have no offsets yet.
func (x *Index) measureReach(ctx context.Context) float32 {
	rng := rand.New(rand.NewPCG(1, 1))
	var reach float32
	for _, pooled := range []int{1, 8} {
		var needed []float32
		for i := 0; i < sampleQueries && ctx.Err() == nil; i++ {
			query := newMean(x.stride)
			for range pooled {
				query.add(x.row(rng.IntN(x.Len())))
			}
			needed = x.appendNeededReaches(needed, query.vector())
		}
		if len(needed) > 0 {
			slices.Sort(needed)
			reach = max(reach, needed[int(measuredRecall*float64(len(needed)))])
		}
	}
	return reach
}

// appendNeededReaches appends, for each of a query's best items, the reach at which a search
// would visit its cluster.
func (x *Index) appendNeededReaches(needed []float32, query []float32) []float32 {
	s := x.newSearch(query)
	defer x.searches.Put(s)
	if !s.estimable {
		return needed
	}
	s.best.reset(measuredDepth, noFloor)
	for i := range x.clusters {
		s.visit(&x.clusters[i])
	}
	s.best.cut()

	s.next.reset(math.MaxInt, noFloor)
	s.next.add(&s.estimates, &x.bounds, 0, &s.probe, dot(s.unit, x.space.mean))
	centres := make([]float32, len(x.clusters))
	for _, centre := range s.next.hits {
		centres[centre.row] = centre.score
	}
	s.best.sort()
	for _, h := range s.best.hits[:min(measuredDepth, len(s.best.hits))] {
		if i := x.clusterOf(int(h.row)); x.clusters[i].spread > 0 {
			needed = append(needed, (s.best.floor-centres[i])/x.clusters[i].spread)
		}
	}
	return needed
}
