// Package report reads the result of experiments from the exposure log and the
// events that followed. Users are what was randomised, so every interval is taken
// over users' totals, never over events.
package report

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

// A Report is the result of every experiment in a log.
type Report struct {
	// Requests and Events count what was read, each once.
	Requests         int          `json:"requests"`
	RepeatedRequests int          `json:"repeated_requests"`
	Events           int          `json:"events"`
	RepeatedEvents   int          `json:"repeated_events"`
	Experiments      []Experiment `json:"experiments"`
}

// An Experiment is the result of one phase of an experiment: a stretch of time in
// which its weights did not change.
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
	// Arms has the control first.
	Arms []Arm `json:"arms"`
	// SampleRatio is nil if the weights are unknown or the users too few.
	SampleRatio *SampleRatio `json:"sample_ratio"`
	LeftOut     LeftOut      `json:"left_out"`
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
	// StaleRequests were served under the weights of another phase.
	StaleRequests int `json:"stale_requests"`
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
}

// An Interval is an estimate and its 95% confidence interval.
type Interval struct {
	Estimate float64 `json:"estimate"`
	Low      float64 `json:"low"`
	High     float64 `json:"high"`
}

// OnlyFeed passes on the records of one feed. If there are none, it ends in an error that
// names the feeds that the log has.
func OnlyFeed(feed string, records iter.Seq2[*exposure.Record, error]) iter.Seq2[*exposure.Record, error] {
	return func(yield func(*exposure.Record, error) bool) {
		found := map[string]bool{}
		for r, err := range records {
			if err == nil && r.Feed != "" {
				found[r.Feed] = true
			}
			if (err != nil || r.Feed == feed) && !yield(r, err) {
				return
			}
		}
		if !found[feed] {
			yield(nil, fmt.Errorf("the exposure log has no request to the feed %q; the feeds that it names are %q", feed, slices.Sorted(maps.Keys(found))))
		}
	}
}

// Build joins records with events. Both may come in any order and hold repeats.
// They are sorted by user in a temporary file, and one user's are in memory at a time.
func Build(ctx context.Context, records iter.Seq2[*exposure.Record, error], events iter.Seq2[ingest.Event, error]) (*Report, error) {
	seen := newSurvey()
	sorted, err := sortByUser(ctx, seen.rows(records, events))
	if err != nil {
		return nil, err
	}
	defer sorted.Close()
	if len(seen.experiments) == 0 {
		return nil, errors.New("no request in the exposure log was in an experiment")
	}
	s := newStudy(seen)
	if err := eachUser(ctx, sorted, s.addUser); err != nil {
		return nil, err
	}
	return s.finish(), nil
}
