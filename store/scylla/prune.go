package scylla

import (
	"context"
	"fmt"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
)

var _ dedupclient.Pruner = (*Store)(nil)

// MarkHistory implements [dedupclient.Pruner]. The mark is a write timestamp, with a pause on
// each side as in [Store.EraseHistory].
func (s *Store) MarkHistory(ctx context.Context) (int64, error) {
	if err := pause(ctx, clockSkew); err != nil {
		return 0, err
	}
	mark := s.Now().UnixMicro()
	return mark, pause(ctx, clockSkew)
}

// PruneHistory implements [dedupclient.Pruner]. Each span costs a tombstone, unless its rows have expired.
func (s *Store) PruneHistory(ctx context.Context, spans []dedupclient.Span, mark int64) error {
	var all []mutation
	now := s.Now()
	for i, span := range spans {
		if err := checkKey(span.User, span.Kind); err != nil {
			return fmt.Errorf("spans[%d]: %w", i, err)
		}
		if h := s.histories[span.Kind]; h.ttl == 0 || now.Sub(span.To) < h.ttl {
			all = append(all, one(h.prune, span.User, span.From.UnixMilli(), span.To.UnixMilli()))
		}
	}
	return s.writeEach(ctx, all, time.UnixMicro(mark))
}
