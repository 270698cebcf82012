package stages

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/internal/ann"
)

// A NearestSource is the [Source] that [Nearest] returns.
type NearestSource struct {
	source  Source
	index   *Index
	query   pipeline.Value[[]float32]
	exact   bool
	origins []valueOrigin // of the values that By chooses
}

// Nearest offers the items of index whose vectors are most like a vector of the
// request, such as that of [UserVector] or [PoolRecent]. The source score is the dot
// product or the cosine, in float32.
//
// The search is exact in an index of up to 65,536 items. In a larger one it is approximate,
// and tuned to the vectors so that it finds 95% or more of the best. Either way it reads past
// excluded items, to the end of the index if need be.
//
// A request with no vector, or one of zeros, is offered nothing. The stage fails
// if the vector is not as long as those of the index, or the index was never filled.
func Nearest(index *Index, query pipeline.Value[[]float32]) NearestSource {
	s := newSource("nearest", nil, nil)
	s.spec.Reads = keys(query)
	return NearestSource{source: s, index: index, query: query}
}

// As is [Source.As].
func (s NearestSource) As(name string) NearestSource {
	s.source = s.source.As(name)
	return s
}

// Limit is [Source.Limit].
func (s NearestSource) Limit(n int) NearestSource {
	s.source = s.source.Limit(n)
	return s
}

// Exact returns a source that compares the request's vector with every item, however many there are.
func (s NearestSource) Exact() NearestSource {
	s.exact = true
	return s
}

// Spec implements [pipeline.Stage].
func (s NearestSource) Spec() pipeline.Spec { return s.source.Spec() }

// Retrieve implements [pipeline.Source].
func (s NearestSource) Retrieve(ctx context.Context, req *pipeline.Request, out *pipeline.Candidates) error {
	// One filling both finds and names the items, whatever replaces it meanwhile.
	f := s.index.current.Load()
	s.source.namer = f
	s.source.entries = func(ctx context.Context, req *pipeline.Request) (iter.Seq[featureclient.Entry], error) {
		query, _ := s.query.Get(req)
		switch {
		case f == nil:
			return nil, fmt.Errorf("%w: the index has not been filled", pipeline.ErrUnavailable)
		case f.Len() == 0 || !isFinite(query) || dot(query, query) == 0:
			req.Note("The index is empty, or the request has no vector to search with.")
			return slices.Values([]featureclient.Entry(nil)), nil
		case len(query) != f.Dimension():
			return nil, fmt.Errorf("%q has %d dimensions, and the index has %d", s.query.Name(), len(query), f.Dimension())
		}
		among, err := s.chosen(ctx, req, f)
		if err != nil {
			return nil, err
		}
		// A few spares save a second search when some of the best are excluded.
		want := max(s.source.limit.Get(req), req.Limit)
		nearest := f.Nearest(ctx, ann.Query{Vector: s.index.metric.prepare(query), Expected: want + want/4, Exact: s.exact, Among: among})
		return func(yield func(featureclient.Entry) bool) {
			for id, score := range nearest {
				if !yield(featureclient.Entry{ID: id, Score: float64(score)}) {
					return
				}
			}
		}, nil
	}
	// A search that ctx cut short must not pass for one that reached the end of the index.
	return cmp.Or(s.source.Retrieve(ctx, req, out), ctx.Err())
}
