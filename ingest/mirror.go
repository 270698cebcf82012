package ingest

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/ranking"
)

// A Mirrored is a [Store] that copies the features of a local store to a shared
// one, as absolute values. When a write returns nil, the shared store has it,
// unless [Writer.Bulk] or [Writer.Defer] lets it wait.
// After a crash or a failed copy, the next write or [Mirror] brings it level, and no
// delayed write can undo a later one. Reads are from the local store.
//
// A new counter is copied beside those that serve, and readers of the shared store find it
// missing until it is whole. History is not copied: see [WithSharedHistory].
//
// A Mirrored is safe for concurrent use, and needs no closing.
type Mirrored struct {
	Store
	local  Local
	shared Shared
	writes atomic.Int64

	mu      sync.Mutex
	link    Link
	owner   Owner // as last proposed to the shared store
	refusal error // set for good once the counters are another writer's
}

// Mirror makes local the one writer of the counters in shared, and copies to it
// whatever it lacks, which for an empty one is everything. Other writers are told
// name when they are refused. Pass the result to [NewWriter], with a client of shared.
//
// The error is an [ErrOwned] if the counters are those of another ledger, or of a
// later state of this one. A ledger that starts again is never kept waiting. So of
// two copies that are both up to date, the one that starts last is the writer, and
// the other is refused from its next write on.
func Mirror(ctx context.Context, local Local, shared Shared, name string) (*Mirrored, error) {
	m := &Mirrored{Store: local, local: local, shared: shared}
	if err := m.attach(ctx, name); err != nil {
		return nil, fmt.Errorf("mirror to the shared store: %w", err)
	}
	return m, nil
}

// Writes returns how many rows have been written to the shared store since
// [Mirror] was called: tiles, attribute rows, lists and texts of ids.
func (m *Mirrored) Writes() int64 { return m.writes.Load() }

// send writes one part of a copy to the shared store.
//
// The local store learns of the new position first, and then the shared one. So a copy of the
// local store whose position is not behind the owner's has all that was ever sent.
func (m *Mirrored) send(ctx context.Context, part featureclient.Update) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.check(ctx); err != nil {
		return err
	}
	m.link.Position++
	if err := m.local.WriteLink(ctx, m.link); err != nil {
		return err
	}
	if err := m.advance(ctx); err != nil {
		return err
	}

	// The manifest and the bookmark go after the rest, since they vouch for the rest.
	last := featureclient.Update{Lists: map[string][]byte{}}
	for _, name := range []string{manifest.Name, ranking.Bookmark} {
		if blob, ok := part.Lists[name]; ok {
			last.Lists[name] = blob
		}
	}
	if len(last.Lists) > 0 {
		part.Lists = maps.Clone(part.Lists)
		for name := range last.Lists {
			delete(part.Lists, name)
		}
	}
	if err := m.write(ctx, part); err != nil {
		return err
	}
	if err := m.write(ctx, last); err != nil {
		return err
	}
	m.link.Copied = m.link.Position
	return m.local.WriteLink(ctx, m.link)
}

func (m *Mirrored) writeManifest(ctx context.Context, blob []byte) error {
	return m.write(ctx, featureclient.Update{Lists: map[string][]byte{manifest.Name: blob}})
}

func (m *Mirrored) write(ctx context.Context, u featureclient.Update) error {
	rows := rowsIn(u)
	if rows == 0 {
		return nil
	}
	if err := m.shared.WriteStamped(ctx, u, m.owner.Stamp); err != nil {
		return err
	}
	m.writes.Add(int64(rows))
	return nil
}

func rowsIn(u featureclient.Update) int {
	return len(u.Tiles) + len(u.Attributes) + len(u.Lists) + len(u.Names)
}

// nextStamp follows the clock only forward.
func nextStamp(last int64) int64 { return max(last+1, time.Now().UnixMicro()) }
