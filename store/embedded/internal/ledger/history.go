package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// Where a history row came from. Only format 1 made rows from the log.
const (
	originAppended = iota
	originLog
)

// AppendHistory implements [dedupclient.Store].
func (l *Ledger) AppendHistory(ctx context.Context, rows []dedupclient.Row) error {
	if !slices.ContainsFunc(rows, func(row dedupclient.Row) bool { return row.Kind == dedupclient.Logged }) {
		return l.writeHistory(ctx, rows)
	}
	// A page is logged some time after it is served, and its user may have been removed meanwhile.
	// The write lock keeps a removal from coming between that check and the write.
	return l.change(ctx, func(ctx context.Context, s *state) error {
		kept, err := s.withoutPagesOfRemoved(ctx, rows)
		if err == nil {
			err = l.writeHistory(ctx, kept)
		}
		return harmless(err)
	})
}

// withoutPagesOfRemoved leaves out the logged pages that were served no later than their user's removal.
func (s *state) withoutPagesOfRemoved(ctx context.Context, rows []dedupclient.Row) ([]dedupclient.Row, error) {
	kept := make([]dedupclient.Row, 0, len(rows))
	for _, row := range rows {
		if row.Kind == dedupclient.Logged {
			owner, err := s.ownerAt(ctx, row.User, row.Time.UnixMilli()-1)
			if err != nil {
				return nil, err
			}
			if owner != row.User {
				continue
			}
		}
		kept = append(kept, row)
	}
	return kept, nil
}

func (l *Ledger) writeHistory(ctx context.Context, rows []dedupclient.Row) error {
	return l.db.Write(ctx, func(b *kv.Batch) error {
		var value []byte
		for i, row := range rows {
			if !row.Kind.Valid() {
				return fmt.Errorf("%w: rows[%d]: there is no history of %s", pipeline.ErrInvalid, i, row.Kind)
			}
			key := keys.Uint(keys.UserHistory(b.Key, keys.History, row.Kind, row.User), keys.Descending(row.Time.UnixMilli()))
			value = append(append(value[:0], wire.Version, originAppended), row.Items...)
			b.Set(keys.Uint(key, row.Tie), value)
		}
		return nil
	})
}

// rowTime returns the time in the key of a history row, in Unix milliseconds.
func rowTime(key []byte) int64 { return keys.FromDescending(keys.Tail(key, 2)) }

// ScanHistory implements [dedupclient.Store]. It merges the rows that were appended with the
// views that came from events.
func (l *Ledger) ScanHistory(ctx context.Context, user string, kind dedupclient.Kind, since time.Time, limit int, yield func(dedupclient.Row) bool) error {
	views := l.newViewReader(user, kind, since, limit)
	defer l.viewReaders.Put(views)
	more := true
	err := l.db.Scan(ctx, keys.UserHistory(nil, keys.History, kind, user), nil, func(key, value []byte) (_ bool, err error) {
		at := rowTime(key)
		if at < views.since {
			return false, nil
		}
		if more, err = views.yieldFrom(ctx, at, yield); !more {
			return false, err
		}
		in := wire.Open(value)
		in.Uvarint() // the origin
		if err := in.Err(); err != nil {
			return false, fmt.Errorf("%s row of user %q: %w", kind, user, err)
		}
		more = yield(dedupclient.Row{User: user, Kind: kind, Time: time.UnixMilli(at).UTC(), Tie: keys.Tail(key, 1), Items: in.Rest()})
		return more, nil
	})
	if err == nil && more {
		_, err = views.yieldFrom(ctx, math.MinInt64, yield)
	}
	return err
}

// EraseHistory implements [dedupclient.Store]. It empties the user's recent list too. The
// user's events stay in the log, marked so that no build turns them into history again.
func (l *Ledger) EraseHistory(ctx context.Context, user string) error {
	return l.change(ctx, func(ctx context.Context, s *state) error {
		defer s.tellClient(func(c *featureclient.Client) { c.Invalidate(featureclient.RecentList(user)) })
		var blocks []uint64
		s.locked(func() {
			c := s.pending.user(user)
			*c = userChange{recentLoaded: true, recentDirty: true, blocks: c.blocks}
			blocks = c.blocks
		})
		if s.unsent != nil {
			s.unsent.markUser(user)
		}
		positions, err := s.indexed(ctx, keys.Text(nil, keys.UserIndex, user), blocks)
		if err == nil {
			err = s.checkpoint(ctx, func(b *kv.Batch) error { return s.erase(ctx, b, user, positions) })
		}
		if refused, ok := errors.AsType[harmlessError](err); ok {
			return refused.error // Memory has forgotten what the disk has not.
		}
		return err
	})
}

// erase adds to a batch the deletion of a user's history, given the blocks of their events.
func (s *state) erase(ctx context.Context, b *kv.Batch, user string, positions []uint64) error {
	for _, kind := range dedupclient.StoredKinds() {
		for _, space := range []byte{keys.History, keys.Views} {
			err := s.db.Scan(ctx, keys.UserHistory(nil, space, kind, user), nil, func(key, _ []byte) (bool, error) {
				b.Delete(key)
				return true, nil
			})
			if err != nil {
				return err
			}
		}
	}
	var value []byte
	return s.scanBlocks(ctx, positions, func(block *block) {
		for i := range block.records {
			r := &block.records[i]
			r.erased = r.erased || r.user == user
		}
		value = appendBlock(value[:0], block.records)
		b.Set(keys.Number(b.Key, keys.Log, block.position), value)
	})
}
