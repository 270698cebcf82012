package admin

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/pipeline/telemetry"
)

// minuteSteps is how many steps make "the last minute": a whole minute, and the step that is
// under way.
const minuteSteps = int(time.Minute/telemetry.Step) + 1

// traffic is the requests of the last quarter of an hour.
type traffic struct {
	Started     time.Time `json:"started"`
	Now         time.Time `json:"now"`
	StepSeconds float64   `json:"step_seconds"`
	Feeds       []flow    `json:"feeds"`
	Methods     []flow    `json:"methods"`
}

// A flow is the requests of one feed, or the calls of one method.
type flow struct {
	Name    string         `json:"name"`
	Minute  requestFigures `json:"last_minute"`
	Quarter requestFigures `json:"last_15_minutes"`
	Steps   requestSteps   `json:"steps,omitzero"` // only of a feed
}

// requestFigures is a [telemetry.Tally].
type requestFigures struct {
	Requests   int     `json:"requests"`
	Failed     int     `json:"failed"`
	Refused    int     `json:"refused"`
	Invalid    int     `json:"invalid"`
	Degraded   int     `json:"degraded"`
	Median     elapsed `json:"p50_ms"`
	P99        elapsed `json:"p99_ms"`
	FailedWith string  `json:"failed_with,omitempty"`
	FailedIn   string  `json:"failed_in,omitempty"`
	DegradedBy string  `json:"degraded_by,omitempty"`
}

// requestSteps has a value for each step, oldest first.
type requestSteps struct {
	Requests []int     `json:"requests"`
	Failed   []int     `json:"failed"`
	Median   []elapsed `json:"p50_ms"`
	P99      []elapsed `json:"p99_ms"`
}

func trafficOf(recent telemetry.Recent, feeds []string) *traffic {
	t := &traffic{Started: recent.Started.UTC(), Now: recent.Now.UTC(), StepSeconds: telemetry.Step.Seconds(), Feeds: []flow{}, Methods: []flow{}}
	for _, name := range feeds {
		// A server of one feed does not know its name.
		counted := [][]telemetry.Tally{recent.Feeds[name]}
		if len(feeds) == 1 {
			counted = append(counted, recent.Feeds[""])
		}
		steps := make([]telemetry.Tally, len(recent.Events))
		for _, tallies := range counted {
			for i := range tallies {
				steps[i].Merge(&tallies[i])
			}
		}
		f := flowOf(name, steps)
		f.Steps = requestStepsOf(steps)
		t.Feeds = append(t.Feeds, f)
	}
	for _, name := range slices.Sorted(maps.Keys(recent.Methods)) {
		t.Methods = append(t.Methods, flowOf(name, recent.Methods[name]))
	}
	return t
}

func flowOf(name string, steps []telemetry.Tally) flow {
	return flow{Name: name, Minute: requestFiguresOf(steps[len(steps)-minuteSteps:]), Quarter: requestFiguresOf(steps)}
}

func requestFiguresOf(steps []telemetry.Tally) requestFigures {
	var sum telemetry.Tally
	for i := range steps {
		sum.Merge(&steps[i])
	}
	return requestFigures{
		Requests: sum.Requests, Failed: sum.Failed, Refused: sum.Refused, Invalid: sum.Invalid, Degraded: sum.Degraded,
		Median: quantile(&sum.Latency, 0.5), P99: quantile(&sum.Latency, 0.99),
		FailedWith: sum.FailedWith, FailedIn: sum.FailedIn, DegradedBy: sum.DegradedBy,
	}
}

func requestStepsOf(steps []telemetry.Tally) (s requestSteps) {
	for i := range steps {
		step := &steps[i]
		s.Requests, s.Failed = append(s.Requests, step.Requests), append(s.Failed, step.Failed)
		s.Median, s.P99 = append(s.Median, quantile(&step.Latency, 0.5)), append(s.P99, quantile(&step.Latency, 0.99))
	}
	return s
}

// Share returns n as a share of the requests, which is NaN if there were none.
func (f requestFigures) Share(n int) float64 { return float64(n) / float64(f.Requests) }

// eventFlow is the events of the last quarter of an hour.
type eventFlow struct {
	Minute  eventFigures `json:"last_minute"`
	Quarter eventFigures `json:"last_15_minutes"`
	Steps   eventSteps   `json:"steps"`
	Topic   *topicState  `json:"topic"` // nil unless the process reads Kafka
}

// eventFigures is a [telemetry.Intake].
type eventFigures struct {
	Events  int     `json:"events"`
	Repeats int     `json:"repeats"`
	Dead    int64   `json:"dead"`
	Lost    int64   `json:"lost"`
	Median  elapsed `json:"lag_p50_ms"`
	P99     elapsed `json:"lag_p99_ms"`
}

// eventSteps has a value for each step, oldest first.
type eventSteps struct {
	Events  []int     `json:"events"`
	Median  []elapsed `json:"lag_p50_ms"`
	P99     []elapsed `json:"lag_p99_ms"`
	Backlog []int     `json:"backlog,omitempty"`
}

// topicState is a [telemetry.Topic].
type topicState struct {
	Backlog     int     `json:"backlog"`
	MeasuredAgo elapsed `json:"measured_ago_ms"`
	Storing     elapsed `json:"storing_ms"`
}

func eventFlowOf(recent telemetry.Recent) *eventFlow {
	steps := recent.Events
	e := &eventFlow{Minute: eventFiguresOf(steps[len(steps)-minuteSteps:]), Quarter: eventFiguresOf(steps)}
	if topic := recent.Topic; topic != nil {
		e.Topic = &topicState{int(topic.Backlog), elapsedOf(recent.Now.Sub(topic.Measured)), elapsedOf(topic.Storing)}
	}
	for i := range steps {
		step := &steps[i]
		e.Steps.Events = append(e.Steps.Events, step.Events)
		e.Steps.Median, e.Steps.P99 = append(e.Steps.Median, quantile(&step.Lag, 0.5)), append(e.Steps.P99, quantile(&step.Lag, 0.99))
		if e.Topic != nil {
			e.Steps.Backlog = append(e.Steps.Backlog, int(step.Backlog))
		}
	}
	return e
}

func eventFiguresOf(steps []telemetry.Intake) eventFigures {
	var sum telemetry.Intake
	for i := range steps {
		sum.Merge(&steps[i])
	}
	return eventFigures{sum.Events, sum.Repeats, sum.Dead, sum.Lost, quantile(&sum.Lag, 0.5), quantile(&sum.Lag, 0.99)}
}

func quantile(d *telemetry.Durations, q float64) elapsed {
	if value, ok := d.Quantile(q); ok {
		return elapsedOf(value)
	}
	return elapsed(math.NaN())
}
