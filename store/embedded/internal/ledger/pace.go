package ledger

import (
	"context"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
)

// This file decides when a write may leave its changes unsent. A row that changes many times
// while it waits is sent once.

const (
	// listBytesPerSecond is the rate at which each kind of costly list is sent, as long as no list
	// has to wait longer than the limit for its kind. So small lists hardly wait at all.
	listBytesPerSecond = 1 << 20
	longestRankingWait = 2 * time.Second
	longestSimilarWait = 30 * time.Second
	// backlogWait is how long all changes wait under [ingest.DeferAll].
	backlogWait = time.Minute
)

// costlyLists picks among the lists that are long, and that nearly every write changes a little.
type costlyLists struct {
	rankings bool // top lists and lists by attribute
	similar  bool
}

// A pace says what may wait, and until when.
type pace struct {
	deferral               ingest.Deferral
	all, rankings, similar wait
}

// A wait is a stretch of time. The zero wait is over.
type wait struct {
	from   time.Time
	length time.Duration
}

// over is true too if the clock has been set back.
func (w wait) over(now time.Time) bool { return now.Before(w.from) || now.Sub(w.from) >= w.length }

// allMayWait reports whether nothing need be sent yet.
func (p *pace) allMayWait(now time.Time) bool {
	return p.deferral == ingest.DeferAll && !p.all.over(now)
}

// due returns the costly lists that may not wait any longer.
func (p *pace) due(now time.Time) costlyLists {
	prompt := p.deferral == ingest.DeferNothing
	return costlyLists{rankings: prompt || p.rankings.over(now), similar: prompt || p.similar.over(now)}
}

// sent starts the waits that follow a publication.
func (p *pace) sent(now time.Time, what *publication) {
	after := func(bytes int, longest time.Duration) wait {
		return wait{now, min(time.Duration(bytes)*(time.Second/listBytesPerSecond), longest)}
	}
	p.all = wait{now, backlogWait}
	if what.with.rankings {
		p.rankings = after(what.rankingBytes, longestRankingWait)
	}
	if what.with.similar {
		p.similar = after(what.similarBytes, longestSimilarWait)
	}
}

// Defer implements [ingest.Ledger].
func (c *claim) Defer(ctx context.Context, what ingest.Deferral) error {
	return c.change(ctx, func(ctx context.Context, s *state) error {
		if what == ingest.DeferAll && s.pace.deferral != what {
			s.pace.all = wait{s.now(), backlogWait}
		}
		if s.pace.deferral = what; what != ingest.DeferNothing {
			return nil
		}
		return s.publishIfDue(ctx)
	})
}

// publishIfDue ends a write, by showing it to those who read a copy of the lists.
func (s *state) publishIfDue(ctx context.Context) error {
	if s.send == nil {
		s.tellClient((*featureclient.Client).ForgetLists)
		return nil
	}
	now := s.now()
	if s.bulkLoads > 0 || s.pace.allMayWait(now) {
		return nil
	}
	return s.publishWith(ctx, s.pace.due(now))
}
