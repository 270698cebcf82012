package pipeline

import (
	"errors"
	"slices"
)

// A Condition decides, for each request, whether a stage runs. Write one in Go, or
// make one of a formula with package stages/expression.
type Condition struct {
	// Holds is called at most once for each request and stage, just before the stage would
	// first start. It may read the request's fields and the parameters in Params, but no
	// [Value]. It must not block, since no timeout can interrupt it.
	Holds func(req *Request) bool
	// Params are the parameters that Holds reads.
	Params []Param
	// Err is a mistake in how the condition was made, for [New] to report.
	Err error
}

// When runs stage only in the requests for which condition holds. In the others the stage
// is off, just as if its parameter NAME.enabled were false: what it would have written is
// missing, and the page is not degraded. A stage with several conditions needs them all.
func When(condition Condition, stage Stage) Stage {
	w := wrap(stage)
	w.conditions = append(slices.Clip(w.conditions), condition)
	return w
}

// specWithConditions returns the stage's spec, with the parameters and mistakes of its
// conditions added.
func (w wrapped) specWithConditions() Spec {
	spec := w.Spec()
	for _, c := range w.conditions {
		spec.Params = slices.Concat(spec.Params, c.Params)
		if c.Err != nil {
			spec.Err = errors.Join(spec.Err, c.Err)
		} else if c.Holds == nil {
			spec.Err = errors.Join(spec.Err, errors.New("its condition has no function Holds"))
		}
	}
	return spec
}

// isOn reports whether the step runs in a request. When a short page makes the step
// start again, earlier is its last call, and the first decision stands.
func (s *step) isOn(req *Request, earlier *task) bool {
	if earlier != nil {
		return !earlier.span.Off
	}
	if enabled, _ := req.Params[s.enabledParam].(bool); !enabled {
		return false
	}
	for _, c := range s.conditions {
		if !c.Holds(req) {
			return false
		}
	}
	return true
}
