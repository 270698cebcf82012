package scylla

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/winnowfeed/winnow/pipeline/breaker"
)

// The most feature queries that a store has in flight. They bound the queue that a
// history query can find ahead of it, on a connection or at a server.
const featureReads, featureWrites, logReads = 128, 64, 8

// A lane is a class of queries, which wait their turn and fail together.
type lane struct {
	slots   chan struct{} // first come, first served, so a small call never waits out a large one
	breaker *breaker.Breaker
}

func newLane(name string, width int) *lane {
	return &lane{slots: make(chan struct{}, width), breaker: breaker.New(name)}
}

func (l *lane) enter(ctx context.Context) error {
	select {
	case l.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *lane) leave() { <-l.slots }

// each runs jobs 0 to n-1, on as many goroutines as the lane is wide, and stops at
// the first error. A job has buf to itself, and later jobs use it again.
func (l *lane) each(ctx context.Context, n int, job func(ctx context.Context, i int, buf *result) error) error {
	if err := ctx.Err(); err != nil || n == 0 {
		return err
	}
	if n == 1 {
		return job(ctx, 0, new(result))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		workers sync.WaitGroup
		next    atomic.Int64
		once    sync.Once
		first   error
	)
	for range min(n, cap(l.slots)) {
		workers.Go(func() {
			// Each query hangs a timeout on its context, under that context's lock.
			ctx, release := context.WithCancel(ctx)
			defer release()
			var buf result
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := job(ctx, i, &buf); err != nil {
					once.Do(func() { first = err; cancel() })
					return
				}
			}
		})
	}
	workers.Wait()
	return first
}

// A gate lets one goroutine at a time call a yield function, until a call fails.
type gate struct {
	mu  sync.Mutex
	err error
}

func (g *gate) pass(yield func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.err == nil {
		g.err = yield()
	}
	return g.err
}
