package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/internal/duration"
)

// A Param is a setting that may differ from one request to the next. Package
// experiment makes them.
//
// A parameter belongs to the stage that declares it. If an earlier stage has another
// of the same name, the later one takes its stage's name: keep.limit becomes
// keep_2.limit, and weight.likes becomes weighted_sum_2.weight.likes. The stage itself
// still reads it by the declared name. Stages share a parameter when they list one
// declaration, which a method SameAs(Param) bool tells. Without that method, parameters
// of one name are the same.
type Param interface {
	Name() string
	// Default returns the value that holds unless something overrides it.
	Default() any
	// Description says what it sets, and Range what values it takes.
	Description() string
	Range() string
	// Convert turns an override, as a program or a config file gives it,
	// into the parameter's own type, and checks it.
	Convert(value any) (any, error)
}

// Params holds values of parameters by name.
type Params map[string]any

// A ParamError is a value that a parameter refused, or a name that none has.
type ParamError struct {
	Param string
	Err   error
}

// Error implements error.
func (e *ParamError) Error() string { return fmt.Sprintf("parameter %s: %v", e.Param, e.Err) }

// Unwrap returns the cause.
func (e *ParamError) Unwrap() error { return e.Err }

// Params returns the parameters that the stages declared, by name.
func (p *Pipeline) Params() []Param {
	all := make([]Param, 0, len(p.params))
	for _, name := range slices.Sorted(maps.Keys(p.params)) {
		all = append(all, p.params[name])
	}
	return all
}

// Setting returns a parameter's value in a request that does not override it.
func (p *Pipeline) Setting(name string) any { return p.settings[name] }

// Check returns a [*ParamError] if a request could not have these overrides.
func (p *Pipeline) Check(overrides Params) error {
	_, err := p.resolve(overrides)
	return err
}

// settle fixes the values that hold in every request that overrides nothing.
// Defaults are checked too, as a store may allow less than they ask for.
func (p *Pipeline) settle(settings Params) (err error) {
	all := Params{}
	for name, param := range p.params {
		all[name] = param.Default()
	}
	maps.Copy(all, settings)
	p.settings, err = p.resolve(all)
	if bad, ok := errors.AsType[*ParamError](err); ok {
		if _, set := settings[bad.Param]; !set {
			owner := p.params[bad.Param].owner
			return &BuildError{owner.index, owner.name, err}
		}
	}
	return err
}

// resolve lays overrides over the pipeline's settings.
func (p *Pipeline) resolve(overrides Params) (Params, error) {
	if len(overrides) == 0 {
		return p.settings, nil
	}
	resolved := make(Params, len(p.params))
	maps.Copy(resolved, p.settings)
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		param, ok := p.params[name]
		if !ok {
			return nil, &ParamError{name, fmt.Errorf("no stage has it; %s", p.paramsLike(name))}
		}
		value, err := param.Convert(overrides[name])
		if err != nil {
			return nil, &ParamError{name, err}
		}
		resolved[name] = value
	}
	return resolved, nil
}

// paramsLike lists the parameters that share name's first word, or else those words.
func (p *Pipeline) paramsLike(name string) string {
	group, _, _ := strings.Cut(name, ".")
	groups := map[string][]string{}
	for known := range p.params {
		first, _, _ := strings.Cut(known, ".")
		groups[first] = append(groups[first], known)
	}
	if like := groups[group]; like != nil {
		return "there are " + listOf(slices.Values(like))
	}
	return "names begin with " + listOf(maps.Keys(groups))
}

// ownParams returns the two parameters that the engine gives every stage.
func (s *step) ownParams() []Param {
	return []Param{
		stepParam{s.enabledParam, "whether the stage runs; if not, what it writes is missing", true},
		stepParam{s.timeoutParam, "how long the stage may take; 0 is no limit", s.timeout},
	}
}

type stepParam struct {
	name, about string
	initial     any // a bool or a time.Duration
}

func (p stepParam) Name() string        { return p.name }
func (p stepParam) Default() any        { return p.initial }
func (p stepParam) Description() string { return p.about }

func (p stepParam) Range() string {
	if _, isSwitch := p.initial.(bool); isSwitch {
		return "true or false"
	}
	return "duration"
}

func (p stepParam) Convert(value any) (any, error) {
	if _, isSwitch := p.initial.(bool); isSwitch {
		if _, ok := value.(bool); !ok {
			return nil, fmt.Errorf("%#v is not true or false", value)
		}
		return value, nil
	}
	if d, ok := value.(time.Duration); ok && d >= 0 {
		return d, nil
	}
	return duration.Parse(fmt.Sprint(value))
}
