package pipeline

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/internal/idset"
)

// A SharedSet is an excluder's [Set] that other requests add to while this one runs, as
// they do to what a user was sent. The engine uses it to keep their pages disjoint.
//
// The engine chooses a page without the lock, and then takes the lock. If the page holds
// an item that was added meanwhile, it drops all such candidates and runs the later stages
// again. If that leaves the page short, it unlocks and asks the sources again, so the lock
// is never held while it waits for a source. The effects run with the lock held: one of them
// should add the page and unlock. The excluder must also unlock in [Request.Defer], in case
// the request ends first. A dry run takes no lock.
type SharedSet interface {
	Set
	// Lock waits until no other request can add to the set. It returns the items that were
	// added since the last call, or since the set was read; Contains need not know of them.
	// It must return when ctx ends. An error counts as a failure of the excluder.
	Lock(ctx context.Context) (added []ID, err error)
	// Unlock lets other requests add to the set again. It must not block.
	Unlock()
}

// sharing is what a run knows of the requests that it shares sets with.
type sharing struct {
	locked  bool
	refills int // how often the sources were asked again because of those requests
	// taken holds the items that those requests have added, with those that filters rejected
	// in earlier rounds. It is nil if there are none.
	// It is replaced and never changed, since a source that was left behind may read it.
	taken *idset.Set[ID]
}

// chooseDisjoint returns a page that no concurrent request overlaps, with the locks held.
func (r *run) chooseDisjoint() ([]Item, error) {
	for {
		items, err := r.draftPage()
		if err != nil || r.locked || r.req.DryRun {
			return items, err
		}
		takenBefore := r.taken
		if err := r.lock(); err != nil {
			return nil, err
		}
		if r.taken == takenBefore || !r.followsSharedSet && !slices.ContainsFunc(r.table.ids, r.taken.Contains) {
			return items, nil
		}
		for _, offered := range r.offers {
			if offered != nil && offered.drop(r.taken) {
				offered.lost = true
			}
		}
		r.renewEvents() // The channel has room for the late stages of one draft.
	}
}

// lock takes the lock of every shared set.
func (r *run) lock() error {
	r.locked = true
	for _, s := range r.early {
		t := r.latest[s.index]
		if t.shared == nil {
			continue
		}
		added, err := t.lockShared()
		switch {
		case err == nil:
			r.addTaken(added)
		case s.optional && r.ctx.Err() == nil:
			t.shared, t.span.Err = nil, err
		default:
			t.span.Err = err
			return &StageError{Stage: s.name, Err: err}
		}
	}
	return nil
}

// lockShared gives the wait for the lock the same timeout as the excluder had.
func (t *task) lockShared() ([]ID, error) {
	if t.timeout == 0 {
		return t.shared.Lock(t.ctx)
	}
	ctx, cancel := context.WithTimeout(t.run.ctx, t.timeout)
	defer cancel()
	return t.shared.Lock(ctx)
}

func (r *run) addTaken(added []ID) {
	if len(added) == 0 {
		return
	}
	taken := &idset.Set[ID]{}
	if r.taken != nil {
		taken.Add(r.taken.IDs()...)
	}
	taken.Add(added...)
	r.taken = taken
}

// unlock releases the locks, if they are held.
func (r *run) unlock() {
	if !r.locked {
		return
	}
	r.locked = false
	for _, s := range r.early {
		if shared := r.latest[s.index].shared; shared != nil {
			shared.Unlock()
		}
	}
}

// refill asks again each source that lost candidates to other requests. With no time for
// that it fails, since a short page would tell the caller that the feed has run out.
func (r *run) refill() (started bool, err error) {
	deadline, _ := r.ctx.Deadline()
	next := r.refills + 1
	for _, s := range r.sources {
		t := r.latest[s.index]
		if !t.succeeded || !t.candidates.lost {
			continue
		}
		if time.Until(deadline) < t.span.Duration {
			return false, &StageError{Stage: s.name, Err: fmt.Errorf("%w: concurrent requests took its candidates, and there is no time to ask again", ErrOverloaded)}
		}
		r.refills, started = next, true
		r.unlock()
		r.start(s, false)
	}
	return started, nil
}

// maxWithSpares bounds what a source is asked for on account of spares.
const maxWithSpares = 10_000

// contention is the part of [Candidates] that matters once other requests take its offers.
//
// A source that was asked again for only its usual number would soon lose those too, and
// a burst of requests would call it a quadratic number of times. So it is asked for spares.
// Later stages see no more than the usual number, and spares replace those that are taken.
type contention struct {
	taken   *idset.Set[ID] // before the source was called
	refills int
	lost    bool // some offers were taken after they were made
	usual   int  // how many offers are not spares; 0 if the source was asked for no spares
	spares  int  // how many offers lie past the ends of ids and scores
}

// withSpares returns how many to offer for a source that usually offers n.
func (c *Candidates) withSpares(n int) int {
	if c.refills == 0 {
		return n
	}
	c.usual += n
	for range c.refills {
		n = max(n, min(n*roundGrowth, maxWithSpares))
	}
	return n
}

func (c *Candidates) setSparesAside() {
	if c.spares = 0; c.usual > 0 && len(c.ids) > c.usual {
		c.spares = len(c.ids) - c.usual
		c.ids, c.scores = c.ids[:c.usual], c.scores[:c.usual]
	}
}

// drop removes the offers that are taken, and moves spares up. It reports whether there were any.
func (c *Candidates) drop(taken *idset.Set[ID]) bool {
	total, kept := len(c.ids)+c.spares, 0
	ids, scores := c.ids[:total], c.scores[:total]
	for i, id := range ids {
		if taken.Contains(id) {
			continue
		}
		ids[kept], scores[kept] = id, scores[i]
		kept++
	}
	c.ids, c.scores = ids[:kept], scores[:kept]
	c.setSparesAside()
	return kept < total
}
