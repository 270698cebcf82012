package pipeline

import (
	"cmp"
	"context"
	"time"
)

// A Stage is a step of a pipeline. It must also be of exactly one kind: a
// [Loader], [Excluder], [Source], [Hydrator], [Filter], [Scorer], [Selector] or
// [Effect].
type Stage interface {
	// Spec describes the stage. It is called when a pipeline is built.
	Spec() Spec
}

// A Spec is a stage's contract with the pipeline.
type Spec struct {
	// Name appears in errors, traces and [Page.Degraded]. A second stage of
	// the same name becomes name_2.
	Name string
	// Reads and Writes are the only keys that the stage may use.
	Reads, Writes []Key
	// Params are the parameters that the stage reads.
	Params []Param
	// ReadsScores says that the stage is of no use without the scores so far, so that
	// [New] refuses it unless a scorer comes before it.
	ReadsScores bool
	// SetsOrder says that a selector's work is the order that it leaves, so that [New]
	// refuses it if a scorer would replace that order before any other stage used it.
	SetsOrder bool
	// FollowsSharedSet says that the stage's choice depends on all that concurrent requests
	// add to a [SharedSet]. If they add anything, the page is chosen again under the lock.
	FollowsSharedSet bool
	// LimitsRepeatsOf names a source that may offer what an excluder names, because this stage
	// limits how often. The excluder is the one whose [Value] the stage reads. While the stage is
	// off, the excluder applies as usual.
	LimitsRepeatsOf string
	// ScoreIsTime says that a source's scores are Unix seconds, so that they are shown as times.
	ScoreIsTime bool
	// Mandatory makes the stage [Mandatory] unless it is wrapped in [Switchable].
	Mandatory bool
	// Catalogue, unless it is nil, is that of the store which the stage reads. The pipeline
	// serves nothing that it withholds.
	Catalogue Catalogue
	// Needs names what the caller must put in a request for the stage to be of any use,
	// such as "seeds". A replay, whose requests have only a user, refuses such a stage.
	Needs string
	// Err is a mistake in how the stage was made, for [New] to report. It lets
	// a constructor be called inside the list of stages.
	Err error
}

// A Loader sets values for the request. It starts with the request, wherever it
// is written.
type Loader interface {
	Stage
	Load(ctx context.Context, req *Request) error
}

// A Set is a set of items. It must be safe for concurrent reads.
type Set interface {
	Contains(id ID) bool
}

// An Excluder is a filter that knows its answer before there are candidates. It
// starts with the request, wherever it is written, and no source can offer what
// it names. Sources are told, so they can fetch past those items.
type Excluder interface {
	Stage
	Exclude(ctx context.Context, req *Request) (Set, error)
}

// A Source offers candidates. Those of all sources are merged into one batch.
type Source interface {
	Stage
	Retrieve(ctx context.Context, req *Request, out *Candidates) error
}

// A Hydrator fills the columns in its Writes.
type Hydrator interface {
	Stage
	Hydrate(ctx context.Context, req *Request, b *Batch) error
}

// A Filter drops candidates: keep starts out true for every row. Whatever it decides, the
// engine drops a candidate for which one of its Reads could not be read; see [Data.MarkUnread].
type Filter interface {
	Stage
	Filter(ctx context.Context, req *Request, b *Batch, keep []bool) error
}

// A Scorer sets scores, which start out as the last scorer left them, or NaN.
type Scorer interface {
	Stage
	Score(ctx context.Context, req *Request, b *Batch, scores []float64) error
}

// A Selector returns the rows to keep, in their new order, each at most once.
// The batch is in order, best first, and rows is 0, 1, 2 and so on; the selector
// may reuse it.
type Selector interface {
	Stage
	Select(ctx context.Context, req *Request, b *Batch, rows []int) ([]int, error)
}

// An Effect acts on the finished page before it is returned: the rows of b are
// its items. Effects do not run in a dry run.
type Effect interface {
	Stage
	Apply(ctx context.Context, req *Request, b *Batch, items []Item) error
}

// Optional lets requests go on without stage if it fails or takes longer than
// timeout. What it would have written is missing, and a filter that reads it drops every
// candidate. A timeout of 0 sets no limit, and leaves any that the stage already has.
//
// A source's time counts from when the excluders have finished, since it cannot
// offer anything sooner.
func Optional(stage Stage, timeout time.Duration) Stage {
	w := wrap(stage)
	w.optional, w.timeout = true, cmp.Or(timeout, w.timeout)
	return w
}

// Required undoes [Optional]: a request fails if stage does. Its timeout stays.
func Required(stage Stage) Stage {
	w := wrap(stage)
	w.optional = false
	return w
}

// Within fails stage if it takes longer than timeout, and with it the request unless
// the stage is [Optional]. A timeout of 0 lifts the limit.
func Within(stage Stage, timeout time.Duration) Stage {
	w := wrap(stage)
	w.timeout = timeout
	return w
}

// Named gives stage another name.
func Named(name string, stage Stage) Stage {
	w := wrap(stage)
	w.rename = name
	return w
}

// wrapped is a stage with the settings that only the engine acts on.
type wrapped struct {
	Stage
	rename   string
	optional bool
	timeout  time.Duration

	mandatory  *bool // nil leaves it to the stage's spec
	conditions []Condition
}

func wrap(stage Stage) wrapped {
	if w, ok := stage.(wrapped); ok {
		return w
	}
	return wrapped{Stage: stage}
}

// A Kind is the part that a stage plays.
type Kind string

// The kinds of stage.
const (
	KindLoader   Kind = "loader"
	KindExcluder Kind = "excluder"
	KindSource   Kind = "source"
	KindHydrator Kind = "hydrator"
	KindFilter   Kind = "filter"
	KindScorer   Kind = "scorer"
	KindSelector Kind = "selector"
	KindEffect   Kind = "effect"
)

// early reports whether stages of the kind run before there is a batch.
func (k Kind) early() bool { return k == KindLoader || k == KindExcluder || k == KindSource }

func kindsOf(stage Stage) (kinds []Kind) {
	add := func(kind Kind, is bool) {
		if is {
			kinds = append(kinds, kind)
		}
	}
	add(KindLoader, is[Loader](stage))
	add(KindExcluder, is[Excluder](stage))
	add(KindSource, is[Source](stage))
	add(KindHydrator, is[Hydrator](stage))
	add(KindFilter, is[Filter](stage))
	add(KindScorer, is[Scorer](stage))
	add(KindSelector, is[Selector](stage))
	add(KindEffect, is[Effect](stage))
	return kinds
}

func is[T Stage](stage Stage) bool {
	_, ok := stage.(T)
	return ok
}
