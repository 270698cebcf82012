package search

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
)

// A score below uncombined is one of the markers with which a shard parts the hits of a hybrid
// query's clauses. They reach the answer if no search pipeline combines those hits.
const uncombined = -1e9

// retrieveHybrid offers the matches of OpenSearch's hybrid query. That cannot be sorted by score
// and a field, and so has no cursor: to read on is to ask again for more.
func (s *source) retrieveHybrid(ctx context.Context, req *pipeline.Request, out *pipeline.Candidates, want int) error {
	offered, lowest := map[string]bool{}, math.Inf(1)
	for size := min(2*want, s.MaxHits); ; size = min(4*size, s.MaxHits) {
		found, err := s.next(ctx, req, nil, cursor{size: size})
		if err != nil {
			return stopAfter(ctx, req, out, err)
		}
		hits, partial := found.Hits.Hits, found.partial()
		if slices.ContainsFunc(hits, func(h hit) bool { return h.score < uncombined }) {
			return fmt.Errorf("searching %s: a hybrid query needs a search pipeline that combines its scores; set index.search.default_pipeline", s.Index)
		}
		if partial != nil {
			req.Degrade(partial)
		}
		slices.SortFunc(hits, func(a, b hit) int {
			return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(pipeline.IDOf(a.ID), pipeline.IDOf(b.ID)))
		})
		for _, h := range hits {
			if offered[h.ID] {
				continue
			}
			if out.Len() == want {
				out.HoldBack()
				return nil
			}
			// Scores are normalised among the hits of one call, so a larger call can raise them.
			offered[h.ID], lowest = true, min(lowest, h.score)
			out.AddText(h.ID, lowest)
		}
		if len(hits) < size || partial != nil {
			return nil //nolint:nilerr // reported by Degrade
		}
		if out.Len() == want {
			out.HoldBack()
			return nil
		}
		if size == s.MaxHits {
			req.Degrade(fmt.Errorf("a hybrid query gives at most %d hits, and too many of those are excluded", s.MaxHits))
			return nil
		}
	}
}
