package experiment

import (
	"context"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
)

// A Source decides the parameters of a request.
type Source interface {
	// Assign returns the overrides for req, and the arms that they come from. It
	// cannot fail: without an answer, the defaults serve.
	Assign(ctx context.Context, req *pipeline.Request) (pipeline.Params, []pipeline.Arm)
}

// Apply returns feed with its parameters taken from source. A request's own Params
// still win.
func Apply(feed pipeline.Runner, source Source) pipeline.Runner { return applied{feed, source} }

// setKey finds, in a request's context, the [Set] that gave it its arms.
type setKey struct{}

type applied struct {
	pipeline.Runner
	source Source
}

func (a applied) Run(ctx context.Context, req pipeline.Request) (*pipeline.Page, error) {
	source := a.source
	if live, ok := source.(*Live); ok {
		source = live.Current() // One version of the file gives both the arms and what is logged of them.
	}
	if set, ok := source.(*Set); ok {
		ctx = context.WithValue(ctx, setKey{}, set)
	}
	params, arms := source.Assign(ctx, &req)
	if len(params) > 0 {
		params = maps.Clone(params)
		maps.Copy(params, req.Params)
		req.Params = params
	}
	req.Arms = slices.Concat(req.Arms, arms)
	return a.Runner.Run(ctx, req)
}

// The holdout is reported as an experiment of this name, with these two arms.
const (
	Holdout = "holdout"
	HeldOut = "held_out"
	Exposed = "exposed"
)

// A Set is the experiments of one file, checked against the feeds that they run on.
// It never changes. With several feeds, it goes by [pipeline.Request.Feed].
type Set struct {
	holdout     *experiment // nil if there is none
	experiments []*experiment
	all         []*experiment     // of the whole file, in a set made by For
	goals       map[string]Goals  // by experiment
	revisions   map[string]string // by experiment
}

type experiment struct {
	name   string
	layer  string
	feeds  []string // nil if it runs on every feed
	share  interval // of the layer
	target map[string][]string
	force  map[string]int // arms by user
	arms   []Variant
	ranges []interval
}

// A Variant is an arm, and what it changes. Params must not be changed.
type Variant struct {
	pipeline.Arm
	Params pipeline.Params
}

// Variants returns every arm of every experiment, in the order of the file.
func (s *Set) Variants() (all []Variant) {
	for _, e := range s.experiments {
		all = append(all, e.arms...)
	}
	return all
}

// For returns the experiments of s that run on the named feed.
func (s *Set) For(feed string) *Set {
	own := &Set{holdout: s.holdout, all: s.everyExperiment(), goals: s.goals, revisions: s.revisions}
	for _, e := range s.experiments {
		if e.runsOn(feed) {
			clone := *e
			clone.feeds = nil // so that a request need not name the feed
			own.experiments = append(own.experiments, &clone)
		}
	}
	return own
}

// everyExperiment includes those that [Set.For] left out. A user who is forced into
// one of them stays out of the rest of its layer on every feed.
func (s *Set) everyExperiment() []*experiment {
	if s.all != nil {
		return s.all
	}
	return s.experiments
}

// Assign implements [Source].
func (s *Set) Assign(_ context.Context, req *pipeline.Request) (params pipeline.Params, arms []pipeline.Arm) {
	heldOut := false
	if s.holdout != nil {
		arm := s.holdout.arms[max(chooseArm(hash(Holdout, req.User), s.holdout.ranges), 0)].Arm
		arms, heldOut = append(arms, arm), arm.Name == HeldOut
	}
	for _, e := range s.experiments {
		if !e.runsOn(req.Feed) {
			continue
		}
		i, forced := e.force[req.User]
		if !forced {
			if heldOut || e.layer != "" && (!inLayer(req.User, e.layer, e.share) || s.forcedIn(e.layer, req.User)) {
				continue
			}
			i = chooseArm(hash(e.name, req.User), e.ranges)
		}
		if i < 0 || !e.targets(req) {
			continue
		}
		if params == nil {
			params = pipeline.Params{}
		}
		maps.Copy(params, e.arms[i].Params)
		arms = append(arms, e.arms[i].Arm)
		if forced {
			arms[len(arms)-1].Forced = true
			arms[0].Forced = arms[0].Forced || heldOut // the holdout no longer describes this user
		}
	}
	return params, arms
}

func (s *Set) forcedIn(layer, user string) bool {
	return slices.ContainsFunc(s.everyExperiment(), func(e *experiment) bool {
		_, forced := e.force[user]
		return forced && e.layer == layer
	})
}

func (e *experiment) targets(req *pipeline.Request) bool {
	for name, values := range e.target {
		value, ok := req.Attributes[name]
		if name == "user" { // as request.user is in a formula
			value, ok = req.User, true
		}
		if !ok || !slices.Contains(values, value) {
			return false
		}
	}
	return true
}
