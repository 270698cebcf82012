package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// An ownedParam is a parameter under the name that it has in one pipeline.
type ownedParam struct {
	Param
	name   string
	owner  *step   // the first stage that listed it
	shares []Param // as later stages listed it, perhaps with narrower bounds

	fixedBy *step // the mandatory stage that depends on it, or nil
	fixedAt any   // the one value that it then takes
}

func (p *ownedParam) Name() string { return p.name }

func (p *ownedParam) Range() string {
	if p.fixedBy != nil {
		return "fixed by mandatory " + p.fixedBy.name
	}
	return p.Param.Range()
}

// Convert accepts only a value that suits every stage that reads the parameter.
func (p *ownedParam) Convert(value any) (any, error) {
	for _, share := range p.shares {
		if _, err := share.Convert(value); err != nil {
			return nil, err
		}
	}
	converted, err := p.Param.Convert(value)
	if err == nil && p.fixedBy != nil && !reflect.DeepEqual(converted, p.fixedAt) {
		return nil, fmt.Errorf("it stays at %v, because the stage %s is mandatory and depends on it", p.fixedAt, p.fixedBy.name)
	}
	return converted, err
}

// sameParam reports whether two parameters come from one declaration.
func sameParam(a, b Param) bool {
	type identified interface{ SameAs(other Param) bool }
	first, aKnows := a.(identified)
	_, bKnows := b.(identified)
	return a.Name() == b.Name() && (!aKnows || !bKnows || first.SameAs(b))
}

// declareParams adds the parameters of s, whose spec this is, to the pipeline.
func (p *Pipeline) declareParams(s *step, spec Spec) error {
	params := append(s.ownParams(), spec.Params...)
	for i, param := range params {
		if param == nil {
			return errors.New("one of its Params is nil")
		}
		// A stage reads its parameters by name, so it could not tell such a pair apart.
		if slices.ContainsFunc(params[:i], func(other Param) bool { return other.Name() == param.Name() && !sameParam(other, param) }) {
			return &ParamError{param.Name(), errors.New("the stage declares it twice")}
		}
		owned := p.findParam(param)
		switch {
		case owned == nil:
			owned = &ownedParam{Param: param, name: p.freeParamName(param.Name(), spec.Name, s.name), owner: s}
			p.params[owned.name] = owned
		case owned.Default() != param.Default():
			return &ParamError{param.Name(), fmt.Errorf("its default is %v here and %v in stage %s", param.Default(), owned.Default(), owned.owner.name)}
		default:
			owned.shares = append(owned.shares, param)
		}
		s.params = append(s.params, owned)
		if owned.name == param.Name() {
			continue
		}
		if _, isEngines := param.(stepParam); isEngines {
			return &ParamError{param.Name(), fmt.Errorf("stage %s already has it; give this stage another name", p.params[param.Name()].owner.name)}
		}
		s.renamed = append(s.renamed, owned)
	}
	return nil
}

// findParam returns the pipeline's parameter that has the same declaration, or nil.
func (p *Pipeline) findParam(param Param) *ownedParam {
	if owned := p.params[param.Name()]; owned != nil && sameParam(owned.Param, param) {
		return owned
	}
	for _, s := range p.steps {
		if i := slices.IndexFunc(s.renamed, func(owned *ownedParam) bool { return sameParam(owned.Param, param) }); i >= 0 {
			return s.renamed[i]
		}
	}
	return nil
}

// freeParamName returns declared if no parameter has that name, and otherwise a name
// that begins with the stage's. specName is what the stage calls itself.
func (p *Pipeline) freeParamName(declared, specName, stageName string) string {
	if p.params[declared] == nil {
		return declared
	}
	base := stageName + "." + strings.TrimPrefix(declared, specName+".")
	name := base
	for n := 2; p.params[name] != nil; n++ {
		name = fmt.Sprintf("%s_%d", base, n)
	}
	return name
}

// paramsIn returns a request's parameters as the stage reads them, with each of its
// own under the name that it declared.
func (s *step) paramsIn(all Params) Params {
	if len(s.renamed) == 0 {
		return all
	}
	own := maps.Clone(all)
	for _, param := range s.renamed {
		own[param.Param.Name()] = all[param.name]
	}
	return own
}
