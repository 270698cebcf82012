package pipeline

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/internal/hooks"
)

// A run is the state of one request. No stage is called on the caller's goroutine,
// so that any can be left behind, and each touches only its task.
type run struct {
	*Pipeline
	driver
	ctx     context.Context
	req     Request
	began   time.Time
	rows    *atomic.Int64
	watcher hooks.Watcher // nil if there is none
	scored  *Table        // at DetailAll
	trail   []Sighting
	events  chan event // has room for all, so that a late stage never blocks

	latest   []*task       // by step
	offers   []*Candidates // by step: a source's last that succeeded
	values   []any         // by slot
	table    table
	page     []Item
	recorded *Page         // set if more effects follow a recorder that has succeeded
	gate     chan struct{} // closed once excluded is complete
	excluded []Set
	open     bool // gate is closed
	tainted  bool // a stage may still hold this run's memory

	sharing
	filling
	memory
	tasks  arena[task]
	digits []byte

	mu       sync.Mutex
	ended    bool
	deferred []func()
}

// A Runner answers requests. A [Pipeline] is one, and so is what wraps one to run
// experiments or keep a log.
type Runner interface {
	Run(ctx context.Context, req Request) (*Page, error)
	// Now reads the pipeline's clock.
	Now() time.Time
}

// Run answers a request. Its error wraps [ErrInvalid] if the request is at
// fault, and otherwise is a [*StageError], a [*PanicError] or the context's.
func (p *Pipeline) Run(ctx context.Context, req Request) (*Page, error) {
	if err := p.prepare(&req); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if req.DryRun {
		ctx = hooks.Mute(ctx)
	}
	rows := new(atomic.Int64) // not in the run, since a shared read can outlive it
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, rowsKey{}, rows), p.timeout)
	defer cancel()

	var page *Page
	began := time.Now()
	err := p.askCatalogues(ctx, &req)
	if err == nil && req.retryable {
		page, err = p.answerOnce(ctx, req)
	} else if err == nil {
		page, err = p.runStages(ctx, req)
	}
	if watcher := hooks.From(ctx); watcher != nil {
		watcher.Feed(ctx, p.name, time.Since(began), err)
	}
	return page, err
}

// runStages makes a new page.
func (p *Pipeline) runStages(ctx context.Context, req Request) (*Page, error) {
	r := p.begin(ctx, req)
	r.rows, r.watcher = ctx.Value(rowsKey{}).(*atomic.Int64), hooks.From(ctx)
	page, err := r.supervise()
	succeeded := err == nil
	if !succeeded && r.recorded != nil {
		page, err = r.rescue(err), nil
	}
	if err != nil && req.Detail == DetailAll {
		r.addTrace(err)
	}
	r.end(succeeded)
	if err == nil {
		page.nameLists(ctx, req)
	}
	return page, err
}

func (p *Pipeline) begin(ctx context.Context, req Request) *run {
	r, ok := p.runs.Get().(*run)
	if !ok {
		r = &run{
			Pipeline: p,
			events:   make(chan event, 2*(roundsPerChannel+1+len(p.lookups))*len(p.steps)),
			latest:   make([]*task, len(p.steps)),
			offers:   make([]*Candidates, len(p.steps)),
			values:   make([]any, len(p.slots)),
		}
		r.call, r.exited = r.drive, make(chan struct{}, 1)
		r.table = table{memory: &r.memory, columns: make([]column, len(p.slots))}
	}
	r.ctx, r.req, r.began = ctx, req, time.Now()
	r.sharing, r.filling, r.recorded = sharing{}, filling{}, nil
	r.gate, r.open, r.ended = make(chan struct{}), false, false
	return r
}

func (r *run) end(succeeded bool) {
	r.mu.Lock()
	r.ended = true
	r.mu.Unlock()
	for _, f := range slices.Backward(r.deferred) {
		f()
	}
	for _, t := range r.tasks.taken() {
		t.disarm()
		t.conclude()
	}
	if !succeeded || r.tainted {
		return // the garbage collector knows when the last stage lets go
	}
	for _, t := range r.tasks.taken() {
		t.release()
	}
	clear(r.latest)
	clear(r.offers)
	clear(r.values)
	r.deferred, r.excluded = emptied(r.deferred), emptied(r.excluded)
	r.ctx, r.req, r.page, r.scored, r.trail, r.answer, r.tasks.used = nil, Request{}, nil, nil, nil, nil, 0
	r.rewind()
	r.runs.Put(r)
}

func (r *run) execute() (*Page, error) {
	r.startEarly()
	items, err := r.chooseDisjoint()
	if err != nil {
		return nil, err
	}
	if !r.req.DryRun {
		if err := r.runEffects(items); err != nil {
			return nil, err
		}
	}
	return r.finishPage(items), nil
}

func (r *run) finishPage(items []Item) *Page {
	page := &Page{RequestID: r.req.ID, Feed: r.name, Items: items}
	r.report(page)
	r.addDetail(page)
	return page
}

// draftPage runs every stage but the effects, and returns the items that they chose.
func (r *run) draftPage() ([]Item, error) {
	for again := true; again; {
		err := r.choose()
		if err == nil {
			again, err = r.rejectNewlyWithheld()
		}
		if err == nil && !again {
			again, err = r.lookUpOptional()
		}
		if err != nil {
			return nil, err
		}
	}
	// A required loader that nothing read must still succeed.
	if err := r.await(r.early); err != nil {
		return nil, err
	}
	return r.items()
}

// choose leaves the page's rows in the table.
func (r *run) choose() error {
	for !r.open {
		if err := r.next(r.early); err != nil {
			return err
		}
	}
	for {
		began := time.Now()
		if err := r.await(r.sources); err != nil {
			return err
		}
		r.table.merge(r.sources, r.offers)
		r.repeats.keepOldest(&r.table)
		if r.scored = nil; !r.followed {
			r.trail = nil
		}
		for _, wave := range r.waves {
			if err := r.runWave(wave); err != nil {
				return err
			}
		}
		again, err := r.askForMore(time.Since(began))
		if err != nil {
			return err
		}
		if !again {
			if r.req.Detail == DetailAll && r.scored == nil {
				r.scored = r.snapshot()
			}
			r.table.rank()
			applied := r.sight(Sighting{Kind: KindSelector})
			r.table.cut(r.req.Limit)
			applied()
			return nil
		}
	}
}

// startEarly starts the early steps whose values are ready, and lets the sources
// offer candidates once every excluder has answered.
func (r *run) startEarly() {
	excluding := false
	for _, s := range r.early {
		if r.latest[s.index] == nil && r.settled(s.after) {
			r.start(s, false)
		}
		excluding = excluding || s.kind == KindExcluder && !r.done(s)
	}
	if r.open || excluding {
		return
	}
	r.open = true
	close(r.gate)
	for _, s := range r.sources {
		if t := r.latest[s.index]; t != nil && !t.settled {
			t.countDown()
		}
	}
}

func (r *run) runWave(wave []*step) error {
	for _, s := range wave {
		if err := r.await(s.after); err != nil {
			return err
		}
		if s.kind == KindSelector && (!is[bestFunc](s.Stage) || r.req.Detail == DetailAll) {
			r.table.rank()
		}
		r.start(s, len(wave) == 1 && r.settled(r.early))
	}
	if err := r.await(wave); err != nil {
		return err
	}
	for _, s := range wave {
		if err := r.latest[s.index].commit(); err != nil {
			return &StageError{Stage: s.name, Err: err}
		}
	}
	return nil
}

func (r *run) done(s *step) bool { return r.latest[s.index] != nil && r.latest[s.index].settled }

func (r *run) settled(steps []*step) bool {
	return !slices.ContainsFunc(steps, func(s *step) bool { return !r.done(s) })
}

func (r *run) await(steps []*step) error {
	for !r.settled(steps) {
		if err := r.next(steps); err != nil {
			return err
		}
	}
	return nil
}

// next waits for any stage to end, and acts on it.
func (r *run) next(awaited []*step) error {
	select {
	case e := <-r.events:
		if e.task.settled {
			return nil // it ran out of time, and has now returned
		}
		if err := e.task.settle(e.err); err != nil {
			return &StageError{Stage: e.task.step.name, Err: err}
		}
		if e.task.step.kind.early() {
			r.startEarly()
		}
		return nil
	case <-r.ctx.Done():
		return &StageError{Stage: r.blame(awaited).name, Err: r.ctx.Err()}
	}
}

// blame returns the running step that holds the request up.
func (r *run) blame(awaited []*step) (slow *step) {
	for _, s := range awaited {
		running := r.latest[s.index] != nil && !r.done(s)
		if running && (slow == nil || s.kind == KindExcluder) {
			slow = s
		}
	}
	if slow == nil {
		return r.blame(r.early) // the awaited steps are waiting for a value
	}
	return slow
}
