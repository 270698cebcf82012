package ledger

import (
	"math"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
)

// A walker is the place of a walk through a top list, while it does not hold the mutex.
type walker struct {
	last featureclient.Entry
	// lifted holds the items that writes have moved from behind last to ahead of it.
	lifted []featureclient.Entry
}

// tellWalkers notes a changed score for the walks that would otherwise miss its item.
func (r *ranking) tellWalkers(c *catalogue, item uint32, was, score float64) {
	for _, at := range r.walkers {
		from, to := featureclient.Entry{ID: c.id(item), Score: was}, featureclient.Entry{ID: c.id(item), Score: score}
		if ahead(at.last, from) && ahead(to, at.last) {
			at.lifted = append(at.lifted, to)
		}
	}
}

// walk yields a list a few entries at a time, so that it holds the mutex only briefly and
// copies only what is used. Each step goes on from the last entry. An item that a write lifts
// past that entry comes at the next step, out of order, so a walk for all time misses none.
func (s *state) walk(t *top, yield func(featureclient.Entry) bool) {
	const step = 256
	left := math.MaxInt
	if t.fades() {
		left = windowLength
	}
	at := &walker{}
	defer s.locked(func() { t.walkers = slices.DeleteFunc(t.walkers, func(c *walker) bool { return c == at }) })

	var buffer [step]featureclient.Entry
	for entries, passed := buffer[:0], 0; left > 0; left -= len(entries) {
		s.mu.Lock()
		from, lifted := 0, at.lifted
		if passed > 0 {
			t.best(&s.items, passed+len(lifted)+step)
			if from = t.position(at.last); from < len(t.order) && t.order[from].Entry == at.last {
				from++
			}
		} else if !t.fades() { // Where scores fade they also fall, so a lifted item may have come already.
			t.walkers = append(t.walkers, at)
		}
		order := t.best(&s.items, from+min(step, left))
		entries = entriesOf(entries[:0], order[min(from, len(order)):])
		passed, at.lifted = from+len(entries), nil
		if len(entries) > 0 {
			at.last = entries[len(entries)-1]
		}
		s.mu.Unlock()

		for _, part := range [...][]featureclient.Entry{lifted, entries} {
			for _, e := range part {
				if !yield(e) {
					return
				}
			}
		}
		if len(entries) < step {
			return
		}
	}
}
