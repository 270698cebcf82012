package stages

import (
	"context"

	"github.com/winnowfeed/winnow/pipeline"
)

// Where keeps the candidates whose value in column satisfies ok. Missing values
// are passed to ok like any other; every comparison with NaN but != is false. A
// candidate whose value could not be read is dropped, whatever ok says.
func Where[T any](column pipeline.Column[T], ok func(T) bool) pipeline.Filter {
	return pipeline.FilterFunc(pipeline.Spec{Name: "where_" + column.Name(), Reads: keys(column)},
		func(_ context.Context, _ *pipeline.Request, b *pipeline.Batch, keep []bool) error {
			for i, value := range column.In(b) {
				keep[i] = ok(value)
			}
			return nil
		})
}
