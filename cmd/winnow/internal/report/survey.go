package report

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

const (
	maxActions = 200
	maxValue   = 1e18 // as for ingest.Event; its square is far from overflowing
)

// A survey is what must be known of all rows before any user can be counted.
type survey struct {
	Input
	experiments map[string]*experimentSurvey
	actions     map[string]*actionSurvey
	feeds       map[string]bool
	starts      map[string]time.Time // of each experiment, on any feed
	// firstRequest is the earliest in any experiment, and firstEvent the earliest of all.
	firstRequest, firstEvent time.Time
	// oldEvents counts those that are too old to bear on any experiment, and so are not sorted.
	oldEvents int
}

type experimentSurvey struct {
	sightings   sightings
	lastRequest time.Time
	goals       experiment.Goals // as of lastRequest
}

type actionSurvey struct {
	valued    bool // whether any of its events has a value
	precision precision
}

func newSurvey(in Input) *survey {
	return &survey{
		Input: in, experiments: map[string]*experimentSurvey{}, actions: map[string]*actionSurvey{}, feeds: map[string]bool{},
		starts: map[string]time.Time{},
	}
}

// rows yields the records and then the events, surveying them as they pass.
func (s *survey) rows() iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		for r, err := range s.Records {
			if err != nil {
				yield(row{}, err)
				return
			}
			if !yield(s.request(r), nil) {
				return
			}
		}
		if err := s.checkRequests(); err != nil {
			yield(row{}, err)
			return
		}
		for e, err := range s.Events {
			if err != nil {
				yield(row{}, err)
				return
			}
			s.firstEvent = earlier(s.firstEvent, e.Time)
			if s.Uncut && s.firstRequest.Sub(e.Time) > lookBack {
				s.oldEvents++
			} else if !yield(s.event(e)) {
				return
			}
		}
	}
}

func (s *survey) checkRequests() error {
	switch {
	case s.Feed != "" && !s.feeds[s.Feed]:
		return fmt.Errorf("the exposure log has no request to the feed %q; the feeds that it names are %q", s.Feed, slices.Sorted(maps.Keys(s.feeds)))
	case len(s.experiments) == 0:
		return errors.New("no request in the exposure log was in an experiment")
	}
	return nil
}

func (s *survey) request(r *exposure.Record) row {
	at := r.Time.UTC()
	if r.Feed != "" {
		s.feeds[r.Feed] = true
	}
	for _, arm := range r.Arms {
		s.starts[arm.Experiment] = earlier(s.starts[arm.Experiment], at)
		s.firstRequest = earlier(s.firstRequest, at)
	}
	if s.Feed != "" && r.Feed != s.Feed {
		return row{User: r.User, Time: at, Arms: r.Arms, OtherFeed: true}
	}
	for _, arm := range r.Arms {
		if r.Retried {
			break // Its weights are those of an earlier time, and would pass for a change.
		}
		e := s.experiments[arm.Experiment]
		if e == nil {
			e = &experimentSurvey{sightings: sightings{}}
			s.experiments[arm.Experiment] = e
		}
		e.sightings.add(arm, r.Revisions[arm.Experiment], at)
		if at.After(e.lastRequest) {
			e.lastRequest, e.goals = at, r.Goals[arm.Experiment]
		}
	}
	items := make([]string, len(r.Items))
	for i, item := range r.Items {
		items[i] = item.ID
	}
	return row{
		User: r.User, ID: r.RequestID, Time: at, Feed: r.Feed, Arms: r.Arms, Revisions: r.Revisions,
		Items: items, Latency: r.LatencyMS, Rows: r.RowsRead, Failed: r.Failed, Retried: r.Retried,
	}
}

func (s *survey) event(e ingest.Event) (row, error) {
	r := row{User: e.User, ID: e.Key(), Time: e.Time.UTC(), Action: tile.FoldAction(e.Action), Item: e.Item}
	if e.HasValue {
		r.Value = &e.Value
	}
	action := s.actions[r.Action]
	if action == nil {
		action = &actionSurvey{}
		s.actions[r.Action] = action
	}
	action.valued = action.valued || e.HasValue
	if s.firstRequest.Sub(r.Time) < units[len(units)-1] { // Imported history may be rounded in another way.
		action.precision.add(r.Time)
	}
	switch {
	case len(s.actions) > maxActions:
		return r, fmt.Errorf("the events have over %d actions, such as %q; is the right column read as the action?", maxActions, e.Action)
	case math.Abs(e.Value) > maxValue:
		return r, fmt.Errorf("an event of user %q has the value %g, and the limit is ±%g", e.User, e.Value, maxValue)
	}
	return r, nil
}
