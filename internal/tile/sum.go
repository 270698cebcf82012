package tile

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/winnowfeed/winnow/internal/wire"
)

// MaxValue is the largest magnitude of an event's value. A [Sum] holds 170 billion
// such values.
const MaxValue = 1e18

const billion = 1e9

// A Sum is a number of billionths, as a signed 128-bit integer. Unlike floats,
// sums add up to the same bits in any order, and subtract without a remainder.
type Sum struct{ hi, lo uint64 }

// sumOf rounds a value within [MaxValue] to billionths, halves away from zero.
func sumOf(value float64) Sum {
	whole, fraction := math.Modf(math.Abs(value))
	hi, lo := bits.Mul64(uint64(whole), billion)
	s := Sum{hi, lo}.Plus(Sum{0, uint64(math.Round(fraction * billion))})
	if value < 0 {
		return s.Negated()
	}
	return s
}

// Plus returns s + t.
func (s Sum) Plus(t Sum) Sum {
	lo, carry := bits.Add64(s.lo, t.lo, 0)
	return Sum{s.hi + t.hi + carry, lo}
}

// Negated returns -s.
func (s Sum) Negated() Sum { return Sum{^s.hi, ^s.lo}.Plus(Sum{0, 1}) }

// Float returns s as a float.
func (s Sum) Float() float64 {
	sign := 1.0
	if s.hi>>63 == 1 {
		s, sign = s.Negated(), -1
	}
	if s.hi == 0 && s.lo <= 1<<53 {
		return sign * float64(s.lo) / billion // rounded once, so 0.1 + 0.2 is 0.3
	}
	whole, rest := bits.Div64(s.hi%billion, s.lo, billion)
	return sign * (float64(s.hi/billion)*0x1p64 + float64(whole) + float64(rest)/billion)
}

// Append appends the stored form of s. It is zigzagged, so that small sums of either sign are short.
func (s Sum) Append(dst []byte) []byte {
	sign := -(s.hi >> 63)
	return binary.AppendUvarint(binary.AppendUvarint(dst, s.lo<<1^sign), (s.hi<<1|s.lo>>63)^sign)
}

// ReadSum reads what [Sum.Append] wrote.
func ReadSum(r *wire.Reader) Sum {
	lo, hi := r.Uvarint(), r.Uvarint()
	sign := -(lo & 1)
	return Sum{hi>>1 ^ sign, (lo>>1 | hi<<63) ^ sign}
}
