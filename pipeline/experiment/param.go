// Package experiment holds the typed parameters that stages read, and runs A/B
// experiments on them.
//
// Declare a parameter with [Int], [Float], [Duration], [Bool] or [Text], and read it
// with [Param.Get]. [Load] or [Watch] reads a file of experiments, and [Apply] runs a
// feed under them.
//
// A parameter is an immutable value. Its name, default and bounds are declared in
// code; [pipeline.Config] and [pipeline.Request] override it by name. It has one
// value throughout a request, even while the experiments are being reloaded.
//
// A user's arms depend only on the experiments, the user's id and the request's
// attributes, and are those that GrowthBook would choose. Everything here is safe
// for concurrent use.
package experiment

import (
	"fmt"
	"math"
	"time"

	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
)

// A Param is a parameter of type T. List it in the Spec of each stage that reads it.
// Those stages share it, whereas two declarations are two parameters even if they have
// one name; [pipeline.Param] says what the second is then called.
type Param[T comparable] struct {
	name, about string
	initial     T
	convert     func(any) (T, error)
	less        func(a, b T) bool // nil for a type with no order
	lo, hi      *T
	origin      *string // one for each declaration, and kept by its copies
}

func declare[T comparable](name string, initial T, convert func(any) (T, error), less func(a, b T) bool) Param[T] {
	return Param[T]{name: name, initial: initial, convert: convert, less: less, origin: &name}
}

// Int declares a whole number.
func Int(name string, initial int) Param[int] {
	return declare(name, initial, toInt, less[int])
}

// Float declares a finite number.
func Float(name string, initial float64) Param[float64] {
	return declare(name, initial, toFloat, less[float64])
}

// Duration declares a length of time. As text it may count days: "7d".
func Duration(name string, initial time.Duration) Param[time.Duration] {
	return declare(name, initial, toDuration, less[time.Duration])
}

// Bool declares a switch.
func Bool(name string, initial bool) Param[bool] {
	return declare(name, initial, exactly[bool]("true or false"), nil)
}

// Text declares a piece of text.
func Text(name, initial string) Param[string] {
	return declare(name, initial, exactly[string]("text"), nil)
}

// Between returns p limited to the values from lo to hi, inclusive, within any
// bounds that it already has. It panics for a Bool or a Text.
func (p Param[T]) Between(lo, hi T) Param[T] {
	if p.less == nil {
		panic("experiment: parameter " + p.name + " has no order")
	}
	if p.lo == nil || p.less(*p.lo, lo) {
		p.lo = &lo
	}
	if p.hi == nil || p.less(hi, *p.hi) {
		p.hi = &hi
	}
	return p
}

// About returns p with a description, for lists of parameters.
func (p Param[T]) About(description string) Param[T] {
	p.about = description
	return p
}

// Get returns the parameter's value in req. It panics if no stage of the
// pipeline declared the parameter, since nothing could then override it.
func (p Param[T]) Get(req *pipeline.Request) T {
	value, ok := req.Params[p.name].(T)
	if !ok {
		panic(fmt.Sprintf("parameter %q is not in the stage's Params", p.name))
	}
	return value
}

// SameAs reports whether p and other come from one call of [Int] or its kin, whatever
// bounds and description each was given afterwards.
func (p Param[T]) SameAs(other pipeline.Param) bool {
	declared, ok := other.(interface{ declaration() *string })
	return ok && declared.declaration() == p.origin
}

func (p Param[T]) declaration() *string { return p.origin }

// Name implements [pipeline.Param].
func (p Param[T]) Name() string { return p.name }

// Default implements [pipeline.Param].
func (p Param[T]) Default() any { return p.initial }

// Description returns what was given to [Param.About].
func (p Param[T]) Description() string { return p.about }

// Range implements [pipeline.Param].
func (p Param[T]) Range() string {
	kind := map[string]string{
		"int": "whole number", "float64": "number", "time.Duration": "duration", "bool": "true or false", "string": "text",
	}[fmt.Sprintf("%T", p.initial)]
	if p.lo == nil {
		return kind
	}
	return fmt.Sprintf("%s, %s to %s", kind, Format(*p.lo), Format(*p.hi))
}

// Convert implements [pipeline.Param].
func (p Param[T]) Convert(value any) (any, error) {
	v, err := p.convert(value)
	if err != nil {
		return nil, err
	}
	if p.lo != nil && (p.less(v, *p.lo) || p.less(*p.hi, v)) {
		return nil, fmt.Errorf("%s is not from %s to %s", Format(v), Format(*p.lo), Format(*p.hi))
	}
	return v, nil
}

func less[T int | float64 | time.Duration](a, b T) bool { return a < b }

// Format writes a parameter's value as a config file would.
func Format(value any) string {
	switch v := value.(type) {
	case time.Duration:
		return duration.Format(v)
	case string:
		return fmt.Sprintf("%q", v)
	}
	return fmt.Sprint(value)
}

func exactly[T any](want string) func(any) (T, error) {
	return func(value any) (T, error) {
		v, ok := value.(T)
		if !ok {
			return v, fmt.Errorf("%s is not %s", Format(value), want)
		}
		return v, nil
	}
}

func toFloat(value any) (float64, error) {
	switch v := value.(type) {
	case int:
		return float64(v), nil
	case int64:
		return float64(v), nil
	case float64:
		if !math.IsNaN(v) && !math.IsInf(v, 0) {
			return v, nil
		}
	}
	return 0, fmt.Errorf("%s is not a finite number", Format(value))
}

func toInt(value any) (int, error) {
	if v, ok := value.(int); ok {
		return v, nil
	}
	f, err := toFloat(value)
	if err != nil || f != math.Trunc(f) || math.Abs(f) > 1<<53 {
		return 0, fmt.Errorf("%s is not a whole number", Format(value))
	}
	return int(f), nil
}

func toDuration(value any) (time.Duration, error) {
	if d, ok := value.(time.Duration); ok {
		return d, nil
	}
	return duration.Parse(fmt.Sprint(value))
}
