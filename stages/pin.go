package stages

import (
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// Pin gives a slot, counted from 1, to the best item that a source offered, such as
// a [List] of announcements. If the user has seen them all, the slot is filled as
// usual. The slot is the default of the parameter pin.<source>.<slot>; 0 is none.
func Pin(source string, slot int) Rule {
	place := experiment.Int(fmt.Sprintf("pin.%s.%d", source, slot), slot).Between(0, pipeline.MaxLimit).
		About("slot that goes to " + source + "; 0 is none")
	return Rule{fromSource("pin", source, place), func(p *Layout) RuleState {
		best := slices.IndexFunc(p.rows, func(row int) bool { return p.batch.From(row, source) && !p.IsPinned(row) })
		if best < 0 {
			return RuleState{}
		}
		return p.Pin(p.rows[best], place.Get(p.req)-1)
	}}
}
