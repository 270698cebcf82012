package pipeline

import (
	"slices"
	"time"
)

// This file fills a page that came up short. Each further round runs the stages after the
// sources again, without the candidates that filters have rejected so far.

const (
	// maxRounds bounds the rounds of one request, as its deadline does.
	maxRounds = 64
	// roundsPerChannel is how many rounds a run's channel of events has room for.
	roundsPerChannel = 4
	// A source's offer grows by roundGrowth each round until it reaches largeOffer, and
	// then doubles, so that the last round does little more work than was needed.
	roundGrowth = 8
	largeOffer  = 4096
)

// filling is what a run knows of its attempts to fill the page.
type filling struct {
	rounds   int  // how many have followed the first
	widened  int  // how many of them asked the sources for more
	ranOut   bool // the last round showed that nothing eligible is left
	followed bool // a filter has rejected the item in Request.Follow, so its trail is complete
	repeats  repeats
}

// A roundResult says what became of the candidates of one round.
type roundResult struct {
	rejected []ID // by filters
	// passedOver says that a selector dropped candidates, which another page could still have.
	passedOver bool
	// wastedChoice says that a filter rejected what a selector had preferred to others.
	wastedChoice bool
	blind        bool // a filter could read the values of no candidate
}

func (r *run) roundResult() (result roundResult) {
	for _, wave := range r.waves {
		for _, s := range wave {
			t := r.latest[s.index]
			switch {
			case !t.succeeded || t.span.Out == t.span.In:
			case s.kind == KindSelector:
				ruledOut := t.batch.ruledOut
				result.rejected = append(result.rejected, ruledOut...)
				result.wastedChoice = result.wastedChoice || result.passedOver && len(ruledOut) > 0
				result.passedOver = result.passedOver || t.span.In-t.span.Out > len(ruledOut)
			case s.kind == KindFilter:
				result.wastedChoice = result.passedOver
				result.blind = result.blind || t.unread != nil && !slices.Contains(t.unread, false)
				for row, kept := range t.keep {
					if !kept {
						result.rejected = append(result.rejected, t.batch.ids[row])
					}
				}
			}
		}
	}
	return result
}

// askForMore prepares another round if the page is short and one could add to it.
func (r *run) askForMore(lastRound time.Duration) (again bool, err error) {
	if r.ranOut = false; len(r.table.ids) >= r.req.Limit {
		return false, nil
	}
	if again, err = r.refill(); again || err != nil {
		return again, err
	}
	result := r.roundResult()
	if result.blind {
		return false, nil // More candidates would only add to the load on a store that is failing.
	}
	growth, next := r.nextRound(result)
	if next == nil {
		return false, nil
	}
	// A short page is better than none, so no round starts that may miss the deadline.
	deadline, _ := r.ctx.Deadline()
	if r.rounds+1 == maxRounds || time.Until(deadline) < 2*time.Duration(growth)*lastRound {
		return false, nil
	}
	if r.rounds++; r.rounds%roundsPerChannel == 0 {
		if err := r.await(r.early); err != nil {
			return false, err
		}
		r.renewEvents()
	}
	r.reject(result.rejected)
	next()
	return true, nil
}

// nextRound returns what starts the next round, and about how many times the work of the
// last it will be. If no round could add to the page, it returns nil and sets ranOut.
func (r *run) nextRound(last roundResult) (growth int, start func()) {
	for _, s := range r.sources {
		if t := r.latest[s.index]; t.succeeded && t.candidates.hasMore() {
			growth = max(growth, growthAfter(t.candidates.asked))
		}
	}
	switch {
	case last.wastedChoice:
		return 1, func() {} // The selector will choose others in place of the rejected.
	case growth > 0:
		return growth, r.widen
	case r.repeats.waiting:
		return 2, func() { r.repeats.allowMore(len(last.rejected) > 0) }
	}
	// If the selectors left nothing at all, they would do the same to the next request.
	ranOut := (!last.passedOver || len(r.table.ids) == 0) && r.sawEverything()
	if ranOut && r.mayRepeat() {
		return 2, r.beginRepeats
	}
	r.ranOut = ranOut
	return 0, nil
}

// growthAfter returns the factor by which an offer of n grows in the next round.
func growthAfter(n int) int {
	if n < largeOffer {
		return roundGrowth
	}
	return 2
}

// widen asks again the sources that held candidates back.
func (r *run) widen() {
	r.widened++
	r.unlock()
	for _, s := range r.sources {
		if t := r.latest[s.index]; t.succeeded && t.candidates.hasMore() {
			r.start(s, false)
		}
	}
}

// reject keeps items out of the rounds to come.
func (r *run) reject(ids []ID) {
	if len(ids) == 0 {
		return
	}
	if r.req.Follow != "" && slices.Contains(ids, IDOf(r.req.Follow)) {
		r.trail, r.followed = r.wholeTrail(), true
	}
	r.addTaken(ids)
	for _, offered := range r.offers {
		if offered != nil {
			offered.drop(r.taken)
		}
	}
}

// sawEverything reports whether the rounds so far have had every item that the sources
// stand for, and judged each of them with all the stages at work.
func (r *run) sawEverything() bool {
	if slices.ContainsFunc(r.tasks.taken(), func(t *task) bool { return t.span.Err != nil }) {
		return false
	}
	truncated, whole := false, false
	for _, offered := range r.offers {
		if offered != nil {
			truncated = truncated || offered.truncated || offered.more
			whole = whole || offered.wholeCatalogue
		}
	}
	return whole || !truncated
}

// explainShortPage marks a short page as exhausted, or else makes sure that it is degraded.
func (r *run) explainShortPage(page *Page) {
	if len(page.Items) >= r.req.Limit || len(page.Degraded) > 0 {
		return
	}
	if page.Exhausted = r.ranOut; !page.Exhausted {
		page.Degraded = []string{ShortPage}
	}
}

// renewEvents gives the run an empty channel, so that late stages still never block. Every
// stage so far must have been settled. A run that has grown so much is not worth reusing.
func (r *run) renewEvents() {
	r.events, r.tainted = make(chan event, cap(r.events)), true
}
