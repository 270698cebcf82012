package attr

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/winnowfeed/winnow/pipeline"
)

// A Kind sums up the values of an attribute that no schema declares, and so gives it
// a type. Stores keep these numbers.
type Kind uint8

// The kinds. Each can stand for the values of those before it, but see [Kind.Join].
const (
	// Empty is no value at all.
	Empty Kind = iota
	// Gaps are words such as n/a, which leave the type open.
	Gaps
	// Booleans read as the labels "true" and "false", or as 1 and 0.
	Booleans
	// Wholes are integers that a float holds exactly.
	Wholes
	// Floats are any other numbers that a float holds.
	Floats
	// Longs are integers of 64 bits that a float would round.
	Longs
	// Codes could be read as numbers, but would not read back the same: 007, +4412,
	// or an integer of more than 64 bits.
	Codes
	// Words are any other text.
	Words
	// Numbers is the kind of an attribute of which an earlier release recorded only
	// that every value was a number.
	Numbers
	// Mixed is the kind of an attribute that was a float until it was given other text.
	// It reads back as a label, and pipelines go on reading it as a float.
	Mixed
)

var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)?(\.\d*)?([eE][+-]?\d+)?$`)

// KindOf returns the kind of one value.
func KindOf(text string) Kind {
	text = strings.TrimSpace(text)
	if text == "" {
		return Empty
	}
	if IsGap(text) {
		return Gaps
	}
	if _, ok := Bool(text); ok {
		return Booleans
	}
	f, isNumber := Float(text)
	_, isInteger := integer(text)
	rounded := isNumber && !strings.ContainsAny(text, ".eE") && strconv.FormatFloat(f, 'f', -1, 64) != text
	switch {
	case !isNumber:
		return Words
	case !plainNumber.MatchString(text), rounded && !isInteger:
		return Codes
	case rounded:
		return Longs
	case isInteger:
		return Wholes
	}
	return Floats
}

// Join returns the kind of values that come together, some of kind k and some of other.
func (k Kind) Join(other Kind) Kind {
	if min(k, other) == Floats && max(k, other) == Longs {
		return Codes // neither a float nor an int holds both
	}
	return max(k, other)
}

// Admit returns the kind of an attribute of kind k once it has been given values of
// another. What could be read as a number still can afterwards, or a single stray value
// would stop every pipeline that reads the number from being built again.
func (k Kind) Admit(values Kind) Kind {
	joined := k.Join(values)
	switch {
	case k == Booleans || k == Codes:
		return k
	case k == Longs && joined >= Codes:
		return Codes // likely ids, which a float would round
	case (k == Wholes || k == Floats) && joined >= Codes:
		return Mixed
	case k == Numbers && (values == Longs || values == Words):
		return Mixed // not an int, which would hide any fractions that are stored
	}
	return joined
}

// Type returns the type that values of the kind read back as.
func (k Kind) Type() pipeline.Type {
	switch k {
	case Empty, Wholes, Floats, Numbers:
		return pipeline.TypeFloat
	case Longs:
		return pipeline.TypeInt
	}
	return pipeline.TypeLabel
}
