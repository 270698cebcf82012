// Package hooks lets the engine and the clients say what they are doing to whoever a
// context names, so that they need no telemetry library and no global state.
package hooks

import (
	"context"
	"time"
)

// A Watcher is told of work as it happens. It must be safe for concurrent use.
type Watcher interface {
	// Feed is called when a pipeline has answered a request, or failed to.
	Feed(ctx context.Context, feed string, took time.Duration, err error)
	// Stage is called as a stage starts, and what it returns once the request has ended.
	Stage(ctx context.Context, feed, stage string) (context.Context, func(Outcome))
	// Client is called as a client turns to its store, and what it returns when it is done.
	Client(ctx context.Context, client, operation string) (context.Context, func(error))
	// Backend is called after each call through a circuit breaker.
	Backend(ctx context.Context, breaker Breaker, took time.Duration, err error)
	// Inject sets the headers by which an HTTP request continues the trace of ctx.
	Inject(ctx context.Context, set func(name, value string))
}

// An Outcome is how a stage ended.
type Outcome struct {
	Took time.Duration
	Out  int // candidates
	Err  error
}

// A Breaker is the circuit breaker of a backend.
type Breaker interface {
	// Describe returns the backend's name, and "closed", "half-open" or "open".
	Describe() (name, state string)
}

type key struct{}

// With returns ctx with w watching.
func With(ctx context.Context, w Watcher) context.Context { return context.WithValue(ctx, key{}, w) }

// From returns who is watching ctx, or nil.
func From(ctx context.Context) Watcher {
	w, _ := ctx.Value(key{}).(Watcher)
	return w
}

type muted struct{}

// Mute returns ctx for work that is not serving, such as a dry run. Nobody watches it,
// and clients leave it out of their own totals.
func Mute(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, muted{}) }

// Muted reports whether ctx comes from [Mute].
func Muted(ctx context.Context) bool { return ctx.Value(key{}) == muted{} }

// Inject is [Watcher.Inject], if ctx is watched.
func Inject(ctx context.Context, set func(name, value string)) {
	if w := From(ctx); w != nil {
		w.Inject(ctx, set)
	}
}

// Client runs one operation of a client, watched if ctx is.
func Client(ctx context.Context, client, operation string, do func(context.Context) error) (err error) {
	if w := From(ctx); w != nil {
		var end func(error)
		ctx, end = w.Client(ctx, client, operation)
		defer func() { end(err) }()
	}
	return do(ctx)
}
