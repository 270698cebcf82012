// Package exposure logs the pages that were delivered: to whom, in which arms, and
// with the feature values that were scored. Reports and training rows come from it.
//
// Call [New] with a sink, such as [Files], and serve the result of [Log.Wrap]. [Read]
// reads the files back.
//
// Logging never delays or fails a request. Records wait in a bounded buffer, one
// that does not fit is dropped and counted, and Close writes out the rest. A [Log] is
// safe for concurrent use.
package exposure

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

const (
	defaultBuffer = 64 << 20
	writeEvery    = 200 * time.Millisecond
	batchSize     = 256
)

// A Line is an encoded [Record], without a line break.
type Line struct {
	User string
	JSON []byte
}

// A Sink stores lines. A Log calls it from one goroutine.
type Sink interface {
	// Write stores lines. After an error they are offered again, so some may be
	// stored twice; their request ids tell. The exception is a [Refused].
	Write(ctx context.Context, lines []Line) error
	Close() error
}

// Refused is the error of a [Sink] that has stored all but so many lines, which it never can.
type Refused int

// Error implements error.
func (n Refused) Error() string { return fmt.Sprintf("%d exposures cannot be stored", int(n)) }

// A Config holds a log's settings. The zero value is the default.
type Config struct {
	// Buffer bounds the memory for waiting records, in bytes; the default is 64 MiB.
	Buffer int
	// Logger is told of overflows and failed writes; the default is [slog.Default].
	Logger *slog.Logger
}

// A Log takes records off the request's path.
type Log struct {
	sink    Sink
	config  Config
	closing chan struct{}
	done    chan struct{}
	abort   context.CancelFunc

	written, dropped atomic.Int64

	mu      sync.Mutex
	waiting []entry
	drained int // how many entries have left waiting
	bytes   int
	closed  bool
}

type entry struct {
	req       pipeline.Request
	page      *pipeline.Page
	goals     map[string]experiment.Goals
	revisions map[string]string
	latency   time.Duration
	size      int
}

// New starts a log that writes to sink. It must be closed.
func New(sink Sink, config Config) *Log {
	if config.Buffer == 0 {
		config.Buffer = defaultBuffer
	}
	if config.Logger == nil {
		config.Logger = slog.Default()
	}
	ctx, abort := context.WithCancel(context.Background())
	l := &Log{sink: sink, config: config, closing: make(chan struct{}), done: make(chan struct{}), abort: abort}
	go l.drain(ctx)
	return l
}

// Wrap returns feed with its requests logged, but for dry runs and invalid ones.
// To log their arms, wrap the pipeline first and apply the experiments to the result.
func (l *Log) Wrap(feed pipeline.Runner) pipeline.Runner { return logged{feed, l} }

type logged struct {
	pipeline.Runner
	log *Log
}

func (l logged) Run(ctx context.Context, req pipeline.Request) (*pipeline.Page, error) {
	if req.DryRun {
		return l.Runner.Run(ctx, req)
	}
	if req.Now.IsZero() {
		req.Now = l.Now()
	}
	req.Detail = max(req.Detail, pipeline.DetailColumns)
	began := time.Now()
	page, err := l.Runner.Run(ctx, req)
	if errors.Is(err, pipeline.ErrInvalid) {
		return page, err
	}
	// Failures are logged too, or an arm that times out would lose just its
	// slowest users, and look the better for it.
	e := entry{req: req, goals: experiment.GoalsFrom(ctx), revisions: experiment.RevisionsFrom(ctx), latency: time.Since(began), size: 512}
	e.req.Attributes, e.req.Params = maps.Clone(req.Attributes), nil
	e.req.Seeds, e.req.Candidates = slices.Clone(req.Seeds), nil
	for _, seed := range req.Seeds {
		e.size += 16 + len(seed)
	}
	for name, value := range req.Attributes {
		e.size += len(name) + len(value)
	}
	if page != nil {
		e.page = &pipeline.Page{
			RequestID: page.RequestID, Feed: page.Feed, Items: slices.Clone(page.Items),
			Degraded: page.Degraded, Retried: page.Retried, Arms: page.Arms, RowsRead: page.RowsRead, Columns: page.Columns,
		}
		for i := range e.page.Items {
			e.page.Items[i].Fields = pipeline.Fields{} // they would keep the whole page in memory
		}
		e.size += weigh(page)
	}
	l.log.add(e)
	return page, err
}

func weigh(page *pipeline.Page) int {
	size := 96 * len(page.Items)
	for _, d := range page.Columns {
		size += 160 + d.Size()
	}
	return size
}

func (l *Log) add(e entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.bytes+e.size > l.config.Buffer {
		l.dropped.Add(1)
		return
	}
	l.waiting, l.bytes = append(l.waiting, e), l.bytes+e.size
}

func (l *Log) drain(ctx context.Context) {
	defer close(l.done)
	reported, failing := int64(0), false
	for last := false; ; {
		l.mu.Lock()
		batch := l.waiting[:min(len(l.waiting), batchSize)]
		l.mu.Unlock()
		lines, size := make([]Line, 0, len(batch)), 0
		for _, e := range batch {
			record := NewRecord(e.req, e.page, e.latency)
			if record.Goals = ofArms(e.goals, record.Arms); !record.Retried { // A retry's page may be of an earlier revision.
				record.Revisions = ofArms(e.revisions, record.Arms)
			}
			text, _ := codec.Marshal(record) // nothing in a Record can fail to marshal
			lines, size = append(lines, Line{e.req.User, text}), size+e.size
		}
		if len(batch) > 0 {
			err := l.sink.Write(ctx, lines)
			refused, final := errors.AsType[Refused](err)
			if final {
				err = nil
			}
			if err != nil && !failing {
				l.config.Logger.Error("cannot write exposures; they wait while there is room", "error", err)
			}
			if failing = err != nil; !failing {
				l.written.Add(int64(len(batch) - int(refused)))
				l.dropped.Add(int64(refused))
				l.mu.Lock()
				clear(l.waiting[:len(batch)])
				l.drained += len(batch)
				l.waiting, l.bytes = l.waiting[len(batch):], l.bytes-size
				l.mu.Unlock()
			}
		}
		if dropped := l.dropped.Load(); dropped > 2*reported {
			reported = dropped
			l.config.Logger.Warn("exposures are being dropped: the buffer is full, or the sink refuses them", "dropped", dropped)
		}
		switch {
		case ctx.Err() != nil, last && len(batch) == 0:
			return
		case failing:
			select {
			case <-ctx.Done():
			case <-time.After(writeEvery):
			}
		case len(batch) < batchSize:
			select {
			case <-l.closing:
				last = true
			case <-time.After(writeEvery):
			}
		}
	}
}

// Counts returns how many records have been stored, and how many dropped.
func (l *Log) Counts() (written, dropped int64) { return l.written.Load(), l.dropped.Load() }

// Close writes out the buffer and closes the sink. If ctx ends first, what is left
// is counted as dropped and reported in the error. Call it once.
func (l *Log) Close(ctx context.Context) error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	close(l.closing)
	defer l.abort()
	defer context.AfterFunc(ctx, l.abort)()
	<-l.done
	err := l.sink.Close()
	if left := len(l.waiting); left > 0 {
		l.dropped.Add(int64(left))
		return errors.Join(fmt.Errorf("%d exposures were not written: %w", left, ctx.Err()), err)
	}
	return err
}
