// Package kv is the ordered key-value store under package embedded. It wraps Pebble so
// that a closed store, a damaged file, or a disk that is full or stalled, gives errors and
// never a panic or an endless wait.
package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/winnowfeed/winnow/pipeline"
)

var (
	// ErrClosed is returned by a closed DB.
	ErrClosed = fmt.Errorf("%w: the store is closed", pipeline.ErrUnavailable)
	// ErrLocked is returned by Open for a directory that is already open.
	ErrLocked = errors.New("the directory is in use, by this process or another")
)

// A Config says where a DB keeps its files, and how much memory it may use.
type Config struct {
	FS     vfs.FS
	Logger *slog.Logger
	// NoSync lets writes return before they reach the disk.
	NoSync bool
	// Volatile says that the files will never be opened again. It needs NoSync.
	Volatile bool
	// Cache is the memory for blocks and write buffers, and Buffer the size of one buffer.
	Cache  int64
	Buffer uint64
	// Bulk merges files less often, which makes writes cheaper and reads dearer.
	Bulk bool
	// StallLimit is how long the disk may take over one operation. The default is 20 seconds.
	StallLimit time.Duration
}

// A DB is an open directory. It is safe for concurrent use.
type DB struct {
	Config
	dir  string
	lock *pebble.Lock

	closing chan struct{}
	mending sync.WaitGroup
	// restarts takes the requests of a purge, each of which is a channel for the result.
	restarts chan chan<- error

	watch        watch
	stopWatching func()

	// Pebble panics if used after Close, so db and disk change only while noCalls is
	// set and no call is under way. An RWMutex would deadlock a callback that uses
	// the store.
	db       *pebble.DB
	disk     *disk
	calls    callGroup
	mu       sync.Mutex // guards the next four, and is held to replace disk
	closed   bool
	noCalls  error         // why there is no database for now
	noWrites error         // why the database is read-only
	held     chan struct{} // unless it is nil, new calls wait until it is closed
}

// Open opens the DB in dir, creating both if need be.
func Open(dir string, config Config) (_ *DB, err error) {
	s := &DB{Config: config, dir: dir, closing: make(chan struct{}), restarts: make(chan chan<- error)}
	s.StallLimit = cmp.Or(s.StallLimit, 20*time.Second)
	if s.lock, err = lockDirectory(s.FS, dir); err != nil {
		return nil, err
	}
	if err = s.removeSnapshots(); err == nil {
		err = s.openDB(false)
	}
	if err != nil {
		return nil, errors.Join(err, s.release())
	}
	stop := make(chan struct{})
	s.stopWatching = func() { close(stop) }
	go s.watchDisk(stop)
	s.mending.Go(s.mend)
	return s, nil
}

// Close waits for the calls under way and releases the directory. Closing again
// does nothing. See [DB.Await] for how long it waits.
func (s *DB) Close() error { return s.Await(s.close) }

func (s *DB) close() error {
	s.mu.Lock()
	was := s.closed
	s.closed = true
	s.mu.Unlock()
	if was {
		return nil
	}
	defer s.stopWatching()
	close(s.closing)
	s.mending.Wait()
	s.calls.Wait()
	if s.Bulk && s.disk.err() == nil && s.closeDB() == nil {
		// Pebble keeps its spent logs for reuse until it next opens, and a bulk load leaves large ones.
		_ = s.openDB(false) // All is stored already, so a failure costs only that space.
	}
	s.noteDamage(s.disk.err()) // It may have come to light only just now.
	err := s.release()
	if s.NoSync { // otherwise a failed disk has lost nothing
		err = errors.Join(err, cmp.Or(s.noWrites, s.disk.err()))
	}
	return err
}

func (s *DB) release() error { return errors.Join(s.closeDB(), s.lock.Close()) }

// enter admits a call, which must end with s.calls.Done.
func (s *DB) enter(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.awaitRestart(ctx); err != nil {
		return err
	}
	if s.closed {
		return ErrClosed
	}
	if s.noCalls != nil {
		return s.noCalls
	}
	if err := s.disk.err(); err != nil { // db may hold writes that the disk does not
		return err
	}
	s.calls.Add(1)
	return nil
}

// Ping returns the error that a write would get now, as on a full disk, or nil.
func (s *DB) Ping(ctx context.Context) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.calls.Done()
	return s.refusal()
}

func (s *DB) refusal() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.noWrites
}

// logger passes on Pebble's errors and none of its chatter.
type logger struct{ to *slog.Logger }

func (logger) Infof(string, ...any) {}

func (l logger) Errorf(format string, args ...any) {
	l.to.Error("store: " + fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble calls it when it can no longer keep its promises.
func (logger) Fatalf(format string, args ...any) { panic("store: " + fmt.Sprintf(format, args...)) }
