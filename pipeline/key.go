package pipeline

import (
	"fmt"
	"reflect"
)

// A Key names something that stages pass to each other: a [Column] or a [Value].
// Keys with the same name are the same key, and must agree on their type.
type Key interface {
	Name() string
	Type() Type
}

type key struct {
	name string
	typ  Type
}

// KeyOf returns the key of a column whose type is known only at run time.
// [Batch.Data] reaches it.
func KeyOf(name string, typ Type) Key { return key{name, typ} }

// Name returns the key's name.
func (k key) Name() string { return k.name }

// Type returns the type of what the key names.
func (k key) Type() Type { return k.typ }

// A Column is the key of one value for each candidate.
type Column[T any] struct {
	key
	slice func(*Data) []T
}

// Float returns the key of a column of numbers. Missing is NaN.
func Float(name string) Column[float64] {
	return Column[float64]{key{name, TypeFloat}, func(d *Data) []float64 { return d.Floats }}
}

// Int returns the key of a column of integers. Missing is [MissingInt].
func Int(name string) Column[int64] {
	return Column[int64]{key{name, TypeInt}, func(d *Data) []int64 { return d.Ints }}
}

// Label returns the key of a column of text. Missing is "".
func Label(name string) Column[string] {
	return Column[string]{key{name, TypeLabel}, func(d *Data) []string { return d.Labels }}
}

// List returns the key of a column of id lists. Missing is nil.
func List(name string) Column[[]ID] {
	return Column[[]ID]{key{name, TypeList}, func(d *Data) [][]ID { return d.Lists }}
}

// Vector returns the key of a column of embeddings. Missing is nil.
func Vector(name string) Column[[]float32] {
	return Column[[]float32]{key{name, TypeVector}, func(d *Data) [][]float32 { return d.Vectors }}
}

// SourceScore returns the key of the scores that the named source gave. The
// score of a candidate that it did not offer is missing.
func SourceScore(source string) Column[float64] { return Float("source." + source) }

// In returns the column's values, one for each row of b. A column in the stage's
// Writes is the stage's to fill: it starts out missing, or as a copy if it is in
// Reads too. Any other must not be changed. In panics if it is in neither.
func (c Column[T]) In(b *Batch) []T { return c.slice(b.columns[b.step.mustFind(c.key)]) }

// A Value is the key of one value for the whole request, such as the user's
// language. A loader or an excluder sets it, and later stages get it.
type Value[T any] struct {
	key
	resource any
}

// NewValue returns the key of a value.
func NewValue[T any](name string) Value[T] { return Value[T]{key: key{name, typeValue}} }

// Of returns the key of a value that is valid only for resource, as a transaction is
// for its database. [New] refuses a stage that reads it unless the stage that writes
// it names the same resource.
func (v Value[T]) Of(resource any) Value[T] {
	v.resource = resource
	return v
}

// Get returns the value, or false if nothing set it, as when its loader was
// optional and failed. It panics unless the stage declared the key.
func (v Value[T]) Get(req *Request) (value T, ok bool) {
	held := req.task.values[req.task.step.mustFind(v.key)]
	if held == nil {
		return value, false
	}
	return held.(T), true
}

// Set sets the value. It panics unless the key is in the stage's Writes.
func (v Value[T]) Set(req *Request, value T) {
	i := req.task.step.mustFind(v.key)
	if !req.task.step.uses[i].writes {
		panic(fmt.Sprintf("%q is not in the stage's Writes", v.name))
	}
	req.task.values[i] = value
}

// valueTraits are what the writer and the readers of a [Value] must agree on.
type valueTraits struct {
	goType   reflect.Type
	resource any
}

func (v Value[T]) traits() valueTraits { return valueTraits{reflect.TypeFor[T](), v.resource} }

// traitsOf returns the zero traits for a key that is not a [Value].
func traitsOf(k Key) valueTraits {
	if v, ok := k.(interface{ traits() valueTraits }); ok {
		return v.traits()
	}
	return valueTraits{}
}

// identical is ==, except that it compares functions, maps and slices by address,
// where == would panic.
func identical(a, b reflect.Value) bool {
	if !a.IsValid() || !b.IsValid() {
		return a.IsValid() == b.IsValid()
	}
	if a.Type() != b.Type() {
		return false
	}
	switch a.Kind() {
	case reflect.Func, reflect.Map, reflect.Slice:
		return a.Pointer() == b.Pointer()
	case reflect.Interface:
		return identical(a.Elem(), b.Elem())
	case reflect.Struct:
		for i := range a.NumField() {
			if !identical(a.Field(i), b.Field(i)) {
				return false
			}
		}
		return true
	default:
		return !a.Comparable() || a.Equal(b)
	}
}
