package files

import (
	"slices"
	"strconv"

	"github.com/winnowfeed/winnow/internal/table"
)

// markedColumns finds the undeclared attributes that hold only numbers, some written like 2,5 or
// 1,234.5. Such a value may as well be a list or a code, so it is stored as text, and the user is told.
type markedColumns struct {
	marked, ruledOut map[string]bool
}

func newMarkedColumns(declared []declaration) *markedColumns {
	m := &markedColumns{marked: map[string]bool{}, ruledOut: map[string]bool{}}
	for _, d := range declared {
		m.ruledOut[d.Name] = true
	}
	return m
}

func (m *markedColumns) note(attributes map[string]string) {
	for name, text := range attributes {
		if m.ruledOut[name] {
			continue
		}
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			continue
		}
		if table.HasMarks(text) {
			m.marked[name] = true
		} else {
			m.ruledOut[name] = true
		}
	}
}

func (m *markedColumns) names() (names []string) {
	for name := range m.marked {
		if !m.ruledOut[name] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
