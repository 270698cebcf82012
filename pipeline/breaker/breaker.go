// Package breaker is a circuit breaker for a stage that calls a remote backend. It makes
// calls to a dead backend fail at once, so that requests do not wait for their timeouts.
//
// A breaker opens after five or more failures in a row that span at least 250 ms. A second
// later it lets one call through, and closes if that call succeeds.
//
// Only the backend's own faults open a breaker: no caller can do so by cancelling, by bad
// input, by being over a rate limit or by setting a deadline that nothing could meet.
// With telemetry on, each breaker's state and calls appear in the metrics.
package breaker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/pipeline"
)

const (
	// A breaker opens after tripAfter failures in a row that span tripSpan. The
	// span keeps one hiccup, which fails every call in flight, from opening it.
	tripAfter = 5
	tripSpan  = 250 * time.Millisecond
	openFor   = time.Second
	// A deadline that passes sooner than this says nothing about the backend.
	fairWait = 10 * time.Millisecond
	// How long, and in what steps, a call waits for a probe's outcome.
	probeWait, probePoll = 100 * time.Millisecond, 2 * time.Millisecond
)

// A State says whether a breaker lets calls through.
type State string

// The states of a breaker.
const (
	Closed   State = "closed"    // calls pass
	Open     State = "open"      // calls fail at once
	HalfOpen State = "half-open" // one call finds out whether the backend is back
)

var errExcluded = errors.New("not the backend's fault")

// A Breaker guards one backend. It is safe for concurrent use.
type Breaker struct {
	cb   *gobreaker.CircuitBreaker[struct{}]
	last atomic.Pointer[error] // the latest failure
}

// New returns a closed breaker. The name stands for the backend in errors and metrics.
func New(name string) *Breaker {
	var first time.Time // of the present run of failures; guarded by gobreaker's lock
	return &Breaker{cb: gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Name:    name,
		Timeout: openFor,
		ReadyToTrip: func(c gobreaker.Counts) bool {
			if c.ConsecutiveFailures == 1 {
				first = time.Now()
			}
			return c.ConsecutiveFailures >= tripAfter && time.Since(first) >= tripSpan
		},
		IsExcluded: func(err error) bool { return errors.Is(err, errExcluded) },
	})}
}

// State returns the breaker's state.
func (b *Breaker) State() State { return State(b.cb.State().String()) }

// watched is a Breaker as telemetry sees it.
type watched Breaker

func (w *watched) Describe() (name, state string) { return w.cb.Name(), w.cb.State().String() }

// Do returns call(ctx). It makes no call if ctx has ended, or if the breaker is open, in
// which case its error wraps [pipeline.ErrUnavailable].
//
// Errors that wrap [pipeline.ErrInvalid] or
// [pipeline.ErrOverloaded] count neither for the backend nor against it.
func (b *Breaker) Do(ctx context.Context, call func(context.Context) error) error {
	w := hooks.From(ctx)
	if w == nil {
		return b.do(ctx, call)
	}
	began := time.Now()
	err := b.do(ctx, call)
	w.Backend(ctx, (*watched)(b), time.Since(began), err)
	return err
}

func (b *Breaker) do(ctx context.Context, call func(context.Context) error) error {
	for waited := time.Duration(0); ; waited += probePoll {
		if err := ctx.Err(); err != nil {
			return err
		}
		var err error
		called := false
		_, refusal := b.cb.Execute(func() (struct{}, error) {
			start := time.Now()
			called, err = true, call(ctx)
			return struct{}{}, b.judge(ctx, err, time.Since(start))
		})
		if called {
			return err
		}
		// A request often makes calls side by side and cancels them all if one
		// fails. Refusing the probe's siblings would cancel every probe.
		if !errors.Is(refusal, gobreaker.ErrTooManyRequests) || waited >= probeWait {
			return b.refusal()
		}
		time.Sleep(probePoll)
	}
}

// judge returns a call's outcome as gobreaker should count it.
func (b *Breaker) judge(ctx context.Context, err error, took time.Duration) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, pipeline.ErrInvalid), errors.Is(err, pipeline.ErrOverloaded),
		errors.Is(ctx.Err(), context.Canceled), ctx.Err() != nil && took < fairWait:
		return errExcluded
	}
	failure := err // so that only a failure allocates
	b.last.Store(&failure)
	return err
}

func (b *Breaker) refusal() error {
	err := fmt.Errorf("%w: the circuit breaker of %s is open", pipeline.ErrUnavailable, b.cb.Name())
	if last := b.last.Load(); last != nil {
		// As text: another call's deadline must not pass for this one's.
		return fmt.Errorf("%w (last failure: %s)", err, (*last).Error())
	}
	return err
}
