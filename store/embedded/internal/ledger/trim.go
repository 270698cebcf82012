package ledger

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// trimLog deletes the oldest blocks of the log, with their markers and their places in the
// indexes, for as long as all of a block's events are past the retention.
func (c *claim) trimLog(ctx context.Context, now time.Time) error {
	l := c.ledger
	if l.EventRetention == 0 {
		return nil
	}
	trimmed := false
	for more := true; more; trimmed = trimmed || more {
		err := c.change(ctx, func(ctx context.Context, s *state) (err error) {
			more, err = s.trimOn(ctx, now.Add(-l.EventRetention).UnixMilli())
			return err
		})
		if err != nil {
			return err
		}
	}
	if !trimmed {
		return nil
	}
	var positions []uint64
	for _, index := range []byte{keys.ItemIndex, keys.UserIndex} {
		err := l.rewrite(ctx, []byte{index}, func(s *state, dst, key, value []byte) (_ []byte, err error) {
			positions, err = decodePositions(positions[:0], key, value)
			if positions = slices.DeleteFunc(positions, func(p uint64) bool { return p < s.LogStart }); len(positions) == 0 {
				return dst, err
			}
			return appendPositions(dst, segmentStart(key), positions), err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// trimOn deletes the next blocks whose events are all before a time, and reports whether there
// were any.
func (s *state) trimOn(ctx context.Context, before int64) (bool, error) {
	if !s.whole() {
		return false, nil // A build needs the log.
	}
	for _, e := range s.Entities { // Whatever a window still needs can be counted again.
		if len(e.Wanted.Retention) > 0 {
			before = min(before, (e.Wanted.Horizon-reach(e.Wanted))*time.Minute.Milliseconds())
		}
	}
	var (
		old    []record
		end    = s.LogStart
		latest = int64(math.MinInt64)
	)
	err := s.scanLog(ctx, s.LogStart, func(b *block) (bool, error) {
		if slices.ContainsFunc(b.records, func(r record) bool { return r.millis >= before }) {
			return false, nil
		}
		old, end = append(old, b.records...), b.position+1
		return len(old) < 8*buildStep, nil
	})
	if err != nil || len(old) == 0 {
		return false, harmless(err)
	}
	texts, err := s.itemTexts(ctx, old)
	if err != nil {
		return false, harmless(err)
	}
	for i := range old {
		latest = max(latest, old[i].millis)
	}
	if s.Trimmed != nil {
		latest = max(latest, *s.Trimmed)
	}
	// A shared store is brought level first, so that nothing can fail between the change to
	// memory and the checkpoint but the disk.
	if err := s.checkpoint(ctx, nil); err != nil {
		return false, err
	}
	start := s.LogStart
	s.locked(func() { s.LogStart, s.Trimmed = end, &latest })
	err = s.store(ctx, func(b *kv.Batch) error {
		b.DeleteRange(keys.Number(nil, keys.Log, start), keys.Number(nil, keys.Log, end))
		for i := range old {
			if r := &old[i]; !r.unkeyed {
				m := markerOf(r.event(texts[i]).Key())
				b.Delete(m.key(b.Key))
			}
		}
		return nil
	})
	if err != nil || s.MigratedEnd == 0 || end < s.MigratedEnd {
		return true, err
	}
	return true, s.dropFormat1Markers(ctx)
}
