package ingest

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// An Option configures a [Writer].
type Option func(*Rules)

// WithClock sets the source of the time. The default is [time.Now]. The store reads it too,
// from any goroutine.
func WithClock(now func() time.Time) Option { return func(r *Rules) { r.Clock = now } }

// WithViewActions sets the actions that put an item in the user's viewed history.
// With none, the default, all do.
func WithViewActions(actions ...string) Option {
	return func(r *Rules) { r.ViewActions = slices.Clone(actions) }
}

// WithSimilarActions sets the actions that feed the recent and similar lists. With
// none, the default, all do.
func WithSimilarActions(actions ...string) Option {
	return func(r *Rules) { r.SimilarActions = slices.Clone(actions) }
}

// WithSimilarMinValue feeds the recent and similar lists only with events that have a
// value of at least this.
func WithSimilarMinValue(value float64) Option { return func(r *Rules) { r.SimilarMinValue = &value } }

// WithSimilarHalfLife makes a co-visit weigh half as much with each halfLife of its age, so that
// similar lists follow what users do lately. It is at least a minute. With 0, the default, none fades.
func WithSimilarHalfLife(halfLife time.Duration) Option {
	return func(r *Rules) { r.SimilarHalfLife = halfLife }
}

// WithSignals sets the actions that show a user to be intrigued by an item, and to have
// ignored it; see [dedupclient.Intent]. By default there are none.
func WithSignals(intrigued, ignored []string) Option {
	return func(r *Rules) { r.Intrigued, r.Ignored = slices.Clone(intrigued), slices.Clone(ignored) }
}

// CheckSignals says why [WithSignals] cannot have these actions, or returns nil.
func CheckSignals(intrigued, ignored []string) error {
	for _, action := range intrigued {
		if len(ignored) > 0 && (tile.Filter{Actions: ignored}).Match(tile.FoldAction(action), 0, false) {
			return fmt.Errorf("%w: the action %q cannot mean both intrigued and ignored", pipeline.ErrInvalid, action)
		}
	}
	return nil
}

// History is where viewed rows and signals can go. Any [dedupclient.History] is one.
type History interface {
	Append(ctx context.Context, rows []dedupclient.Row) error
}

// WithSharedHistory sends viewed rows and signals to a history that replicas share, in
// place of the writer's own store. They go before the events are logged, so a write
// that fails leaves at worst an item hidden that the user did view.
//
// When an action changes its meaning, the old rows are deleted if history is a [dedupclient.Client]
// on a [dedupclient.Pruner]. In any other history they stay until they expire.
func WithSharedHistory(history History) Option {
	return func(r *Rules) {
		r.History, r.Pruner = history, nil
		if client, ok := history.(*dedupclient.Client); ok {
			r.Pruner = client.Pruner()
		}
	}
}

// WithBackgroundBuild lets [NewWriter] return while new counters and lists are still being
// built from the log. Until then those are missing, and all else serves.
//
// On the embedded store, the build handles about first events and rows before that, so that a
// small store is whole by its first page.
func WithBackgroundBuild(first int) Option {
	return func(r *Rules) { r.BuildInBackground, r.BuildFirst = true, first }
}

// BuildProgress says how far a build has read the log.
type BuildProgress struct {
	// Events is how many this writer has read.
	Events int
	// Share is the part of the log that is done, from 0 to 1.
	Share float64
	// Done is set in the last report, once all that was built serves. After the log has been
	// read, top lists are still to be ranked and a shared store to be sent its copy.
	Done bool
}

// WithBuildProgress has report called after each step of a build. It must not use the writer.
func WithBuildProgress(report func(BuildProgress)) Option {
	return func(r *Rules) { r.Progress = report }
}

func (r *Rules) check() error {
	if v := r.SimilarMinValue; v != nil && (math.IsNaN(*v) || math.IsInf(*v, 0)) {
		return fmt.Errorf("%w: the minimum value for similar items is not a finite number", pipeline.ErrInvalid)
	}
	if r.SimilarHalfLife != 0 && r.SimilarHalfLife < time.Minute {
		return fmt.Errorf("%w: the half-life for similar items is %s, under the limit of 1m", pipeline.ErrInvalid, r.SimilarHalfLife)
	}
	return CheckSignals(r.Intrigued, r.Ignored)
}
