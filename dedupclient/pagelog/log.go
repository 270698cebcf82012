// Package pagelog keeps the pages that feeds served in the last hour, so that a person can look one
// up by its user or its request id. The admin page shows them.
//
// The pages are rows of their user's history. So replicas that share a history share the log, and
// erasing a user erases their pages. They are written in batches, behind the requests: the log never
// slows or fails a request, and a crash loses its last moments.
package pagelog

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/pipeline"
)

// DefaultBytesPerHour is the default of [Config.BytesPerHour].
const DefaultBytesPerHour = 4 << 30

const (
	// linger is how long a page waits for others to share its write.
	linger       = 250 * time.Millisecond
	writeTimeout = 5 * time.Second
	// maxWaiting bounds the bytes that wait for a slow store, and maxWrite those of one call to it.
	maxWaiting, maxWrite = 16 << 20, 1 << 20
	// keyBytes is about what a store needs for a row beside its user and its page.
	keyBytes = 24
)

// A Config holds the settings of a [Log]. The zero Config is the default.
type Config struct {
	// BytesPerHour is the most that the log writes in any hour. Pages beyond it are dropped.
	BytesPerHour int64
	// Logger is told, at most once a minute, why pages are dropped. The default is [slog.Default].
	Logger *slog.Logger
}

// A Log records the pages of the feeds that it wraps. It is safe for concurrent use.
type Log struct {
	history  dedupclient.History
	logger   *slog.Logger
	budget   *rate.Limiter // of bytes
	warnings rate.Sometimes
	requests requestIndex
	dropped  atomic.Int64
	writing  chan struct{} // full while a flush is under way

	mu           sync.Mutex
	waiting      []dedupclient.Row
	waitingBytes int
	timer        *time.Timer // flushes what is waiting; nil if nothing is
	closed       bool
}

// New returns a log that is kept in history. Close it before the history's store.
func New(history dedupclient.History, c Config) *Log {
	// A quarter of the hour's budget may be spent at once, and the rest comes evenly.
	perHour := cmp.Or(c.BytesPerHour, DefaultBytesPerHour)
	burst := perHour / 4
	return &Log{
		history:  history,
		logger:   cmp.Or(c.Logger, slog.Default()),
		budget:   rate.NewLimiter(rate.Limit(float64(perHour-burst)/time.Hour.Seconds()), int(burst)),
		warnings: rate.Sometimes{Interval: time.Minute},
		writing:  make(chan struct{}, 1),
	}
}

// Wrap returns a feed that logs each page that it serves. Dry runs and failed requests are left out.
func (l *Log) Wrap(feed pipeline.Runner) pipeline.Runner { return loggedFeed{feed, l} }

type loggedFeed struct {
	pipeline.Runner
	log *Log
}

func (f loggedFeed) Run(ctx context.Context, req pipeline.Request) (*pipeline.Page, error) {
	// A page is dated when its request began, so that an erasure during the request covers it.
	began := f.Now()
	page, err := f.Runner.Run(ctx, req)
	if err == nil && !req.DryRun {
		f.log.add(req.User, began, page)
	}
	return page, err
}

func (l *Log) add(user string, at time.Time, page *pipeline.Page) {
	encoded, err := encode(page)
	if err != nil {
		l.drop(1, err.Error())
		return
	}
	row := dedupclient.NewLoggedRow(user, page.RequestID, at, encoded)
	switch {
	case !l.budget.AllowN(time.Now(), sizeOf(row)):
		l.drop(1, "the log has used its budget for the hour")
	case !l.enqueue(row):
		l.drop(1, "the store is too slow, or the log is closed")
	default:
		l.requests.add(page.RequestID, user)
	}
}

func sizeOf(row dedupclient.Row) int { return keyBytes + len(row.User) + len(row.Items) }

// enqueue reports whether there was room for the row.
func (l *Log) enqueue(row dedupclient.Row) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.waitingBytes+sizeOf(row) > maxWaiting {
		return false
	}
	l.waiting, l.waitingBytes = append(l.waiting, row), l.waitingBytes+sizeOf(row)
	if l.timer == nil {
		l.timer = time.AfterFunc(linger, func() { _ = l.Flush(context.Background()) }) // It fails only if its context ends.
	}
	return true
}

// dequeue takes all the rows that are waiting.
func (l *Log) dequeue() []dedupclient.Row {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.timer.Stop()
	}
	rows := l.waiting
	l.waiting, l.waitingBytes, l.timer = nil, 0, nil
	return rows
}

// Flush returns once every page that was served before the call is stored or dropped. It fails
// only if ctx ends while an earlier flush is under way.
func (l *Log) Flush(ctx context.Context) error {
	select {
	case l.writing <- struct{}{}:
		defer func() { <-l.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// The pages are everyone's, so they must not be lost because this caller gives up.
	ctx, cancel := context.WithTimeout(hooks.Mute(context.WithoutCancel(ctx)), writeTimeout)
	defer cancel()
	for rows := l.dequeue(); len(rows) > 0; {
		n := 0
		for bytes := 0; n < len(rows) && bytes < maxWrite; n++ {
			bytes += sizeOf(rows[n])
		}
		if err := l.write(ctx, rows[:n]); err != nil {
			l.drop(n, err.Error())
		}
		rows = rows[n:]
	}
	return nil
}

func (l *Log) write(ctx context.Context, rows []dedupclient.Row) (err error) {
	defer pipeline.Recover(&err) // On a timer's goroutine, a store's panic would end the process.
	return l.history.Append(ctx, rows)
}

func (l *Log) drop(pages int, cause string) {
	total := l.dropped.Add(int64(pages))
	l.warnings.Do(func() {
		l.logger.Warn("served pages are not being kept for the admin page", "cause", cause, "dropped", total)
	})
}

// Dropped returns how many pages the log has not kept, because they were over its budget or the
// store did not take them.
func (l *Log) Dropped() int64 { return l.dropped.Load() }

// Close flushes the log. Pages that are served later are dropped.
func (l *Log) Close(ctx context.Context) error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	return l.Flush(ctx)
}
