package stages

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// A Term is one column's part in a [WeightedSum].
type Term struct {
	column   pipeline.Key // of floats or ints
	weight   experiment.Param[float64]
	fallback float64
	log      bool
}

// Weight returns the term weight × column. The weight is the default of the
// parameter weight.<column>, or of weight.<column>_2 in a sum's second term on the column.
func Weight[T float64 | int64](column pipeline.Column[T], weight float64) Term {
	return Term{column: column, weight: weightParam("weight."+column.Name(), column, weight), fallback: math.NaN()}
}

func weightParam(name string, column pipeline.Key, weight float64) experiment.Param[float64] {
	return experiment.Float(name, weight).About("weight of " + column.Name() + " in the score")
}

// withOwnWeights returns a copy of terms in which no two weights have one name.
func withOwnWeights(terms []Term) []Term {
	terms = slices.Clone(terms)
	for i, t := range terms {
		name := t.weight.Name()
		named := func(other Term) bool { return other.weight.Name() == name }
		if !slices.ContainsFunc(terms[:i], named) {
			continue
		}
		for n := 2; slices.ContainsFunc(terms, named); n++ {
			name = fmt.Sprintf("%s_%d", t.weight.Name(), n)
		}
		terms[i].weight = weightParam(name, t.column, t.weight.Default().(float64))
	}
	return terms
}

// Or returns t with value standing in where the column is missing.
func (t Term) Or(value float64) Term {
	t.fallback = value
	return t
}

// Log returns t on ln(1+x), which keeps a runaway count from deciding the score.
func (t Term) Log() Term {
	t.log = true
	return t
}

// WeightedSum scores each candidate by the sum of the terms. Missing is not
// zero: a missing value makes the score NaN, which sorts last, unless its term
// has a fallback or a weight of 0. A term with no fallback is left out while its counter is
// being built, so that the others still decide the order.
func WeightedSum(terms ...Term) pipeline.Scorer {
	spec := pipeline.Spec{Name: "weighted_sum"}
	if len(terms) == 0 {
		spec.Err = errors.New("it has no terms")
	}
	terms = withOwnWeights(terms)
	for _, t := range terms {
		spec.Reads, spec.Params = append(spec.Reads, t.column), append(spec.Params, t.weight)
	}
	return pipeline.ScorerFunc(spec, func(_ context.Context, req *pipeline.Request, b *pipeline.Batch, scores []float64) error {
		clear(scores)
		var plain plainTerms
		anyBuilt := slices.ContainsFunc(terms, func(t Term) bool { return !b.Data(t.column).Unbuilt && t.weight.Get(req) != 0 })
		for i := range terms {
			t := &terms[i]
			switch weight := t.weight.Get(req); {
			case weight == 0:
			case t.isLeftOut(b, anyBuilt):
			case t.column.Type() == pipeline.TypeInt:
				t.addInts(scores, b.Data(t.column).Ints, weight)
			case t.log || !math.IsNaN(t.fallback):
				t.addTo(scores, b.Data(t.column).Floats, weight)
			default:
				plain.add(scores, b.Data(t.column).Floats, weight)
			}
		}
		plain.flush(scores)
		if row, ok := b.Followed(); ok {
			explainSum(req, b, terms, row, anyBuilt)
		}
		return nil
	})
}

// isLeftOut reports whether the sum does without t, because its counter is being built.
func (t *Term) isLeftOut(b *pipeline.Batch, anyBuilt bool) bool {
	return anyBuilt && b.Data(t.column).Unbuilt && math.IsNaN(t.fallback)
}

// explainSum gives the terms of one row's score, less those with no weight.
func explainSum(req *pipeline.Request, b *pipeline.Batch, terms []Term, row int, anyBuilt bool) {
	req.Explain(func() (e pipeline.Evidence) {
		for _, t := range terms {
			switch weight := t.weight.Get(req); {
			case weight == 0:
			case t.isLeftOut(b, anyBuilt):
				e.Notes = append(e.Notes, t.column.Name()+" is left out while its counter is being built.")
			default:
				e.Terms = append(e.Terms, t.explain(b.Data(t.column), row, weight))
			}
		}
		return e
	})
}

func (t *Term) explain(d *pipeline.Data, row int, weight float64) pipeline.Term {
	x, text := math.NaN(), valueText(d, row)
	switch {
	case d.IsMissing(row):
		if !math.IsNaN(t.fallback) {
			text = numberText(t.fallback) + " in place of missing"
		}
	case d.Type == pipeline.TypeInt:
		x = float64(d.Ints[row])
	default:
		x = d.Floats[row]
	}
	if t.log {
		text = "ln(1 + " + text + ")"
	}
	return pipeline.Term{Name: t.column.Name(), Basis: numberText(weight) + " × " + text, Value: weight * t.valueOf(x)}
}

func (t *Term) addTo(scores, values []float64, weight float64) {
	for i, x := range values {
		scores[i] += weight * t.valueOf(x)
	}
}

func (t *Term) addInts(scores []float64, values []int64, weight float64) {
	for i, n := range values {
		x := float64(n)
		if n == pipeline.MissingInt {
			x = math.NaN()
		}
		scores[i] += weight * t.valueOf(x)
	}
}

func (t *Term) valueOf(x float64) float64 {
	if math.IsNaN(x) {
		x = t.fallback
	}
	if t.log {
		return log1p(x)
	}
	return x
}

// smallLogs has ln(1+n) for the small counts, which most values of a counter are.
var smallLogs = func() (logs [1024]float64) {
	for n := range logs {
		logs[n] = math.Log1p(float64(n))
	}
	return logs
}()

func log1p(x float64) float64 {
	if n := uint(int(x)); n < uint(len(smallLogs)) && float64(n) == x {
		return smallLogs[n]
	}
	return math.Log1p(x)
}

// plainTerms adds columns to the scores four at a time, which halves the cost:
// it lies in loading and storing the scores, not in the arithmetic.
type plainTerms struct {
	columns [4][]float64
	weights [4]float64
	n       int
}

func (p *plainTerms) add(scores, values []float64, weight float64) {
	p.columns[p.n], p.weights[p.n] = values, weight
	if p.n++; p.n < len(p.columns) {
		return
	}
	n := len(scores)
	a, b, c, d := p.columns[0][:n], p.columns[1][:n], p.columns[2][:n], p.columns[3][:n]
	wa, wb, wc, wd := p.weights[0], p.weights[1], p.weights[2], p.weights[3]
	for i := range scores {
		scores[i] += wa*a[i] + wb*b[i] + wc*c[i] + wd*d[i]
	}
	p.n = 0
}

func (p *plainTerms) flush(scores []float64) {
	for j, values := range p.columns[:p.n] {
		for i, x := range values {
			scores[i] += p.weights[j] * x
		}
	}
}
