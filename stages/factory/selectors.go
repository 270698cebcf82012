package factory

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/stages"
)

type maxPerArgs struct {
	Column string
	Max    int
}

func newMaxPer(env Env, a maxPerArgs) (pipeline.Stage, error) {
	n := experiment.Int("max_per."+a.Column, a.Max).About("items in a page that may share one " + a.Column)
	if env.columns[a.Column] == pipeline.TypeInt {
		return stages.MaxPer(pipeline.Int(a.Column), n), nil
	}
	return stages.MaxPer(pipeline.Label(a.Column), n), env.groupable(a.Column)
}

// groupable explains a mistake that is easy to make: an attribute whose values are
// all digits, such as an author's id, is a float unless it is declared.
func (env Env) groupable(column string) error {
	if env.columns[column] == pipeline.TypeFloat {
		return fmt.Errorf("%q holds floats; to group by it, declare it as a label under features.attributes", column)
	}
	return nil
}

func newArrange(env Env, a struct{ Rules []Node }) (pipeline.Stage, error) {
	if len(a.Rules) == 0 {
		return nil, errors.New("arrange needs rules")
	}
	rules := make([]stages.Rule, len(a.Rules))
	for i, node := range a.Rules {
		var err error
		if rules[i], err = env.registry.buildRule(env, node); err != nil {
			return nil, node.Errorf("%w", err)
		}
	}
	return stages.Arrange(rules...), nil
}

// builtInRules returns the kinds of rule that every registry starts with.
func builtInRules() []Kind {
	return []Kind{
		Rule("space", newSpace),
		Rule("quota", func(_ Env, a quotaArgs) (stages.Rule, error) {
			return stages.Quota(a.Source, a.Min, valueOr(a.Max, 1)), nil
		}),
		Rule("pin", func(_ Env, a pinArgs) (stages.Rule, error) {
			return stages.Pin(a.Source, valueOr(a.Slot, 1)), nil
		}),
		Rule("slots", newSlots),
		Rule("mmr", func(_ Env, a mmrArgs) (stages.Rule, error) {
			return stages.MMR(pipeline.Vector(a.Column), valueOr(a.Lambda, 0.7)), nil
		}),
		Rule("by_pool", func(Env, noArgs) (stages.Rule, error) { return stages.ByPool(), nil }),
		Rule("explore", func(_ Env, a struct{ Rate *float64 }) (stages.Rule, error) {
			return stages.Explore(valueOr(a.Rate, 0.05)), nil
		}),
	}
}

type quotaArgs struct {
	Source string
	Min    float64
	Max    *float64
}

type pinArgs struct {
	Source string
	Slot   *int
}

type mmrArgs struct {
	Column string
	Lambda *float64
}

type spaceArgs struct {
	Column string
	Window *int
}

func newSpace(env Env, a spaceArgs) (stages.Rule, error) {
	window := valueOr(a.Window, 2)
	if env.columns[a.Column] == pipeline.TypeInt {
		return stages.Space(pipeline.Int(a.Column), window), nil
	}
	return stages.Space(pipeline.Label(a.Column), window), env.groupable(a.Column)
}

// valueOr returns what the config wrote, or fallback if it left the key out.
func valueOr[T any](written *T, fallback T) T { return *cmp.Or(written, &fallback) }
