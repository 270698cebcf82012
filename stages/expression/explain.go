package expression

import (
	"fmt"
	"math"
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// A part is one of the terms that a formula adds up, or one of the tests that it joins with "and".
type part struct {
	node    ast.Node
	value   vector[float64]
	negated bool // it is subtracted
}

// appendParts divides a formula that has been compiled.
func (c *compiler) appendParts(parts []part, node ast.Node, negated bool) []part {
	switch n := node.(type) {
	case *ast.VariableDeclaratorNode:
		return c.appendParts(parts, n.Expr, negated)
	case *ast.BinaryNode:
		if slices.Contains([]string{"+", "-", "and", "&&"}, n.Operator) {
			parts = c.appendParts(parts, n.Left, negated)
			return c.appendParts(parts, n.Right, negated != (n.Operator == "-"))
		}
	}
	return append(parts, part{node, c.values[node], negated})
}

func (p part) valueAt(req *pipeline.Request, b *pipeline.Batch, row int) float64 {
	return p.value(&frame{req: req, batch: b}, make([]float64, row+1))[row]
}

// explainSum gives the terms of the followed item, if the batch has it. It must come before the
// stage's own work, which may overwrite a column that the formula reads.
func (p *program) explainSum(req *pipeline.Request, b *pipeline.Batch) {
	row, ok := b.Followed()
	if !ok {
		return
	}
	terms := make([]pipeline.Term, len(p.parts))
	for i, part := range p.parts {
		terms[i] = pipeline.Term{Name: part.node.String(), Value: part.valueAt(req, b, row)}
		if part.negated {
			terms[i].Name, terms[i].Value = fmt.Sprintf("-(%s)", part.node), 0-terms[i].Value
		}
	}
	req.Explain(func() pipeline.Evidence { return pipeline.Evidence{Terms: terms} })
	p.noteParams(req)
}

// explainRefusal names the tests that the followed item failed, if the filter has dropped it.
func (p *program) explainRefusal(req *pipeline.Request, b *pipeline.Batch, keep []bool) {
	row, ok := b.Followed()
	if !ok || keep[row] {
		return
	}
	for _, part := range p.parts {
		if value := part.valueAt(req, b, row); math.IsNaN(value) {
			req.Note("The test %s has a missing value.", part.node)
		} else if value == 0 {
			req.Note("The test %s is false.", part.node)
		}
	}
	p.noteParams(req)
}

func (p *program) noteParams(req *pipeline.Request) {
	noted := map[string]bool{}
	for _, param := range p.spec.Params {
		if name := param.Name(); !noted[name] {
			noted[name] = true
			req.Note("params.%s is %s.", name, experiment.Format(req.Params[name]))
		}
	}
}
