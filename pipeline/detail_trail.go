package pipeline

import (
	"fmt"
	"math"
	"slices"
)

// A Sighting is what one stage made of the item in [Request.Follow].
type Sighting struct {
	// Stage is empty for the cut to the request's limit, which is a selector's work
	// that the engine does last.
	Stage string
	Kind  Kind
	// Before is the item's place among the Of candidates that the stage was given, and
	// After its place among those that it left. Both count from 1, and 0 is absence.
	// For a source they are places among all of its offers, and among those that were
	// not excluded. An excluder has none.
	Before, Of, After int
	// Reason is an excluder's, if its set is a [ReasonedSet].
	Reason string
	// Score and Columns, which have one row, are the item's as the stage left them.
	// A source has only its own score, and an excluder has neither.
	Score   float64
	Columns []Data
	// Reads and Writes name the columns that the stage declared. Those that a filter reads
	// hold the values that it judged.
	Reads, Writes []string
	// Evidence is what the stage gave to [Request.Note] and [Request.Explain].
	Evidence

	explanations []func() Evidence // that are yet to be worked out
}

// A ReasonedSet is a [Set] that can say why it holds an item.
type ReasonedSet interface {
	Set
	// Reason reads on from "the item", as in "was viewed".
	Reason(id ID) string
}

// sighting begins the sighting of a stage that acted on the batch.
func (t *task) sighting() Sighting {
	s := Sighting{Stage: t.step.name, Kind: t.step.kind, explanations: t.explanations}
	for _, u := range t.step.uses {
		if u.reads && u.typ != typeValue {
			s.Reads = append(s.Reads, u.name)
		}
		if u.writes && u.typ != typeValue {
			s.Writes = append(s.Writes, u.name)
		}
	}
	if row, _ := t.batch.Followed(); s.Kind == KindFilter && t.unread != nil && t.unread[row] {
		s.Notes = []string{"A value that the filter needs could not be read, so it was dropped whatever the filter said."}
	}
	return s
}

// sight notes the followed item as a stage's results are about to be applied to the
// table. The caller calls what it returns once they are.
func (r *run) sight(begun Sighting) (applied func()) {
	id, ok := r.req.Followed()
	if !ok {
		return func() {}
	}
	row := slices.Index(r.table.ids, id)
	if row < 0 {
		return func() {}
	}
	s := begun
	s.Before, s.Of, s.Score, s.Columns = row+1, len(r.table.ids), r.table.scores[row], r.columns([]int{row})
	return func() {
		if s.After = slices.Index(r.table.ids, id) + 1; s.After > 0 {
			s.Score = r.table.scores[s.After-1]
		}
		r.trail = append(r.trail, s)
	}
}

// wholeTrail returns the way of the followed item, from the sources on.
func (r *run) wholeTrail() []Sighting {
	if r.followed {
		return r.trail
	}
	sources, excluders := r.earlySightings()
	return slices.Concat(sources, excluders, r.trail)
}

// earlySightings returns those of the sources that offered the item, and of the
// excluders that name it. The sets are asked directly, since a source may stop
// before it comes to an excluded item, or leave such items out by itself.
func (r *run) earlySightings() (sources, excluders []Sighting) {
	id := IDOf(r.req.Follow)
	excluders = r.catalogueSightings(id)
	for _, s := range r.early {
		if c := r.offers[s.index]; c != nil && slices.Contains(c.all, id) {
			sighting := Sighting{
				Stage: s.name, Kind: s.kind, Before: slices.Index(c.all, id) + 1, Of: len(c.all), After: slices.Index(c.ids, id) + 1,
				Score: math.NaN(), explanations: c.explanations,
			}
			if sighting.After > 0 {
				sighting.Score = c.scores[sighting.After-1]
			}
			sources = append(sources, sighting)
		}
		if t := r.latest[s.index]; t.succeeded && t.set != nil && t.set.Contains(id) {
			sighting := Sighting{Stage: s.name, Kind: s.kind, explanations: t.explanations}
			if set, ok := t.set.(ReasonedSet); ok {
				sighting.Reason = set.Reason(id)
			}
			excluders = append(excluders, sighting)
		}
	}
	return sources, excluders
}

// misses returns a sighting for each source that is not in the followed item's trail.
func (r *run) misses(trail []Sighting) (misses []Sighting) {
	for _, s := range r.sources {
		if slices.ContainsFunc(trail, func(seen Sighting) bool { return seen.Stage == s.name }) {
			continue
		}
		miss, t, offered := Sighting{Stage: s.name, Kind: s.kind, Score: math.NaN()}, r.latest[s.index], r.offers[s.index]
		if offered != nil {
			miss.Of, miss.explanations = len(offered.all), offered.explanations
		}
		switch enabled, _ := t.req.Params[s.enabledParam].(bool); {
		case t.span.Err != nil:
			miss.Notes = []string{fmt.Sprintf("It was degraded: %v.", t.span.Err)}
		case !enabled:
			miss.Notes = []string{fmt.Sprintf("It is off, since %s is false.", s.enabledParam)}
		case t.span.Off && offered == nil:
			miss.Notes = []string{"It is off, since its condition does not hold for this request."}
		case offered != nil && offered.more:
			miss.Notes = []string{"It stopped at its limit, so the item may lie further down."}
		}
		misses = append(misses, miss)
	}
	return misses
}
