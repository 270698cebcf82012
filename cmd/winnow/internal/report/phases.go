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

// sightings holds when each arm of an experiment was first seen with each weight in
// each hour. That is enough to find changes in a log that is in no order.
type sightings map[sighting]time.Time

type sighting struct {
	arm    string
	weight float64
	hour   int64
}

func (s sightings) add(arm exposure.Arm, at time.Time) {
	key := sighting{arm.Name, arm.Weight, at.Unix() / 3600}
	if first, ok := s[key]; !ok || at.Before(first) {
		s[key] = at
	}
}

// A phase is a stretch of an experiment under one set of weights. Phases are never
// pooled: an arm that grew would hold more of the newer users, who have had less
// time to do anything, and would look worse for that alone.
type phase struct {
	start, end time.Time // end is zero while events count without limit
	weights    map[string]float64

	lastRequest, lastEvent time.Time
	arms                   map[string]*tally
	feeds                  map[string]bool // of the requests that were counted
	leftOut                LeftOut

	events   Join
	coarsest time.Duration // the longest span of the events that events.Rounded counts
	// aheadOfPage counts the events that are dated shortly before the first page that had their item.
	aheadOfPage int
}

// phases starts a new phase at each sighting that the weights so far rule out.
func (s sightings) phases() (all []*phase) {
	var (
		p   *phase
		old map[string]float64 // the weights before p
	)
	for _, key := range slices.SortedFunc(maps.Keys(s), func(a, b sighting) int {
		return cmp.Or(s[a].Compare(s[b]), cmp.Compare(a.arm, b.arm), cmp.Compare(a.weight, b.weight))
	}) {
		if p != nil && p.admit(key.arm, key.weight) {
			continue
		}
		if w, ok := old[key.arm]; ok && w == key.weight && s[key].Sub(p.start) < settling {
			continue
		}
		if p != nil {
			p.end, old = s[key], p.weights
		}
		p = &phase{start: s[key], lastRequest: s[key], weights: map[string]float64{key.arm: key.weight}, arms: map[string]*tally{}}
		p.feeds = map[string]bool{}
		all = append(all, p)
	}
	return all
}

// admit reports whether an arm can have this weight in p, and if so remembers it.
func (p *phase) admit(arm string, weight float64) bool {
	if known, ok := p.weights[arm]; ok {
		return known == weight
	}
	sum := weight
	for _, w := range p.weights {
		sum += w
	}
	if sum > 1+weightSlack {
		return false
	}
	p.weights[arm] = weight
	return true
}

func (p *phase) endedBy(t time.Time) bool { return !p.end.IsZero() && !t.Before(p.end) }
