package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

// visitGap is the longest pause within a visit.
const visitGap = 30 * time.Minute

// Events can be read, in time order, more than once. A files.Sorted is one.
type Events interface {
	Len() int
	All() iter.Seq2[ingest.Event, error]
}

// A Goal says which events make their item relevant. The zero Goal takes all.
type Goal struct {
	// MinValue takes only events that have a value of at least this.
	MinValue *float64
}

func (g Goal) metBy(e ingest.Event) bool {
	return g.MinValue == nil || e.HasValue && e.Value >= *g.MinValue
}

// A Span is the part of the events in which a replay asks, as shares of their
// number. The events of one instant are all on the later side of a bound.
type Span struct{ From, To float64 }

// Validate says why s is no span, or returns nil.
func (s Span) Validate() error {
	if 0 <= s.From && s.From < s.To && s.To <= 1 {
		return nil
	}
	return fmt.Errorf("the span is from %v to %v, and must be two shares of the events, with 0 <= from < to <= 1", s.From, s.To)
}

// bounds returns the span's first instant, and the first one after it.
func (s Span) bounds(events Events) (from, to time.Time, err error) {
	// The margin is for products such as 0.29 × 100, which fall just short.
	index := func(share float64) int { return int(math.Floor(share*float64(events.Len()) + 1e-6)) }
	i, first, last := 0, index(s.From), index(s.To)
	for e, err := range events.All() {
		if err != nil {
			return from, to, err
		}
		if i <= first {
			from = e.Time
		}
		if i == last {
			return from, e.Time, nil
		}
		i, to = i+1, e.Time.Add(time.Nanosecond)
	}
	return from, to, nil
}

type idSet = map[pipeline.ID]bool

// A visit is one request, and its right answers.
type visit struct {
	user     string
	start    time.Time
	relevant idSet
}

// A plan is what a look at the whole span tells the judge. Of the future, the
// pipeline learns nothing from it.
type plan struct {
	visits     []*visit // by start
	firstEvent map[pipeline.ID]time.Time
	events     int // up to the span's end
}

func newPlan(ctx context.Context, events Events, span Span, goal Goal) (*plan, error) {
	if events.Len() == 0 {
		return nil, errors.New("there are no events")
	}
	from, to, err := span.bounds(events)
	if err != nil {
		return nil, err
	}
	type presence struct {
		last  time.Time
		visit *visit // nil if it began before the span
	}
	p, users := &plan{firstEvent: map[pipeline.ID]time.Time{}}, map[string]presence{}
	for e, err := range events.All() {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		if !e.Time.Before(to) {
			break
		}
		item := pipeline.IDOf(e.Item)
		if p.events++; p.firstEvent[item].IsZero() {
			p.firstEvent[item] = e.Time
		}
		u, known := users[e.User]
		if (!known || e.Time.Sub(u.last) > visitGap) && !e.Time.Before(from) {
			u.visit = &visit{user: e.User, start: e.Time, relevant: idSet{}}
			p.visits = append(p.visits, u.visit)
		}
		if u.visit != nil && goal.metBy(e) {
			u.visit.relevant[item] = true
		}
		users[e.User] = presence{e.Time, u.visit}
	}
	if len(p.visits) == 0 {
		return nil, errors.New("no visit begins in the span, so there is nothing to ask: widen it with --from")
	}
	began := len(p.visits)
	if p.visits = slices.DeleteFunc(p.visits, func(v *visit) bool { return len(v.relevant) == 0 }); len(p.visits) == 0 {
		return nil, fmt.Errorf("none of the %d visits in the span has an event with a value of at least %v: see --min-value, and value in --columns", began, *goal.MinValue)
	}
	return p, nil
}
