package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// closeTimeout bounds the last checkpoint, which may wait for a shared store.
const closeTimeout = 10 * time.Second

// A Config tunes a [Ledger].
type Config struct {
	Logger *slog.Logger
	// CheckpointEvents is how many events may be pending before a checkpoint is due.
	CheckpointEvents int
	// EventRetention is how long events stay in the log, and HistoryRetention how long they
	// stay in each history. 0 is for ever.
	EventRetention   time.Duration
	HistoryRetention map[dedupclient.Kind]time.Duration
	// SweepEvery is the time between sweeps.
	SweepEvery time.Duration
	// SweepMore deletes what has expired in the rest of the store. Each sweep calls it.
	SweepMore func(ctx context.Context, now time.Time) error
}

// A Ledger is the event log of a store, and all that follows from it. It is safe for
// concurrent use.
type Ledger struct {
	Config
	db *kv.DB

	// current is replaced only after a write has failed.
	current atomic.Pointer[state]
	// writer is the latest claim, or nil before the first.
	writer atomic.Pointer[claim]

	// writeLock is a channel so that a caller can stop waiting. It guards the next four.
	writeLock chan struct{}
	// send copies features to a shared store. It is nil if there is none.
	send func(context.Context, featureclient.Update) error
	// bulkLoads counts the bulk loads under way.
	bulkLoads int
	filter    markerFilter
	pace      pace

	talliers, viewReaders sync.Pool

	wake       chan struct{}
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open returns the ledger in db, brought up to date with its log.
func Open(db *kv.DB, config Config) (*Ledger, error) {
	ctx, stop := context.WithCancel(context.Background())
	l := &Ledger{Config: config, db: db, writeLock: make(chan struct{}, 1), wake: make(chan struct{}, 1), stop: stop}
	if err := l.open(ctx); err != nil {
		stop()
		return nil, err
	}
	l.background.Go(func() { l.work(ctx) })
	return l, nil
}

func (l *Ledger) open(ctx context.Context) error {
	if err := l.checkFormat(ctx); err != nil {
		return err
	}
	if err := l.recover(ctx); err != nil {
		return err
	}
	return l.change(ctx, func(ctx context.Context, s *state) error { return s.migrate(ctx) })
}

// Close stops the background work and takes a checkpoint. Nothing depends on that
// checkpoint but the speed of the next Open, so its failure is only logged.
func (l *Ledger) Close() {
	l.stop()
	l.background.Wait()
	defer l.writer.Store(nil)
	if l.writer.Load() == nil || l.db.Volatile {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := l.change(ctx, func(_ context.Context, s *state) error { return s.checkpoint(ctx, nil) })
	if err != nil {
		l.Logger.Warn("the store closed without a checkpoint, and will catch up from its log when it opens", "error", err)
	}
}

// change runs do under the write lock. The context that it passes on does not end, since
// a change that is given up halfway leaves memory and disk at odds.
func (l *Ledger) change(ctx context.Context, do func(context.Context, *state) error) error {
	if err := l.lock(ctx); err != nil {
		return err
	}
	defer func() { <-l.writeLock }()
	ctx = context.WithoutCancel(ctx)
	if l.current.Load().doubtful {
		if err := l.recover(ctx); err != nil {
			return err
		}
	}
	s := l.current.Load()
	s.doubtful = true // It stays so if do panics.
	err := do(ctx, s)
	_, harmless := errors.AsType[harmlessError](err)
	s.doubtful = err != nil && !harmless
	return err
}

// lock takes the write lock. It stops waiting if the disk fails, since the holder may be stuck in
// a read that nothing can interrupt.
func (l *Ledger) lock(ctx context.Context) error {
	for ctx.Err() == nil {
		select {
		case l.writeLock <- struct{}{}:
			return nil
		case <-ctx.Done():
		case <-l.db.Failed():
			if err := l.db.Ping(ctx); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// A harmlessError is a failure that left memory and disk in agreement. After any other,
// nobody knows what the disk holds, so the next change starts by reading it again.
type harmlessError struct{ error }

func (e harmlessError) Unwrap() error { return e.error }

func harmless(err error) error {
	if err == nil {
		return nil
	}
	return harmlessError{err}
}

// recover replaces the state in memory with the last checkpoint, and the log since.
func (l *Ledger) recover(ctx context.Context) error {
	// A store that cannot be written would only fail again, after all this work.
	if err := l.db.Ping(ctx); err != nil {
		return err
	}
	s, err := l.load(ctx)
	if err != nil {
		return fmt.Errorf("catch up with the log: %w", err)
	}
	if old := l.current.Swap(s); old != nil {
		old.mu.Lock()
		old.replaced = true
		old.mu.Unlock()
	}
	l.tellClient(func(c *featureclient.Client) { c.Invalidate() })
	return nil
}

// tellClient passes the writer's feature client to do, if there is a writer.
func (l *Ledger) tellClient(do func(*featureclient.Client)) {
	if w := l.writer.Load(); w != nil {
		do(w.Features)
	}
}

// now reads the writer's clock.
func (l *Ledger) now() time.Time {
	if w := l.writer.Load(); w != nil {
		return w.Clock()
	}
	return time.Now()
}

var errSuperseded = errors.New("a newer ingest.Writer has taken over this store")

// A claim is one writer's right to change the ledger.
type claim struct {
	ingest.Rules
	ledger *Ledger

	built    int // how many events its build has read
	finished atomic.Bool
}

// change is [Ledger.change] for a writer, which a later one may have replaced.
func (c *claim) change(ctx context.Context, do func(context.Context, *state) error) error {
	return c.ledger.change(ctx, func(ctx context.Context, s *state) error {
		switch c.ledger.writer.Load() {
		case c:
			return do(ctx, s)
		case nil:
			return harmless(kv.ErrClosed)
		}
		return harmless(errSuperseded)
	})
}

// Bulk implements [ingest.Ledger].
func (c *claim) Bulk(ctx context.Context, load func() error) error {
	l := c.ledger
	err := c.change(ctx, func(ctx context.Context, _ *state) error {
		marked, err := l.hasKeys(ctx, []byte{keys.Markers})
		if err != nil {
			return harmless(err)
		}
		if l.bulkLoads++; !marked {
			l.filter = make(markerFilter, filterWords)
		}
		return nil
	})
	if err != nil {
		return err
	}
	loadErr := load()
	l.writeLock <- struct{}{}
	l.bulkLoads, l.filter = l.bulkLoads-1, nil
	<-l.writeLock
	return errors.Join(loadErr, c.change(context.WithoutCancel(ctx), func(ctx context.Context, s *state) error {
		return s.publish(ctx)
	}))
}
