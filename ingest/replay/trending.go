package replay

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
)

// practiceRequests bounds the requests on which each setting of the baseline is tried.
const practiceRequests = 1500

// halfLives are round durations, each about three times the last.
var halfLives = []time.Duration{
	20 * time.Second, time.Minute, 3 * time.Minute, 10 * time.Minute, 20 * time.Minute, time.Hour, 3 * time.Hour, 8 * time.Hour,
	duration.Day, 3 * duration.Day, 10 * duration.Day, 30 * duration.Day, 120 * duration.Day, 365 * duration.Day,
	1000 * duration.Day, 3650 * duration.Day, 10_000 * duration.Day, 36_500 * duration.Day,
}

// A Trend is a setting of the trending baseline, which orders items by a count of their events
// in which older ones weigh less.
type Trend struct {
	// HalfLife is the age at which an event counts half.
	HalfLife time.Duration `json:"half_life_ns"`
	// RelevantOnly says that only the events that meet the goal count.
	RelevantOnly bool `json:"relevant_only"`
	// TunedOn is the number of earlier requests by which the setting was chosen. With none,
	// the half-life is a guess from how long the events last.
	TunedOn int `json:"tuned_on"`
}

// A ViewWindow says which of a user's views keep an item off the trending baseline's page.
// In the zero window none does.
type ViewWindow struct {
	MaxItems int
	MaxAge   time.Duration
}

// tuneTrend returns the setting that does best on the practice visits.
func (p *plan) tuneTrend(ctx context.Context, window ViewWindow) (Trend, error) {
	visits := sample(p.practice, practiceRequests)
	if len(visits) == 0 {
		candidates := halfLivesWithin(p.log[len(p.log)-1].seconds)
		return Trend{HalfLife: candidates[len(candidates)/2]}, nil
	}
	var best Trend
	bestSum := -1.0
	try := func(trend Trend) {
		if ctx.Err() != nil {
			return
		}
		sum := 0.0
		for i, page := range p.trendingPages(trend, window, visits) {
			sum += visits[i].ndcg(page)
		}
		if sum >= bestSum { // A tie goes to the longer half-life, which has more events behind it.
			best, bestSum = trend, sum
		}
	}
	lastStart := p.seconds(visits[len(visits)-1].start)
	for _, halfLife := range halfLivesWithin(lastStart) {
		try(Trend{HalfLife: halfLife})
	}
	if slices.ContainsFunc(p.log, func(e loggedEvent) bool { return !e.relevant && e.seconds < lastStart }) {
		try(Trend{HalfLife: best.HalfLife, RelevantOnly: true})
	}
	best.TunedOn = len(visits)
	return best, ctx.Err()
}

// halfLivesWithin returns the half-lives up to the first that outlasts the events. Longer ones
// would all give much the same order.
func halfLivesWithin(seconds float64) []time.Duration {
	n, _ := slices.BinarySearchFunc(halfLives, seconds, func(h time.Duration, s float64) int { return cmp.Compare(h.Seconds(), s) })
	return halfLives[:min(n+1, len(halfLives))]
}

// judgeTrend adds the baseline's pages for the visits of the span to a tally.
func (p *plan) judgeTrend(trend Trend, window ViewWindow, into *tally) {
	viewed, counted := map[string]idSet{}, map[string]int{} // by user
	for i, page := range p.trendingPages(trend, window, p.visits) {
		v := p.visits[i]
		if viewed[v.user] == nil {
			viewed[v.user] = idSet{}
		}
		for _, place := range v.views[counted[v.user]:] {
			viewed[v.user][p.items[p.log[place].item]] = true
		}
		counted[v.user] = len(v.views)
		into.add(v, page, viewed[v.user])
	}
}

// trendingPages returns the baseline's page for each of the visits, which are in time order.
func (p *plan) trendingPages(trend Trend, window ViewWindow, visits []*visit) [][]pipeline.ID {
	ranking := newDecayedRanking(p.items)
	pages := make([][]pipeline.ID, len(visits))
	hiddenFrom := make([]*visit, len(p.items)) // by item, the last visit that may not be shown it
	log, halfLife := p.log, trend.HalfLife.Seconds()
	for i, v := range visits {
		now := p.seconds(v.start)
		for ; len(log) > 0 && log[0].seconds < now; log = log[1:] {
			if log[0].relevant || !trend.RelevantOnly {
				ranking.add(log[0].item, log[0].seconds/halfLife)
			}
		}
		for _, place := range v.views[max(len(v.views)-window.MaxItems, 0):] {
			if view := p.log[place]; now-view.seconds <= window.MaxAge.Seconds() {
				hiddenFrom[view.item] = v
			}
		}
		pages[i] = make([]pipeline.ID, 0, PageSize)
		for item := range ranking.bestFirst {
			if hiddenFrom[item] != v {
				pages[i] = append(pages[i], p.items[item])
			}
			if len(pages[i]) == PageSize {
				break
			}
		}
	}
	return pages
}
