package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/internal/idset"
)

// A task is one call of a stage. The stage writes only to its task, and the run
// takes the results over only on success; that is what skips a failed stage whole.
type task struct {
	run    *run
	step   *step
	ctx    context.Context
	events chan<- event // where to report, since the run may move to another channel
	call   func()       // calls t.invoke, and is made once so that starting it allocates nothing

	// The stage's side. The run reads it only after the stage has returned.
	req        Request
	values     []any // in the order of step.uses
	batch      Batch
	candidates Candidates
	offered    *Candidates // of a lookup's source
	set        Set
	lastSeen   func() map[ID]time.Time // see Request.RepeatOldest
	keep       []bool
	scores     []float64
	rows       []int
	sorter     idset.Sorter[ID]
	items      []Item
	toStore    *Page // of a recorder
	partial    error
	recycle    []func()

	explanations []func() Evidence // see Request.Explain

	// The run's side.
	span               Span
	settled, succeeded bool
	unread             []bool    // the rows whose inputs could not be read, or nil
	shared             SharedSet // an excluder's set, if the run is to lock it
	setNumber          int       // the place of an excluder's set in run.excluded, counted from 1
	timeout            time.Duration
	cancel             context.CancelFunc
	timer              *time.Timer
	ended              func(hooks.Outcome) // nil if nobody watches
}

// An event says that a task returned or ran out of time.
type event struct {
	task *task
	err  error
}

// start begins a step. alone says that there is nothing else to wait for meanwhile.
func (r *run) start(s *step, alone bool) {
	t := r.tasks.next()
	if t.call == nil {
		t.call = func() {
			growStack(0)
			t.invoke()
		}
	}
	t.run, t.step, t.ctx, t.req = r, s, r.ctx, r.req
	t.events = r.events
	t.req.task, t.req.Params = t, s.paramsIn(r.req.Params)
	t.span = Span{Stage: s.name, Kind: s.kind, Start: time.Since(r.began)}
	earlier := r.latest[s.index]
	r.latest[s.index] = t

	if s != r.naming && !s.isOn(&t.req, earlier) {
		t.settled, t.span.Off = true, true
		return
	}
	t.timeout, _ = r.req.Params[s.timeoutParam].(time.Duration)
	ready := s.kind != KindSource || r.open
	switch {
	case t.timeout > 0 && ready:
		t.ctx, t.cancel = context.WithTimeout(r.ctx, t.timeout)
	case t.timeout > 0:
		t.ctx, t.cancel = context.WithCancel(r.ctx) // its deadline is not yet known
	}
	if ready {
		t.countDown()
	}
	if r.watcher != nil {
		t.ctx, t.ended = r.watcher.Stage(t.ctx, r.name, s.name)
	}
	t.bind()
	if alone && !s.optional && t.timeout == 0 {
		r.callDirectly(t)
	} else {
		go t.call()
	}
}

// countDown starts the clock on a stage that has a timeout.
func (t *task) countDown() {
	if timeout := t.timeout; timeout > 0 {
		events := t.events
		t.timer = time.AfterFunc(timeout, func() {
			events <- event{t, fmt.Errorf("no answer in %v: %w", timeout, context.DeadlineExceeded)}
		})
	}
}

func (t *task) disarm() {
	if t.timer != nil && !t.timer.Stop() {
		t.run.tainted = true // its event may yet arrive
	}
	if t.cancel != nil {
		t.cancel()
	}
	t.timer, t.cancel = nil, nil
}

// conclude tells the watcher how the stage ended. One that has not was left behind.
func (t *task) conclude() {
	if t.ended == nil {
		return
	}
	outcome := hooks.Outcome{Took: t.span.Duration, Out: t.span.Out, Err: t.span.Err}
	if !t.settled {
		outcome = hooks.Outcome{Took: time.Since(t.run.began) - t.span.Start, Err: cmp.Or(t.run.ctx.Err(), context.Canceled)}
	}
	t.ended(outcome)
}

// bind gives the stage its inputs, and fresh memory for its outputs.
func (t *task) bind() {
	r, s := t.run, t.step
	t.values = filled(t.values, len(s.uses), nil)
	for i, u := range s.uses {
		t.values[i] = r.values[u.index]
	}
	if s.kind == KindSource {
		t.candidates.repeatsPast = r.liftedExcluder(s)
		t.candidates.ctx, t.candidates.run, t.candidates.round = t.ctx, r, r.widened
		t.candidates.taken, t.candidates.refills = r.taken, r.refills
		t.candidates.lifted, t.candidates.seen = r.repeats.lifted, len(r.repeats.lastSeen)
	}
	if s.source != nil {
		t.offered = r.offers[s.source.index]
	}
	if s.kind.early() {
		return
	}
	r.table.view(&t.batch, s)
	if id, ok := r.req.Followed(); ok {
		t.batch.followed = slices.Index(t.batch.ids, id) + 1
	}
	t.unread = t.unreadInputs()
	n := t.batch.Len()
	t.span.In, t.span.Out = n, n
	switch s.kind {
	case KindFilter:
		t.keep = filled(t.keep, n, true)
	case KindScorer:
		t.scores = r.floats.clone(r.table.scores)
	case KindSelector:
		t.rows = r.identity(n)
	case KindEffect:
		if t.items = r.page; s.optional {
			t.items = slices.Clone(r.page) // the page may leave without it
		}
		if s == r.recorder && r.req.retryable {
			t.toStore = r.pageToStore()
		}
	}
}

func (t *task) invoke() {
	err := errGoexit
	events := t.events
	defer func() {
		if v := recover(); v != nil {
			err = &PanicError{fmt.Sprint(v), debug.Stack()}
		}
		events <- event{t, err}
	}()
	ctx, req, b := t.ctx, &t.req, &t.batch
	switch stage := t.step.Stage.(type) {
	case Loader:
		err = stage.Load(ctx, req)
	case Excluder:
		t.set, err = stage.Exclude(ctx, req)
	case Source:
		err = errors.Join(stage.Retrieve(ctx, req, &t.candidates), t.candidates.err)
	case Hydrator:
		err = stage.Hydrate(ctx, req, b)
	case Filter:
		err = stage.Filter(ctx, req, b, t.keep)
	case Scorer:
		err = stage.Score(ctx, req, b, t.scores)
	case Selector:
		t.rows, err = stage.Select(ctx, req, b, t.rows)
	case Effect:
		err = stage.Apply(ctx, req, b, t.items)
	}
	if unknown := b.unknown.Load(); unknown != nil {
		err = unknown
	}
	if err == nil {
		t.doWithoutUnbuilt()
	}
}

var errGoexit = errors.New("its goroutine exited without returning")

// isBug reports whether err is a fault of the stage's code, which must not fail open.
func isBug(err error) bool {
	_, panicked := errors.AsType[*PanicError](err)
	_, misspelt := errors.AsType[*unknownSourceError](err)
	return panicked || misspelt
}

// settle records how the stage ended, and returns err if that ends the request.
func (t *task) settle(err error) error {
	r := t.run
	t.disarm()
	t.settled, t.span.Duration = true, time.Since(r.began)-t.span.Start
	if err != nil {
		// Even a stage that returned may have left a goroutine at work.
		r.tainted, t.span.Err = true, err
		if isBug(err) || !t.step.optional || r.ctx.Err() != nil {
			return err
		}
		return nil
	}
	t.succeeded, t.span.Err = true, t.partial
	for i, u := range t.step.uses {
		if u.writes && u.typ == typeValue {
			r.values[u.index] = t.values[i]
		}
	}
	if t.set != nil {
		r.excluded = append(r.excluded, t.set)
		t.setNumber = len(r.excluded)
		t.shared, _ = t.set.(SharedSet)
	}
	if t.step.kind == KindSource {
		t.candidates.setSparesAside()
		r.offers[t.step.index] = &t.candidates
		t.span.In, t.span.Out = t.candidates.offered, t.candidates.Len()
		t.span.Off, t.candidates.explanations = t.candidates.off, t.explanations
	}
	return nil
}

// commit applies a batch stage's results to the table.
func (t *task) commit() error {
	table := &t.run.table
	if !t.succeeded {
		if !t.span.Off {
			table.markWritesUnread(t.step)
		}
		return nil
	}
	t.failClosed()
	for i, u := range t.step.uses {
		if u.writes {
			if err := table.set(u.slot, t.batch.columns[i]); err != nil {
				return err
			}
		}
	}
	before := table.ids
	if t.batch.followed > 0 {
		defer t.run.sight(t.sighting())()
	}
	switch t.step.kind {
	case KindFilter:
		table.filter(t.keep)
	case KindScorer:
		table.scores, table.ranked = t.scores, false
	case KindSelector:
		if err := table.pick(t.rows); err != nil {
			return err
		}
	}
	if t.span.Out = len(table.ids); t.run.req.Detail == DetailAll {
		if t.span.IDs = without(before, table.ids); t.step.kind == KindScorer {
			t.run.scored = t.run.snapshot()
		}
	}
	return nil
}

// release readies the task for another request, keeping its buffers.
func (t *task) release() {
	for _, f := range t.recycle {
		f()
	}
	clear(t.candidates.texts)
	*t = task{
		call: t.call, values: emptied(t.values), recycle: emptied(t.recycle),
		batch: Batch{columns: t.batch.columns}, keep: t.keep, sorter: t.sorter,
		candidates: Candidates{ids: t.candidates.ids[:0], scores: t.candidates.scores[:0], texts: t.candidates.texts},
	}
}
