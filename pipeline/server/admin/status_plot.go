package admin

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// elapsed is a duration in milliseconds, or NaN if there was nothing to measure.
type elapsed float64

func elapsedOf(d time.Duration) elapsed { return elapsed(d.Microseconds()) / 1000 }

func (m elapsed) MarshalJSON() ([]byte, error) { return number(m).MarshalJSON() }

// String has no more digits than a [telemetry.Durations] knows, and stops where that does.
func (m elapsed) String() string {
	d := time.Duration(float64(m) * float64(time.Millisecond))
	switch {
	case math.IsNaN(float64(m)):
		return "–"
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.2g ms", float64(m))
	case d < time.Second:
		return fmt.Sprintf("%.0f ms", float64(m))
	case d < 90*time.Second:
		return fmt.Sprintf("%.2g s", d.Seconds())
	case d < 90*time.Minute:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
	return "over 2 days"
}

// plotHeight is that of the plots' viewBox in web/status.html, where a step is 1 wide.
const plotHeight = 100

// A plot draws a value for each step, on a scale from 0 to the highest of them.
type plot struct {
	Top    string // the highest value, with its unit
	Layers []plotLayer
}

// A plotLayer is an SVG path. The later ones are drawn over the earlier.
type plotLayer struct{ Label, Class, Path string }

// RequestPlot draws the failures over the requests that they are among.
func (f flow) RequestPlot() plot {
	p := barPlot("requests", f.Steps.Requests)
	p.Top += " in 15 s"
	p.Layers = append(p.Layers, plotLayer{"failed", "columns bad", barPath(f.Steps.Failed, slices.Max(f.Steps.Requests))})
	return p
}

func (f flow) LatencyPlot() plot { return linePlot("latency", f.Steps.Median, f.Steps.P99) }

func (e *eventFlow) EventPlot() plot {
	p := barPlot("events", e.Steps.Events)
	p.Top += " in 15 s"
	return p
}

func (e *eventFlow) LagPlot() plot { return linePlot("lag", e.Steps.Median, e.Steps.P99) }

func (e *eventFlow) BacklogPlot() plot { return barPlot("backlog", e.Steps.Backlog) }

func barPlot(label string, counts []int) plot {
	top := slices.Max(counts)
	return plot{fmt.Sprint(top), []plotLayer{{label, "columns accent", barPath(counts, top)}}}
}

func barPath(counts []int, top int) string {
	const least = 3 // so that one failure among thousands of requests can be seen
	var path strings.Builder
	for x, n := range counts {
		if n > 0 {
			fmt.Fprintf(&path, "M%d %dv-%dh.8V%[2]dz", x, plotHeight, max(least, plotHeight*n/top))
		}
	}
	return path.String()
}

func linePlot(label string, median, p99 []elapsed) plot {
	top := elapsed(math.NaN())
	for _, value := range p99 {
		if value > top || math.IsNaN(float64(top)) {
			top = value
		}
	}
	return plot{top.String(), []plotLayer{
		{label + " p99", "trace hue1", linePath(p99, top)},
		{"median", "trace hue0", linePath(median, top)},
	}}
}

// linePath is level across each step, and has a gap where a step has no value.
func linePath(values []elapsed, top elapsed) string {
	var path strings.Builder
	command := "M"
	for x, value := range values {
		if math.IsNaN(float64(value)) {
			command = "M"
			continue
		}
		fmt.Fprintf(&path, "%s%d %.0fh1", command, x, float64(plotHeight*(1-value/top)))
		command = "L"
	}
	return path.String()
}
