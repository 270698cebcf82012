package pipeline

import "slices"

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
	// Sources and excluders have neither.
	Score   float64
	Columns []Data
}

// A ReasonedSet is a [Set] that can say why it holds an item.
type ReasonedSet interface {
	Set
	// Reason reads on from "the item", as in "was viewed".
	Reason(id ID) string
}

// sight notes the followed item as a stage's results are about to be applied to the
// table. The caller calls what it returns once they are.
func (r *run) sight(stage string, kind Kind) (applied func()) {
	if r.req.Follow == "" {
		return func() {}
	}
	id := IDOf(r.req.Follow)
	row := slices.Index(r.table.ids, id)
	if row < 0 {
		return func() {}
	}
	s := Sighting{Stage: stage, Kind: kind, Before: row + 1, Of: len(r.table.ids), Score: r.table.scores[row], Columns: r.columns([]int{row})}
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
			sources = append(sources, Sighting{
				Stage: s.name, Kind: s.kind, Before: slices.Index(c.all, id) + 1, Of: len(c.all), After: slices.Index(c.ids, id) + 1,
			})
		}
		if t := r.latest[s.index]; t.succeeded && t.set != nil && t.set.Contains(id) {
			sighting := Sighting{Stage: s.name, Kind: s.kind}
			if set, ok := t.set.(ReasonedSet); ok {
				sighting.Reason = set.Reason(id)
			}
			excluders = append(excluders, sighting)
		}
	}
	return sources, excluders
}
