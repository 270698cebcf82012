package factory

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// A Registry holds the kinds of stage and rule that a config may name. It is safe for
// concurrent use.
type Registry struct {
	stages map[string]func(Env, Node) (pipeline.Stage, error)
	rules  map[string]func(Env, Node) (stages.Rule, error)
}

// A Kind is an entry for a [Registry]. [Stage] and [Rule] make them.
type Kind struct{ addTo func(*Registry) }

// NewRegistry returns a registry of the built-in kinds and those given. A kind replaces
// any earlier one of the same name, built in or not.
func NewRegistry(kinds ...Kind) *Registry {
	r := &Registry{
		stages: map[string]func(Env, Node) (pipeline.Stage, error){},
		rules:  map[string]func(Env, Node) (stages.Rule, error){},
	}
	for _, kind := range slices.Concat(builtInStages(), builtInRules(), kinds) {
		kind.addTo(r)
	}
	return r
}

// Stage lets a config use `stage: kind`. The stage's other keys are decoded into
// the struct A, by its yaml tags or else its field names in lower case; a key
// that A lacks is an error.
func Stage[A any](kind string, build func(env Env, args A) (pipeline.Stage, error)) Kind {
	construct := func(env Env, node Node) (pipeline.Stage, error) {
		var args A
		if _, bare := node.Scalar(); !bare {
			if err := node.Decode(&commonArgs{}, &args); err != nil {
				return nil, err
			}
		}
		stage, err := build(env, args)
		if err == nil && stage == nil {
			err = fmt.Errorf("the constructor of %s returned no stage", kind)
		}
		return stage, err
	}
	return Kind{func(r *Registry) { r.stages[kind] = construct }}
}

// Rule lets a config use `rule: kind` among the rules of an arrange stage. The rule's
// other keys are decoded into A, as for [Stage].
func Rule[A any](kind string, build func(env Env, args A) (stages.Rule, error)) Kind {
	construct := func(env Env, node Node) (stages.Rule, error) {
		var args A
		if err := node.Decode(&commonRuleArgs{}, &args); err != nil {
			return stages.Rule{}, err
		}
		return build(env, args)
	}
	return Kind{func(r *Registry) { r.rules[kind] = construct }}
}

// commonArgs are the keys that every stage has.
type commonArgs struct {
	Stage string
	Name  string
	When  Node
	// These are nil unless written, so that what the stage's constructor chose stands.
	Optional  *bool
	Mandatory *bool
	Timeout   *time.Duration
}

// commonArgsOf reads a stage that is written as a mapping, or as its kind alone.
func commonArgsOf(node Node) (common commonArgs, err error) {
	if kind, bare := node.Scalar(); bare {
		return commonArgs{Stage: kind}, nil
	}
	err = node.DecodeKnown(&common)
	return common, err
}

// buildStage calls the constructor of a stage, and applies the keys that every stage has.
func (r *Registry) buildStage(env Env, node Node) (_ pipeline.Stage, err error) {
	// Feeds are rebuilt while a service runs, and a bad config must not end the process.
	defer pipeline.Recover(&err)
	common, err := commonArgsOf(node)
	if err != nil {
		return nil, err
	}
	build, ok := r.stages[common.Stage]
	if !ok {
		known := namesOf(r.stages)
		if common.Stage == "" {
			return nil, node.Errorf("the key stage is missing; the stages are %s", known)
		}
		return nil, node.Key("stage").Errorf("unknown stage %q; the stages are %s", common.Stage, known)
	}
	stage, err := build(env, node)
	if err != nil {
		return nil, err
	}
	if common.Name != "" {
		if source, ok := stage.(stages.Source); ok {
			stage = source.As(common.Name) // so that its limit is renamed too
		}
		stage = pipeline.Named(common.Name, stage)
	}
	if common.When.Exists() {
		condition, err := buildCondition(env, common.When)
		if err != nil {
			return nil, common.When.Errorf("%w", err)
		}
		stage = pipeline.When(condition, stage)
	}
	if common.Mandatory != nil && *common.Mandatory {
		stage = pipeline.Mandatory(stage)
	} else if common.Mandatory != nil {
		stage = pipeline.Switchable(stage)
	}
	if common.Timeout != nil {
		stage = pipeline.Within(stage, *common.Timeout)
	}
	switch {
	case common.Optional == nil:
		return stage, nil
	case *common.Optional:
		return pipeline.Optional(stage, 0), nil
	}
	return pipeline.Required(stage), nil
}

// commonRuleArgs are the keys that every rule has.
type commonRuleArgs struct{ Rule string }

func (r *Registry) buildRule(env Env, node Node) (stages.Rule, error) {
	var common commonRuleArgs
	if err := node.DecodeKnown(&common); err != nil {
		return stages.Rule{}, err
	}
	build, ok := r.rules[common.Rule]
	if !ok {
		return stages.Rule{}, node.Key("rule").Errorf("unknown rule %q; the rules are %s", common.Rule, namesOf(r.rules))
	}
	return build(env, node)
}

func namesOf[T any](kinds map[string]T) string {
	return strings.Join(slices.Sorted(maps.Keys(kinds)), ", ")
}
