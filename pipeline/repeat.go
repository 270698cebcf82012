package pipeline

import (
	"cmp"
	"slices"
	"time"
)

// RepeatOldest lets a feed go on when it would be exhausted. An [Excluder] calls it, with a
// function that returns when each item of its set was last seen. The function is called only
// if nothing else is left, and must not block.
//
// The sources are then asked again, and the page is filled up with those of their items that
// were seen longest ago. Other excluders and all filters still apply to them.
func (r *Request) RepeatOldest(lastSeen func() map[ID]time.Time) { r.task.lastSeen = lastSeen }

// exactRepeatRounds is how many rounds replace rejected repeats one for one, which keeps
// strictly to the oldest. Later rounds double the number, to come to an end.
const exactRepeatRounds = 4

// repeats is the state of a run that has gone on to items which were seen before.
type repeats struct {
	lifted   int // the set in run.excluded that no longer applies, counted from 1; 0 is none
	lastSeen map[ID]time.Time
	allowed  int  // how many seen items a round takes
	waiting  bool // the sources offered more than that
	rounds   int
}

// repeater returns the excluder that allows repeats, or nil.
func (r *run) repeater() *task {
	for _, s := range r.early {
		if t := r.latest[s.index]; t != nil && t.succeeded && t.set != nil && t.lastSeen != nil {
			return t
		}
	}
	return nil
}

func (r *run) mayRepeat() bool { return r.repeats.lifted == 0 && r.repeater() != nil }

// beginRepeats asks the sources for all that they have. They had run out, so that is no
// more than the page so far and the items that were seen.
func (r *run) beginRepeats() {
	t := r.repeater()
	r.repeats = repeats{lifted: t.setNumber, lastSeen: t.lastSeen(), allowed: r.req.Limit - len(r.table.ids)}
	r.unlock()
	for _, s := range r.sources {
		if r.latest[s.index].succeeded {
			r.start(s, false)
		}
	}
}

func (p *repeats) allowMore(someRejected bool) {
	if p.rounds++; !someRejected || p.rounds >= exactRepeatRounds {
		p.allowed *= 2
	}
}

// keepOldest drops the seen items from a table that was just merged, except the oldest.
func (p *repeats) keepOldest(t *table) {
	if p.lifted == 0 {
		return
	}
	var seen []int
	for row, id := range t.ids {
		if _, ok := p.lastSeen[id]; ok {
			seen = append(seen, row)
		}
	}
	if p.waiting = len(seen) > p.allowed; !p.waiting {
		return
	}
	slices.SortFunc(seen, func(a, b int) int {
		return cmp.Or(p.lastSeen[t.ids[a]].Compare(p.lastSeen[t.ids[b]]), cmp.Compare(a, b))
	})
	keep := filled(nil, len(t.ids), true)
	for _, row := range seen[p.allowed:] {
		keep[row] = false
	}
	t.filter(keep)
}
