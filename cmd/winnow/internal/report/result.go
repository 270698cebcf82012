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
			doubt := s.doubtEarlierBehaviour(name, p)
			if doubt != "" {
				p.forgetEarlierBehaviour()
			}
			e := p.result(s.metrics)
			e.Name, e.Phase, e.Phases = name, i+1, len(s.phases[name])
			e.Goals, e.Events = s.seen.experiments[name].goals, s.account(p)
			for arm := 1; arm < len(e.Arms); arm++ {
				e.Arms[arm].Verdict = e.judge(arm)
			}
			if e.Notes = s.notes(p, e); doubt != "" {
				e.Notes = append(e.Notes, doubt)
			}
			s.report.Experiments = append(s.report.Experiments, e)
		}
	}
	return &s.report
}

// doubtEarlierBehaviour returns a note if what passes for earlier behaviour may be from during the
// experiment. Adjusting for it would then take away part of the very effect that is being measured.
func (s *study) doubtEarlierBehaviour(name string, p *phase) string {
	if since := s.seen.WholeSince; !since.IsZero() && s.seen.starts[name].Sub(since) < time.Hour {
		return fmt.Sprintf("Exposures from before %s UTC have expired, and the experiment may have begun by then. So earlier behaviour is not used.",
			since.UTC().Format(time.DateTime))
	}
	arms := p.tallies(s.metrics)
	for _, arm := range arms {
		for i := range s.metrics {
			if uneven(arm.ratios[i].moments, arms[0].ratios[i].moments) {
				return "The arms already differ before their users' first requests, so earlier behaviour is not used. Is the start of the exposure log missing?"
			}
		}
	}
	return ""
}

func (p *phase) forgetEarlierBehaviour() {
	for _, t := range p.arms {
		for i, r := range t.ratios {
			t.ratios[i] = r.withoutPredictors()
		}
	}
}

// account completes a phase's count of events with those of the users that it never saw.
func (s *study) account(p *phase) Join {
	j := p.events
	j.BeforeFirstRequest += s.seen.oldEvents
	j.ByOtherUsers = s.report.Events - j.Joined - j.BeforeFirstRequest - j.AfterEnd - j.ByUsersLeftOut
	return j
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

func (s *study) notes(p *phase, e Experiment) (notes []string) {
	note := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	note(e.Phases > 1, "The weights or the parameters changed, so each phase is reported apart.")
	note(e.Phase > 1, "Some of these users may have been in another arm in an earlier phase.")
	note(len(e.Feeds) > 1, "These figures pool %d feeds. To see one alone, give --feed.", len(e.Feeds))
	note(e.LeftOut.ForcedUsers > 0, "Forced users left out: %d.", e.LeftOut.ForcedUsers)
	note(e.LeftOut.UsersInTwoArms > 0, "Users left out for being seen in two arms: %d.", e.LeftOut.UsersInTwoArms)
	note(e.LeftOut.StaleRequests > 0, "Requests left out for being served under other weights or parameters: %d.", e.LeftOut.StaleRequests)
	if len(p.arms) == 0 {
		return notes
	}
	first := p.arms[e.Arms[0].Name]
	note(first == nil || !first.control, "No user was in a control arm, so the first arm stands in for it.")
	note(p.lastEvent.IsZero(), "No event follows a request of its user. Do the events have the log's user ids, and cover its time?")
	note(!p.lastEvent.IsZero() && s.seen.firstEvent.Sub(p.start) > afterglow,
		"The events begin on %s, over a day after the first request. Have the earlier ones expired?", s.seen.firstEvent.UTC().Format(time.DateOnly))
	note(p.coarsest > time.Second, "Some events are timed in whole %s. Those that may have preceded their user's first request dilute the lifts.", unitName(p.coarsest))
	note(p.aheadOfPage >= minActive && 4*p.aheadOfPage > e.Events.OnServedItems,
		"%d events did not join because they are dated shortly before the first page that had their item. Is their clock behind, or their time zone wrong?", p.aheadOfPage)
	metrics := slices.Concat(e.Metrics, e.Cost)
	for _, name := range slices.Concat([]string{e.Goals.Raise, e.Goals.Lower}, e.Goals.MustNotRise, e.Goals.MustNotFall) {
		note(name != "" && !slices.ContainsFunc(metrics, func(m Metric) bool { return sameMetric(m.Name, name) }),
			"The experiment names the metric %s, and no event bears on it. Is the action spelt as in the events?", printable(name))
	}
	note(p.lastEvent.Sub(p.lastRequest) > afterglow,
		"Events count up to %s, over a day after the last request. If the experiment had ended, they dilute its lifts.", p.lastEvent.Format(time.DateOnly))
	return notes
}

func unitName(unit time.Duration) string {
	return map[time.Duration]string{time.Minute: "minutes", time.Hour: "hours", 24 * time.Hour: "days"}[unit]
}
