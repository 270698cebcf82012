package kv

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/winnowfeed/winnow/pipeline"
)

var (
	// ErrDamaged says that a file is missing, or no longer holds what was written to it.
	ErrDamaged = fmt.Errorf("%w: the store is damaged", pipeline.ErrUnavailable)
	// ErrStalled says that the disk has stopped answering.
	ErrStalled = fmt.Errorf("%w: the store's disk has stalled", pipeline.ErrUnavailable)
)

// A damageError is an [ErrDamaged] that names its file. It has only the base name, since the
// text reaches remote callers.
type damageError struct {
	file    string
	problem string // completes a sentence that begins with the file's name
}

func (e *damageError) Error() string {
	return fmt.Sprintf("%v: %s %s; restore a backup", ErrDamaged, e.file, e.problem)
}

func (*damageError) Unwrap() error { return ErrDamaged }

const badChecksum = "does not match its checksum"

// Health returns an [ErrDamaged] or an [ErrStalled] if every call now fails with one, and
// otherwise nil. It never waits for the disk.
func (s *DB) Health() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := cmp.Or(s.noCalls, s.disk.err()); errors.Is(err, ErrDamaged) || errors.Is(err, ErrStalled) {
		return err
	}
	return nil
}

// Failed returns a channel that is closed once the disk is full, stalled or damaged. [DB.Ping] then
// says which, unless the DB has recovered meanwhile.
func (s *DB) Failed() <-chan struct{} { return s.currentDisk().failed }

// currentDisk is for goroutines that are not inside a call, under which s.disk may be replaced.
func (s *DB) currentDisk() *disk {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.disk
}

// listener hears of the trouble that Pebble finds, in a read or in its background work.
func (s *DB) listener() *pebble.EventListener {
	disk := s.disk
	return &pebble.EventListener{
		DataCorruption: func(info pebble.DataCorruptionInfo) {
			disk.freeze(&damageError{disk.PathBase(info.Path), badChecksum})
		},
		// Pebble retries without a pause, so on a frozen disk it would flood the log.
		BackgroundError: func(err error) {
			if !disk.frozen() {
				s.Logger.Error("store could not merge its files", "dir", s.dir, "error", err)
			}
		},
	}
}

// unlessFrozen returns the result of do, or the disk's error as soon as that freezes. Nothing
// can interrupt a wait inside Pebble, so do is then left to finish alone. The caller must be
// inside a call. The DB is not reopened before do has ended, so a write that was given up can
// never land after a later one.
func (s *DB) unlessFrozen(do func() error) error {
	done := make(chan error, 1)
	s.calls.Go(func() { done <- do() })
	select {
	case err := <-done:
		return cmp.Or(s.disk.err(), err)
	case <-s.disk.failed:
		return s.disk.err()
	}
}

// Await returns the result of stop, which shuts down something that uses the DB. If the disk has
// failed and stop does not end soon, Await leaves it running and returns an error. That lets
// the process exit, which loses no more than a crash would.
func (s *DB) Await(stop func() error) error {
	done := make(chan error, 1)
	go func() { done <- stop() }()
	patience := time.NewTicker(s.StallLimit / 10)
	defer patience.Stop()
	for failedBefore := false; ; {
		select {
		case err := <-done:
			return err
		case <-patience.C:
		}
		err := s.currentDisk().err()
		if err != nil && failedBefore {
			return fmt.Errorf("gave up waiting for the store to close: %w", err)
		}
		failedBefore = err != nil
	}
}
