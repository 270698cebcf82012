package pipeline

import (
	"math"
	"slices"
)

// A Type says what a column holds.
type Type uint8

// The column types, each with the value that stands for missing.
const (
	TypeFloat  Type = iota + 1 // float64; NaN
	TypeInt                    // int64; MissingInt
	TypeLabel                  // string; ""
	TypeList                   // []ID; nil
	TypeVector                 // []float32; nil
	typeValue                  // not a column: a Value, one for the request
)

// MissingInt stands for a missing value in an int column.
const MissingInt = math.MinInt64

// String returns the type's name as a config file spells it.
func (t Type) String() string {
	return [...]string{"untyped", "float", "int", "label", "list", "vector", "value"}[t]
}

// Data is a column whose type is known only at run time. It is for code that
// handles any column, such as a feature client; most stages use a [Column].
// Only the slice that matches Type is in use. The elements of Lists and Vectors
// may be shared with a cache: replace them, never write into them. The slices
// themselves are reused, so copy into them rather than assign to them.
type Data struct {
	Name    string
	Type    Type
	Floats  []float64
	Ints    []int64
	Labels  []string
	Lists   [][]ID
	Vectors [][]float32
	// Namer can be set by a stage that fills Lists with hashed ids. The columns of a
	// [Page] then have their Texts, which [Data.ListText] reads.
	Namer ListNamer
	Texts map[ID]string
	// Unbuilt says that every value is missing because the store does not have the feature
	// yet, as while a new counter is built. A scorer may then do without the column.
	Unbuilt bool
	// Unread is true for each row whose value could not be read, and may be nil if there is
	// none. See [Data.MarkUnread].
	Unread []bool
}

// Len returns the number of values.
func (d *Data) Len() int {
	return [...]int{
		TypeFloat: len(d.Floats), TypeInt: len(d.Ints), TypeLabel: len(d.Labels),
		TypeList: len(d.Lists), TypeVector: len(d.Vectors),
	}[d.Type]
}

// Size returns about how many bytes the values would take if none shared its memory.
func (d *Data) Size() int {
	size := 8 * (len(d.Floats) + len(d.Ints))
	for _, label := range d.Labels {
		size += 16 + len(label)
	}
	for _, list := range d.Lists {
		size += 24 + 8*len(list)
	}
	for _, text := range d.Texts {
		size += 24 + len(text)
	}
	for _, vector := range d.Vectors {
		size += 24 + 4*len(vector)
	}
	return size
}

// Reset makes d a column of n missing values, reusing its memory.
func (d *Data) Reset(n int) {
	d.Unbuilt, d.Unread = false, nil
	switch d.Type {
	case TypeFloat:
		d.Floats = filled(d.Floats, n, math.NaN())
	case TypeInt:
		d.Ints = filled(d.Ints, n, MissingInt)
	case TypeLabel:
		d.Labels = filled(d.Labels, n, "")
	case TypeList:
		d.Lists, d.Namer, d.Texts = filled(d.Lists, n, nil), nil, nil
	case TypeVector:
		d.Vectors = filled(d.Vectors, n, nil)
	}
}

// gather makes d the given rows of src, which must be of the same type.
func (d *Data) gather(src *Data, rows []int) {
	d.Unbuilt, d.Unread = src.Unbuilt, nil
	if src.Unread != nil {
		d.Unread = gather(nil, src.Unread, rows)
	}
	switch d.Type {
	case TypeFloat:
		d.Floats = gather(d.Floats, src.Floats, rows)
	case TypeInt:
		d.Ints = gather(d.Ints, src.Ints, rows)
	case TypeLabel:
		d.Labels = gather(d.Labels, src.Labels, rows)
	case TypeList:
		d.Lists, d.Namer = gather(d.Lists, src.Lists, rows), src.Namer
	case TypeVector:
		d.Vectors = gather(d.Vectors, src.Vectors, rows)
	}
}

// sized returns s with length n and any content. It is never nil, and its
// spare capacity stays with the caller for the next request.
func sized[T any](s []T, n int) []T { return slices.Grow(s[:0], max(n, 1))[:n] }

func filled[T any](s []T, n int, v T) []T {
	s = sized(s, n)
	if n > 0 {
		s[0] = v
	}
	for done := 1; done < n; done *= 2 {
		copy(s[done:], s[:done])
	}
	return s
}

func gather[T any](dst, src []T, rows []int) []T {
	dst = sized(dst, len(rows))
	for i, row := range rows {
		dst[i] = src[row]
	}
	return dst
}
