package ingest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/pipeline"
)

const maxWriterName = 4096

func checkWriterName(name string) error {
	if strings.TrimSpace(name) == "" || len(name) > maxWriterName || !utf8.ValidString(name) {
		return fmt.Errorf("%w: a writer's name must be 1 to %d bytes of UTF-8", pipeline.ErrInvalid, maxWriterName)
	}
	return nil
}

// attach takes the shared store and brings it level. A crash after any step leaves
// a state that the next attach accepts.
func (m *Mirrored) attach(ctx context.Context, name string) (err error) {
	if err := checkWriterName(name); err != nil {
		return err
	}
	if m.link, err = m.local.ReadLink(ctx); err != nil {
		return err
	}
	// Before the owner, so that a rival's first manifest is never seen without it.
	theirs, err := m.shared.ReadLists(ctx, []string{manifest.Name})
	if err != nil {
		return err
	}
	old, err := m.shared.ReadOwner(ctx)
	if err != nil {
		return err
	}
	unowned := old == Owner{}
	switch {
	case unowned && theirs[0] != nil:
		return fmt.Errorf("%w, of which the store has no record", ErrOwned)
	case !unowned && !m.follows(old):
		return m.refuse(old)
	}

	// The ledger learns of the run first, so it knows it whether or not the swap lands.
	run := rand.Text()
	m.link.Ledger, m.link.Runs = cmp.Or(m.link.Ledger, rand.Text()), append(m.link.Runs, run)
	if err := m.local.WriteLink(ctx, m.link); err != nil {
		return err
	}
	// A shared store that is empty, or was restored from a backup, needs everything. The local
	// store hears of that before the swap below hides it.
	if unowned || old.Position < m.link.Copied {
		if err := m.local.MarkAllUnsent(ctx); err != nil {
			return err
		}
	}
	if err := m.take(ctx, old, Owner{Name: name, Ledger: m.link.Ledger, Run: run, Position: m.link.Position}); err != nil {
		return err
	}
	m.link.Runs, m.link.Stamp = []string{run}, m.owner.Stamp
	if err := m.local.WriteLink(ctx, m.link); err != nil {
		return err
	}
	if theirs[0] == nil {
		if err := m.markCountersUnbuilt(ctx); err != nil {
			return err
		}
	}
	return m.bringLevel(ctx)
}

// follows reports whether the ledger holds everything that an owner has written.
func (m *Mirrored) follows(owner Owner) bool {
	return slices.Contains(m.link.Runs, owner.Run) && owner.Position <= m.link.Position
}

// take makes next the owner. The last swap of a run that was killed may land just
// before, which is no reason to refuse its successor.
func (m *Mirrored) take(ctx context.Context, old, next Owner) error {
	for {
		next.Stamp = nextStamp(max(old.Stamp, m.link.Stamp))
		now, err := m.shared.SwapOwner(ctx, old, next)
		switch {
		case err != nil:
			return err
		case now == next:
			m.owner = next
			return nil
		case now == old || !m.follows(now):
			return m.refuse(now)
		}
		old = now
	}
}

// markCountersUnbuilt gives an empty shared store a manifest with no counters, so that replicas
// report them as missing rather than read a half-finished copy.
func (m *Mirrored) markCountersUnbuilt(ctx context.Context) error {
	unbuilt, err := manifest.Load(ctx, m.local)
	if err != nil || !unbuilt.Stored {
		return err
	}
	unbuilt.Tiles, unbuilt.Tops = nil, nil
	return m.writeManifest(ctx, unbuilt.Encode())
}

// advance records the ledger's position, and takes a stamp, before anything is
// written with it. A writer that is superseded later can then land only values that
// its successor also has, and under a lower stamp than any of the successor's.
func (m *Mirrored) advance(ctx context.Context) error {
	old := m.owner // or an earlier proposal, if this one never landed
	m.owner.Position, m.owner.Stamp = m.link.Position, nextStamp(old.Stamp)
	m.link.Stamp = m.owner.Stamp
	return m.swap(ctx, old, m.owner)
}

func (m *Mirrored) swap(ctx context.Context, old, next Owner) error {
	now, err := m.shared.SwapOwner(ctx, old, next)
	if err == nil && now != next {
		return m.refuse(now)
	}
	return err
}

// check fails if the mirror has been refused, or replaced by another of the same
// ledger, whose link it must not overwrite.
func (m *Mirrored) check(ctx context.Context) error {
	if m.refusal != nil {
		return m.refusal
	}
	link, err := m.local.ReadLink(ctx)
	if err == nil && !slices.Equal(link.Runs, m.link.Runs) {
		return fmt.Errorf("%w: a newer mirror of this ledger", ErrOwned)
	}
	return err
}

// refuse ends this mirror's writing, and says why.
func (m *Mirrored) refuse(owner Owner) error {
	var why string
	switch {
	case owner == Owner{}:
		m.refusal = fmt.Errorf("%w, or have been emptied: the store has no record of this one", ErrOwned)
		return m.refusal
	case owner.Ledger == "":
		why = "to which they were handed over"
	case owner.Ledger != m.link.Ledger:
		why = "which counts from another ledger; this one would overwrite its totals"
	case slices.Contains(m.link.Runs, owner.Run) && owner.Position > m.link.Position:
		why = fmt.Sprintf("which reached commit %d of this ledger; this copy is older, at commit %d, and needs `winnow restore`", owner.Position, m.link.Position)
	default:
		why = "which was started on another copy of this ledger; if that is lost, this one needs `winnow restore`"
	}
	m.refusal = fmt.Errorf("%w: %q, %s", ErrOwned, owner.Name, why)
	return m.refusal
}

// HandOver brings the shared store level, and gives up its counters for good to a
// successor that goes on from the stored tiles, as a stream job does. From then on
// every ledger is refused, this one too, with the successor's name.
//
// After an error, call it again: an [ErrOwned] that names the successor means that
// the first call took effect.
func (m *Mirrored) HandOver(ctx context.Context, successor string) error {
	if err := checkWriterName(successor); err != nil {
		return err
	}
	m.mu.Lock()
	err := m.check(ctx) // A mirror that has been replaced must not take the copying back.
	m.mu.Unlock()
	if err != nil {
		return err
	}
	whole, err := m.local.CopyTo(ctx, m.send)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.check(ctx); err != nil {
		return err
	}
	if !whole {
		return fmt.Errorf("%w: a build is unfinished; let a Writer finish it before handing over", pipeline.ErrInvalid)
	}
	next := Owner{Name: successor, Run: rand.Text(), Position: m.link.Position, Stamp: nextStamp(m.owner.Stamp)}
	if err := m.swap(ctx, m.owner, next); err != nil {
		return fmt.Errorf("hand over: %w", err)
	}
	_ = m.refuse(next) // for later calls
	return nil
}
