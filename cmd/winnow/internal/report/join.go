package report

import (
	"slices"
	"time"
)

const (
	// lookBack is how far before their first request a user's events count as earlier behaviour.
	lookBack = 28 * 24 * time.Hour
	// afterglow is how long after its last request an experiment is taken to have ended.
	afterglow = 24 * time.Hour
)

// endsAfter reports whether an event may have happened at t or later, given how its time was rounded.
func (e *row) endsAfter(t time.Time) bool { return e.Time.Add(e.span).After(t) }

// join adds to u the events that follow a stay's first request, given when each item was first served.
func (p *phase) join(u *totals, st *stay, served map[string]time.Time, events []*row) {
	first, hit := st.requests[0], map[[2]string]bool{}
	for _, e := range events {
		switch {
		case !e.endsAfter(first.Time):
			p.events.BeforeFirstRequest++
			if first.Time.Sub(e.Time) < afterglow && slices.Contains(first.Items, e.Item) {
				p.aheadOfPage++
			}
			continue
		case p.endedBy(e.Time):
			p.events.AfterEnd++
			continue
		}
		p.events.Joined++
		if e.span >= time.Second && e.Time.Before(first.Time) {
			p.events.Rounded++
			p.coarsest = max(p.coarsest, e.span)
		}
		d := u.actions[e.Action].with(e)
		if at, ok := served[e.Item]; ok && e.endsAfter(at) {
			p.events.OnServedItems++
			if key := [2]string{e.Action, e.Item}; !hit[key] {
				hit[key] = true
				d.hits++
			}
		}
		u.actions[e.Action] = d
		p.lastEvent = later(p.lastEvent, e.Time)
	}
}

// recall adds to u what the user did shortly before an experiment first reached them. No arm can
// have changed that.
func (u *totals) recall(events []*row, entered time.Time) {
	for _, e := range events {
		if !e.endsAfter(entered) && entered.Sub(e.Time) <= lookBack {
			u.earlier[e.Action] = u.earlier[e.Action].with(e)
			u.earlierEvents++
		}
	}
}
