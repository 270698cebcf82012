package report

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

func (s *study) finish() *Report {
	for _, name := range slices.Sorted(maps.Keys(s.phases)) {
		for i, p := range s.phases[name] {
			e := p.result(s.metrics)
			e.Name, e.Phase, e.Phases = name, i+1, len(s.phases[name])
			e.Notes = p.notes(e)
			s.report.Experiments = append(s.report.Experiments, e)
		}
	}
	return &s.report
}

// tallies returns the arms by name, but for the control, which is first.
func (p *phase) tallies(metrics []metric) (all []*tally) {
	for _, name := range slices.Sorted(maps.Keys(p.weights)) {
		switch t := p.arms[name]; {
		case t != nil && t.control && (len(all) == 0 || !all[0].control):
			all = slices.Insert(all, 0, t)
		case t != nil:
			all = append(all, t)
		case p.weights[name] > 0: // all its users were left out
			all = append(all, newTally(name, metrics))
		}
	}
	return all
}

func (p *phase) result(metrics []metric) Experiment {
	e := Experiment{Feeds: slices.Sorted(maps.Keys(p.feeds)), From: p.start, To: p.lastRequest, LeftOut: p.leftOut}
	tallies := p.tallies(metrics)
	for _, t := range tallies {
		at := func(q float64) float64 { return t.latency.quantile(q, t.requests) }
		e.Arms = append(e.Arms, Arm{
			Name: t.name, Weight: p.weights[t.name], Users: t.users, Requests: t.requests, Failed: t.failed,
			Latency: Latency{at(0.5), at(0.95), at(0.99)},
		})
	}
	e.SampleRatio = checkSampleRatio(e.Arms)
	if len(p.arms) == 0 {
		return e
	}
	for i, m := range metrics {
		control := tallies[0].ratios[i]
		out := Metric{m.name, []Estimate{control.estimate(tallies[0].name)}}
		for _, t := range tallies[1:] {
			out.Arms = append(out.Arms, t.ratios[i].against(control, t.name))
		}
		if m.cost {
			e.Cost = append(e.Cost, out)
		} else {
			e.Metrics = append(e.Metrics, out)
		}
	}
	return e
}

func (p *phase) notes(e Experiment) (notes []string) {
	note := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	note(e.Phases > 1, "The weights changed, so each phase is reported apart.")
	note(e.Phase > 1, "Some of these users may have been in another arm in an earlier phase.")
	note(len(e.Feeds) > 1, "These figures pool %d feeds. To see one alone, give --feed.", len(e.Feeds))
	note(e.LeftOut.ForcedUsers > 0, "Forced users left out: %d.", e.LeftOut.ForcedUsers)
	note(e.LeftOut.UsersInTwoArms > 0, "Users left out for being seen in two arms: %d.", e.LeftOut.UsersInTwoArms)
	note(e.LeftOut.StaleRequests > 0, "Requests left out for being served under other weights: %d.", e.LeftOut.StaleRequests)
	if len(p.arms) == 0 {
		return notes
	}
	first := p.arms[e.Arms[0].Name]
	note(first == nil || !first.control, "No user was in a control arm, so the first arm stands in for it.")
	note(p.lastEvent.IsZero(), "No event follows a request of its user. Do the events have the log's user ids, and cover its time?")
	note(p.lastEvent.Sub(p.lastRequest) > 24*time.Hour,
		"Events count up to %s, over a day after the last request. If the experiment had ended, they dilute its lifts.", p.lastEvent.Format(time.DateOnly))
	return notes
}
