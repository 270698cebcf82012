package ledger

import (
	"context"
	"slices"

	"github.com/winnowfeed/winnow/ingest"
	names "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// buildStep is how many events or rows a build handles before it lets writes in.
const buildStep = 8192

// build does one step toward making the plan whole, and reports whether there are more.
//
// A new counter is first counted from the log, then copied to any shared store, and only
// then announced in the manifest. A new top list follows its counter. Every checkpoint
// stores how far each has got, so a build goes on after a crash.
func (s *state) build(ctx context.Context, c *claim) (more bool, err error) {
	if err := s.checkpointIfDue(ctx); err != nil {
		return true, err
	}
	if cursors := s.cursors(); len(cursors) > 0 {
		if err := s.readOn(ctx, c, cursors); err != nil || len(s.cursors()) > 0 {
			return true, err
		}
	}
	for _, e := range s.Entities {
		if e.Copying && !e.Copied && s.send != nil && s.unsent != nil {
			if err := s.copyRowsOn(ctx, e); err != nil || !e.Copied {
				return true, err
			}
		}
	}
	for _, t := range s.Tops {
		if t.Building {
			if err := s.scoreOn(ctx, t); err != nil || t.Building {
				return true, err
			}
		}
	}
	return false, s.finishBuild(ctx, c)
}

// cursors returns those of the parts that are not whole.
func (p *plan) cursors() []*cursor {
	all := []*cursor{&p.History.Next, &p.Similar.Next}
	for _, e := range p.Entities {
		for _, s := range e.Series {
			all = append(all, &s.Next)
		}
	}
	return slices.DeleteFunc(all, func(c *cursor) bool { return c.whole() })
}

// readOn gives the next stretch of the log to the parts that need it.
func (s *state) readOn(ctx context.Context, c *claim, cursors []*cursor) error {
	next := s.LogEnd
	for _, cursor := range cursors {
		next = min(next, uint64(*cursor))
	}
	next = max(next, s.LogStart)
	if uint64(s.History.Next) == s.LogStart && s.MigratedEnd != 0 {
		if err := s.dropFormat1Views(ctx); err != nil {
			return err
		}
	}

	events := 0
	var toShare []record
	err := s.scanLog(ctx, next, func(b *block) (bool, error) {
		if !s.History.Next.has(b.position) {
			toShare = append(toShare, b.records...)
		}
		next, events = b.position+1, events+len(b.records)
		return events < buildStep, s.derive(ctx, b, false)
	})
	if err != nil {
		return err
	}
	if err := s.History.prune(ctx, c.Pruner, toShare); err != nil {
		return err
	}
	if err := s.shareViews(ctx, c.History, toShare, &itemEdit{catalogue: &s.items}); err != nil {
		return err
	}

	similarWasWhole := s.Similar.Next.whole()
	s.locked(func() {
		s.pending.events += events / bulkFactor
		for _, c := range cursors {
			if *c = max(*c, cursor(next)); next == s.LogEnd {
				*c = 0
			}
		}
	})
	if !similarWasWhole && s.Similar.Next.whole() && s.LogStart < s.LogEnd {
		s.unsent = nil // Every list has changed, so a shared store needs them all.
	}
	if events > 0 {
		c.built += events
		c.Progress(ingest.BuildProgress{Events: c.built, Share: float64(next-s.LogStart) / float64(s.LogEnd-s.LogStart)})
	}
	return nil
}

// finishBuild has each entity serve what is wanted of it.
func (s *state) finishBuild(ctx context.Context, c *claim) error {
	wasFormat1 := s.FromFormat1
	promote := func() {
		s.FromFormat1 = false
		for _, e := range s.Entities {
			e.Series = slices.DeleteFunc(slices.Clone(e.Series), func(old *series) bool { return e.serving(old.Hash, old.ByMinute) != old })
			for _, series := range e.Series {
				if series.ByMinute {
					series.Reach, e.Wanted.Horizon = reach(e.Wanted), max(e.Wanted.Horizon, series.Horizon)
				}
			}
			e.Served, e.Copying, e.Copied, e.CopyFrom = new(e.Wanted), false, false, 0
		}
		s.shareTables(s.Trimmed == nil)
	}
	err := s.announce(ctx, promote, func(b *kv.Batch) error {
		if wasFormat1 {
			b.DeletePrefix([]byte{keys.Tiles})
			b.DeletePrefix(keys.List(nil, names.TopPrefix))
		}
		return nil
	})
	c.Features.Invalidate() // Rows were cached while their new counters were missing.
	if c.finished.Store(err == nil); err == nil && c.built > 0 {
		c.Progress(ingest.BuildProgress{Events: c.built, Share: 1, Done: true})
	}
	return err
}

// whole reports whether nothing is left to build.
func (p *plan) whole() bool {
	return len(p.cursors()) == 0 && !slices.ContainsFunc(p.Tops, func(t *top) bool { return t.Building }) &&
		!slices.ContainsFunc(p.Entities, func(e *entity) bool { return e.Copying })
}

// Building implements [ingest.Ledger].
func (c *claim) Building() bool { return !c.finished.Load() }
