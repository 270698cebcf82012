package report

import (
	"maps"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

// A study adds users up, one at a time.
type study struct {
	report  Report
	phases  map[string][]*phase // by experiment
	metrics []metric
}

func newStudy(seen *survey) *study {
	s := &study{phases: map[string][]*phase{}}
	for name, sightings := range seen.experiments {
		s.phases[name] = sightings.phases()
	}
	for _, action := range slices.Sorted(maps.Keys(seen.actions)) {
		s.metrics = append(s.metrics, actionMetrics(action, seen.actions[action])...)
	}
	s.metrics = append(s.metrics, requestMetrics()...)
	return s
}

// A stay is one user's requests in one phase.
type stay struct {
	arm             exposure.Arm
	forced, twoArms bool
	requests        []*row
}

func (s *study) addUser(rows []row) {
	requests, events := s.distinct(rows)
	stays := map[*phase]*stay{}
	for _, r := range requests {
		for _, arm := range r.Arms {
			phases := s.phases[arm.Experiment]
			p := phases[slices.IndexFunc(phases, func(p *phase) bool { return !p.endedBy(r.Time) })]
			if !p.admit(arm.Name, arm.Weight) {
				p.leftOut.StaleRequests++
				continue
			}
			if stays[p] == nil {
				stays[p] = &stay{arm: arm}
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
		case st.twoArms:
			p.leftOut.UsersInTwoArms++
		default:
			s.count(p, st, events)
		}
	}
}

// distinct returns a user's requests and events in time order, each once.
func (s *study) distinct(rows []row) (requests, events []*row) {
	slices.SortStableFunc(rows, func(a, b row) int { return a.Time.Compare(b.Time) })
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
		case seen[key] && key.event:
			s.report.RepeatedEvents++
		case seen[key]:
			s.report.RepeatedRequests++
		case key.event:
			events = append(events, r)
		default:
			requests = append(requests, r)
		}
		seen[key] = true
	}
	s.report.Requests += len(requests)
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

	u := totals{requests: float64(len(st.requests)), actions: map[string]deeds{}}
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

	hit := map[[2]string]bool{}
	for _, e := range events {
		if e.Time.Before(st.requests[0].Time) || p.endedBy(e.Time) {
			continue
		}
		d := u.actions[e.Action]
		d.events++
		if e.Value != nil {
			d.valued++
			d.value += *e.Value
		}
		key := [2]string{e.Action, e.Item}
		if at, ok := served[e.Item]; ok && !e.Time.Before(at) && !hit[key] {
			hit[key] = true
			d.hits++
		}
		u.actions[e.Action] = d
		p.lastEvent = later(p.lastEvent, e.Time)
	}
	t.add(&u)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
