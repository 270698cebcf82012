package attr

import (
	"math"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/winnowfeed/winnow/pipeline"
)

// Text returns a value as it is stored: trimmed, and with accents composed, so that
// two spellings of é are one label.
func Text(text string) string { return norm.NFC.String(strings.TrimSpace(text)) }

// IsGap reports whether text is how R, pandas, SQL or a spreadsheet writes no value.
// Such a word is a missing number or vector, but it is a fair label.
func IsGap(text string) bool {
	switch strings.TrimSpace(text) {
	case "", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", `\N`, "NaN", "nan", "NaT", "None":
		return true
	}
	return false
}

// Bool reads a boolean as JSON, Python or a spreadsheet spells it.
func Bool(text string) (value, ok bool) {
	switch strings.TrimSpace(text) {
	case "true", "True", "TRUE":
		return true, true
	case "false", "False", "FALSE":
		return false, true
	}
	return false, false
}

// Comparable returns the form in which labels are compared: [Text], with one
// spelling for each boolean.
func Comparable(text string) string {
	if value, ok := Bool(text); ok {
		return strconv.FormatBool(value)
	}
	return Text(text)
}

// Float reads a finite number. A boolean is 1 or 0, as a model's trainer sees it.
func Float(text string) (float64, bool) {
	if value, ok := Bool(text); value {
		return 1, true
	} else if ok {
		return 0, true
	}
	f, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return f, err == nil && !math.IsNaN(f) && !math.IsInf(f, 0)
}

// integer also reads "1995.0", as data frames write a column that has gaps.
func integer(text string) (int64, bool) {
	if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil {
		return n, true
	}
	f, ok := Float(text)
	return int64(f), ok && f == math.Trunc(f) && math.Abs(f) < 1<<53
}

func vector(text string) ([]float32, bool) {
	numbers := []float32{}
	for field := range strings.FieldsFuncSeq(unbracket(text), func(r rune) bool { return separates(r) || unicode.IsSpace(r) }) {
		f, ok := Float(field)
		if !ok || math.Abs(f) > math.MaxFloat32 {
			return nil, false
		}
		numbers = append(numbers, float32(f))
	}
	return numbers, true
}

// Value reads text as a float64, an int64, a string, a []string or a []float32, which
// is how a family takes each type. A missing value is nil. It returns false if text is
// not of the type.
func Value(typ pipeline.Type, text string) (value any, ok bool) {
	text = Text(text)
	switch {
	case text == "":
		return nil, true
	case typ == pipeline.TypeLabel:
		return text, true
	case typ == pipeline.TypeList:
		return Elements(text), true
	case IsGap(text):
		return nil, true
	case typ == pipeline.TypeFloat:
		return Float(text)
	case typ == pipeline.TypeInt:
		return integer(text)
	}
	return vector(text)
}

// Set reads stored text into slot i of d. If text is not of d's type, Set leaves the
// slot alone and returns false.
func Set(d *pipeline.Data, i int, text string) bool {
	switch d.Type {
	case pipeline.TypeFloat:
		f, ok := Float(text)
		if !ok {
			return false
		}
		d.Floats[i] = f
	case pipeline.TypeInt:
		n, ok := integer(text)
		if !ok {
			return false
		}
		d.Ints[i] = n
	case pipeline.TypeLabel:
		d.Labels[i] = text
	case pipeline.TypeList:
		ids := []pipeline.ID{}
		for _, element := range Elements(text) {
			ids = append(ids, pipeline.IDOf(element))
		}
		d.Lists[i] = ids
	case pipeline.TypeVector:
		numbers, ok := vector(text)
		if !ok {
			return false
		}
		d.Vectors[i] = numbers
	}
	return true
}
