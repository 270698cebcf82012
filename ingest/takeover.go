package ingest

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"strings"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/ranking/schedule"
)

// CheckTakeOver returns an [ErrOwned] unless local is a copy, however old, of the ledger that
// lost counted from.
func CheckTakeOver(ctx context.Context, local Local, lost Owner) error {
	link, err := local.ReadLink(ctx)
	switch {
	case err != nil:
		return err
	case lost.Ledger == "":
		return fmt.Errorf("%w: %q, to which they were handed over", ErrOwned, lost.Name)
	case lost.Ledger != link.Ledger:
		return fmt.Errorf("%w: %q, and this is no backup of its ledger", ErrOwned, lost.Name)
	}
	return nil
}

// TakeOver is [Mirror] for a backup of a ledger that was lost. It replaces every row in shared
// with that of local, and then deletes those that local lacks. Readers are served throughout, so
// bring local up to date first, or they will see totals fall.
//
// Pass as lost the owner that shared had before local began to catch up. If that writer has
// written since, the error is an [ErrOwned]. If TakeOver is cut short once it is the owner, the
// next Mirror of local finishes the work.
func TakeOver(ctx context.Context, local Local, shared Shared, name string, lost Owner) (*Mirrored, error) {
	m := &Mirrored{Store: local, local: local, shared: shared}
	if err := m.takeOver(ctx, name, lost); err != nil {
		return nil, fmt.Errorf("take over the shared store: %w", err)
	}
	return m, nil
}

func (m *Mirrored) takeOver(ctx context.Context, name string, lost Owner) (err error) {
	if err := checkWriterName(name); err != nil {
		return err
	}
	if err := CheckTakeOver(ctx, m.local, lost); err != nil {
		return err
	}
	if m.link, err = m.local.ReadLink(ctx); err != nil {
		return err
	}
	// The ledger records all that it owes before the swap, so that a crash cannot make it forget.
	if err := m.local.MarkAllUnsent(ctx); err != nil {
		return err
	}
	run := rand.Text()
	m.link.Runs, m.link.Position, m.link.StaleUntil = []string{run}, max(m.link.Position, lost.Position), lost.Stamp
	if err := m.local.WriteLink(ctx, m.link); err != nil {
		return err
	}
	m.owner = Owner{Name: name, Ledger: m.link.Ledger, Run: run, Position: m.link.Position, Stamp: nextStamp(max(lost.Stamp, m.link.Stamp))}
	switch now, err := m.shared.SwapOwner(ctx, lost, m.owner); {
	case err != nil:
		return err
	case now != m.owner:
		return fmt.Errorf("%w: %q, which is still writing; stop it first", ErrOwned, now.Name)
	}
	return m.bringLevel(ctx)
}

// bringLevel sends the shared store what it lacks, and deletes what a take-over has left behind.
func (m *Mirrored) bringLevel(ctx context.Context) error {
	whole, err := m.local.CopyTo(ctx, m.send)
	if err != nil || !whole {
		return err // While a build is under way, the lost ledger's rows may still be of use.
	}
	m.mu.Lock()
	until := m.link.StaleUntil
	m.mu.Unlock()
	if until == 0 {
		return nil
	}
	if err := m.deleteStale(ctx, until); err != nil {
		return fmt.Errorf("delete the rows that only the lost ledger had: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.link.StaleUntil = 0
	return m.local.WriteLink(ctx, m.link)
}

// deleteStale follows a copy of everything, which has given a later stamp to each row that the
// ledger has. So a row with a stamp up to until is one that it lacks.
func (m *Mirrored) deleteStale(ctx context.Context, until int64) error {
	// The schedule holds items back, so it goes last, and its head before the shards that it names.
	head, shards := map[string][]byte{}, map[string][]byte{}
	err := m.shared.ScanOlder(ctx, until, func(stale featureclient.Update) error {
		maps.DeleteFunc(stale.Lists, func(name string, _ []byte) bool {
			if name == schedule.HeadName {
				head[name] = nil
			} else if strings.HasPrefix(name, schedule.HeadName+"/") {
				shards[name] = nil
			}
			return !followsFromLedger(name)
		})
		return m.sendUnlessEmpty(ctx, stale)
	})
	for _, lists := range []map[string][]byte{head, shards} {
		if err == nil {
			err = m.sendUnlessEmpty(ctx, featureclient.Update{Lists: lists})
		}
	}
	return err
}

func (m *Mirrored) sendUnlessEmpty(ctx context.Context, part featureclient.Update) error {
	if rowsIn(part) == 0 {
		return nil
	}
	return m.send(ctx, part)
}

// followsFromLedger tells a ledger's lists from those that programs store in a shared store themselves.
func followsFromLedger(list string) bool {
	for _, prefix := range []string{ranking.TopPrefix, ranking.RecentPrefix, ranking.SimilarPrefix, ranking.SetPrefix, ranking.ByPrefix} {
		if strings.HasPrefix(list, prefix) {
			return true
		}
	}
	return list == ranking.Newest
}
