package embedded

import (
	"context"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// RemoveUsers implements [ingest.Store]. No read finds the users once it has returned. The files
// forget a deleted user at the first sweep that is 12 hours later, or at [Store.Purge].
func (s *Store) RemoveUsers(ctx context.Context, r ingest.Removal) error {
	if err := r.Validate(); err != nil || len(r.Users) == 0 {
		return err
	}
	return s.ledger.RemoveUsers(ctx, r)
}

// Purge rewrites the store's files, so that none holds anything of a deleted user. Other calls go
// on meanwhile. It does nothing if no user has been deleted since the last purge.
func (s *Store) Purge(ctx context.Context) error { return s.ledger.Purge(ctx) }

// BeginRemoval durably records a removal that has steps outside this store. If the process dies
// before [Store.EndRemoval], the next one finds it among the [Store.UnfinishedRemovals].
func (s *Store) BeginRemoval(ctx context.Context, r ingest.Removal) error {
	return s.ledger.BeginRemoval(ctx, r)
}

// EndRemoval deletes the record that [Store.BeginRemoval] made.
func (s *Store) EndRemoval(ctx context.Context, r ingest.Removal) error {
	return s.ledger.EndRemoval(ctx, r)
}

// UnfinishedRemovals returns the removals that were begun and not ended, earliest first.
func (s *Store) UnfinishedRemovals(ctx context.Context) ([]ingest.Removal, error) {
	return s.ledger.UnfinishedRemovals(ctx)
}

// DeleteCells implements [featureclient.CellDeleter].
func (s *Store) DeleteCells(ctx context.Context, table string, id pipeline.ID) error {
	s.families.Lock()
	defer s.families.Unlock()
	return s.db.EditAll(ctx, keys.Entity(nil, keys.Families, table, id), func(b *kv.Batch, key, _ []byte) error {
		b.Delete(key)
		return nil
	})
}
