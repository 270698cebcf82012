package embedded

import (
	"context"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
)

// AppendHistory implements [dedupclient.Store].
func (s *Store) AppendHistory(ctx context.Context, rows []dedupclient.Row) error {
	return s.ledger.AppendHistory(ctx, rows)
}

// ScanHistory implements [dedupclient.Store].
func (s *Store) ScanHistory(ctx context.Context, user string, kind dedupclient.Kind, since time.Time, limit int, yield func(dedupclient.Row) bool) error {
	return s.ledger.ScanHistory(ctx, user, kind, since, limit, yield)
}

// EraseHistory implements [dedupclient.Store]. It empties the user's recent list too. The
// user's events stay in the log, marked so that no build turns them into history again.
func (s *Store) EraseHistory(ctx context.Context, user string) error {
	return s.ledger.EraseHistory(ctx, user)
}

// HistoryRetention implements [dedupclient.Store].
func (s *Store) HistoryRetention(kind dedupclient.Kind) time.Duration {
	return s.ledger.HistoryRetention[kind]
}

// SweepHistory deletes the history that is past its retention at now. A store that has a writer
// does so by itself, every hour.
func (s *Store) SweepHistory(ctx context.Context, now time.Time) error {
	return s.ledger.SweepHistory(ctx, now)
}
