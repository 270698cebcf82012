package hotkey

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

const (
	// MaxWaiting bounds the calls that wait on one key, and so their memory.
	MaxWaiting = 1024
	// defaultTime is how long a caller with no deadline is taken to have.
	defaultTime = 30 * time.Second
)

// Patience is how long a caller should queue: three quarters of its time, since
// work begun later would load the store only to miss its deadline.
func Patience(ctx context.Context) time.Duration { return time.Until(deadline(ctx)) * 3 / 4 }

func deadline(ctx context.Context) time.Time {
	if d, ok := ctx.Deadline(); ok {
		return d
	}
	return time.Now().Add(defaultTime)
}

// A Merger makes calls within a [Limiter]'s rate. Calls over it wait for the
// key's next token and become one. That call starts after all of them arrived,
// so a shared read is as fresh as one's own.
type Merger[K comparable, In, Out any] struct {
	limiter *Limiter[K]
	call    func(context.Context, []In) (Out, error)

	mu      sync.Mutex
	waiting map[K]*group[In, Out]
}

type group[In, Out any] struct {
	due      time.Time
	deadline time.Time // the latest of its callers'
	inputs   []In
	done     chan struct{}
	out      Out
	err      error
}

// NewMerger returns a merger of calls to call, which gets the inputs of one key.
func NewMerger[K comparable, In, Out any](limiter *Limiter[K], call func(context.Context, []In) (Out, error)) *Merger[K, In, Out] {
	return &Merger[K, In, Out]{limiter: limiter, call: call, waiting: map[K]*group[In, Out]{}}
}

// Do makes a call with in among its inputs, and returns its result. If that
// cannot be done in time, it fails at once with [pipeline.ErrOverloaded]. A
// caller that leaves does not stop the call for the others.
func (m *Merger[K, In, Out]) Do(ctx context.Context, key K, in In) (out Out, err error) {
	g, err := m.join(ctx, key, in)
	if err != nil {
		return out, err
	}
	if g == nil {
		return m.call(ctx, []In{in})
	}
	select {
	case <-g.done:
		return g.out, g.err
	case <-ctx.Done():
		return out, ctx.Err()
	}
}

// join returns the group that in has joined, or nil if it may go at once.
func (m *Merger[K, In, Out]) join(ctx context.Context, key K, in In) (*group[In, Out], error) {
	if m.limiter == nil {
		return nil, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	g := m.waiting[key]
	if g == nil {
		wait, ok := m.limiter.Reserve(key, Patience(ctx))
		if !ok {
			return nil, errHot(wait)
		}
		if wait == 0 {
			return nil, nil
		}
		g = &group[In, Out]{due: time.Now().Add(wait), done: make(chan struct{})}
		m.waiting[key] = g
		detached := context.WithoutCancel(ctx)
		time.AfterFunc(wait, func() { m.run(detached, key, g) })
	} else if wait := time.Until(g.due); wait > Patience(ctx) || len(g.inputs) == MaxWaiting {
		return nil, errHot(wait)
	}
	g.inputs = append(g.inputs, in)
	if d := deadline(ctx); d.After(g.deadline) {
		g.deadline = d
	}
	return g, nil
}

func errHot(wait time.Duration) error {
	return fmt.Errorf("%w: the partition is over its rate limit, with its next query due in %v", pipeline.ErrOverloaded, wait.Round(time.Millisecond))
}

func (m *Merger[K, In, Out]) run(ctx context.Context, key K, g *group[In, Out]) {
	m.mu.Lock()
	delete(m.waiting, key)
	m.mu.Unlock()
	ctx, cancel := context.WithDeadline(ctx, g.deadline)
	defer cancel()
	defer close(g.done)
	defer pipeline.Recover(&g.err)
	g.out, g.err = m.call(ctx, g.inputs)
}
