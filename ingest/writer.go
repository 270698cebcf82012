// Package ingest turns events into viewed history, counters and retrieval lists.
//
// Call [NewWriter] with a store and its feature client, and then [Writer.Write] and
// [Writer.PutItems]. [Mirror] copies the features to a store that replicas share.
// Packages files and kafka bring events from elsewhere.
//
// An event counts once, however often, late or out of order it arrives. When a
// write returns, its events are on disk and show in the next read; after
// a crash there are all of them or none. A [Writer] is safe for concurrent use and
// leaves no goroutine running, so it needs no closing.
package ingest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// MaxBatch is the most events, items or users that one call takes.
const MaxBatch = 100_000

// groupSize is the number of events past which waiting calls stop joining a write.
const groupSize = 10_000

// A Writer is the one writer of a store's events and catalogue.
type Writer struct {
	store Store

	// lock is held for each change to the store. It is a channel so that a caller can stop
	// waiting for it.
	lock chan struct{}

	mu      sync.Mutex // guards the next two
	setup   *setup
	waiting []*call
}

// A setup is what follows from a writer's schema and options.
type setup struct {
	Rules
	ledger  Ledger
	checker Checker
}

// NewWriter returns a writer for the schema of features, a client of the same
// store. Any earlier Writer of the store fails from then on.
//
// If the schema or the options need something that the store lacks, NewWriter first builds it
// from the event log, while what the store has goes on serving. See [WithBackgroundBuild] for a
// writer that does not wait. A build that is cut short goes on from where it was.
func NewWriter(ctx context.Context, store Store, features *featureclient.Client, opts ...Option) (*Writer, error) {
	w := &Writer{store: store, lock: make(chan struct{}, 1)}
	if err := w.Reconfigure(ctx, features, opts...); err != nil {
		return nil, err
	}
	return w, nil
}

// Reconfigure gives the writer another schema and other options, as [NewWriter] would have.
// Writes wait for it, and none fails because of it.
func (w *Writer) Reconfigure(ctx context.Context, features *featureclient.Client, opts ...Option) error {
	next := &setup{Rules: Rules{Features: features, Clock: time.Now, Progress: func(BuildProgress) {}}, checker: NewChecker(features.Schema())}
	for _, opt := range opts {
		opt(&next.Rules)
	}
	if err := next.check(); err != nil {
		return err
	}
	return w.locked(ctx, func(*setup) (err error) {
		// A claim that fails in its build has taken over all the same.
		if next.ledger, err = w.store.Claim(ctx, next.Rules); next.ledger != nil {
			w.mu.Lock()
			w.setup = next
			w.mu.Unlock()
		}
		if err != nil {
			return fmt.Errorf("bring the store in line with the schema: %w", err)
		}
		return nil
	})
}

func (w *Writer) current() *setup {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.setup
}

func (w *Writer) locked(ctx context.Context, do func(*setup) error) error {
	select {
	case w.lock <- struct{}{}:
		defer func() { <-w.lock }()
		return do(w.current())
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Building reports whether counters or lists are still being built in the background.
func (w *Writer) Building() bool { return w.current().ledger.Building() }

// A Result says what became of the events of one Write.
type Result struct {
	// Accepted events were new.
	Accepted int
	// Duplicates had been written before, or came earlier in the batch. In a store that trims
	// its log, so are the events that are no later than one which has left it.
	Duplicates int
	// TooOld are those of the accepted that precede even the longest window. They
	// still count for all time, as viewed, and toward similar items.
	TooOld int
}

// A call is a Write that waits for the disk.
type call struct {
	Batch
	err  error
	done chan struct{}
}

// Write stores events, all or none. If one is invalid, the error is a
// [pipeline.ErrInvalid] that names it. After any error it is safe to write the same
// events again, provided that each has an ID or a Time. Concurrent calls share one write
// to the disk, and a call whose write has begun sees it through even if ctx ends.
func (w *Writer) Write(ctx context.Context, events []Event) (Result, error) {
	return w.Advance(ctx, events, nil)
}

// Advance is [Writer.Write] for the reader of a stream. It stores, in the same write
// as the events, a bookmark that says how far the stream has been read, so the two
// agree after a crash and in a backup. A nil bookmark leaves the stored one.
func (w *Writer) Advance(ctx context.Context, events []Event, bookmark []byte) (Result, error) {
	if err := validate("events", events, Event.Validate); err != nil {
		return Result{}, err
	}
	if err := ctx.Err(); err != nil || len(events) == 0 && bookmark == nil {
		return Result{}, err
	}
	c := &call{Batch: Batch{Events: events, Bookmark: bookmark, Received: w.current().Clock()}, done: make(chan struct{})}
	w.mu.Lock()
	w.waiting = append(w.waiting, c)
	w.mu.Unlock()
	for {
		select {
		case <-c.done:
			return c.Result, c.err
		case w.lock <- struct{}{}:
			w.writeWaiting(context.WithoutCancel(ctx)) // The write is other callers' too.
		case <-ctx.Done():
			if w.withdraw(c) {
				return Result{}, ctx.Err()
			}
			<-c.done
			return c.Result, c.err
		}
	}
}

// Bookmark returns the last bookmark that [Writer.Advance] stored, or nil.
func (w *Writer) Bookmark(ctx context.Context) ([]byte, error) {
	bookmark, err := w.current().ledger.Bookmark(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the bookmark: %w", err)
	}
	return bookmark, nil
}

func validate[T any](noun string, batch []T, check func(T) error) error {
	if len(batch) > MaxBatch {
		return fmt.Errorf("%w: %d %s, over the limit of %d a call", pipeline.ErrInvalid, len(batch), noun, MaxBatch)
	}
	for i, v := range batch {
		if err := check(v); err != nil {
			return fmt.Errorf("%w: %s[%d]: %w", pipeline.ErrInvalid, noun, i, err)
		}
	}
	return nil
}

// withdraw takes c out of the queue, unless a write already has.
func (w *Writer) withdraw(c *call) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.Index(w.waiting, c)
	if i >= 0 {
		w.waiting = slices.Delete(w.waiting, i, i+1)
	}
	return i >= 0
}

// writeWaiting writes the calls at the head of the queue, and releases the lock.
func (w *Writer) writeWaiting(ctx context.Context) {
	defer func() { <-w.lock }()

	w.mu.Lock()
	var batches []*Batch
	for events := 0; len(batches) < len(w.waiting) && events < groupSize; {
		next := &w.waiting[len(batches)].Batch
		batches, events = append(batches, next), events+len(next.Events)
	}
	calls, ledger := slices.Clone(w.waiting[:len(batches)]), w.setup.ledger
	w.waiting = slices.Delete(w.waiting, 0, len(batches))
	w.mu.Unlock()
	if len(calls) == 0 {
		return
	}

	err := pipeline.ErrUnavailable // This is what the others hear if this goroutine panics.
	defer func() {
		for _, c := range calls {
			if err != nil {
				c.Result, c.err = Result{}, fmt.Errorf("write events: %w", err)
			}
			close(c.done)
		}
	}()
	err = ledger.Append(ctx, batches)
}

// Bulk calls load, which is to write many batches of events, and makes that cheaper: the store
// keeps more in memory between its checkpoints, and a shared store is sent changes only at those
// and when load returns. Each write is as durable as any other.
func (w *Writer) Bulk(ctx context.Context, load func() error) error {
	return w.current().ledger.Bulk(ctx, load)
}

// Sweep deletes what has expired: the minutes that no window can need any more, and history and
// events that are past the store's retention. No result depends on it, only disk space. The
// embedded store sweeps by itself every hour.
func (w *Writer) Sweep(ctx context.Context) error { return w.current().ledger.Sweep(ctx) }
