package embedded

import (
	"context"
	"io"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// FileSystem puts the store on files.
func FileSystem(files vfs.FS) Option { return func(c *config) { c.db.FS = files } }

// SetRaw stores a value under a key, both as given.
func (s *Store) SetRaw(key, value []byte) error {
	return s.db.Write(context.Background(), func(b *kv.Batch) error {
		b.Set(key, value)
		return nil
	})
}

// WriteBuffer sets the size of a memtable, so that a little data is flushed and compacted.
func WriteBuffer(bytes uint64) Option { return func(c *config) { c.db.Buffer = bytes } }

// CheckpointEvery sets how many events may be pending.
func CheckpointEvery(events int) Option {
	return func(c *config) { c.ledger.CheckpointEvents = events }
}

// SweepEvery sets the time between sweeps.
func SweepEvery(d time.Duration) Option { return func(c *config) { c.ledger.SweepEvery = d } }

// StallLimit sets how long the disk may take over one operation.
func StallLimit(d time.Duration) Option { return func(c *config) { c.db.StallLimit = d } }

// UnpackBackupOn is [UnpackBackup] on any file system.
func UnpackBackupOn(files vfs.FS, dir string, archive io.Reader) error {
	return kv.Unpack(files, dir, archive)
}
