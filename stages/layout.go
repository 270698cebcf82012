package stages

import (
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
)

// A Layout is a page that [Arrange] is filling, as its rules see it. Slots count from 0.
type Layout struct {
	req   *pipeline.Request
	batch *pipeline.Batch
	size  int   // of the page
	rows  []int // those placed, then the rest, best first
	slot  int   // how many are placed
	rules []RuleState
	// withheld holds the rows that wait for a fixed slot, and are meanwhile not among the rest.
	withheld []int

	suitable []int // a buffer for pick
	// owed counts the slots still to be filled that pins, quotas and fixed slots have reserved.
	owed int
	pins []pin
	// explore may replace the rules' choice. It goes last wherever it is written, because
	// the propensities that it records must be those of the final choice.
	explore func(suitable []int, choice int) int
}

// A pin is a row that is held back for a slot.
type pin struct{ row, slot int }

// Request returns the request that the page answers.
func (p *Layout) Request() *pipeline.Request { return p.req }

// Batch returns the candidates. Their rows do not change while the page is filled.
func (p *Layout) Batch() *pipeline.Batch { return p.batch }

// Size returns the number of slots: the request's limit, or fewer if candidates are short.
func (p *Layout) Size() int { return p.size }

// Placed returns the rows on the page so far, so its length is the next slot. The caller
// must not change or keep the slice.
func (p *Layout) Placed() []int { return p.rows[:p.slot:p.slot] }

// Remaining returns the rows that may still be placed, best first. The caller must not
// keep the slice. It may sort it, except in Suits or Choose, to change which row is best.
func (p *Layout) Remaining() []int { return p.rows[p.slot:] }

// Drop removes the remaining rows that are unfit, even if the page is then short. It is
// for a limit that must never yield. It must not be called from Suits or Choose.
func (p *Layout) Drop(unfit func(row int) bool) {
	p.rows = p.rows[:p.slot+len(slices.DeleteFunc(p.Remaining(), unfit))]
	p.withheld = slices.DeleteFunc(p.withheld, unfit)
}

// Pin holds a row back for a slot, and has quotas allow for it. Call it as the rule
// begins, and return the result. If the page has no such slot, it does nothing.
func (p *Layout) Pin(row, slot int) RuleState {
	if slot < 0 || slot >= p.size {
		return RuleState{}
	}
	p.owed, p.pins = p.owed+1, append(p.pins, pin{row, slot})
	return RuleState{
		Suits: func(other int) bool { return p.slot > slot || (other == row) == (p.slot == slot) },
		Placed: func(int) {
			if p.slot == slot+1 {
				p.owed--
			}
		},
	}
}

// IsPinned reports whether a rule has pinned the row.
func (p *Layout) IsPinned(row int) bool {
	return slices.ContainsFunc(p.pins, func(held pin) bool { return held.row == row })
}

// pick returns the row for the next slot.
func (p *Layout) pick() (int, error) {
	// If no rule wants to see every suitable row, the first that suits all rules will do.
	if p.explore == nil && !slices.ContainsFunc(p.rules, func(r RuleState) bool { return r.Choose != nil }) {
		for _, row := range p.Remaining() {
			if !slices.ContainsFunc(p.rules, func(r RuleState) bool { return r.Suits != nil && !r.Suits(row) }) {
				return row, nil
			}
		}
	}
	// Each rule narrows what the earlier ones left, unless it would leave nothing.
	p.suitable = append(p.suitable[:0], p.Remaining()...)
	for _, r := range p.rules {
		if r.Suits != nil && slices.ContainsFunc(p.suitable, r.Suits) {
			p.suitable = slices.DeleteFunc(p.suitable, func(row int) bool { return !r.Suits(row) })
		}
	}
	choice := p.suitable[0]
	for i, r := range p.rules {
		if r.Choose == nil {
			continue
		}
		if choice = r.Choose(p.suitable, choice); !slices.Contains(p.suitable, choice) {
			return 0, fmt.Errorf("rule %d chose row %d, which is not among the suitable rows", i+1, choice)
		}
	}
	if p.explore != nil {
		choice = p.explore(p.suitable, choice)
	}
	return choice, nil
}

// place gives the next slot to row, and keeps the remaining rows in their order.
func (p *Layout) place(row int) {
	rest := p.Remaining()
	copy(rest[1:], rest[:slices.Index(rest, row)])
	rest[0] = row
	p.slot++
	for _, r := range p.rules {
		if r.Placed != nil {
			r.Placed(row)
		}
	}
}
