package duration

import (
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "20ms": 20 * time.Millisecond, "90m": 90 * time.Minute, "6h": 6 * time.Hour,
		"7d": 7 * Day, "7 D": 7 * Day, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour,
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("Parse(%q) = %v, %v; want %v", text, got, err, want)
		}
		if got, err := Parse(Format(want)); got != want || err != nil {
			t.Errorf("Parse(%q) = %v, %v; want %v", Format(want), got, err, want)
		}
	}
	for _, text := range []string{"", "7", "d", "-1h", "1d-1h", "1w", "999999d"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %v, want an error", text, got)
		}
	}
}
