package stages

import (
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// Space keeps items with one value of column apart: no two in any window of
// consecutive slots. The window is the default of the parameter space.<column>. A
// missing value is next to nothing.
func Space[T Group](column pipeline.Column[T], window int) Rule {
	width := experiment.Int("space."+column.Name(), window).Between(1, pipeline.MaxLimit).
		About("consecutive slots in which no two items share one " + column.Name())
	missing := missingGroup[T]()
	return Rule{pipeline.Spec{Name: "space_" + column.Name(), Reads: keys(column), Params: params(width)}, func(p *Layout) RuleState {
		groups, window, freeFrom := column.In(p.batch), width.Get(p.req), make(map[T]int, p.size)
		return RuleState{
			Suits: func(row int) bool { return freeFrom[groups[row]] <= p.slot },
			Placed: func(row int) {
				if groups[row] != missing {
					freeFrom[groups[row]] = p.slot - 1 + window
				}
			},
		}
	}}
}
