package pipeline

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
)

// Fields holds an item's values of the columns that [Config.Fields] names. The items of
// a page share one copy of those columns, so nothing is allocated for an item. The zero
// Fields is empty.
type Fields struct {
	columns *[]Data
	row     int
}

// Len returns the number of fields, missing ones included.
func (f Fields) Len() int {
	if f.columns == nil {
		return 0
	}
	return len(*f.columns)
}

// Get returns a field as [Data.Value] does, and nil if there is none of that name.
func (f Fields) Get(name string) any {
	for i := range f.Len() {
		if column := &(*f.columns)[i]; column.Name == name {
			return column.Value(f.row)
		}
	}
	return nil
}

// All yields each field's name and its [Data.Value], in the order of [Config.Fields].
func (f Fields) All() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for i := range f.Len() {
			if column := &(*f.columns)[i]; !yield(column.Name, column.Value(f.row)) {
				return
			}
		}
	}
}

// MarshalJSON writes the fields as an object, with null for a missing value.
func (f Fields) MarshalJSON() ([]byte, error) { return json.Marshal(maps.Collect(f.All())) }

// Value returns one row in a form that JSON can hold: a float64, an int64, a string, a
// []string for a list or a []float32 for a vector. It is nil if the value is missing or
// not finite. A vector may be shared with a cache, and must not be changed.
func (d *Data) Value(row int) any {
	switch {
	case d.Type == TypeFloat && !notFinite(d.Floats[row]):
		return d.Floats[row]
	case d.Type == TypeInt && d.Ints[row] != MissingInt:
		return d.Ints[row]
	case d.Type == TypeLabel && d.Labels[row] != "":
		return d.Labels[row]
	case d.Type == TypeList && d.Lists[row] != nil:
		return d.ListText(row)
	case d.Type == TypeVector && d.Vectors[row] != nil && !slices.ContainsFunc(d.Vectors[row], notFinite):
		return d.Vectors[row]
	}
	return nil
}

func notFinite[T float32 | float64](x T) bool {
	return math.IsNaN(float64(x)) || math.IsInf(float64(x), 0)
}

// Fields returns the keys of the columns that [Config.Fields] named.
func (p *Pipeline) Fields() []Key {
	keys := make([]Key, len(p.fields))
	for i, field := range p.fields {
		keys[i] = field.key
	}
	return keys
}

// A FieldError is a name in [Config.Fields] that cannot be a field.
type FieldError struct {
	Index int // in the list of fields, from 0
	Field string
	Err   error
}

// Error implements error.
func (e *FieldError) Error() string { return fmt.Sprintf("field %q: %v", e.Field, e.Err) }

// Unwrap returns the cause.
func (e *FieldError) Unwrap() error { return e.Err }

// findFields looks up the column of each name, once every stage has been added.
func (p *Pipeline) findFields(names []string) error {
	columns := maps.Clone(p.slots)
	maps.DeleteFunc(columns, func(_ string, sl *slot) bool { return sl.typ == typeValue })
	for i, name := range names {
		column, ok := columns[name]
		if !ok {
			return &FieldError{i, name, fmt.Errorf("no stage writes that column; they write %s", listOf(maps.Keys(columns)))}
		}
		if !slices.Contains(p.fields, column) {
			p.fields = append(p.fields, column)
		}
	}
	return nil
}

// addFields copies the fields out of the table, whose memory serves the next request.
func (r *run) addFields(page *Page) {
	if len(r.fields) == 0 {
		return
	}
	rows := r.identity(len(page.Items))
	page.fields = make([]Data, len(r.fields))
	for i, field := range r.fields {
		page.fields[i] = Data{Name: field.name, Type: field.typ}
		page.fields[i].gather(r.table.get(field), rows)
	}
	for row := range page.Items {
		page.Items[row].Fields = Fields{&page.fields, row}
	}
}
