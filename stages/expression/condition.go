package expression

import (
	"fmt"

	"github.com/expr-lang/expr/ast"

	"github.com/winnowfeed/winnow/pipeline"
)

// Condition makes a condition for [pipeline.When] of a formula that is true or false:
//
//	request.country in ['IN', 'NP'] and len(request.seeds) == 0
//
// The formula may use the request, parameters and now, but no column and no score. A stage
// must be either on or off, so here a test of a missing value is not itself missing. Such a
// value equals nothing: != and "not in" are true of it, and every other test is false.
func Condition(formula string, declared ...Declaration) pipeline.Condition {
	p := compile(compiler{declared: declared, perRequest: true}, "when", formula, condition)
	if p.spec.Err != nil {
		return pipeline.Condition{Err: fmt.Errorf("its condition: %w", p.spec.Err)}
	}
	return pipeline.Condition{Params: p.spec.Params, Holds: func(req *pipeline.Request) (holds bool) {
		p.runRows(req, nil, 1, func(values []float64) { holds = values[0] == 1 })
		return holds
	}}
}

// decided gives the test at node a result for when an operand is missing.
func decided(node ast.Node, test vector[float64]) vector[float64] {
	binary, ok := node.(*ast.BinaryNode)
	return coalesce(test, constant(truth(ok && binary.Operator == "!=")))
}
