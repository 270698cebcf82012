package ingest

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/ranking/schedule"
	"github.com/winnowfeed/winnow/pipeline"
)

// DeleteItems takes items out of every feed, all or none, and removes their attributes. It
// succeeds for an id that is unknown or already deleted.
//
// A deleted item stays deleted whatever events and puts still arrive for it. The one exception is
// a put whose Published is later than both the deletion and the item's earlier time of
// publication, which starts it again with only the attributes of that put. Its events stay in
// the log and go on counting for it and for their users, but not for its attributes' values.
func (w *Writer) DeleteItems(ctx context.Context, ids []string) error {
	deletions := make([]ItemDeletion, len(ids))
	for i, id := range ids {
		deletions[i].ID = id
	}
	return w.DeleteItemsAsOf(ctx, deletions)
}

// An ItemDeletion is a request to delete an item.
type ItemDeletion struct {
	ID string
	// Time is when it was made. A zero or future time means now.
	Time time.Time
}

// DeleteItemsAsOf is [Writer.DeleteItems] for the reader of a stream, which carries out a deletion
// some time after it was asked for. An item that was published anew in between still comes back.
func (w *Writer) DeleteItemsAsOf(ctx context.Context, deletions []ItemDeletion) error {
	if err := validate("ids", deletions, func(d ItemDeletion) error { return checkItemID(d.ID) }); err != nil {
		return err
	}
	err := w.locked(ctx, func(s *setup) error {
		edit, err := schedule.NewEdit(ctx, w.store)
		if err != nil {
			return err
		}
		published, err := publicationTimes(ctx, w.store, deletions)
		if err != nil {
			return err
		}
		now, put := s.Clock(), Put{Entity: featureclient.Item}
		for i, d := range deletions {
			if d.Time.IsZero() || d.Time.After(now) {
				d.Time = now
			}
			err := edit.Update(ctx, pipeline.IDOf(d.ID), func(was schedule.Entry) schedule.Entry {
				if was.Deleted() {
					return was
				}
				put.Entries = append(put.Entries, Entry{ID: d.ID, Attributes: attr.Encode(nil)})
				return schedule.Deletion(max(was.From, d.Time.UnixMilli(), min(published[i], now.UnixMilli())))
			})
			if err != nil {
				return err
			}
		}
		// Even an empty put is made, since the last try may have failed to reach a shared store.
		put.Schedule = edit.Lists(now)
		return s.ledger.Put(ctx, put)
	})
	if err != nil {
		return fmt.Errorf("delete items: %w", err)
	}
	return nil
}

// publicationTimes returns when each item was published, in Unix milliseconds, or 0. The schedule
// has no entry for a time that was past when it was put, though that may be after a deletion's.
func publicationTimes(ctx context.Context, store Store, deletions []ItemDeletion) ([]int64, error) {
	ids, times := make([]pipeline.ID, len(deletions)), make([]int64, len(deletions))
	for i, d := range deletions {
		ids[i] = pipeline.IDOf(d.ID)
	}
	return times, store.ReadAttributes(ctx, featureclient.Item, ids, func(i int, row []byte) error {
		return attr.Scan(row, func(name, text []byte) {
			if string(name) != "published" {
				return
			}
			if seconds, err := strconv.ParseFloat(string(text), 64); err == nil {
				times[i] = int64(math.Round(1000 * seconds))
			}
		})
	})
}

func checkItemID(id string) error {
	if err := pipeline.CheckID(id); err != nil {
		return fmt.Errorf("id %w", err)
	}
	return nil
}

// reschedule returns the lists that record the times of the items in a put. It takes out of the
// put the items that stay deleted.
func (e *edits) reschedule(ctx context.Context, store Store, now time.Time) (map[string][]byte, error) {
	edit, err := schedule.NewEdit(ctx, store)
	if err != nil {
		return nil, err
	}
	kept := 0
	for i, entry := range e.entries {
		staysDeleted := false
		err := edit.Update(ctx, pipeline.IDOf(entry.ID), func(was schedule.Entry) schedule.Entry {
			next := withTimes(was, entry.Published, e.expires[entry.ID], now)
			staysDeleted, entry.Revived = next.Deleted(), was.Deleted()
			return next
		})
		if err != nil {
			return nil, err
		}
		if !staysDeleted {
			e.entries[kept], e.changes[kept] = entry, e.changes[i]
			kept++
		}
	}
	e.entries, e.changes = e.entries[:kept], e.changes[:kept]
	return edit.Lists(now), nil
}

// withTimes returns an item's entry after a put with these times, either of which may be zero.
func withTimes(entry schedule.Entry, published, expires, now time.Time) schedule.Entry {
	if entry.Deleted() {
		if published.IsZero() || published.UnixMilli() <= entry.From {
			return entry
		}
		entry.Until = schedule.Never
	}
	switch {
	case published.After(now):
		entry.From = published.UnixMilli()
	case !published.IsZero():
		entry.From = schedule.Always // It is out already, which takes no entry to say.
	}
	if !expires.IsZero() {
		entry.Until = expires.UnixMilli()
	}
	return entry
}
