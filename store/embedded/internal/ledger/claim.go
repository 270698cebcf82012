package ledger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// Claim implements [ingest.Store].
func (l *Ledger) Claim(ctx context.Context, rules ingest.Rules) (ingest.Ledger, error) {
	c := &claim{Rules: rules, ledger: l}
	err := l.change(ctx, func(ctx context.Context, s *state) error {
		now := tile.Minute(rules.Clock())
		wanted := wantedPlan(&rules, now)
		if longest := time.Duration(wanted.LongestWindow) * time.Minute; l.EventRetention > 0 && longest > l.EventRetention {
			return harmless(fmt.Errorf("%w: a counter has a window of %s, but the store keeps events for only %s",
				pipeline.ErrInvalid, duration.Format(longest), duration.Format(l.EventRetention)))
		}
		// The pending changes are those of the old plan, so they are stored under it.
		if err := s.checkpoint(ctx, nil); err != nil {
			return err
		}
		if err := s.scheduleConverted(ctx, rules.Clock()); err != nil {
			return err
		}
		if err := wanted.History.succeed(ctx, s.History, rules.Pruner); err != nil {
			return harmless(err)
		}
		if err := s.adopt(ctx, wanted, now); err != nil {
			return err
		}
		l.writer.Store(c)
		return s.publish(ctx)
	})
	if err != nil && l.writer.Load() != c {
		return nil, err
	}
	rules.Features.Invalidate()
	if rules.BuildInBackground {
		defer l.wakeUp() // After a failure too, since the background build tries again.
	}
	if err != nil {
		return c, err // The earlier claim is void, so the caller needs this one to go on writing.
	}

	// A feed can do without a counter, but not without its history, or it would repeat items.
	// Even a build in the background gets its first steps now, but only one if it writes to a
	// shared store, which is slow.
	for step := 1; ; step++ {
		var more, urgent bool
		err := c.change(ctx, func(ctx context.Context, s *state) (err error) {
			more, err = s.build(ctx, c)
			urgent = s.FromFormat1 || !s.History.Next.whole() || step*buildStep < rules.BuildFirst && s.send == nil
			return err
		})
		if err != nil || !more {
			return c, err
		}
		if rules.BuildInBackground && !urgent {
			return c, nil
		}
	}
}

// adopt makes the wanted plan the ledger's. What the old plan has of it goes on serving. The
// rest is set to be built, and whatever is no longer wanted is dropped, since nothing would
// keep it up to date.
func (s *state) adopt(ctx context.Context, wanted plan, now int64) error {
	groupings, err := s.loadGroupings(ctx, &wanted)
	if err != nil {
		return harmless(err)
	}
	old, start := s.plan, cursor(s.LogStart)
	wanted.LastSeries, wanted.FromFormat1 = old.LastSeries, old.FromFormat1
	for _, e := range wanted.Entities {
		e.Wanted.AnySpelling = e.Type != 0 && s.manifest.Overlooked(featureclient.Item, e.By, wanted.declared)
		wanted.inherit(e, old.entity(e.Name), start, now)
	}
	var replacedTops []string
	for i, t := range wanted.Tops {
		// Scores from a later minute may be too low for this one.
		if was := old.top(t.Name); was != nil && (t.Window == 0 || was.Minute <= now+60) {
			wanted.Tops[i] = was
		} else {
			t.reset(&s.items)
			replacedTops = append(replacedTops, t.Name)
		}
	}
	newHistory := !wanted.History.sameRows(&old.History)
	if wanted.History.Next = old.History.Next; newHistory {
		wanted.History.Next = start
	}
	newSimilar := old.Similar.Hash != wanted.Similar.Hash
	if wanted.Similar.Next = old.Similar.Next; newSimilar {
		wanted.Similar.Next = start
	}

	s.locked(func() {
		wanted.inheritLists(&old)
		wanted.shareTables(s.Trimmed == nil)
		s.plan = wanted
		s.connectLists(groupings)
		s.rows.clear()
	})
	clear(s.values)
	empty := s.LogStart == s.LogEnd && s.Trimmed == nil
	err = s.storePlan(ctx, func(b *kv.Batch) error {
		for _, e := range old.Entities {
			// The rows of an attribute or a pair are left to the sweep, which may have to keep their
			// traces. Only those let a user's deletion find the pairs that a shared store still has.
			if wanted.entity(e.Name) == nil && e.Type == 0 && !e.Paired && !empty {
				b.DeletePrefix(keys.Text(nil, keys.Counters, e.Name))
			}
		}
		for _, t := range old.Tops {
			if wanted.top(t.Name) == nil || slices.Contains(replacedTops, t.Name) {
				b.DeletePrefix(keys.Text(nil, keys.Scores, t.Name))
			}
		}
		if newHistory && !empty {
			b.DeletePrefix([]byte{keys.Views})
		}
		if newSimilar && !empty {
			b.DeletePrefix([]byte{keys.Similar})
			b.DeletePrefix([]byte{keys.Recent})
		}
		return nil
	})
	if newSimilar {
		s.locked(s.lists.clear)
	}
	return err
}

// inherit gives a wanted entity the series that the old plan has for it, and numbers the rest
// to be built from the start of the log. The old entity may be nil.
func (p *plan) inherit(e, old *entity, start cursor, now int64) {
	if old == nil || old.Keying != e.Keying {
		old = &entity{}
	}
	if e.Wanted.AnySpelling && !old.Wanted.AnySpelling {
		old = &entity{Served: old.Served} // Its series may have passed some items over.
	}
	wanted := e.Series
	e.Series = nil
	// A shared store's minimums and maximums are as wrong as those of the series that is replaced.
	replacesLoose := false
	for _, w := range wanted {
		suits := func(s *series) bool {
			return s.sameEvents(w) && s.Reach >= w.Reach && (!s.ByMinute || s.Horizon <= now) && (!w.Extremes || !s.Loose)
		}
		next := w
		if i := slices.IndexFunc(old.Series, suits); i >= 0 {
			next = old.Series[i]
			next.Extremes = w.Extremes
		} else {
			p.LastSeries++
			w.Number, w.Next = p.LastSeries, start
			replacesLoose = replacesLoose || slices.ContainsFunc(old.Series, func(s *series) bool { return s.Loose && s.sameEvents(w) })
		}
		// A series that falls short goes on serving shorter windows until the next is whole.
		if standIn := old.serving(w.Hash, w.ByMinute); standIn != nil && !next.Next.whole() {
			e.Series = append(e.Series, standIn)
		}
		e.Series = append(e.Series, next)
	}

	e.Copying = true
	if old.Served == nil {
		return
	}
	served := *old.Served
	e.Copying = old.Copying || replacesLoose || !covers(served, e.Wanted, now)
	if old.Copying && !replacesLoose && sameTiles(old.Wanted, e.Wanted) {
		e.CopyFrom, e.Copied = old.CopyFrom, old.Copied
	}
	served.Filters = slices.DeleteFunc(slices.Clone(served.Filters), func(hash uint64) bool { return !slices.Contains(e.Wanted.Filters, hash) })
	if len(e.Wanted.Retention) == 0 {
		served.Sizes, served.Retention, served.Horizon = nil, nil, 0
	}
	e.Served = &served
}

// covers reports whether a shared store with some tiles has all that others need, in the
// minute now and from then on.
func covers(have, want manifest.Tiles, now int64) bool {
	return have.Retention.Covers(want.Retention) && (len(want.Retention) == 0 || have.Horizon <= now) &&
		(have.AnySpelling || !want.AnySpelling) &&
		!slices.ContainsFunc(want.Filters, func(hash uint64) bool { return !slices.Contains(have.Filters, hash) })
}

func sameTiles(a, b manifest.Tiles) bool {
	return slices.Equal(a.Filters, b.Filters) && a.Retention.Covers(b.Retention) && b.Retention.Covers(a.Retention)
}

// announce makes a change to the plan, stores it together with whatever more adds, and tells
// readers. A shared store is brought level first, so that only the disk can fail in between,
// and hears of the change last, so that it is never ahead of the ledger.
func (s *state) announce(ctx context.Context, change func(), more func(*kv.Batch) error) error {
	if err := s.publish(ctx); err != nil {
		return err
	}
	s.locked(change)
	if err := s.storePlan(ctx, more); err != nil {
		return err
	}
	return s.publish(ctx)
}

// storePlan takes a checkpoint that has the manifest of the plan too. Nothing may be unsent.
func (s *state) storePlan(ctx context.Context, more func(*kv.Batch) error) error {
	m := s.describe(s.manifest)
	err := s.store(ctx, func(b *kv.Batch) error {
		if b.Set(keys.List(b.Key, manifest.Name), m.Encode()); more != nil {
			return more(b)
		}
		return nil
	})
	if err == nil {
		s.manifest = m
		s.tellClient(func(c *featureclient.Client) { c.Invalidate(manifest.Name) })
	}
	return err
}
