package trees

import (
	"fmt"
	"math"
	"strconv"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
)

// A Column holds one feature's value for each row, in exactly one of its slices.
// Missing is NaN, [pipeline.MissingInt] or "". A category is given as it stood in
// the data frame that trained the model, not by its code.
type Column struct {
	Floats []float64
	Ints   []int64
	Labels []string
}

// A Feature is one input of a model.
type Feature struct {
	name string
	// The codes of a data frame's categories, if the model lists them.
	byLabel map[string]float64
	// byComparable finds a label that a door has trimmed, composed or respelt.
	byComparable map[string]float64
	byNumber     map[float64]float64 // nil unless every category is a number
	// narrow marks an XGBoost category, which is read as a float32 and is in no
	// set if it is below zero.
	narrow bool
}

// Name returns the name under which the feature was trained. Without one,
// LightGBM's are Column_0, Column_1 and so on, and XGBoost's f0, f1.
func (f Feature) Name() string { return f.name }

// Accepts reports whether a column of type t can supply the feature. Categories
// of text need labels, and labels need a model that lists its categories.
func (f Feature) Accepts(t pipeline.Type) bool {
	if t == pipeline.TypeLabel {
		return f.byLabel != nil
	}
	return (t == pipeline.TypeFloat || t == pipeline.TypeInt) && (f.byLabel == nil || f.byNumber != nil || f.booleans())
}

// Type returns the type of column that suits the feature best: label for
// categories of text, and otherwise float.
func (f Feature) Type() pipeline.Type {
	if f.byLabel == nil || f.byNumber != nil {
		return pipeline.TypeFloat
	}
	return pipeline.TypeLabel
}

// setCategories gives each category its position as its code.
func (f *Feature) setCategories(labels []string, numeric bool) error {
	f.byLabel = make(map[string]float64, len(labels))
	f.byComparable = make(map[string]float64, len(labels))
	if numeric {
		f.byNumber = make(map[float64]float64, len(labels))
	}
	for code, label := range labels {
		if label != "" {
			f.byLabel[label] = float64(code)
		}
		if plain := attr.Comparable(label); plain != "" {
			f.byComparable[plain] = float64(code)
		}
		if numeric {
			x, err := strconv.ParseFloat(label, 64)
			if err != nil {
				return fmt.Errorf("the category %.40q of %.80q is not a number", label, f.name)
			}
			if math.Abs(x) >= 1<<53 { // two such ids may be one float64, so they are matched as text
				return f.setTextCategories(labels)
			}
			f.byNumber[x] = float64(code)
		}
	}
	return nil
}

// booleanCode returns the code of 1 or 0 among categories that are booleans.
func (f *Feature) booleanCode(x float64) float64 {
	if x != 0 && x != 1 {
		return math.NaN()
	}
	return codeOf(f.byComparable, strconv.FormatBool(x == 1))
}

// booleans reports whether the feature's categories are True, False or both.
func (f Feature) booleans() bool {
	for label := range f.byLabel {
		if _, ok := attr.Bool(label); !ok {
			return false
		}
	}
	return len(f.byLabel) > 0
}

func (f *Feature) setTextCategories(labels []string) error {
	f.byNumber = nil
	return f.setCategories(labels, false)
}

func (f *Feature) check(c *Column, rows int) error {
	typ, n := pipeline.TypeFloat, len(c.Floats)
	if len(c.Ints) > 0 {
		typ, n = pipeline.TypeInt, len(c.Ints)
	} else if len(c.Labels) > 0 {
		typ, n = pipeline.TypeLabel, len(c.Labels)
	}
	if all := len(c.Floats) + len(c.Ints) + len(c.Labels); n != rows || all != rows {
		return fmt.Errorf("feature %q needs %d values of one type, and has %d in all", f.name, rows, all)
	}
	if !f.Accepts(typ) {
		return fmt.Errorf("feature %q needs a %s column, not %s", f.name, f.Type(), typ)
	}
	return nil
}

func (f *Feature) takesAsIs(c *Column) bool {
	return len(c.Floats) > 0 && f.byLabel == nil && !f.narrow
}

// encode writes c to out as the numbers that the trees split on.
func (f *Feature) encode(c *Column, out []float64) {
	if len(c.Labels) > 0 {
		for row, label := range c.Labels {
			out[row] = f.codeOfLabel(label)
		}
		return
	}
	copy(out, c.Floats)
	for row, n := range c.Ints {
		if out[row] = float64(n); n == pipeline.MissingInt {
			out[row] = math.NaN()
		}
	}
	switch {
	case f.byNumber != nil:
		for row, x := range out {
			out[row] = codeOf(f.byNumber, x)
		}
	case f.byLabel != nil:
		for row, x := range out {
			out[row] = f.booleanCode(x)
		}
	case f.narrow:
		for row, x := range out {
			if out[row] = float64(float32(x)); out[row] < 0 {
				out[row] = -1
			}
		}
	}
}

func (f *Feature) codeOfLabel(label string) float64 {
	code := codeOf(f.byLabel, label)
	if math.IsNaN(code) {
		code = codeOf(f.byComparable, attr.Comparable(label))
	}
	if math.IsNaN(code) && f.byNumber != nil && label != "" {
		// A frame with gaps holds whole numbers as floats: "7" is its 7.0.
		if x, ok := attr.Float(label); ok {
			return codeOf(f.byNumber, x)
		}
	}
	return code
}

// codeOf takes a category that training never saw for missing, as pandas does.
func codeOf[K comparable](codes map[K]float64, category K) float64 {
	if code, ok := codes[category]; ok {
		return code
	}
	return math.NaN()
}
