package manifest

import (
	"maps"
	"slices"
	"strings"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
)

// Kind returns the kind of an attribute, and false if the store has seen it in no
// spelling. Of several spellings, it takes the one that an [attr.Picker] would.
func (m *Manifest) Kind(entity, name string, declared attr.Declared) (attr.Kind, bool) {
	if _, ok := m.Numeric[entity][name]; ok {
		return m.kindOf(entity, name), true
	}
	spellings := m.Spellings(entity, declared)[declared.Canonical(name)]
	if len(spellings) == 0 {
		return attr.Empty, false
	}
	return m.kindOf(entity, spellings[len(spellings)-1]), true
}

// Spellings returns the names that the store has seen, in order, by canonical name.
// Only an earlier release recorded more than one for an attribute.
func (m *Manifest) Spellings(entity string, declared attr.Declared) map[string][]string {
	spellings := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(m.Numeric[entity])) {
		canonical := declared.Canonical(name)
		spellings[canonical] = append(spellings[canonical], name)
	}
	return spellings
}

// Overlooked reports whether an earlier release stored an attribute under a spelling that
// its counters passed over: they took only the name itself, and its lower case.
func (m *Manifest) Overlooked(entity, name string, declared attr.Declared) bool {
	return slices.ContainsFunc(m.Spellings(entity, declared)[declared.Canonical(name)], func(spelling string) bool {
		_, recent := m.Kinds[entity][spelling]
		return !recent && spelling != name && spelling != strings.ToLower(name)
	})
}

func (m *Manifest) kindOf(entity, spelling string) attr.Kind {
	if kind, ok := m.Kinds[entity][spelling]; ok {
		return kind
	}
	if m.Numeric[entity][spelling] {
		return attr.Numbers
	}
	return attr.Words
}

// A Sample sums up the values that one write gives to an attribute.
type Sample struct {
	// Name is the attribute's, as it was sent.
	Name string
	Kind attr.Kind
	// Key says that counters are keyed by the attribute, so that it is no quantity.
	Key bool
}

// Admit records samples, which are keyed by canonical name, and reports whether m
// changed.
func (m *Manifest) Admit(entity string, samples map[string]Sample, declared attr.Declared) (changed bool) {
	known := m.Spellings(entity, declared)
	for canonical, s := range samples {
		if len(known[canonical]) == 0 {
			m.setKind(entity, s.Name, s.Kind)
			changed = true
		}
		for _, spelling := range known[canonical] {
			before := m.kindOf(entity, spelling)
			after := before.Admit(s.Kind)
			if after == attr.Mixed && s.Key {
				after = attr.Words
			}
			if after != before {
				m.setKind(entity, spelling, after)
				changed = true
			}
		}
	}
	return changed
}

func (m *Manifest) setKind(entity, name string, kind attr.Kind) {
	put(&m.Numeric, entity, name, kind.Type() != pipeline.TypeLabel)
	put(&m.Kinds, entity, name, kind)
}

func put[V any](m *map[string]map[string]V, entity, name string, value V) {
	if *m == nil {
		*m = map[string]map[string]V{}
	}
	if (*m)[entity] == nil {
		(*m)[entity] = map[string]V{}
	}
	(*m)[entity][name] = value
}
