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
	begin func(*Layout) RuleState
}

// NewRule makes a rule of your own. The spec names it and declares the keys and parameters
// that it uses, as for any stage. begin is called for each page, and what it returns
// serves that page alone, so it can keep counts without a lock.
func NewRule(spec pipeline.Spec, begin func(page *Layout) RuleState) Rule { return Rule{spec, begin} }

// Spec implements [pipeline.Stage].
func (r Rule) Spec() pipeline.Spec {
	spec := r.spec
	spec.SetsOrder = true
	if r.begin == nil {
		spec.Err = errors.Join(spec.Err, errors.New("a rule has no function to begin a page; make it with NewRule"))
	}
	return spec
}

// Select implements [pipeline.Selector].
func (r Rule) Select(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, rows []int) ([]int, error) {
	return arrange(ctx, req, b, rows, []Rule{r})
}

// Arrange fills the page a slot at a time, each with the best candidate that suits
// every rule. Where none does, the later rule yields, for that slot alone: a rule is
// never kept at the price of a short page. The exception is a rule that drops
// candidates, as the maximum of a [Quota] does.
//
// It only orders what the sources offered and the filters kept, so nothing escapes
// dedup or a blocklist. A selector after it may undo its work, and a scorer straight
// after it is refused.
func Arrange(rules ...Rule) pipeline.Selector {
	spec := pipeline.Spec{Name: "arrange", SetsOrder: true}
	for _, r := range rules {
		own := r.Spec()
		spec.Reads, spec.Writes = append(spec.Reads, own.Reads...), append(spec.Writes, own.Writes...)
		spec.Params, spec.Err = append(spec.Params, own.Params...), errors.Join(spec.Err, own.Err)
		spec.ReadsScores = spec.ReadsScores || own.ReadsScores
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

// A RuleState is what a [Rule] does for one page. Any of its functions may be nil. A row
// is a candidate's index in the batch and its columns.
type RuleState struct {
	// Start is called before the first slot is filled, once every rule has begun and so
	// all pins are known.
	Start func()
	// Suits reports whether the row may take the next slot. It may be asked many times,
	// and must change nothing. If no row suits, the rule yields for that slot.
	Suits func(row int) bool
	// Choose returns the row for the next slot. It must be one of suitable, the rows that
	// all rules allow, best first. The row that would otherwise be taken is choice.
	Choose func(suitable []int, choice int) int
	// Placed is called after a row has taken a slot.
	Placed func(row int)
}

func arrange(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, rows []int, rules []Rule) ([]int, error) {
	p := &Layout{req: req, batch: b, size: min(req.Limit, len(rows)), rows: rows, rules: make([]RuleState, len(rules))}
	var watch *ruleWatch
	if row, ok := b.Followed(); ok {
		watch, rules = watchRules(p, row, rules)
		defer watch.report(req)
	}
	for i, r := range rules {
		p.rules[i] = r.begin(p)
	}
	for _, r := range p.rules {
		if r.Start != nil {
			r.Start()
		}
	}
	for p.slot < min(p.size, len(p.rows)) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		row, err := p.pick()
		if err != nil {
			return nil, err
		}
		if watch != nil {
			watch.picked(row)
		}
		p.place(row)
	}
	return p.rows, nil
}

// fromSource returns the spec of a rule on a source. Reading the source's scores
// makes the pipeline refuse a name that no source has.
func fromSource(name, source string, p ...pipeline.Param) pipeline.Spec {
	return pipeline.Spec{Name: name + "_" + source, Reads: keys(pipeline.SourceScore(source)), Params: p}
}
