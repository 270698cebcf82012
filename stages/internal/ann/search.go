package ann

import (
	"context"
	"iter"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
)

// firstClusters is how many clusters a search picks before it knows which bounds matter.
const firstClusters = 8

// A Query says what to search for.
type Query struct {
	// Vector must be finite, and as long as those of the index.
	Vector []float32
	// Expected is about how many items the caller will take.
	Expected int
	// Exact compares Vector with every item, however many there are.
	Exact bool
	// Among, if not nil, confines the search to some items.
	Among *Subset
}

// Nearest yields every item once, with its dot product, unless ctx ends first. It leaves out
// those whose product overflows.
//
// An exact search yields the best first. Otherwise items come in batches, each sorted and four
// times the size of the last, and the few that one batch misses come in a later one.
func (x *Index) Nearest(ctx context.Context, q Query) iter.Seq2[pipeline.ID, float32] {
	return func(yield func(pipeline.ID, float32) bool) {
		s := x.newSearch(q.Vector)
		defer x.searches.Put(s)
		var yielded rowSet
		// The reach is measured at one depth, and is too short for a shallower search.
		for want := max(q.Expected, measuredDepth); ; want *= 4 {
			if s.findBest(ctx, q, want); ctx.Err() != nil {
				return
			}
			last := s.best.floor == noFloor
			if yielded != nil {
				s.best.hits = slices.DeleteFunc(s.best.hits, yielded.has)
			}
			s.best.sort()
			// Looking the ids up together lets their cache misses overlap.
			s.ids = s.ids[:0]
			for _, h := range s.best.hits {
				s.ids = append(s.ids, x.ids.IDs()[h.row])
			}
			for i, h := range s.best.hits {
				if !yield(s.ids[i], h.score) {
					return
				}
			}
			if last {
				return
			}
			if yielded == nil {
				yielded = newRowSet(x.Len())
			}
			for _, h := range s.best.hits {
				yielded.add(h.row)
			}
		}
	}
}

// A search is the working memory of one query.
type search struct {
	*Index
	query []float32 // padded

	estimable bool      // the index has clusters, and they can tell this query's scores apart
	unit      []float32 // the query at a weight of 1, which is the scale of estimates and bounds
	probe     probe

	best, next shortlist // of items, and of clusters to visit
	estimates  estimates
	chunk      [1024]hit
	ids        []pipeline.ID
}

func (x *Index) newSearch(query []float32) *search {
	s, ok := x.searches.Get().(*search)
	if !ok {
		s = &search{Index: x, query: make([]float32, x.stride), unit: make([]float32, x.stride)}
	}
	copy(s.query, query)
	if x.clusters == nil {
		return s
	}
	weight := x.space.weight(s.query)
	if s.estimable = weight > 0; s.estimable {
		for d, number := range s.query {
			s.unit[d] = float32(float64(number) / weight)
		}
		s.probe.set(x.space, s.unit)
	}
	return s
}

// findBest leaves about the best want items in s.best. If it has left none out, there is no floor.
func (s *search) findBest(ctx context.Context, q Query, want int) {
	s.best.reset(want, noFloor)
	exact := q.Exact || !s.estimable
	switch {
	case q.Among == nil && exact:
		s.scoreRows(ctx, 0)
	case q.Among == nil:
		s.approximate(ctx, want)
	case exact || q.Among.cheaperToScan(want, s.Len()):
		s.scoreSubset(ctx, q.Among)
	default:
		s.approximate(ctx, want*s.Len()/len(q.Among.rows))
		s.best.hits = slices.DeleteFunc(s.best.hits, q.Among.lacks)
	}
}

// approximate leaves about the best want items in s.best, with their exact scores.
func (s *search) approximate(ctx context.Context, want int) {
	s.best.reset(want, noFloor)
	base := dot(s.unit, s.space.mean)
	s.next.reset(firstClusters, noFloor)
	s.next.add(&s.estimates, &s.bounds, 0, &s.probe, base)
	s.visitNext()
	s.best.cut()

	// The items found so far rule out most of the other clusters, so few need to be sorted.
	if visited := s.next.floor; visited > s.best.floor {
		s.next.reset(math.MaxInt, s.best.floor)
		s.next.add(&s.estimates, &s.bounds, 0, &s.probe, base)
		s.next.hits = slices.DeleteFunc(s.next.hits, func(h hit) bool { return h.score >= visited })
		s.visitNext()
	}
	s.best.cut()

	rescore(s.best.hits, s.query, s.vectors)
	s.best.hits = slices.DeleteFunc(s.best.hits, overflowed)
	if s.best.floor != noFloor {
		s.best.floor, _ = scoreRange(s.best.hits)
	}
	if s.unclustered < s.Len() {
		s.scoreRows(ctx, s.unclustered)
	}
}

// visitNext visits the clusters in s.next, best first, while their bounds reach the floor.
func (s *search) visitNext() {
	s.next.sort()
	for _, bound := range s.next.hits {
		if bound.score < s.best.floor {
			return
		}
		s.visit(&s.clusters[bound.row])
	}
}

func (s *search) visit(c *cluster) {
	s.best.add(&s.estimates, &c.members, c.first, &s.probe, dot(s.unit, c.centre))
}

// scoreRows adds the rows from first on to s.best, by their exact scores.
func (s *search) scoreRows(ctx context.Context, first int) {
	for ; first < s.Len() && ctx.Err() == nil; first += len(s.chunk) {
		chunk := s.chunk[:min(len(s.chunk), s.Len()-first)]
		for i := range chunk {
			chunk[i].row = uint32(first + i)
		}
		s.scoreChunk(chunk)
	}
	s.best.cut()
}

// scoreSubset is scoreRows for the rows of a subset.
func (s *search) scoreSubset(ctx context.Context, subset *Subset) {
	for rows := subset.rows; len(rows) > 0 && ctx.Err() == nil; {
		chunk := s.chunk[:min(len(s.chunk), len(rows))]
		for i := range chunk {
			chunk[i].row = rows[i]
		}
		s.scoreChunk(chunk)
		rows = rows[len(chunk):]
	}
	s.best.cut()
}

func (s *search) scoreChunk(chunk []hit) {
	rescore(chunk, s.query, s.vectors)
	for _, h := range chunk {
		if h.score >= s.best.floor && !overflowed(h) {
			s.best.hits = append(s.best.hits, h)
		}
	}
	s.best.cutIfLong()
}

func overflowed(h hit) bool { return !(math.Abs(float64(h.score)) <= math.MaxFloat32) }
