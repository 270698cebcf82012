// Package expression makes stages of formulas, in the syntax of expr-lang:
//
//	log1p(likes) + params.boost * default(source.similar, 0)
//
// A formula becomes a [Scorer], a [Filter], a [Column] or a [Condition].
//
// A formula's names and types are checked when the pipeline is built, and it cannot
// fail afterwards. Missing stays missing until the formula says what stands in for
// it. Text from a request is only ever a value. A formula runs over whole columns,
// with no allocation for a candidate, and its stage is safe for concurrent use.
//
// A name is a column, except for score (the score so far), now (in Unix seconds),
// request.user (the user's id), request.NAME (an attribute) and params.NAME (a parameter).
// len(request.seeds) and len(request.candidates) count the items that the request names.
package expression

import (
	"context"
	"math"
	"sync"

	"github.com/winnowfeed/winnow/pipeline"
)

// Limits of a formula.
const (
	MaxLength = 64 << 10 // bytes
	MaxTerms  = 10_000   // names, constants and operations, counting a let at each use
)

// A Declaration is a [pipeline.Key], which gives the type of a column that is not
// a float, or a [pipeline.Param]. Those that a formula does not name are ignored.
type Declaration interface{ Name() string }

// Scorer sets each candidate's score to the formula's value.
func Scorer(formula string, declared ...Declaration) pipeline.Scorer {
	p := compile(compiler{declared: declared}, "score", formula, number)
	return pipeline.ScorerFunc(p.spec, func(_ context.Context, req *pipeline.Request, b *pipeline.Batch, scores []float64) error {
		p.explainSum(req, b)
		p.run(req, b, func(values []float64) { copyFinite(scores, values) })
		return nil
	})
}

// Column fills into with the formula's value.
func Column(into pipeline.Column[float64], formula string, declared ...Declaration) pipeline.Hydrator {
	p := compile(compiler{declared: declared}, "compute_"+into.Name(), formula, number)
	p.spec.Writes = []pipeline.Key{into}
	return pipeline.HydratorFunc(p.spec, func(_ context.Context, req *pipeline.Request, b *pipeline.Batch) error {
		p.explainSum(req, b)
		p.run(req, b, func(values []float64) { copyFinite(into.In(b), values) })
		return nil
	})
}

// Filter keeps the candidates for which the formula is true, and so drops those for
// which it is missing.
func Filter(formula string, declared ...Declaration) pipeline.Filter {
	p := compile(compiler{declared: declared}, "filter", formula, condition)
	return pipeline.FilterFunc(p.spec, func(_ context.Context, req *pipeline.Request, b *pipeline.Batch, keep []bool) error {
		p.run(req, b, func(values []float64) {
			for row, v := range values {
				keep[row] = v == 1
			}
		})
		p.explainRefusal(req, b, keep)
		return nil
	})
}

// copyFinite makes an overflow missing, lest it top every page.
func copyFinite(dst, src []float64) {
	for i, x := range src {
		if math.IsInf(x, 0) {
			x = math.NaN()
		}
		dst[i] = x
	}
}

type program struct {
	spec   pipeline.Spec
	root   vector[float64]
	parts  []part
	frames sync.Pool
}

// run passes use the value of each row, in memory that it must not keep.
func (p *program) run(req *pipeline.Request, b *pipeline.Batch, use func([]float64)) {
	if b.Len() > 0 {
		p.runRows(req, b, b.Len(), use)
	}
}

// runRows is run for a given number of rows. A condition has one row and no batch.
func (p *program) runRows(req *pipeline.Request, b *pipeline.Batch, rows int, use func([]float64)) {
	f, ok := p.frames.Get().(*frame)
	if !ok {
		f = &frame{}
	}
	f.req, f.batch = req, b
	use(p.root(f, f.floats.push(rows)))
	f.floats.pop()
	f.req, f.batch = nil, nil
	p.frames.Put(f)
}
