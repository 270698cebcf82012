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
// disk: for reading at once, and for writing as soon as that works. A stall is
// mended in the same way, once the disk answers. Damage is not mended.
func (s *DB) mend() {
	for {
		select {
		case <-s.closing:
			return
		case done := <-s.restarts: // Only this goroutine may replace the database.
			done <- s.restart()
			continue
		case <-s.disk.failed:
		}
		cause := s.disk.err()
		if errors.Is(cause, ErrDamaged) {
			s.retire(cause)
			return
		}
		s.Logger.Error("store refuses writes", "dir", s.dir, "error", cause)
		for pause := shortestPause; ; pause = min(2*pause, longestPause) {
			if err := s.reopen(cause, true); errors.Is(err, ErrDamaged) {
				s.retire(err)
				return
			} else if err != nil {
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

// retire takes a damaged store out of use, until the process opens it again.
func (s *DB) retire(damage error) {
	s.Logger.Error("store is damaged, and refuses all calls", "dir", s.dir, "error", damage)
	s.noteDamage(damage)
	s.suspend(damage)
}

// suspend closes the database. Calls fail with cause from then on: they cannot wait,
// since one may be inside another that has to end first.
func (s *DB) suspend(cause error) {
	s.mu.Lock()
	s.noCalls, s.noWrites = cause, cause
	s.mu.Unlock()
	s.calls.Wait()
	if err := s.closeDB(); err != nil {
		s.Logger.Error("store did not close cleanly", "dir", s.dir, "error", err)
	}
}

// reopen replaces the database. Calls fail with cause meanwhile.
func (s *DB) reopen(cause error, readOnly bool) error {
	s.suspend(cause)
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
	inventory, err := s.checkDirectory()
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.disk = newDisk(s.FS, s.dir, inventory, &s.watch)
	s.mu.Unlock()
	options := s.pebbleOptions()
	options.ReadOnly = readOnly
	s.db, err = pebble.Open(s.dir, options)
	if failed := s.disk.err(); failed != nil {
		s.noteDamage(failed)
		return errors.Join(failed, s.closeDB())
	}
	return s.explainOpenError(err)
}
