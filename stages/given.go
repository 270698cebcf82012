package stages

import (
	"context"

	"github.com/winnowfeed/winnow/pipeline"
)

// Given offers the caller's own candidates, those in [pipeline.Request.Candidates], so
// that a feed can rank them. It offers all that are not excluded, in the caller's order
// and however busy the server is. The source score falls from 1 for the first, to 1/2
// for the second, and so on.
func Given() pipeline.Source {
	return pipeline.SourceFunc(pipeline.Spec{Name: "given", Needs: "candidates"},
		func(_ context.Context, req *pipeline.Request, out *pipeline.Candidates) error {
			for i, id := range req.Candidates {
				out.AddText(id, 1/float64(i+1))
			}
			return nil
		})
}
