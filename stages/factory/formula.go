package factory

import (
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

// buildFormula gives a formula the columns so far, its own parameters, and those of
// earlier formulas for which it has no default of its own.
func buildFormula[S pipeline.Stage](env Env, a formulaArgs, build func(string, ...expression.Declaration) S) (pipeline.Stage, error) {
	own := slices.Sorted(maps.Keys(a.Params))
	for _, name := range own {
		param, err := formulaParam(name, a.Params[name])
		if err != nil {
			return nil, fmt.Errorf("parameter %s: %w", name, err)
		}
		env.params[name] = param
	}
	var declared []expression.Declaration
	for column := range env.columns {
		declared = append(declared, env.Column(column))
	}
	for _, param := range env.params {
		declared = append(declared, param)
	}
	stage := build(a.Expr, declared...)
	spec := stage.Spec()
	for _, name := range own {
		if spec.Err == nil && !slices.ContainsFunc(spec.Params, func(p pipeline.Param) bool { return p.Name() == name }) {
			return nil, fmt.Errorf("parameter %s would be ignored: the formula has no params.%[1]s", name)
		}
	}
	return stage, nil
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

func newCompute(env Env, a struct {
	Into, Expr string
	Params     map[string]any
},
) (pipeline.Stage, error) {
	if a.Into == "" {
		return nil, errors.New("compute needs into, the column to fill")
	}
	return buildFormula(env, formulaArgs{a.Expr, a.Params}, func(formula string, declared ...expression.Declaration) pipeline.Hydrator {
		return expression.Column(pipeline.Float(a.Into), formula, declared...)
	})
}
