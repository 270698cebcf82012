package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

const (
	// weightSlack is how far from 1 an experiment's weights may sum.
	weightSlack = 0.0011
	// settling is how long after a change the old weights are put down to a replica
	// that has yet to reload, and not to another change.
	settling = 5 * time.Minute
)

// sightings holds when each arm of an experiment was first seen with each weight and
// revision in each hour. That is enough to find changes in a log that is in no order.
type sightings map[sighting]time.Time

type sighting struct {
	arm      string
	weight   float64
	revision string
	hour     int64
}

func (s sightings) add(arm exposure.Arm, revision string, at time.Time) {
	key := sighting{arm.Name, arm.Weight, revision, at.Unix() / 3600}
	if first, ok := s[key]; !ok || at.Before(first) {
		s[key] = at
	}
}

// A phase is a stretch of an experiment under one set of weights and parameters.
// Phases are never pooled: an arm that grew would hold more of the newer users, who have had less
// time to do anything, and would look worse for that alone.
type phase struct {
	start, end time.Time // end is zero while events count without limit
	weights    map[string]float64
	revision   string // empty if the log has none

	lastRequest, lastEvent time.Time
	arms                   map[string]*tally
	feeds                  map[string]bool // of the requests that were counted
	leftOut                LeftOut

	events   Join
	coarsest time.Duration // the longest span of the events that events.Rounded counts
	// aheadOfPage counts the events that are dated shortly before the first page that had their item.
	aheadOfPage int
}

// phases starts a new phase at each sighting that those so far rule out.
func (s sightings) phases() (all []*phase) {
	var p *phase
	old := &phase{} // the one before p
	for _, key := range slices.SortedFunc(maps.Keys(s), func(a, b sighting) int {
		return cmp.Or(s[a].Compare(s[b]), cmp.Compare(a.arm, b.arm), cmp.Compare(a.weight, b.weight), cmp.Compare(a.revision, b.revision))
	}) {
		if p != nil && p.admit(key.arm, key.weight, key.revision) {
			continue
		}
		if w, ok := old.weights[key.arm]; ok && w == key.weight && old.allows(key.revision) && s[key].Sub(p.start) < settling {
			continue
		}
		if p != nil {
			p.end, old = s[key], p
		}
		p = &phase{start: s[key], lastRequest: s[key], weights: map[string]float64{key.arm: key.weight}, arms: map[string]*tally{}}
		p.feeds, p.revision = map[string]bool{}, key.revision
		all = append(all, p)
	}
	return all
}

// admit reports whether an arm can have this weight and revision in p, and if so remembers them.
func (p *phase) admit(arm string, weight float64, revision string) bool {
	sum := weight
	for _, w := range p.weights {
		sum += w
	}
	if known, ok := p.weights[arm]; ok && known != weight || !ok && sum > 1+weightSlack || !p.allows(revision) {
		return false
	}
	p.weights[arm], p.revision = weight, cmp.Or(p.revision, revision)
	return true
}

// allows takes a revision that was not logged, as by an earlier release, for any other.
func (p *phase) allows(revision string) bool {
	return revision == "" || p.revision == "" || revision == p.revision
}

func (p *phase) endedBy(t time.Time) bool { return !p.end.IsZero() && !t.Before(p.end) }
