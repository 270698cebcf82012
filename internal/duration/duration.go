// Package duration reads and writes durations as people put them in config files,
// where a day is a unit: "90s", "6h", "7d", "1d12h".
package duration

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Day is 24 hours: windows are in UTC, so no day is longer or shorter.
const Day = 24 * time.Hour

var leadingDays = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(.*)$`)

// Parse reads a duration that is not negative.
func Parse(text string) (time.Duration, error) {
	days, rest := 0.0, strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if m := leadingDays.FindStringSubmatch(rest); m != nil {
		days, _ = strconv.ParseFloat(m[1], 64) // too large gives +Inf, refused below
		if rest = m[2]; rest == "" {
			rest = "0"
		}
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 || days*float64(Day)+float64(d) >= math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a duration such as 20ms, 5m, 6h or 7d", text)
	}
	return time.Duration(days*float64(Day)) + d, nil
}

// Format writes d in the largest unit that divides it.
func Format(d time.Duration) string {
	switch {
	case d <= 0 || d%time.Minute != 0:
		return d.String()
	case d%Day == 0:
		return fmt.Sprintf("%dd", d/Day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dm", d/time.Minute)
}
