package message

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/winnowfeed/winnow/internal/attr"
)

// A Value is a part of a decoded request that knows where it stands, so that an
// error can say "events[3].time". Its methods read null or an absent field as
// unset. On a mismatch they return a zero and keep the request's first fault.
type Value struct {
	raw    any
	parent *Value // nil for the body
	key    string
	index  int // -1 for a field
	fault  *error
}

func (v Value) path() string {
	switch {
	case v.parent == nil:
		return "the body"
	case v.index >= 0:
		return fmt.Sprintf("%s[%d]", v.parent.path(), v.index)
	case v.parent.parent == nil:
		return v.key
	}
	return fmt.Sprintf("%s.%.64s", v.parent.path(), v.key)
}

func (v Value) fail(format string, args ...any) {
	if *v.fault == nil {
		*v.fault = invalid("%s %s", v.path(), fmt.Sprintf(format, args...))
	}
}

// mismatch records that v, unless it is unset, is not what was wanted.
func (v Value) mismatch(want string) {
	var got string
	switch raw := v.raw.(type) {
	case nil:
		return
	case string:
		got = "a string"
	case json.Number:
		got = fmt.Sprintf("the number %.32s", raw)
	case bool:
		got = "a boolean"
	case []any:
		got = "an array"
	default:
		got = "an object"
	}
	v.fail("must be %s, not %s", want, got)
}

// Text reads a string.
func (v Value) Text() string {
	s, ok := v.raw.(string)
	if !ok {
		v.mismatch("a string")
	}
	return s
}

// ID takes an integer as its exact text, however long.
func (v Value) ID() string {
	if n, ok := v.raw.(json.Number); ok && !strings.ContainsAny(string(n), ".eE") {
		return string(n)
	}
	s, ok := v.raw.(string)
	if !ok {
		v.mismatch("a string or an integer")
	}
	return s
}

// Float reads a number, or nil if it is unset.
func (v Value) Float() *float64 {
	n, ok := v.raw.(json.Number)
	if !ok {
		v.mismatch("a number")
		return nil
	}
	f, err := n.Float64()
	if err != nil {
		v.fail("is out of range")
	}
	return &f
}

// Int32 reads a whole number.
func (v Value) Int32() int32 {
	switch f := v.Float(); {
	case f == nil:
	case *f != math.Trunc(*f):
		v.mismatch("an integer")
	case math.Abs(*f) > math.MaxInt32:
		v.fail("is out of range")
	default:
		return int32(*f)
	}
	return 0
}

// Time reads RFC 3339, or epoch seconds or milliseconds.
func (v Value) Time() *timestamppb.Timestamp {
	var text string
	switch raw := v.raw.(type) {
	case string:
		text = raw
	case json.Number:
		text = string(raw)
	default:
		v.mismatch("a string or a number")
		return nil
	}
	t, err := parseTime(text)
	if err != nil {
		v.fail("is %.40q, not a time: use RFC 3339, epoch seconds or milliseconds, or 2006-01-02 15:04:05", text)
	}
	return timestamppb.New(t)
}

// Texts reads an object of strings. It takes numbers and booleans as their text, and
// leaves out nulls.
func (v Value) Texts() map[string]string { return v.fields(Value.scalar) }

// Attributes is [Value.Texts] for an item or a user, where an array is a list or a vector.
func (v Value) Attributes() map[string]string {
	return v.fields(func(field Value) string {
		if _, ok := field.raw.([]any); ok {
			return attr.List(List(field, maxValues, Value.scalar))
		}
		return field.scalar()
	})
}

func (v Value) fields(read func(Value) string) map[string]string {
	if v.raw == nil {
		return nil
	}
	o := v.Object()
	texts := make(map[string]string, len(o.Fields))
	for key, field := range o.Fields {
		if field != nil {
			texts[key] = read(o.Get(key))
		}
	}
	return texts
}

// scalar returns the text of a string, a number or a boolean.
func (v Value) scalar() string {
	switch raw := v.raw.(type) {
	case string:
		return raw
	case json.Number:
		return string(raw)
	case bool:
		return strconv.FormatBool(raw)
	}
	v.mismatch("a string, a number or a boolean")
	return ""
}

// List reads an array. One over the limit is refused before anything is built from it.
func List[T any](v Value, limit int, read func(Value) T) []T {
	raw, ok := v.raw.([]any)
	if !ok {
		v.mismatch("an array")
	}
	if len(raw) > limit {
		v.fail("is over the limit of %d entries", limit)
	}
	var out []T
	for i := 0; i < len(raw) && *v.fault == nil; i++ {
		out = append(out, read(Value{raw: raw[i], parent: &v, index: i, fault: v.fault}))
	}
	return out
}

// An Object is a value that holds fields.
type Object struct {
	self   *Value
	Fields map[string]any
}

// Object reads an object.
func (v Value) Object() Object {
	fields, ok := v.raw.(map[string]any)
	if !ok {
		v.mismatch("an object")
	}
	return Object{&v, fields}
}

// Allow refuses any field but those named.
func (o Object) Allow(names ...string) Object {
	for key := range o.Fields {
		if !slices.Contains(names, key) {
			o.self.fail("has the unknown field %.64q; it may have %s", key, strings.Join(names, ", "))
			break
		}
	}
	return o
}

// Get returns a field, which is unset if there is none.
func (o Object) Get(key string) Value {
	return Value{raw: o.Fields[key], parent: o.self, key: key, index: -1, fault: o.self.fault}
}

// Err returns the first fault met anywhere in the request.
func (o Object) Err() error { return *o.self.fault }
