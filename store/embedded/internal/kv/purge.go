package kv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/winnowfeed/winnow/pipeline"
)

const (
	// mergePasses bounds how often a purge merges the tables. One pass is the rule.
	mergePasses = 4
	// A purge holds up new calls for holdLimit at a time while it waits for the others to end.
	// It tries holdTries times, holdPause apart.
	holdLimit = 20 * time.Millisecond
	holdPause = 200 * time.Millisecond
	holdTries = 50
)

var errBusy = fmt.Errorf("%w: a long read, such as a backup, keeps the store's old files in use", pipeline.ErrUnavailable)

// Purge rewrites the files, so that none holds a key or a value that was deleted or replaced
// before the call. Its cost is that of writing the whole store once. Other calls go on
// meanwhile, apart from a short wait at the end.
func (s *DB) Purge(ctx context.Context) error {
	if s.Volatile {
		return nil
	}
	if err := s.rewriteTables(ctx); err != nil {
		return err
	}
	// Pebble keeps spent logs for reuse, and its manifest has the first and last key of every
	// table that there has been. It lets go of both only when it is opened.
	for range holdTries {
		done, disk := make(chan error, 1), s.currentDisk()
		select {
		case s.restarts <- done:
		case <-disk.failed:
			return disk.err()
		case <-s.closing:
			return ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := <-done; !errors.Is(err, errBusy) {
			return err
		}
		time.Sleep(holdPause)
	}
	return errBusy
}

// rewriteTables merges until no table is left of those that hold the writes so far. One pass may
// not do, since Pebble moves a table whole, deletions and all, if it overlaps no other.
func (s *DB) rewriteTables(ctx context.Context) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.calls.Done()
	if err := s.refusal(); err != nil {
		return err
	}
	return s.unlessFrozen(func() error {
		if err := s.db.Flush(); err != nil {
			return err
		}
		old, err := s.tables()
		for pass := 0; err == nil && len(old) > 0; pass++ {
			if pass == mergePasses {
				return fmt.Errorf("%d tables were not rewritten", len(old))
			}
			if err := s.mergeAll(ctx); err != nil {
				return err
			}
			var left []pebble.TableNum
			left, err = s.tables()
			old = slices.DeleteFunc(old, func(n pebble.TableNum) bool { return !slices.Contains(left, n) })
		}
		return err
	})
}

// mergeAll writes a key below and a key above all others. Their table overlaps every other,
// and so takes them all along on its way to the last level.
func (s *DB) mergeAll(ctx context.Context) error {
	lowest, highest := []byte{0}, []byte{0xff}
	if err := errors.Join(s.db.Set(lowest, nil, pebble.NoSync), s.db.Set(highest, nil, pebble.NoSync)); err != nil {
		return err
	}
	return s.db.Compact(ctx, lowest, highest, false)
}

func (s *DB) tables() (numbers []pebble.TableNum, err error) {
	levels, err := s.db.SSTables()
	for _, table := range slices.Concat(levels...) {
		numbers = append(numbers, table.FileNum)
	}
	return numbers, err
}

// restart closes Pebble and opens it again, while new calls wait. A new call may be inside one
// that is under way, so if those do not end soon, it lets the new ones in and gives up.
func (s *DB) restart() error {
	held := make(chan struct{})
	s.mu.Lock()
	s.held = held
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.held = nil
		close(held)
	}()
	for began := time.Now(); !s.calls.idle(); time.Sleep(holdLimit / 50) {
		if time.Since(began) > holdLimit {
			return errBusy
		}
	}
	// Pebble keeps the manifest before the present one, so it takes two rounds to be rid of it.
	for range 2 {
		err := errors.Join(s.closeDB(), s.disk.err())
		if err == nil {
			err = s.openDB(false)
		}
		if err != nil {
			// This has the store mended as after any other failure of the disk.
			s.disk.freeze(fmt.Errorf("%w: the store could not reopen its files: %w", pipeline.ErrUnavailable, withoutPath(err)))
			return s.disk.err()
		}
	}
	return nil
}

// awaitRestart returns once no restart is under way, or with the reason not to wait for that.
// The caller holds the mutex, which is released meanwhile.
func (s *DB) awaitRestart(ctx context.Context) (err error) {
	for s.held != nil && err == nil {
		held, disk := s.held, s.disk
		s.mu.Unlock()
		select {
		case <-held:
		case <-disk.failed:
			err = disk.err()
		case <-ctx.Done():
			err = ctx.Err()
		}
		s.mu.Lock()
	}
	return err
}

// A callGroup is a [sync.WaitGroup] that can also be asked, without waiting, whether it is empty.
type callGroup struct {
	group sync.WaitGroup
	count atomic.Int64
}

func (g *callGroup) Add(n int) {
	g.count.Add(int64(n))
	g.group.Add(n)
}

func (g *callGroup) Done()      { g.Add(-1) }
func (g *callGroup) Wait()      { g.group.Wait() }
func (g *callGroup) idle() bool { return g.count.Load() == 0 }

func (g *callGroup) Go(do func()) {
	g.Add(1)
	go func() {
		defer g.Done()
		do()
	}()
}
