package pipeline

import "fmt"

// CheckPlainRequests returns an error if a request with only a user would leave one of the
// stages with nothing to work on: see [Spec.Needs]. It passes over the stages that are off
// or have a condition, since the pipeline is meant to work without those.
func (p *Pipeline) CheckPlainRequests() error {
	for _, s := range p.steps {
		if needs := s.Spec().Needs; needs != "" && len(s.conditions) == 0 && p.Setting(s.enabledParam) == true {
			return fmt.Errorf("stage %s needs the request's %s", s.name, needs)
		}
	}
	return nil
}
