package ledger

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// purgeDelay is how long a deletion waits for its purge. A purge rewrites the whole store, so
// the deletions of half a day share one.
const purgeDelay = 12 * time.Hour

// askForPurge notes, in the batch of a deletion, that the files hold what they must forget.
func (l *Ledger) askForPurge(b *kv.Batch) {
	b.Set(append(keys.Number(nil, keys.Purges, uint64(l.now().Unix())), rand.Text()[:8]...), nil)
}

// purgeIfDue purges if a deletion has waited long enough, now.
func (l *Ledger) purgeIfDue(ctx context.Context, now time.Time) error {
	var due bool
	err := l.db.Scan(ctx, []byte{keys.Purges}, nil, func(key, _ []byte) (bool, error) {
		due = int64(keys.Tail(key[:1+8], 1)) <= now.Add(-purgeDelay).Unix()
		return false, nil
	})
	if err != nil || !due {
		return err
	}
	return l.Purge(ctx)
}

// Purge has the files forget the users who have been deleted, if there are any.
func (l *Ledger) Purge(ctx context.Context) error {
	var asked [][]byte
	err := l.db.Scan(ctx, []byte{keys.Purges}, nil, func(key, _ []byte) (bool, error) {
		asked = append(asked, slices.Clone(key))
		return true, nil
	})
	if err != nil || len(asked) == 0 {
		return err
	}
	if err := l.db.Purge(ctx); err != nil {
		return fmt.Errorf("purge deleted users from the files: %w", err)
	}
	// The notes go last, so that a purge which a crash cuts short is done again.
	return l.db.Write(ctx, func(b *kv.Batch) error {
		for _, key := range asked {
			b.Delete(key)
		}
		return nil
	})
}
