package embedded

import (
	"context"
	"iter"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

var _ featureclient.LiveStore = (*Store)(nil)

// ReadTiles implements [featureclient.Store].
func (s *Store) ReadTiles(ctx context.Context, entity string, ids []pipeline.ID, tiles []featureclient.Tile, yield func(id, tile int, row []byte) error) error {
	return s.ledger.ReadTiles(ctx, entity, ids, tiles, yield)
}

// ReadAttributes implements [featureclient.Store].
func (s *Store) ReadAttributes(ctx context.Context, entity string, ids []pipeline.ID, yield func(id int, row []byte) error) error {
	return s.ledger.ReadAttributes(ctx, entity, ids, yield)
}

// ReadLists implements [featureclient.Store].
func (s *Store) ReadLists(ctx context.Context, names []string) ([][]byte, error) {
	return s.ledger.ReadLists(ctx, names)
}

// ReadNames implements [featureclient.Store].
func (s *Store) ReadNames(ctx context.Context, ids []pipeline.ID) ([]string, error) {
	return s.ledger.ReadNames(ctx, ids)
}

// WriteFeatures implements [featureclient.Store]. The whole update is atomic.
func (s *Store) WriteFeatures(ctx context.Context, update featureclient.Update) error {
	return s.ledger.WriteFeatures(ctx, update)
}

// ReadCounters implements [featureclient.LiveStore].
func (s *Store) ReadCounters(ctx context.Context, entity string, ids []pipeline.ID, minute int64, queries []featureclient.CounterQuery) (bool, error) {
	return s.ledger.ReadCounters(ctx, entity, ids, minute, queries)
}

// ReadEntries implements [featureclient.LiveStore].
func (s *Store) ReadEntries(ctx context.Context, names []string, into [][]featureclient.Entry) (others []int, err error) {
	return s.ledger.ReadEntries(ctx, names, into)
}

// ReadTop implements [featureclient.LiveStore].
func (s *Store) ReadTop(ctx context.Context, name string, minute int64) (iter.Seq[featureclient.Entry], error) {
	return s.ledger.ReadTop(ctx, name, minute)
}

// ReadListsBy implements [featureclient.LiveStore].
func (s *Store) ReadListsBy(ctx context.Context, number uint32, values []pipeline.ID, minute int64, depth int) ([][]featureclient.Entry, error) {
	return s.ledger.ReadListsBy(ctx, number, values, minute, depth)
}

// Exclusive reports true: no other process can write to the store, so a feature
// client need not expire what it has cached.
func (*Store) Exclusive() bool { return true }
