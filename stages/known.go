package stages

import (
	"context"
	"errors"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// Known keeps only the items that have been put in the catalogue. Without it, any id that an
// event, a list or the caller names can be served. An item that could not be looked up is dropped.
func Known(features Features) pipeline.Filter {
	spec := pipeline.Spec{Name: "known", Catalogue: catalogueOf(features)}
	return pipeline.FilterFunc(spec, func(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, keep []bool) error {
		catalogued := pipeline.Data{Name: featureclient.Catalogued, Type: pipeline.TypeFloat}
		err := features.Read(ctx, featureclient.Item, b.IDs(), req.Now, &catalogued)
		if errors.Is(err, featureclient.ErrPartial) {
			req.Degrade(err)
		} else if err != nil {
			return err
		}
		for row := range keep {
			keep[row] = catalogued.Floats[row] == 1
		}
		if row, ok := b.Followed(); ok && !keep[row] {
			req.Note("It was not found in the catalogue.")
		}
		return nil
	})
}

// catalogueOf returns the catalogue of the client that a stage reads from, or nil if it has none.
func catalogueOf(features any) pipeline.Catalogue {
	catalogue, _ := features.(pipeline.Catalogue)
	return catalogue
}
