package report

import (
	_ "embed" // for the page
	"html/template"
	"io"
	"math"
)

//go:embed page.html
var page string

// WriteHTML writes r as one page, which runs no script and requests nothing.
func (r *Report) WriteHTML(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"summary": summary, "period": period, "verdict": verdict, "share": share, "change": changeOf,
		"value": value, "weight": weight, "percent": percent, "number": number, "name": printable,
		"forest": newForest, "latencyX": latencyX, "caution": func() string { return caution },
	}).Parse(page)
	if err != nil {
		return err
	}
	return t.Execute(w, r)
}

// A forest is a plot of lifts on one axis, from -Reach to +Reach.
type forest struct {
	Title   string
	Metrics []Metric
	Reach   float64
	cost    bool
}

func newForest(title string, metrics []Metric, cost bool) forest {
	var widest float64
	for _, m := range metrics {
		for _, e := range m.Arms {
			if e.Lift != nil {
				widest = max(widest, -e.Lift.Low, e.Lift.High)
			}
		}
	}
	f := forest{Title: title, Metrics: metrics, cost: cost}
	// The axis stops at 100%, so that one wild interval cannot flatten the rest.
	for _, f.Reach = range []float64{0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1} {
		if f.Reach >= widest {
			break
		}
	}
	return f
}

// Label is the text at each end of the axis.
func (f forest) Label() string { return number(100*f.Reach) + "%" }

// X places a lift, as a share of the plot's width. What is off the axis runs to the edge.
func (f forest) X(lift float64) float64 { return min(max(0.5+0.45*lift/f.Reach, 0), 1) }

// Class names an estimate's colour. More of a cost is worse, but whether more of an
// action is better only the reader knows.
func (f forest) Class(e Estimate) string {
	switch {
	case !e.Significant:
		return "unclear"
	case !f.cost:
		return "moved"
	case e.Difference.Estimate > 0:
		return "worse"
	}
	return "better"
}

// latencyX places ms on an axis that ends at the slowest arm's 99th percentile.
func latencyX(e Experiment, ms float64) float64 {
	slowest := math.SmallestNonzeroFloat64
	for _, a := range e.Arms {
		slowest = max(slowest, a.Latency.P99)
	}
	return ms / slowest
}
