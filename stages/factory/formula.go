package factory

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/stages/expression"
)

type formulaArgs struct {
	Expr   string
	Params map[string]any
}

// buildFormula makes a stage of a formula.
func buildFormula[S pipeline.Stage](env Env, a formulaArgs, build func(string, ...expression.Declaration) S) (pipeline.Stage, error) {
	declared, err := a.declare(env)
	if err != nil {
		return nil, err
	}
	stage := build(a.Expr, declared...)
	if spec := stage.Spec(); spec.Err == nil {
		return stage, a.checkParamsAreUsed(spec.Params)
	}
	return stage, nil // The pipeline reports the formula's mistake, with the stage's name.
}

// buildCondition reads a stage's when key, which is a formula, or a mapping with expr and params.
func buildCondition(env Env, node Node) (pipeline.Condition, error) {
	var a formulaArgs
	if err := node.DecodeShort("expr", &a); err != nil {
		return pipeline.Condition{}, err
	}
	if a.Expr == "" {
		return pipeline.Condition{}, errors.New("when needs a formula, such as request.country == 'IN'")
	}
	declared, err := a.declare(env)
	if err != nil {
		return pipeline.Condition{}, err
	}
	condition := expression.Condition(a.Expr, declared...)
	return condition, cmp.Or(condition.Err, a.checkParamsAreUsed(condition.Params))
}

// declare returns what the formula may name: the columns so far, its own parameters, and
// those of earlier formulas for which it has no default of its own.
func (a formulaArgs) declare(env Env) ([]expression.Declaration, error) {
	for _, name := range slices.Sorted(maps.Keys(a.Params)) {
		param, err := formulaParam(name, a.Params[name])
		if err != nil {
			return nil, fmt.Errorf("parameter %s: %w", name, err)
		}
		env.params[name] = param
	}
	var declared []expression.Declaration
	for _, column := range env.Columns() {
		declared = append(declared, column)
	}
	for _, param := range env.params {
		declared = append(declared, param)
	}
	return declared, nil
}

// checkParamsAreUsed refuses a default for a parameter that the formula does not read.
func (a formulaArgs) checkParamsAreUsed(used []pipeline.Param) error {
	for _, name := range slices.Sorted(maps.Keys(a.Params)) {
		if !slices.ContainsFunc(used, func(p pipeline.Param) bool { return p.Name() == name }) {
			return fmt.Errorf("parameter %s would be ignored: the formula has no params.%[1]s", name)
		}
	}
	return nil
}

// formulaParam declares a parameter of the type of its default.
func formulaParam(name string, value any) (pipeline.Param, error) {
	switch v := value.(type) {
	case int:
		if v > 1<<53 || v < -1<<53 { // an id, which a float would round
			return experiment.Int(name, v), nil
		}
		return experiment.Float(name, float64(v)), nil
	case float64:
		return experiment.Float(name, v), nil
	case bool:
		return experiment.Bool(name, v), nil
	case string:
		if d, err := duration.Parse(v); err == nil && v != "0" {
			return experiment.Duration(name, d), nil
		}
		return experiment.Text(name, v), nil
	}
	return nil, errors.New("expected a number, a duration, text, true or false")
}

type computeArgs struct {
	Into, Expr string
	Params     map[string]any
}

func newCompute(env Env, a computeArgs) (pipeline.Stage, error) {
	if a.Into == "" {
		return nil, errors.New("compute needs into, the column to fill")
	}
	return buildFormula(env, formulaArgs{a.Expr, a.Params}, func(formula string, declared ...expression.Declaration) pipeline.Hydrator {
		return expression.Column(pipeline.Float(a.Into), formula, declared...)
	})
}
