package pipeline

import (
	"context"
	"fmt"
)

// MaxCandidates is the most that one source may offer in one request.
const MaxCandidates = 1 << 20

// Candidates collects what one source offers. It is not safe for concurrent use.
type Candidates struct {
	ids    []ID
	scores []float64
	texts  map[ID]string
	namer  Namer

	ctx      context.Context
	run      *run
	admitted bool // the excluders have finished
	offered  int
	all      []ID // excluded or not, at DetailAll
	off      bool

	explanations []func() Evidence // of the call that made the offers

	round          int // how often the sources have been asked for more
	asked          int // what Widen returned
	more           bool
	truncated      bool
	wholeCatalogue bool
	lifted, seen   int // the set that does not apply, counted from 1, and its size; see repeats

	repeatsPast *step // an excluder that a repeatLicence lifts, or nil

	contention
	err error
}

// Add offers an item with the source's own score for it, which later stages can
// read as a [SourceScore]. It reports false if the item is excluded, so that the
// source can go on until it has enough that count.
//
// The first call waits for the excluders: do the source's I/O before it.
func (c *Candidates) Add(id ID, score float64) bool {
	if !c.admitted && !c.wait() {
		return false
	}
	if c.offered++; c.run.req.Detail == DetailAll {
		c.all = append(c.all, id)
	}
	if c.run.req.withholds(id) {
		return false
	}
	for i, set := range c.run.excluded {
		if i+1 != c.lifted && set.Contains(id) {
			return false
		}
	}
	if c.taken != nil && c.taken.Contains(id) {
		return false
	}
	if len(c.ids) == MaxCandidates {
		c.err = fmt.Errorf("offered more than %d candidates", MaxCandidates)
		return true
	}
	c.ids, c.scores = append(c.ids, id), append(c.scores, score)
	return true
}

func (c *Candidates) wait() bool {
	select {
	case <-c.run.gate:
		c.admitted = true
		if c.repeatsPast != nil {
			c.lifted = c.run.latest[c.repeatsPast.index].setNumber
		}
	case <-c.ctx.Done():
		c.err = context.Cause(c.ctx)
	}
	return c.admitted
}

// AddText is [Candidates.Add] for an item known by its text.
func (c *Candidates) AddText(text string, score float64) bool {
	if err := CheckID(text); err != nil {
		c.err = fmt.Errorf("an item's id %w", err)
		return false
	}
	id := IDOf(text)
	if !c.Add(id, score) {
		return false
	}
	if id.Hashed() {
		c.keepText(id, text)
	}
	return true
}

func (c *Candidates) keepText(id ID, text string) {
	if c.texts == nil {
		c.texts = map[ID]string{}
	}
	c.texts[id] = text
}

// NameWith says where to find the text of the hashed ids given to Add. Only
// those that reach the page are looked up. If that fails for an [Optional] source, the
// page is chosen again without the source.
func (c *Candidates) NameWith(namer Namer) { c.namer = namer }

// Len returns how many offers have been accepted.
func (c *Candidates) Len() int { return len(c.ids) }

// HoldBack says that the source has more than it offered. If the page then comes
// up short and there is time, the source is asked again in a new round, and the
// stages after it run again. In that round Add refuses what filters have rejected.
//
// A source that calls neither HoldBack nor [Candidates.Truncated] is taken to have run
// out, which lets a short page say that it is exhausted.
func (c *Candidates) HoldBack() { c.more = true }

// Truncated says that the source has come to the end of what it can read, though more
// items may suit it, as when a stored list keeps only the best. A short page is then
// degraded, unless another source calls [Candidates.OfferedCatalogue].
func (c *Candidates) Truncated() { c.truncated = true }

// OfferedCatalogue says that the source has offered every item there is.
func (c *Candidates) OfferedCatalogue() { c.wholeCatalogue = true }

// SwitchedOff says that the source offers nothing because a setting of its own turns it off, as
// a limit of 0 does. The trace then shows it as off.
func (c *Candidates) SwitchedOff() { c.off = true }

// hasMore reports whether asking the source again could bring other candidates.
func (c *Candidates) hasMore() bool {
	if c.asked == 0 { // Its offer does not grow, so a few tries must do.
		return c.more && c.round < 3
	}
	return c.spares > 0 || c.more && c.asked < MaxCandidates
}

// Widen returns how many to offer in this round, for a source that offers n in
// the first and holds back the rest. Each round replaces the last. It applies the
// request's budget too, but never cuts n to less than a page.
//
// If concurrent requests took the source's earlier offers, the result includes spares for
// when that happens again, so offer the best first.
func (c *Candidates) Widen(n int) int {
	n = max(int(float64(n)*c.run.req.Budget), min(n, c.run.req.Limit))
	for range c.round {
		n = min(n*growthAfter(n), MaxCandidates)
	}
	c.asked = c.withSpares(min(n+c.seen, MaxCandidates))
	return c.asked
}
