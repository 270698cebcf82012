package report

import (
	_ "embed" // for the page
	"html/template"
	"io"
	"math"
	"slices"
)

//go:embed page.html
var page string

// WriteHTML writes r as one page, which runs no script and requests nothing.
func (r *Report) WriteHTML(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"summary": summary, "period": period, "sampleRatio": sampleRatio, "share": share, "change": changeOf,
		"value": value, "weight": weight, "percent": percent, "number": number, "name": printable,
		"forest": newForest, "latencyX": latencyX, "joined": joined, "role": role, "shown": shown, "narrowed": narrowed,
		"caution": func() string { return caution + " " + narrowing },
	}).Parse(page)
	if err != nil {
		return err
	}
	return t.Execute(w, r)
}

// A forest is a plot of lifts on one axis, from -Reach to +Reach.
type forest struct {
	Experiment Experiment
	Title      string
	Metrics    []Metric
	Reach      float64
	cost       bool
}

func newForest(of Experiment, title string, metrics []Metric, cost bool) forest {
	var widest float64
	for _, m := range metrics {
		for _, e := range m.Arms {
			if e.Lift != nil {
				widest = max(widest, -e.Lift.Low, e.Lift.High)
			}
		}
	}
	f := forest{Experiment: of, Title: title, Metrics: metrics, cost: cost}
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

// Class names the colour of an estimate of a metric. More of a cost is worse, but whether more of
// an action is better only the experiment's goals can say.
func (f forest) Class(metric string, e Estimate) string {
	goal, wanted := f.Experiment.goal()
	switch isGoal := sameMetric(goal, metric); {
	case !e.Significant:
		return "unclear"
	case f.Experiment.breaks(finding{metric, e}), isGoal && e.direction() != wanted, f.cost && e.direction() > 0:
		return "worse"
	case (isGoal || f.cost) && f.trusted(e.Arm):
		return "better"
	}
	return "moved"
}

// trusted reports whether an arm's gains can be taken at face value. One that fails is also fast.
func (f forest) trusted(arm string) bool {
	return !slices.ContainsFunc(f.Experiment.Arms, func(a Arm) bool {
		return a.Name == arm && (a.Verdict.Outcome == Failing || a.Verdict.Outcome == Untrusted)
	})
}

// latencyX places ms on an axis that ends at the slowest arm's 99th percentile.
func latencyX(e Experiment, ms float64) float64 {
	slowest := math.SmallestNonzeroFloat64
	for _, a := range e.Arms {
		slowest = max(slowest, a.Latency.P99)
	}
	return ms / slowest
}
