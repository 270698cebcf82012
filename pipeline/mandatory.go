package pipeline

import "slices"

// Mandatory puts stage out of the reach of experiments, flags and requests. Its parameters,
// among them its switch, its timeout and those of its conditions, keep the values that the
// pipeline was built with, and an override with any other value is refused. So do those of the
// stages whose results it depends on, since a filter is no use once its column is turned off.
func Mandatory(stage Stage) Stage {
	w := wrap(stage)
	w.mandatory = new(true)
	return w
}

// Switchable undoes [Mandatory], for a stage that is mandatory by its own [Spec].
func Switchable(stage Stage) Stage {
	w := wrap(stage)
	w.mandatory = new(false)
	return w
}

// isMandatory reports whether the stage, whose spec this is, was made mandatory.
func (w wrapped) isMandatory(spec Spec) bool {
	if w.mandatory != nil {
		return *w.mandatory
	}
	return spec.Mandatory
}

// fixMandatoryParams ties the parameters that mandatory stages depend on to their settings.
// It goes from the last stage to the first, since a stage depends only on earlier ones.
func (p *Pipeline) fixMandatoryParams() {
	neededBy := map[*step]*step{} // the mandatory stage that depends on each
	for i, s := range slices.Backward(p.steps) {
		if s.isFixed {
			neededBy[s] = s
		}
		mandatory := neededBy[s]
		if mandatory == nil {
			continue
		}
		for _, param := range s.params {
			param.fixedBy, param.fixedAt = mandatory, p.settings[param.name]
		}
		for _, earlier := range p.steps[:i] {
			if s.readsFrom(earlier) || s.readsScores && earlier.kind == KindScorer {
				neededBy[earlier] = mandatory
			}
		}
	}
}
