package tile

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/text/unicode/norm"

	"github.com/winnowfeed/winnow/internal/wire"
)

// A Filter says which events count.
type Filter struct {
	Actions  []string // none: all
	MinValue *float64 // if set, an event without a value does not count
	// Valued counts only events that have a value, and keeps their sum and extremes.
	Valued bool
	// Once counts only the latest event of each user and item, among Actions and UndoneBy.
	Once     bool     `json:",omitempty"`
	UndoneBy []string `json:",omitempty"`
	// HalfLife, unless it is 0, makes the events fade.
	HalfLife HalfLife `json:",omitempty"`
}

// FoldAction returns the one spelling of an action, so that "Like" is "like".
func FoldAction(action string) string { return strings.ToLower(norm.NFKC.String(action)) }

// Match reports whether an event has the action and the value to count. Its action must be folded.
func (f Filter) Match(action string, value float64, hasValue bool) bool {
	return (len(f.Actions) == 0 || slices.ContainsFunc(f.Actions, func(a string) bool { return a == action || FoldAction(a) == action })) &&
		(f.MinValue == nil || hasValue && value >= *f.MinValue) && (hasValue || !f.Valued)
}

// Hash is the same for filters that differ only in the order or case of their actions.
// It keys a cell, so a row stays readable whatever becomes of the schema.
func (f Filter) Hash() uint64 {
	b := appendActions(nil, f.Actions)
	if f.MinValue != nil {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(*f.MinValue))
	}
	if f.Valued {
		b = append(b, 1)
	}
	if f.Once {
		b = appendActions(append(b, "once"...), f.UndoneBy)
	}
	if f.HalfLife > 0 {
		b = binary.LittleEndian.AppendUint64(append(b, "half-life"...), uint64(f.HalfLife))
	}
	return xxhash.Sum64(b)
}

// appendActions appends a set of actions, in a form that ignores their order and case.
func appendActions(dst []byte, actions []string) []byte {
	folded := make([]string, len(actions))
	for i, action := range actions {
		folded[i] = FoldAction(action)
	}
	slices.Sort(folded)
	folded = slices.Compact(folded)
	dst = binary.AppendUvarint(dst, uint64(len(folded)))
	for _, action := range folded {
		dst = wire.AppendString(dst, action)
	}
	return dst
}

// A Cell is what a row holds about the events that one Filter matches.
type Cell struct {
	Filter uint64 // its Hash
	Count  uint64

	// The rest is stored only for a Filter that is Valued.
	Valued   bool
	Sum      Sum
	Min, Max float64
}

// CellOf returns the cell of one event that has a value.
func CellOf(value float64) Cell {
	if value == 0 {
		value = 0 // not -0, whose bytes differ
	}
	return Cell{Count: 1, Valued: true, Sum: sumOf(value), Min: value, Max: value}
}

// Add takes in the events of a cell that has some. The order makes no difference.
func (c *Cell) Add(other Cell) {
	if c.Count == 0 {
		c.Min, c.Max = other.Min, other.Max
	}
	c.Count, c.Sum = c.Count+other.Count, c.Sum.Plus(other.Sum)
	c.Min, c.Max = min(c.Min, other.Min), max(c.Max, other.Max)
}

// AppendRow appends the row that holds cells, less those with no events.
func AppendRow(dst []byte, cells []Cell) []byte {
	dst = append(dst, wire.Version)
	for _, c := range cells {
		if c.Count == 0 {
			continue
		}
		dst = binary.LittleEndian.AppendUint64(dst, c.Filter)
		dst = append(binary.AppendUvarint(dst, c.Count), 0)
		if start := len(dst); c.Valued {
			dst = binary.LittleEndian.AppendUint64(c.Sum.Append(dst), math.Float64bits(c.Min))
			dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(c.Max))
			dst[start-1] = byte(len(dst) - start) // at most 36, so a varint of one byte
		}
	}
	return dst
}

// decodeRow appends the cells of a row to dst.
func decodeRow(dst []Cell, row []byte) ([]Cell, error) {
	r := wire.Open(row)
	for r.More() {
		c := Cell{Filter: r.Uint64(), Count: r.Uvarint()}
		if length := r.Uvarint(); length > 0 {
			values := r // a copy, from which the same bytes are measured
			c.Valued, c.Sum = true, ReadSum(&r)
			c.Min, c.Max = math.Float64frombits(r.Uint64()), math.Float64frombits(r.Uint64())
			if rest := r; uint64(len(values.Rest())-len(rest.Rest())) != length {
				r.Fail()
			}
		}
		dst = append(dst, c)
	}
	return dst, r.Err()
}
