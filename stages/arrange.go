package stages

import (
	"context"
	"errors"
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
)

// A Rule says which candidates suit a slot of the page. It is a selector by itself,
// but rules that must hold together belong in one [Arrange].
type Rule struct {
	spec  pipeline.Spec
	begin func(p *layout) rule
}

// Spec implements [pipeline.Stage].
func (r Rule) Spec() pipeline.Spec {
	spec := r.spec
	spec.SetsOrder = true
	return spec
}

// Select implements [pipeline.Selector].
func (r Rule) Select(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, rows []int) ([]int, error) {
	return arrange(ctx, req, b, rows, []Rule{r})
}

// Arrange fills the page a slot at a time, each with the best candidate that suits
// every rule. Where none does, the later rule yields, for that slot alone: a rule is
// never kept at the price of a short page. The one exception is a [Quota]'s maximum.
//
// It only orders what the sources offered and the filters kept, so nothing escapes
// dedup or a blocklist. A selector after it may undo its work, and a scorer straight
// after it is refused.
func Arrange(rules ...Rule) pipeline.Selector {
	spec := pipeline.Spec{Name: "arrange", SetsOrder: true}
	for _, r := range rules {
		spec.Reads, spec.Writes = append(spec.Reads, r.spec.Reads...), append(spec.Writes, r.spec.Writes...)
		spec.Params, spec.Err = append(spec.Params, r.spec.Params...), errors.Join(spec.Err, r.spec.Err)
	}
	for _, name := range []string{mmrName, exploreName} {
		if n := len(slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return r.spec.Name != name })); n > 1 {
			spec.Err = errors.Join(spec.Err, errors.New("it has more than one "+name+" rule"))
		}
	}
	return pipeline.SelectorFunc(spec, func(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, rows []int) ([]int, error) {
		return arrange(ctx, req, b, rows, rules)
	})
}

// A rule is a Rule's state for one page. Any of its functions may be nil.
type rule struct {
	// start runs once every rule has begun, and so knows all the pins.
	start  func()
	suits  func(row int) bool
	placed func(row int)
}

// A pin is a row that is held back for a slot, counted from 0.
type pin struct{ row, slot int }

// A layout is a page in the making.
type layout struct {
	req   *pipeline.Request
	batch *pipeline.Batch
	size  int   // of the page
	rows  []int // those placed, then the rest, best first
	slot  int   // how many are placed
	rules []rule
	pool  []int

	// owed counts the slots from this one on that pins and quotas have claims on.
	owed int
	pins []pin
	// choose picks from the suitable rows; without it the first is taken.
	choose func(suitable []int) int
	// explore may replace that choice.
	explore func(suitable []int, choice int) int
}

func arrange(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, rows []int, rules []Rule) ([]int, error) {
	p := &layout{req: req, batch: b, size: min(req.Limit, len(rows)), rows: rows, rules: make([]rule, len(rules))}
	for i, r := range rules {
		p.rules[i] = r.begin(p)
	}
	for _, r := range p.rules {
		if r.start != nil {
			r.start()
		}
	}
	for p.slot < min(p.size, len(p.rows)) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		row := p.pick()
		rest := p.rows[p.slot:]
		copy(rest[1:], rest[:slices.Index(rest, row)])
		rest[0] = row
		p.slot++
		for _, r := range p.rules {
			if r.placed != nil {
				r.placed(row)
			}
		}
	}
	return p.rows, nil
}

func (p *layout) pick() int {
	if p.choose == nil && p.explore == nil {
		for _, row := range p.rows[p.slot:] {
			if !slices.ContainsFunc(p.rules, func(r rule) bool { return r.suits != nil && !r.suits(row) }) {
				return row
			}
		}
	}
	p.pool = append(p.pool[:0], p.rows[p.slot:]...)
	for _, r := range p.rules {
		if r.suits != nil && slices.ContainsFunc(p.pool, r.suits) {
			p.pool = slices.DeleteFunc(p.pool, func(row int) bool { return !r.suits(row) })
		}
	}
	choice := p.pool[0]
	if p.choose != nil {
		choice = p.choose(p.pool)
	}
	if p.explore != nil {
		choice = p.explore(p.pool, choice)
	}
	return choice
}

// isPinned reports whether a pin has chosen the row.
func (p *layout) isPinned(row int) bool {
	return slices.ContainsFunc(p.pins, func(held pin) bool { return held.row == row })
}

// bar drops the unplaced rows that are unfit.
func (p *layout) bar(unfit func(row int) bool) {
	p.rows = p.rows[:p.slot+len(slices.DeleteFunc(p.rows[p.slot:], unfit))]
}

// fromSource returns the spec of a rule on a source. Reading the source's scores
// makes the pipeline refuse a name that no source has.
func fromSource(name, source string, p ...pipeline.Param) pipeline.Spec {
	return pipeline.Spec{Name: name + "_" + source, Reads: keys(pipeline.SourceScore(source)), Params: p}
}
