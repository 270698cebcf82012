package embedded

import "github.com/winnowfeed/winnow/store/embedded/internal/kv"

var (
	// ErrDamaged is returned by Open, and by the calls of an open store, once a file is found to be
	// missing or changed. Its text names the file. It is a [pipeline.ErrUnavailable].
	ErrDamaged = kv.ErrDamaged
	// ErrStalled is returned once the disk has left an operation unanswered for 20 seconds, until
	// it answers. Its text names the file. It is a [pipeline.ErrUnavailable].
	ErrStalled = kv.ErrStalled
)

// Health returns an [ErrDamaged] or an [ErrStalled] if the store is out of use, and otherwise nil.
// Unlike [Store.Ping] it passes on a full disk, which can still be read. It never waits.
func (s *Store) Health() error { return s.db.Health() }
