package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// Sweep implements [ingest.Ledger].
func (c *claim) Sweep(ctx context.Context) error {
	now := c.Clock()
	// A purge has a deadline, so it does not depend on the rest, which may need a shared store.
	return errors.Join(c.sweepExpired(ctx, now), c.ledger.purgeIfDue(ctx, now))
}

func (c *claim) sweepExpired(ctx context.Context, now time.Time) error {
	// Readers hear of the new horizons before the minutes below them go.
	err := c.change(ctx, func(ctx context.Context, s *state) error {
		return s.announce(ctx, func() { s.advanceHorizons(tile.Horizon(tile.Minute(now))) }, nil)
	})
	if err != nil {
		return err
	}
	if err := c.sweepCounters(ctx); err != nil {
		return fmt.Errorf("sweep counters: %w", err)
	}
	if err := c.ledger.sweepVotes(ctx); err != nil {
		return fmt.Errorf("sweep votes: %w", err)
	}
	if err := c.trimLog(ctx, now); err != nil {
		return fmt.Errorf("trim the log: %w", err)
	}
	if err := c.ledger.SweepHistory(ctx, now); err != nil {
		return fmt.Errorf("sweep history: %w", err)
	}
	return c.ledger.SweepMore(ctx, now)
}

// advanceHorizons gives up the minutes that no window can need again. A horizon never moves back,
// since a minute that has missed an event must not be read again.
func (p *plan) advanceHorizons(horizon int64) {
	for _, e := range p.Entities {
		for _, series := range e.Series {
			if series.ByMinute {
				series.Horizon = max(series.Horizon, horizon)
			}
		}
		if len(e.Wanted.Retention) > 0 {
			e.Wanted.Horizon = max(e.Wanted.Horizon, horizon)
		}
		if e.Served != nil && len(e.Served.Retention) > 0 {
			e.Served.Horizon = max(e.Served.Horizon, horizon)
		}
	}
}

// rewrite replaces each value under a prefix with what edit appends to dst, if that is shorter,
// and deletes it if that is nothing. Writes go on between its steps.
func (l *Ledger) rewrite(ctx context.Context, prefix []byte, edit func(s *state, dst, key, value []byte) ([]byte, error)) (err error) {
	var buffer []byte
	for from := prefix; from != nil && err == nil; {
		err = l.change(ctx, func(ctx context.Context, s *state) (err error) {
			from, err = l.db.Edit(ctx, prefix, from, func(b *kv.Batch, key, value []byte) (err error) {
				switch buffer, err = edit(s, buffer[:0], key, value); {
				case err != nil:
				case len(buffer) == 0:
					b.Delete(key)
				case len(buffer) < len(value)*9/10: // A smaller gain is not worth a write.
					b.Set(key, buffer)
				}
				return err
			})
			return harmless(err)
		})
	}
	return err
}

// sweepCounters folds each row, and leaves out the minutes that have expired and the series
// that are no longer kept.
func (c *claim) sweepCounters(ctx context.Context) error {
	linked, err := c.ledger.hasKeys(ctx, []byte{keys.Link})
	if err != nil {
		return err
	}
	var r row
	err = c.ledger.rewrite(ctx, []byte{keys.Counters}, func(s *state, dst, key, value []byte) ([]byte, error) {
		e := s.entity(keys.TextAt(key, 1))
		if err := r.decode(value); err != nil {
			return dst, err
		}
		var kept []*series
		if e != nil {
			kept = e.Series
		}
		if linked && (e == nil || e.Type != 0) {
			dst = r.appendTrace(dst, kept)
		}
		for _, series := range kept {
			if t := r.find(series.Number); t != nil && series.ByMinute {
				dst = t.encode(dst, t.search(series.Horizon-series.Reach))
			} else if t != nil && series.Filter.HalfLife > 0 {
				dst = t.encode(dst, t.firstEpochKept())
			} else if t != nil {
				dst = t.encode(dst, 0)
			}
		}
		return dst, nil
	})
	s := c.ledger.current.Load()
	s.locked(s.rows.clear)
	return err
}

// SweepHistory deletes the history that is past its retention at now.
func (l *Ledger) SweepHistory(ctx context.Context, now time.Time) error {
	kinds := dedupclient.StoredKinds()
	return l.sweepKinds(ctx, now, kinds[:]...)
}

// sweepPagesWithoutWriter bounds the pages in a store that keeps only history, and so has no other sweep.
func (l *Ledger) sweepPagesWithoutWriter(ctx context.Context) {
	if l.writer.Load() != nil {
		return
	}
	if err := l.sweepKinds(ctx, l.now(), dedupclient.Served, dedupclient.Logged); err != nil && ctx.Err() == nil {
		l.Logger.Error("the store could not delete expired pages", "error", err)
	}
}

func (l *Ledger) sweepKinds(ctx context.Context, now time.Time, kinds ...dedupclient.Kind) error {
	var visits []visit
	for _, kind := range kinds {
		age := l.HistoryRetention[kind]
		if age == 0 {
			continue
		}
		oldest := now.Add(-age).UnixMilli()
		err := l.db.EditAll(ctx, []byte{keys.History, byte(kind)}, func(b *kv.Batch, key, _ []byte) error {
			if rowTime(key) < oldest {
				b.Delete(key)
			}
			return nil
		})
		if err != nil {
			return err
		}
		err = l.rewrite(ctx, []byte{keys.Views, byte(kind)}, func(_ *state, dst, key, value []byte) (_ []byte, err error) {
			start := periodStart(key)
			if start >= oldest {
				return append(dst, value...), nil
			}
			visits, err = decodeVisits(visits[:0], value, start, math.MaxInt32)
			if visits = slices.DeleteFunc(visits, func(v visit) bool { return v.millis < oldest }); len(visits) == 0 {
				return dst, err
			}
			return appendVisits(dst, start, visits), err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
