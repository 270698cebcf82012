package redis

import (
	"context"

	"github.com/winnowfeed/winnow/pipeline"
)

// DeleteCells implements [featureclient.CellDeleter].
func (s *Store) DeleteCells(ctx context.Context, table string, id pipeline.ID) error {
	return s.write(ctx, func(ctx context.Context) error {
		return s.client.Do(ctx, s.client.B().Del().Key(s.keys(table, []pipeline.ID{id})...).Build().ToRetryable()).Error()
	})
}
