package pipeline

import (
	"errors"
	"fmt"
	"slices"
)

// A repeatLicence lets a source offer what one excluder names, because a later stage limits how
// often that happens. See [Spec.LimitsRepeatsOf].
type repeatLicence struct{ excluder, limiter *step }

// licenseRepeats records that limiter answers for the repeats of the named source.
func (p *Pipeline) licenseRepeats(limiter *step, source string) error {
	from := slices.IndexFunc(p.sources, func(s *step) bool { return s.name == source })
	past := slices.IndexFunc(limiter.after, func(s *step) bool { return s.kind == KindExcluder })
	switch {
	case from < 0:
		return fmt.Errorf("it lets the source %q repeat, but no earlier source has that name", source)
	case past < 0:
		return errors.New("it lets a source repeat, but reads the value of no excluder")
	case limiter.optional || len(limiter.conditions) > 0:
		return fmt.Errorf("it lets %s repeat, so it cannot be optional or have a condition: nothing would limit the repeats when it is skipped", source)
	}
	p.sources[from].licences = append(p.sources[from].licences, repeatLicence{limiter.after[past], limiter})
	return nil
}

// liftedExcluder returns the excluder that does not apply to a source in this request, or nil.
func (r *run) liftedExcluder(source *step) *step {
	for _, licence := range source.licences {
		if enabled, _ := r.req.Params[licence.limiter.enabledParam].(bool); enabled {
			return licence.excluder
		}
	}
	return nil
}
