package ledger

import (
	"context"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// A cursor says how much of the log has gone into one part of the derived data. It is 0 for
// a part that is whole, and so takes each new event as it is logged. Otherwise it is the
// position of the next block that the part needs.
type cursor uint64

func (c cursor) whole() bool { return c == 0 }

// has reports whether the part has taken the block at a position in the log.
func (c cursor) has(position uint64) bool { return c.whole() || position < uint64(c) }

// apply adds the next block of the log to the indexes, and to every part that is whole.
func (s *state) apply(ctx context.Context, b *block) error {
	s.locked(func() {
		p := s.pending
		for i := range b.records {
			r := &b.records[i]
			p.addBlock(&p.item(r.item).blocks, b.position)
			if r.user != "" {
				p.addBlock(&p.userOf(r).blocks, b.position)
			}
		}
		p.events += len(b.records)
		s.LogEnd = b.position + 1
	})
	s.markListsOf(b.records)
	return s.derive(ctx, b, true)
}

// derive adds the effects of a block's events to the pending changes. If the block is new,
// it does so for the parts that are whole, and otherwise for those that still need it.
// Writes, recovery and builds all come through here.
func (s *state) derive(ctx context.Context, b *block, isNew bool) error {
	takes := func(c cursor) bool { return isNew && c.whole() || !c.has(b.position) && !isNew }
	covisits := s.Similar.Kept && takes(s.Similar.Next)
	remembers := s.History.Kept && !s.History.Shared && takes(s.History.Next)

	// All that is needed from the disk is read before the mutex is taken.
	if covisits {
		if err := s.loadRecent(ctx, b.records); err != nil {
			return err
		}
	}
	if err := s.loadValues(ctx, b.records); err != nil {
		return err
	}

	swings, err := s.castVotes(ctx, b.records, takes)
	if err != nil {
		return err
	}

	changed := make([][]pipeline.ID, len(s.Entities))
	s.locked(func() {
		for i, e := range s.Entities {
			changed[i] = s.countSwings(s.count(e, b.records, takes), e, swings)
		}
		for i := range b.records {
			r := &b.records[i]
			if isNew {
				s.rank(r)
			}
			if remembers && !r.erased {
				s.remember(r)
			}
			if covisits && !r.erased && r.matches(&s.Similar.Filter) {
				s.covisit(r)
			}
		}
	})
	if isNew && s.send == nil { // A client of a shared store is told when the rows get there.
		s.tellClient(func(c *featureclient.Client) {
			for i, e := range s.Entities {
				c.Forget(e.Name, changed[i])
			}
		})
	}
	return nil
}
