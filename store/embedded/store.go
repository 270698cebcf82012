// Package embedded keeps history, features and the event log in one directory, on
// Pebble, with no server to run.
//
// [Open] returns one store for dedupclient.New, featureclient.New and
// ingest.NewWriter.
//
// Every write is atomic, and on disk before it returns. A [Store] is safe for
// concurrent use, and after Close its methods return [ErrClosed]. One process at
// a time can have a directory open.
//
// While the disk is full or failing, writes return a [pipeline.ErrUnavailable] that
// wraps the system's error, and reads go on. The store recovers by itself. It does not
// recover from [ErrDamaged]: keep a copy from [Store.Backup] for that.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
	"github.com/winnowfeed/winnow/store/embedded/internal/ledger"
)

var (
	// ErrClosed is returned by a closed store. It is a [pipeline.ErrUnavailable].
	ErrClosed = kv.ErrClosed
	// ErrLocked is returned by Open for a directory that is already open.
	ErrLocked = kv.ErrLocked
)

// A Store implements dedupclient.Store, featureclient.Store, featureclient.FamilyStore
// and ingest.Local.
type Store struct {
	db     *kv.DB
	ledger *ledger.Ledger

	// families is held while a write of cells depends on those that are stored.
	families sync.Mutex
}

type config struct {
	db     kv.Config
	ledger ledger.Config
}

// An Option configures a [Store].
type Option func(*config)

// InMemory keeps everything in memory, until Close. Open ignores its directory.
func InMemory() Option {
	return func(c *config) { c.db.FS, c.db.Volatile, c.db.NoSync = vfs.NewMem(), true, true }
}

// NoSync lets writes return before they reach the disk. A crash, even of the
// process alone, can then lose the latest writes, though never part of one. So can
// a full disk, after which the store refuses writes for good and Close fails.
func NoSync() Option { return func(c *config) { c.db.NoSync = true } }

// WithCacheSize sets the memory for cached blocks and write buffers. The default is 256 MiB.
func WithCacheSize(bytes int64) Option { return func(c *config) { c.db.Cache = bytes } }

// Bulk suits a process that writes a great deal and serves nothing. The store merges its
// files less often, which makes writes cheaper and reads dearer.
func Bulk() Option { return func(c *config) { c.db.Bulk = true } }

// WithLogger sets where background errors go. The default is [slog.Default].
func WithLogger(l *slog.Logger) Option { return func(c *config) { c.db.Logger = l } }

// WithHistoryRetention sets the age past which a sweep deletes history of a kind; 0 keeps it for
// ever. The defaults are 30 days for sent, an hour for served and 0 for the rest.
func WithHistoryRetention(kind dedupclient.Kind, age time.Duration) Option {
	return func(c *config) { c.ledger.HistoryRetention[kind] = age }
}

// WithEventRetention sets the age past which a sweep deletes events from the log, and the views
// and signals that came from them. The default is 0, which keeps them for ever. Counters keep
// what they have counted, but a new one knows only the events that are left.
func WithEventRetention(age time.Duration) Option {
	return func(c *config) { c.ledger.EventRetention = age }
}

// Open opens the store in dir, creating both if need be. It converts a store that an earlier
// release wrote.
func Open(dir string, opts ...Option) (*Store, error) {
	c := config{
		db: kv.Config{FS: vfs.Default, Logger: slog.Default(), Cache: 256 << 20, Buffer: 16 << 20},
		ledger: ledger.Config{
			CheckpointEvents: 100_000,
			SweepEvery:       time.Hour,
			HistoryRetention: map[dedupclient.Kind]time.Duration{
				dedupclient.Sent: 30 * 24 * time.Hour, dedupclient.Served: dedupclient.ServedRetention, dedupclient.Logged: dedupclient.ServedRetention,
			},
		},
	}
	for _, opt := range opts {
		opt(&c)
	}
	s, err := c.open(dir)
	if err != nil {
		return nil, fmt.Errorf("open store %q: %w", dir, err)
	}
	return s, nil
}

func (c *config) open(dir string) (s *Store, err error) {
	if err := c.settleRetention(); err != nil {
		return nil, err
	}
	if _, inMemory := c.db.FS.(*vfs.MemFS); inMemory {
		dir = "store"
	} else if dir == "" {
		return nil, fmt.Errorf("%w: the directory is missing", pipeline.ErrInvalid)
	}
	s = &Store{}
	if s.db, err = kv.Open(dir, c.db); err != nil {
		return nil, err
	}
	c.ledger.Logger, c.ledger.SweepMore = c.db.Logger, s.SweepFamilies
	if s.ledger, err = ledger.Open(s.db, c.ledger); err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	return s, nil
}

// settleRetention keeps no history that comes from events for longer than the events.
func (c *config) settleRetention() error {
	events := c.ledger.EventRetention
	if events < 0 {
		return fmt.Errorf("%w: the retention of events is negative", pipeline.ErrInvalid)
	}
	for _, kind := range dedupclient.Kinds() {
		switch age := c.ledger.HistoryRetention[kind]; {
		case age < 0:
			return fmt.Errorf("%w: the retention of %s rows is negative", pipeline.ErrInvalid, kind)
		case kind != dedupclient.Sent && events > 0 && (age == 0 || age > events):
			c.ledger.HistoryRetention[kind] = events
		}
	}
	return nil
}

// Close waits for the calls under way and releases the directory. Closing again does nothing.
// A store that was not closed has lost nothing, and takes a moment longer to open. So if the
// disk has stalled, Close stops waiting for it and returns an error.
func (s *Store) Close() error {
	return s.db.Await(func() error {
		s.ledger.Close()
		return s.db.Close()
	})
}

// Ping returns the error that a write would get now, as on a full disk, or nil.
func (s *Store) Ping(ctx context.Context) error { return s.db.Ping(ctx) }
