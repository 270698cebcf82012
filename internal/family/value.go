// Package family encodes the rows of feature families and decodes them into
// columns. Decoding never panics and never misreads: a value of another type or
// dimension is missing, and a malformed one is an error. A [Layout] is immutable
// and a [Decoder] is for one goroutine. docs/internals/families.md has the formats.
package family

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"unicode/utf8"

	"github.com/klauspost/compress/snappy"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
)

// The limits of one value.
const (
	maxLabel     = 1 << 20
	maxList      = 100_000
	MaxDimension = 16_384
)

// How the ids of a list are stored.
const (
	plainList byte = iota
	snappyList
)

// A Feature is what a stored value has to match.
type Feature struct {
	Name      string
	Type      pipeline.Type
	Dimension int
}

func (f Feature) number() bool { return f.Type == pipeline.TypeFloat || f.Type == pipeline.TypeInt }

// Append appends the encoding of v, which is nothing if v is missing. It enters
// the texts of hashed ids in names. An error reads on from the feature's name.
func (f Feature) Append(dst []byte, v any, names map[pipeline.ID]string) ([]byte, error) {
	if v == nil {
		return dst, nil
	}
	switch f.Type {
	case pipeline.TypeFloat:
		x, ok := floatOf(v)
		if !ok || math.IsInf(x, 0) {
			return nil, mismatch(v, "a finite number")
		}
		if math.IsNaN(x) {
			return dst, nil
		}
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(x)), nil
	case pipeline.TypeInt:
		n, ok := intOf(v)
		if !ok {
			return nil, mismatch(v, "an integer of 64 bits")
		}
		return binary.LittleEndian.AppendUint64(dst, uint64(n)), nil
	case pipeline.TypeLabel:
		text, ok := labelOf(v)
		switch {
		case !ok:
			return nil, mismatch(v, "text")
		case len(text) > maxLabel:
			return nil, fmt.Errorf("is %d bytes long, over the limit of %d", len(text), maxLabel)
		case !utf8.ValidString(text):
			return nil, errors.New("is not valid UTF-8")
		}
		return append(dst, attr.Text(text)...), nil
	case pipeline.TypeList:
		return appendList(dst, v, names)
	default:
		return appendVector(dst, v, f.Dimension)
	}
}

func mismatch(v any, want string) error {
	switch reflect.ValueOf(v).Kind() {
	case reflect.Slice:
		return fmt.Errorf("must be %s, not a list", want)
	case reflect.Map:
		return fmt.Errorf("must be %s, not a map", want)
	}
	if text, ok := v.(string); ok {
		return fmt.Errorf("must be %s, not the text %.32q", want, text)
	}
	return fmt.Errorf("must be %s, not %.32s", want, fmt.Sprint(v))
}

// labelOf takes a boolean, or a number from JSON, as its text, as an attribute does.
func labelOf(v any) (string, bool) {
	switch v := v.(type) {
	case string:
		return v, true
	case json.Number:
		return string(v), true
	case bool:
		return strconv.FormatBool(v), true
	}
	return "", false
}

// floatOf takes a boolean as 1 or 0, as an attribute does.
func floatOf(v any) (float64, bool) {
	if b, ok := v.(bool); ok {
		return attr.Float(strconv.FormatBool(b))
	}
	if n, ok := v.(json.Number); ok {
		x, err := n.Float64()
		return x, err == nil
	}
	switch r := reflect.ValueOf(v); {
	case r.CanFloat():
		return r.Float(), true
	case r.CanInt():
		return float64(r.Int()), true
	case r.CanUint():
		return float64(r.Uint()), true
	}
	return 0, false
}

// intOf takes a float only where it is whole, and small enough to be exact.
func intOf(v any) (int64, bool) {
	if number, ok := v.(json.Number); ok {
		if n, err := number.Int64(); err == nil {
			return n, true
		}
	}
	switch r := reflect.ValueOf(v); {
	case r.CanInt():
		return r.Int(), true
	case r.CanUint():
		return int64(r.Uint()), r.Uint() <= math.MaxInt64
	}
	x, ok := floatOf(v)
	return int64(x), ok && x == math.Trunc(x) && math.Abs(x) < 1<<53
}

// idOf takes an integer as its exact text.
func idOf(v any) (string, error) {
	switch v := v.(type) {
	case string:
		return v, pipeline.CheckID(v)
	case json.Number:
		if _, err := strconv.ParseUint(string(v), 10, 64); err == nil {
			return string(v), nil
		}
	case int, int32, int64, uint32, uint64:
		return fmt.Sprint(v), nil
	}
	return "", mismatch(v, "an id, as text or an integer")
}

func appendList(dst []byte, v any, names map[pipeline.ID]string) ([]byte, error) {
	list := reflect.ValueOf(v)
	if list.Kind() != reflect.Slice {
		return nil, mismatch(v, "a list of ids")
	}
	if list.Len() > maxList {
		return nil, fmt.Errorf("has %d ids, over the limit of %d", list.Len(), maxList)
	}
	// Differences make runs of neighbouring ids short, and alike for Snappy.
	plain, last := binary.AppendUvarint(nil, uint64(list.Len())), pipeline.ID(0)
	for i := range list.Len() {
		text, err := idOf(list.Index(i).Interface())
		if err != nil {
			return nil, fmt.Errorf("has an element %d that %w", i, err)
		}
		id := pipeline.IDOf(text)
		if id.Hashed() {
			names[id] = text
		}
		plain, last = binary.AppendVarint(plain, int64(id-last)), id
	}
	// Every read pays to expand the list, so a slight saving is not worth it.
	if small := snappy.Encode(nil, plain); len(small) < len(plain)-len(plain)/8 {
		return append(append(dst, snappyList), small...), nil
	}
	return append(append(dst, plainList), plain...), nil
}

func appendVector(dst []byte, v any, dimension int) ([]byte, error) {
	vector := reflect.ValueOf(v)
	if vector.Kind() != reflect.Slice {
		return nil, mismatch(v, "a list of numbers")
	}
	if vector.IsNil() {
		return dst, nil
	}
	if vector.Len() != dimension {
		return nil, fmt.Errorf("has %d numbers, but its dimension is %d", vector.Len(), dimension)
	}
	dst = binary.AppendUvarint(dst, uint64(dimension))
	for i := range dimension {
		var x float64
		ok := true
		if e := vector.Index(i); e.CanFloat() {
			x = e.Float()
		} else {
			x, ok = floatOf(e.Interface())
		}
		if !ok || !(math.Abs(x) <= math.MaxFloat32) {
			return nil, fmt.Errorf("has an element %d that %w", i, mismatch(vector.Index(i).Interface(), "a finite number of 32 bits"))
		}
		dst = binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(x)))
	}
	return dst, nil
}
