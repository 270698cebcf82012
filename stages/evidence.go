package stages

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
)

// This file writes values into the evidence that stages give of a followed item.

// numberText keeps four significant digits, and all of a number's whole part.
func numberText(x float64) string {
	switch {
	case math.IsNaN(x):
		return "missing"
	case math.Abs(x) >= 1000 && math.Abs(x) < 1e15:
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', 4, 64)
}

// valueText writes one row of a column of floats, ints or labels.
func valueText(d *pipeline.Data, row int) string {
	switch {
	case d.IsMissing(row):
		return "missing"
	case d.Type == pipeline.TypeInt:
		return strconv.FormatInt(d.Ints[row], 10)
	case d.Type == pipeline.TypeLabel:
		return strconv.Quote(d.Labels[row])
	}
	return numberText(d.Floats[row])
}

// ageText rounds an age down to its largest unit.
func ageText(age time.Duration) string {
	switch {
	case age >= duration.Day:
		return fmt.Sprintf("%dd", age/duration.Day)
	case age >= time.Hour:
		return fmt.Sprintf("%dh", age/time.Hour)
	case age >= time.Minute:
		return fmt.Sprintf("%dm", age/time.Minute)
	}
	return "under a minute"
}
