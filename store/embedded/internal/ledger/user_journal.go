package ledger

import (
	"context"
	"fmt"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// BeginRemoval records a removal that has steps outside the store, until EndRemoval.
func (l *Ledger) BeginRemoval(ctx context.Context, r ingest.Removal) error {
	return l.db.Write(ctx, func(b *kv.Batch) error {
		b.Set(removalKey(r), EncodeJSON(r))
		return nil
	})
}

// EndRemoval deletes the record of a removal. It names the users, so a deletion asks for a purge again.
func (l *Ledger) EndRemoval(ctx context.Context, r ingest.Removal) error {
	return l.db.Write(ctx, func(b *kv.Batch) error {
		if b.Delete(removalKey(r)); r.Into == "" {
			l.askForPurge(b)
		}
		return nil
	})
}

// UnfinishedRemovals returns the removals that were begun and not ended, earliest first.
func (l *Ledger) UnfinishedRemovals(ctx context.Context) (all []ingest.Removal, err error) {
	err = l.db.Scan(ctx, []byte{keys.Removals}, nil, func(_, value []byte) (bool, error) {
		all = append(all, ingest.Removal{})
		return true, decodeJSON(value, &all[len(all)-1])
	})
	if err != nil {
		return nil, fmt.Errorf("read unfinished removals of users: %w", err)
	}
	return all, nil
}

func removalKey(r ingest.Removal) []byte {
	hash := markerOf(fmt.Sprintf("%q %q", r.Users, r.Into))
	return append(keys.Number(nil, keys.Removals, uint64(r.Time.UnixNano())), hash[:]...)
}
