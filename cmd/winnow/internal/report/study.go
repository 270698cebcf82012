package report

import (
	"maps"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

// A study adds users up, one at a time.
type study struct {
	seen    *survey
	report  Report
	phases  map[string][]*phase // by experiment
	metrics []metric
}

func newStudy(seen *survey) *study {
	s := &study{seen: seen, phases: map[string][]*phase{}}
	s.report = Report{RequestsFrom: seen.RecordsFrom, EventsFrom: seen.EventsFrom, Events: seen.oldEvents}
	for name, e := range seen.experiments {
		phases := e.sightings.phases()
		if seen.Uncut {
			phases[len(phases)-1].end = e.lastRequest.Add(afterglow)
		}
		s.phases[name] = phases
	}
	for _, action := range slices.Sorted(maps.Keys(seen.actions)) {
		s.metrics = append(s.metrics, actionMetrics(action, seen.actions[action].valued)...)
	}
	s.metrics = append(s.metrics, requestMetrics()...)
	return s
}

// A stay is one user's requests in one phase.
type stay struct {
	arm             exposure.Arm
	forced, twoArms bool
	requests        []*row
	// entered is when the experiment first reached the user, in any phase and on any feed.
	entered time.Time
}

func (s *study) addUser(rows []row) {
	requests, events := s.distinct(rows)
	stays, entered := map[*phase]*stay{}, map[string]time.Time{}
	for _, r := range requests {
		for _, arm := range r.Arms {
			entered[arm.Experiment] = earlier(entered[arm.Experiment], r.Time)
			phases := s.phases[arm.Experiment]
			at := slices.IndexFunc(phases, func(p *phase) bool { return !p.endedBy(r.Time) })
			if r.OtherFeed || at < 0 { // Only a retry can be outside every phase.
				continue
			}
			p := phases[at]
			if !p.admit(arm.Name, arm.Weight, r.Revisions[arm.Experiment]) {
				p.leftOut.StaleRequests++
				continue
			}
			if stays[p] == nil {
				stays[p] = &stay{arm: arm, entered: entered[arm.Experiment]}
			}
			st := stays[p]
			st.forced = st.forced || arm.Forced
			st.twoArms = st.twoArms || arm.Name != st.arm.Name
			st.requests = append(st.requests, r)
			p.lastRequest = later(p.lastRequest, r.Time)
		}
	}
	for p, st := range stays {
		switch {
		case st.forced:
			p.leftOut.ForcedUsers++
			p.events.ByUsersLeftOut += len(events)
		case st.twoArms:
			p.leftOut.UsersInTwoArms++
			p.events.ByUsersLeftOut += len(events)
		default:
			s.count(p, st, events)
		}
	}
}

// distinct returns a user's requests and events in time order, each once.
func (s *study) distinct(rows []row) (requests, events []*row) {
	slices.SortStableFunc(rows, func(a, b row) int { return a.Time.Compare(b.Time) })
	rows = withoutRepeatedPages(rows)
	type identity struct {
		event bool
		id    string
		feed  string    // a caller may give one id to its requests to several feeds
		time  time.Time // of a request, since one that failed may have no id
	}
	seen := make(map[identity]bool, len(rows))
	for i := range rows {
		r := &rows[i]
		key := identity{event: r.Action != "", id: r.ID, feed: r.Feed}
		if !key.event {
			key.time = r.Time.UTC()
		}
		switch {
		case r.OtherFeed:
			requests = append(requests, r)
			continue
		case seen[key] && key.event:
			s.report.RepeatedEvents++
		case seen[key]:
			s.report.RepeatedRequests++
		case key.event:
			r.span = s.seen.actions[r.Action].precision.of(r.Time)
			events = append(events, r)
		default:
			s.report.Requests++
			requests = append(requests, r)
		}
		seen[key] = true
	}
	s.report.Events += len(events)
	return requests, events
}

// count adds to a user's arm what they were served, and what they did from then on.
func (s *study) count(p *phase, st *stay, events []*row) {
	t := p.arms[st.arm.Name]
	if t == nil {
		t = newTally(st.arm.Name, s.metrics)
		p.arms[t.name] = t
	}
	t.control = t.control || st.arm.Control

	u := totals{requests: float64(len(st.requests)), actions: map[string]deeds{}, earlier: map[string]deeds{}}
	served := map[string]time.Time{}
	for _, r := range slices.Backward(st.requests) { // so that an item keeps its earliest time
		for _, item := range r.Items {
			served[item] = r.Time
		}
		if r.Feed != "" {
			p.feeds[r.Feed] = true
		}
		u.latency += r.Latency
		u.rows += float64(r.Rows)
		if r.Failed {
			u.failed++
		}
		t.latency.add(r.Latency)
	}
	u.served = float64(len(served))

	p.join(&u, st, served, events)
	u.recall(events, st.entered)
	t.add(&u)
}

// earlier takes a zero a for no time at all.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
