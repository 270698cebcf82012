// Package overload keeps a feed within a latency target when it is asked for more
// than it can serve.
//
// As latency nears the target, a [Guard] first has the sources offer fewer candidates;
// such pages are marked as degraded. If that is not enough, it refuses at once the
// requests that it could not serve in time, and serves the rest. Both are undone within
// seconds of the load passing. Light traffic is never touched, however slow it is.
//
// A Guard is safe for concurrent use, and starts no goroutine.
package overload

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

// What the zero fields of a [Config] stand for.
const (
	DefaultTarget    = 250 * time.Millisecond
	DefaultMinBudget = 0.25
)

// maxWaiting bounds the queue, and so its memory, whatever the target.
const maxWaiting = 10_000

// Config sets a guard's aims. The zero value is the default.
type Config struct {
	// Target is the latency to stay within.
	Target time.Duration
	// MinBudget is the least share of their candidates that sources are cut to. At 1
	// they are never cut.
	MinBudget float64
}

// Validate says what is wrong with c, or returns nil.
func (c Config) Validate() error {
	if c.Target < 0 || !(0 <= c.MinBudget && c.MinBudget <= 1) {
		return fmt.Errorf("%w: the target may not be negative, and the least budget must be from 0 to 1", pipeline.ErrInvalid)
	}
	return nil
}

// A Guard admits requests to one feed.
type Guard struct {
	mu      sync.Mutex
	control controller
	running int
	users   map[string]struct{} // of the running requests
	queue   list.List           // of *waiter
	refused int64
}

type waiter struct {
	user     string
	admitted chan struct{}
}

// New returns a guard. It panics if c is not valid.
func New(c Config) *Guard {
	if err := c.Validate(); err != nil {
		panic(err)
	}
	return &Guard{
		control: newController(cmp.Or(c.Target, DefaultTarget), cmp.Or(c.MinBudget, DefaultMinBudget), runtime.GOMAXPROCS(0)),
		users:   map[string]struct{}{},
	}
}

// Stats is a guard's state at one moment.
type Stats struct {
	// Running requests are at most Limit; the rest are Waiting.
	Running, Limit, Waiting int
	// Budget is the share of their candidates that sources offer.
	Budget float64
	// Refused counts the requests that were turned away.
	Refused int64
}

// Stats returns the guard's state.
func (g *Guard) Stats() Stats {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.control.advance(time.Now())
	return Stats{g.running, g.control.limit, g.queue.Len(), g.control.budget, g.refused}
}

// Wrap returns feed behind the guard. A refusal wraps [pipeline.ErrOverloaded].
func (g *Guard) Wrap(feed pipeline.Runner) pipeline.Runner { return guarded{feed, g} }

type guarded struct {
	pipeline.Runner
	guard *Guard
}

var errBusy = fmt.Errorf("%w: the server has more requests than it can serve in time", pipeline.ErrOverloaded)

func (f guarded) Run(ctx context.Context, req pipeline.Request) (*pipeline.Page, error) {
	arrived := time.Now()
	slot, err := f.guard.enter(ctx, req.User, arrived)
	if err != nil {
		return nil, err
	}
	started := time.Now()
	// When the CPU is short, the backlog is goroutines that have yet to get here.
	// Letting them go first moves it to where it is counted, and can be refused.
	runtime.Gosched()
	if lag := time.Since(started); slot {
		defer f.guard.leave(req.User, arrived, started, lag)
	}
	req.Budget = min(cmp.Or(req.Budget, 1), f.guard.Stats().Budget)
	return f.Runner.Run(ctx, req)
}

// enter returns once the request may run, and reports whether it took a slot.
func (g *Guard) enter(ctx context.Context, user string, now time.Time) (slot bool, _ error) {
	g.mu.Lock()
	g.control.advance(now)
	g.admit()
	if _, again := g.users[user]; again && g.queue.Len() == 0 {
		// One user's requests have a limit of their own, and wait for each other's lock.
		// Counting them would let one user slow the feed down for all.
		g.mu.Unlock()
		return false, nil
	}
	if g.control.arrive(g.running + g.queue.Len()); g.running < g.control.limit {
		g.take(user)
		g.mu.Unlock()
		return true, nil
	}
	if g.queue.Len() == maxWaiting || !g.control.worthWaiting(g.queue.Len()) {
		g.refused++
		g.mu.Unlock()
		return false, errBusy
	}
	w, patience := &waiter{user, make(chan struct{})}, g.control.aim()
	place := g.queue.PushBack(w)
	g.mu.Unlock()

	select {
	case <-w.admitted:
		return true, nil
	case <-time.After(patience):
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-w.admitted:
		return true, nil
	default:
		g.queue.Remove(place)
		g.refused++
		return false, cmp.Or(ctx.Err(), errBusy)
	}
}

func (g *Guard) take(user string) {
	g.running++
	g.users[user] = struct{}{}
}

// admit gives the free slots to those that have waited longest.
func (g *Guard) admit() {
	for g.running < g.control.limit && g.queue.Len() > 0 {
		w := g.queue.Remove(g.queue.Front()).(*waiter)
		g.take(w.user)
		close(w.admitted)
	}
}

func (g *Guard) leave(user string, arrived, started time.Time, lag time.Duration) {
	now := time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	delete(g.users, user)
	g.control.advance(now)
	g.control.finish(now.Sub(started), now.Sub(arrived), lag)
	g.admit()
}
