package kv

import (
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// minRoom is the free space below which it is not worth trying to write again.
	minRoom = 1 << 20
	// The pause before each try doubles from the shortest to the longest.
	shortestPause = 100 * time.Millisecond
	longestPause  = 10 * time.Second
)

// mend runs until Close. After a failed write it reopens the store from what is on
// disk: for reading at once, and for writing as soon as that works.
func (s *DB) mend() {
	for {
		select {
		case <-s.closing:
			return
		case <-s.disk.failed:
		}
		cause := s.disk.err()
		s.Logger.Error("store refuses writes", "dir", s.dir, "error", cause)
		for pause := shortestPause; ; pause = min(2*pause, longestPause) {
			if err := s.reopen(cause, true); err != nil {
				s.Logger.Error("store refuses reads", "dir", s.dir, "error", err)
			}
			// Without syncing, writes that had returned may be gone, and to go on
			// would hide the gap.
			if s.NoSync || !s.awaitRoom(pause) {
				return
			}
			if s.reopen(cause, false) == nil {
				break
			}
		}
		s.Logger.Info("store takes writes again", "dir", s.dir)
	}
}

// awaitRoom returns false if the store is closed first.
func (s *DB) awaitRoom(pause time.Duration) bool {
	for ; ; pause = shortestPause {
		select {
		case <-s.closing:
			return false
		case <-time.After(pause):
		}
		if usage, err := s.FS.GetDiskUsage(s.dir); err != nil || usage.AvailBytes >= minRoom {
			return true
		}
	}
}

// reopen replaces the database. Calls fail with cause meanwhile: they cannot wait,
// since one may be inside another that has to end first.
func (s *DB) reopen(cause error, readOnly bool) error {
	s.mu.Lock()
	s.noCalls, s.noWrites = cause, cause
	s.mu.Unlock()
	s.calls.Wait()
	if err := s.closeDB(); err != nil {
		s.Logger.Error("store did not close cleanly", "dir", s.dir, "error", err)
	}
	if err := s.openDB(readOnly); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.noCalls = nil; !readOnly {
		s.noWrites = nil
	}
	return nil
}

func (s *DB) closeDB() (err error) {
	if s.db != nil {
		err, s.db = s.db.Close(), nil
	}
	return err
}

// openDB leaves s.db nil if it fails.
func (s *DB) openDB(readOnly bool) (err error) {
	s.disk = newDisk(s.FS)
	options := s.pebbleOptions()
	options.ReadOnly = readOnly
	s.db, err = pebble.Open(s.dir, options)
	if failed := s.disk.err(); failed != nil {
		return errors.Join(failed, s.closeDB())
	}
	return err
}
