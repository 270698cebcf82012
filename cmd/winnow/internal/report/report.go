// Package report reads the result of experiments from the exposure log and the
// events that followed. Users are what was randomised, so every interval is taken
// over users' totals, never over events.
package report

import (
	"context"
	"time"

	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// A Report is the result of every experiment in a log.
type Report struct {
	// RequestsFrom and EventsFrom say where each was read.
	RequestsFrom string `json:"requests_from,omitempty"`
	EventsFrom   string `json:"events_from,omitempty"`
	// Requests and Events count what was read, each once.
	Requests         int          `json:"requests"`
	RepeatedRequests int          `json:"repeated_requests"`
	Events           int          `json:"events"`
	RepeatedEvents   int          `json:"repeated_events"`
	Experiments      []Experiment `json:"experiments"`
}

// An Experiment is the result of one phase of an experiment: a stretch of time in
// which its weights and parameters did not change.
type Experiment struct {
	Name string `json:"name"`
	// Feeds names the feeds whose requests the figures cover, if the log names them.
	Feeds []string `json:"feeds,omitempty"`
	// Phase counts from 1 to Phases.
	Phase  int `json:"phase"`
	Phases int `json:"phases"`
	// From and To are the times of its first and last requests.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Goals are those that the latest request was logged with.
	Goals experiment.Goals `json:"goals"`
	// Arms has the control first.
	Arms []Arm `json:"arms"`
	// SampleRatio is nil if the weights are unknown or the users too few.
	SampleRatio *SampleRatio `json:"sample_ratio"`
	LeftOut     LeftOut      `json:"left_out"`
	Events      Join         `json:"events"`
	Metrics     []Metric     `json:"metrics"`
	Cost        []Metric     `json:"cost"`
	// Notes say what a reader must know before trusting the figures.
	Notes []string `json:"notes,omitempty"`
}

// An Arm is who was in an arm, and how long they waited.
type Arm struct {
	Name string `json:"name"`
	// Weight is 0 if the log does not give it.
	Weight   float64 `json:"weight"`
	Users    int     `json:"users"`
	Requests int     `json:"requests"`
	Failed   int     `json:"failed"`
	Latency  Latency `json:"latency_ms"`
	// Verdict is nil for the control.
	Verdict *Verdict `json:"verdict,omitempty"`
}

// Latency holds percentiles of requests in milliseconds, to within 1%.
type Latency struct {
	P50 float64 `json:"p50"`
	P95 float64 `json:"p95"`
	P99 float64 `json:"p99"`
}

// SampleRatio is a chi-squared test of the arms' users against their weights.
type SampleRatio struct {
	P        float64 `json:"p"`
	Mismatch bool    `json:"mismatch"`
}

// LeftOut counts what is in none of an experiment's figures.
type LeftOut struct {
	ForcedUsers    int `json:"forced_users"`
	UsersInTwoArms int `json:"users_in_two_arms"`
	// StaleRequests were served under the weights or parameters of another phase.
	StaleRequests int `json:"stale_requests"`
}

// A Join says what became of the events. Joined and the last four sum to [Report.Events].
type Join struct {
	// Joined events are in the figures.
	Joined int `json:"joined"`
	// OnServedItems are those of them that were on an item which the user had been served.
	OnServedItems int `json:"on_served_items"`
	// Rounded are those whose time is too coarse to tell whether they followed their user's first request.
	Rounded int `json:"rounded"`

	BeforeFirstRequest int `json:"before_first_request"`
	AfterEnd           int `json:"after_end"`
	ByUsersLeftOut     int `json:"by_users_left_out"`
	ByOtherUsers       int `json:"by_other_users"`
}

// A Metric is one measure of every arm, in the order of [Experiment.Arms].
type Metric struct {
	Name string     `json:"name"`
	Arms []Estimate `json:"arms"`
}

// An Estimate is an arm's value of a metric, and how it compares with the control's.
type Estimate struct {
	Arm string `json:"arm"`
	// Value is nil if there is nothing to divide by.
	Value *float64 `json:"value"`
	// Difference is nil for the control, and if too few users bear on the metric.
	Difference *Interval `json:"difference,omitempty"`
	// Lift is the difference as a share of the control's value. It is also nil if
	// that value is not clearly above 0.
	Lift *Interval `json:"lift,omitempty"`
	// Significant says that the intervals exclude 0.
	Significant bool `json:"significant"`
	// Narrowed is the share of the intervals' width that users' earlier behaviour took away. Where
	// it is set, Difference and Lift allow for that behaviour, and Value does not.
	Narrowed float64 `json:"narrowed,omitempty"`
}

// An Interval is an estimate and its 95% confidence sequence, which stays valid however often it is looked at.
type Interval struct {
	Estimate float64 `json:"estimate"`
	Low      float64 `json:"low"`
	High     float64 `json:"high"`
}

// Build joins the records with the events. They are sorted by user in a temporary file, and one
// user's are in memory at a time.
func Build(ctx context.Context, in Input) (*Report, error) {
	seen := newSurvey(in)
	sorted, err := sortByUser(ctx, seen.rows())
	if err != nil {
		return nil, err
	}
	defer sorted.Close()
	s := newStudy(seen)
	if err := eachUser(ctx, sorted, s.addUser); err != nil {
		return nil, err
	}
	return s.finish(), nil
}
