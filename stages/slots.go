package stages

import (
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
)

// Slots keeps the items that a source offered, such as ads, to fixed slots, counted from 1.
// Each slot goes to the best of them that suits the other rules, and is filled as usual if
// there is none. They take no other slot, even if the page is then short.
func Slots(source string, slots ...int) Rule {
	spec := fromSource("slots", source)
	slots = slices.Compact(slices.Sorted(slices.Values(slots)))
	if len(slots) == 0 || slots[0] < 1 || slots[len(slots)-1] > pipeline.MaxLimit {
		spec.Err = fmt.Errorf("the slots of %s are %v; there must be at least one, and each from 1 to %d", source, slots, pipeline.MaxLimit)
	}
	return Rule{spec, func(p *Layout) RuleState {
		s := &fixedSlots{page: p, source: source, ahead: slots}
		return RuleState{Start: s.prepare, Suits: s.suits, Placed: func(int) { s.prepare() }}
	}}
}

// fixedSlots is the state of [Slots] for one page. A rule can be made to yield, so this one
// does more than find rows unsuitable: it withholds them from the layout between their slots.
type fixedSlots struct {
	page   *Layout
	source string
	ahead  []int // the slots that are still to be filled, counted from 1
	open   bool  // the next slot is one of them
	owed   int   // how many of them it expects to fill; they are counted in page.owed
}

func (s *fixedSlots) covers(row int) bool { return s.page.batch.From(row, s.source) }
func (s *fixedSlots) suits(row int) bool  { return !s.open || s.covers(row) }

// prepare readies the layout for its next slot.
func (s *fixedSlots) prepare() {
	p := s.page
	if p.slot == 0 || s.open {
		p.withhold(s.covers)
	}
	for len(s.ahead) > 0 && s.ahead[0] <= p.slot {
		s.ahead = s.ahead[1:]
	}
	available := 0
	for _, row := range p.withheld {
		if s.covers(row) {
			available++
		}
	}
	onPage, _ := slices.BinarySearch(s.ahead, p.size+1)
	owed := min(onPage, available)
	p.owed, s.owed = p.owed+owed-s.owed, owed
	if s.open = owed > 0 && s.ahead[0] == p.slot+1; s.open {
		p.release(s.covers)
	}
}

// withhold sets remaining rows aside. Those that are never released are dropped.
func (p *Layout) withhold(chosen func(row int) bool) {
	remaining := slices.DeleteFunc(p.Remaining(), func(row int) bool {
		if !chosen(row) {
			return false
		}
		p.withheld = append(p.withheld, row)
		return true
	})
	p.rows = p.rows[:p.slot+len(remaining)]
}

// release puts withheld rows back, ahead of the remaining ones.
func (p *Layout) release(chosen func(row int) bool) {
	released := slices.DeleteFunc(slices.Clone(p.withheld), func(row int) bool { return !chosen(row) })
	p.withheld = slices.DeleteFunc(p.withheld, chosen)
	p.rows = slices.Insert(p.rows, p.slot, released...)
}
