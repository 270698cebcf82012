package stages

import (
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
	for _, unit := range []time.Duration{duration.Day, time.Hour, time.Minute} {
		if age >= unit {
			return strconv.FormatInt(int64(age/unit), 10) + map[time.Duration]string{duration.Day: "d", time.Hour: "h", time.Minute: "m"}[unit]
		}
	}
	return "under a minute"
}
