package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

const (
	// visitGap is the longest pause within a visit.
	visitGap = 30 * time.Minute
	// practiceShare is the part of the events, just before the span, on which the trending
	// baseline is tuned.
	practiceShare = 0.2
)

// ErrNoVisits is the error of a replay whose span is too narrow for its events.
var ErrNoVisits = errors.New("no visit begins in the span, so there is nothing to ask: widen it with --from")

// Events can be read, in time order, more than once. A files.Sorted is one.
type Events interface {
	Len() int
	All() iter.Seq2[ingest.Event, error]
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

// instantsAt returns the time of the event at each of some rising shares. A share of 1 gives
// the first instant after all events.
func instantsAt(events Events, shares ...float64) ([]time.Time, error) {
	// The margin is for products such as 0.29 × 100, which fall just short.
	index := func(share float64) int { return int(math.Floor(share*float64(events.Len()) + 1e-6)) }
	var instants []time.Time
	var last time.Time
	i := 0
	for e, err := range events.All() {
		if err != nil {
			return nil, err
		}
		for index(shares[len(instants)]) <= i {
			if instants = append(instants, e.Time); len(instants) == len(shares) {
				return instants, nil
			}
		}
		i, last = i+1, e.Time
	}
	for len(instants) < len(shares) {
		instants = append(instants, last.Add(time.Nanosecond))
	}
	return instants, nil
}

type idSet = map[pipeline.ID]bool

// A visit is one request, and its right answers.
type visit struct {
	cold   bool // whether its request starts with empty caches
	user   string
	start  time.Time
	grades map[pipeline.ID]int // of the relevant items
	views  []int32             // the user's earlier views, as places in plan.log
}

// discount is the weight in NDCG of a place on the page, counted from 0.
func discount(place int) float64 { return 1 / math.Log2(float64(place+2)) }

// idealGain is the discounted gain of the best page there could be.
func (v *visit) idealGain() (gain float64) {
	grades := slices.Sorted(maps.Values(v.grades))
	slices.Reverse(grades)
	for place, grade := range grades[:min(len(grades), PageSize)] {
		gain += float64(grade) * discount(place)
	}
	return gain
}

func (v *visit) ndcg(page []pipeline.ID) float64 {
	gain := 0.0
	for place, id := range page {
		if grade := v.grades[id]; grade > 0 {
			gain += float64(grade) * discount(place)
		}
	}
	if gain == 0 {
		return 0
	}
	return gain / v.idealGain()
}

// A loggedEvent is what the trending baseline needs of an event.
type loggedEvent struct {
	seconds  float64 // see plan.seconds
	item     int32   // a place in plan.items
	relevant bool
}

// A plan is what a look at the whole span tells the judge. Of the future, the
// pipeline learns nothing from it.
type plan struct {
	visits   []*visit // by start
	practice []*visit // those just before the span, which know nothing of it
	events   int      // up to the span's end

	origin    time.Time     // of the first event
	log       []loggedEvent // without repeats
	items     []pipeline.ID // in the order of their first events
	firstTime []time.Time   // of each of items
	places    map[pipeline.ID]int32

	unearned []Label // the goal's labels that no event matched
}

// seconds returns the time since the first event. Unlike a Duration, it holds any span.
func (p *plan) seconds(t time.Time) float64 {
	return float64(t.Unix()-p.origin.Unix()) + float64(t.Nanosecond()-p.origin.Nanosecond())/1e9
}

// firstEvent returns the zero time for an item that has no event.
func (p *plan) firstEvent(item pipeline.ID) time.Time {
	if place, ok := p.places[item]; ok {
		return p.firstTime[place]
	}
	return time.Time{}
}

func (r *Replay) newPlan(ctx context.Context) (*plan, error) {
	if err := cmp.Or(r.Span.Validate(), r.Goal.validate()); err != nil {
		return nil, err
	}
	if r.Events.Len() == 0 {
		return nil, errors.New("there are no events")
	}
	bounds, err := instantsAt(r.Events, max(r.Span.From-practiceShare, 0), r.Span.From, r.Span.To)
	if err != nil {
		return nil, err
	}
	p := &plan{places: map[pipeline.ID]int32{}, unearned: slices.Clone(r.Goal.Labels)}
	if err := p.read(ctx, r, bounds[0], bounds[1], bounds[2]); err != nil {
		return nil, err
	}
	began := len(p.visits)
	if began == 0 {
		return nil, ErrNoVisits
	}
	pointless := func(v *visit) bool { return len(v.grades) == 0 }
	p.visits, p.practice = slices.DeleteFunc(p.visits, pointless), slices.DeleteFunc(p.practice, pointless)
	if len(p.visits) == 0 {
		return nil, fmt.Errorf("none of the %d visits in the span has an event %s", began, r.Goal.describe())
	}
	return p, nil
}

// read finds the visits that begin between practiceFrom and to, and logs the events before to.
func (p *plan) read(ctx context.Context, r *Replay, practiceFrom, from, to time.Time) error {
	type presence struct {
		last  time.Time
		visit *visit // nil if it began too early to matter
		views []int32
	}
	users := map[string]*presence{}
	var previous ingest.Event
	for e, err := range r.Events.All() {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if !e.Time.Before(to) {
			break
		}
		if p.events++; p.events == 1 {
			p.origin = e.Time
		}
		if e == previous { // A store counts such a repeat once.
			continue
		}
		previous = e
		p.unearned = slices.DeleteFunc(p.unearned, func(l Label) bool { return reaches(e, r.Goal.MinValue) && l.matches(e) })

		u, known := users[e.User]
		if !known {
			u = &presence{}
			users[e.User] = u
		}
		inSpan := !e.Time.Before(from)
		if (!known || e.Time.Sub(u.last) > visitGap) && !e.Time.Before(practiceFrom) {
			u.visit = &visit{user: e.User, start: e.Time, grades: map[pipeline.ID]int{}, views: u.views}
			if inSpan {
				p.visits = append(p.visits, u.visit)
			} else {
				p.practice = append(p.practice, u.visit)
			}
		}
		u.last = e.Time
		if u.visit != nil && inSpan && u.visit.start.Before(from) {
			u.visit = nil // A practice visit must not learn from the span.
		}
		item, grade := pipeline.IDOf(e.Item), r.Goal.grade(e)
		if u.visit != nil && grade > u.visit.grades[item] {
			u.visit.grades[item] = grade
		}
		if r.isView(e) {
			u.views = append(u.views, int32(len(p.log)))
		}
		p.log = append(p.log, loggedEvent{p.seconds(e.Time), p.place(item, e.Time), grade > 0})
	}
	return nil
}

// place returns the item's place in p.items, where it adds one that is new.
func (p *plan) place(item pipeline.ID, at time.Time) int32 {
	place, ok := p.places[item]
	if !ok {
		place = int32(len(p.items))
		p.places[item], p.items, p.firstTime = place, append(p.items, item), append(p.firstTime, at)
	}
	return place
}

func (r *Replay) isView(e ingest.Event) bool {
	return len(r.ViewActions) == 0 || slices.ContainsFunc(r.ViewActions, func(action string) bool {
		return tile.FoldAction(action) == tile.FoldAction(e.Action)
	})
}

// sample returns at most n of the visits, evenly spread.
func sample(visits []*visit, n int) []*visit {
	if len(visits) <= n {
		return visits
	}
	chosen := make([]*visit, n)
	for i := range chosen {
		chosen[i] = visits[i*len(visits)/n]
	}
	return chosen
}
