package stages

import (
	"errors"
	"slices"

	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// Quota gives the items that a source offered from least to most of the page, as
// shares of the request's limit, rounded down. They are the defaults of the
// parameters quota.<source>.min and .max.
//
// Items keep the places that they earn; any more that the minimum needs take the
// last slots. The maximum never yields, even if the page is then short. Pinned items
// count toward both, and have first call on the maximum.
func Quota(source string, least, most float64) Rule {
	lo := experiment.Float("quota."+source+".min", least).Between(0, 1).About("least share of a page from " + source)
	hi := experiment.Float("quota."+source+".max", most).Between(0, 1).About("greatest share of a page from " + source)
	spec := fromSource("quota", source, lo, hi)
	if least > most {
		spec.Err = errors.New("a quota's minimum is above its maximum")
	}
	return Rule{spec, func(p *Layout) RuleState {
		slots := func(share float64) int { return int(share*float64(p.req.Limit) + 1e-9) } // 0.29 × 100 is 28.99…
		q := &quota{page: p, source: source, room: slots(hi.Get(p.req))}
		offered := 0
		for _, row := range p.rows {
			if q.covers(row) {
				offered++
			}
		}
		q.due = min(slots(lo.Get(p.req)), q.room, offered)
		return RuleState{Start: q.update, Suits: q.suits, Placed: q.placed}
	}}
}

// A quota is the state of a [Quota] for one page.
type quota struct {
	page   *Layout
	source string
	room   int  // how many more items the maximum allows
	due    int  // how many more the minimum needs
	owed   int  // of those, how many no pin will bring; they are counted in page.owed
	full   bool // the source has no rows left to bar
}

func (q *quota) covers(row int) bool { return q.page.batch.From(row, q.source) }

func (q *quota) suits(row int) bool {
	p := q.page
	spare := p.size - p.slot - p.owed
	return q.owed == 0 || spare > 0 || q.covers(row) || spare == 0 && slices.Contains(p.pins, pin{row, p.slot})
}

func (q *quota) placed(row int) {
	if q.covers(row) {
		q.room, q.due = q.room-1, max(q.due-1, 0)
	}
	q.update()
}

// update reserves slots for the minimum and enforces the maximum, allowing for the
// source's items that pins have yet to place.
func (q *quota) update() {
	p, pinned := q.page, 0
	for _, held := range p.pins {
		if held.slot >= p.slot && q.covers(held.row) && slices.Contains(p.rows[p.slot:], held.row) {
			pinned++
		}
	}
	owed := max(q.due-pinned, 0)
	p.owed, q.owed = p.owed+owed-q.owed, owed
	if q.room <= pinned && !q.full {
		q.full = q.room == 0
		p.Drop(func(row int) bool { return q.covers(row) && (q.full || !p.IsPinned(row)) })
	}
}
