package ledger

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/ingest"
	names "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// Append implements [ingest.Ledger].
func (c *claim) Append(ctx context.Context, batches []*ingest.Batch) error {
	return c.change(ctx, func(ctx context.Context, s *state) error {
		w, err := s.admit(ctx, batches)
		if err != nil {
			return harmless(err)
		}
		// A shared history goes first. If the write then fails, an item is hidden that the
		// user did view, which is better than one that comes back.
		if err := s.shareViewsAndCheckpoint(ctx, c.History, w); err != nil {
			return err
		}
		err = s.log(ctx, w, func(b *kv.Batch) {
			for _, batch := range batches {
				if batch.Bookmark != nil {
					b.Set(keys.List(b.Key, names.Bookmark), batch.Bookmark)
				}
			}
		})
		if err != nil {
			return err
		}
		return s.publishIfDue(ctx)
	})
}

// shareViewsAndCheckpoint takes any checkpoint that is due while it waits for a shared history.
func (s *state) shareViewsAndCheckpoint(ctx context.Context, history ingest.History, w *write) error {
	if history == nil {
		return s.checkpointIfDue(ctx)
	}
	var sharing errgroup.Group
	sharing.Go(func() (err error) {
		defer pipeline.Recover(&err)
		return harmless(s.shareViews(ctx, history, w.records, &w.items))
	})
	err := s.checkpointIfDue(ctx)
	return cmp.Or(err, sharing.Wait())
}

// A write is events on their way into the log.
type write struct {
	records []record
	markers []marker // in order
	items   itemEdit
}

// admit picks out the events that are new, and fills in the result of each batch.
func (s *state) admit(ctx context.Context, batches []*ingest.Batch) (*write, error) {
	var eventKeys []string
	for _, batch := range batches {
		first := len(eventKeys)
		eventKeys = append(eventKeys, make([]string, len(batch.Events))...)
		inParallel(len(batch.Events), func(from, to int) {
			for i := from; i < to; i++ {
				eventKeys[first+i] = batch.Events[i].Key()
			}
		})
	}
	w := &write{records: make([]record, 0, len(eventKeys)), items: itemEdit{catalogue: &s.items}}
	repeats, fresh, err := s.findRepeats(ctx, eventKeys)
	if err != nil {
		return nil, err
	}
	w.markers = fresh

	next, longest := 0, s.LongestWindow
	for _, batch := range batches {
		oldest := tile.Minute(batch.Received) - longest
		for i := range batch.Events {
			e, key, repeat := &batch.Events[i], eventKeys[next], repeats[next]
			next++
			// An event as old as those that have left the log cannot be told from a repeat.
			if repeat || s.Trimmed != nil && !e.Time.IsZero() && e.Time.UnixMilli() <= *s.Trimmed {
				batch.Result.Duplicates++
				continue
			}
			r := w.add(e, key, batch.Received)
			if err := s.redirectLate(ctx, r, key); err != nil {
				return nil, err
			}
			batch.Result.Accepted++
			if longest > 0 && r.minute() < oldest {
				batch.Result.TooOld++
			}
		}
	}
	return w, nil
}

// add turns an event into a record.
func (w *write) add(e *ingest.Event, key string, received time.Time) *record {
	at := e.Time
	if at.IsZero() || at.After(received) {
		at = received
	}
	r := record{user: e.User, id: e.ID, millis: at.UnixMilli(), hasValue: e.HasValue, unkeyed: key == ""}
	if !time.UnixMilli(r.millis).Equal(e.Time) {
		r.id = key // The logged time differs, so the fields would give another key.
	}
	if e.HasValue {
		r.value = e.Value
	}
	if n := len(w.records); n > 0 && w.records[n-1].action == e.Action {
		r.action = e.Action
	} else {
		r.action = tile.FoldAction(e.Action)
	}
	r.item = w.items.number(pipeline.IDOf(e.Item), e.Item)
	w.items.offer(r.item, firstEventAt(r.millis))
	w.records = append(w.records, r)
	return &w.records[len(w.records)-1]
}

// log stores a write, together with whatever more adds, and then applies it.
func (s *state) log(ctx context.Context, w *write, more func(*kv.Batch)) error {
	err := s.db.Write(ctx, func(b *kv.Batch) error {
		var value []byte
		position := s.LogEnd
		for records := range slices.Chunk(w.records, blockLength) {
			value = appendBlock(value[:0], records)
			b.Set(keys.Number(b.Key, keys.Log, position), value)
			position++
		}
		w.items.store(b)
		s.mark(b, w.markers)
		more(b)
		return nil
	})
	if err != nil {
		return err
	}
	s.applyEdit(&w.items)
	s.advanceTops(tile.Minute(s.now()))
	for records := range slices.Chunk(w.records, blockLength) {
		if err := s.apply(ctx, &block{s.LogEnd, records}); err != nil {
			return err
		}
	}
	return nil
}

// Bookmark implements [ingest.Ledger].
func (c *claim) Bookmark(ctx context.Context) ([]byte, error) {
	return c.ledger.db.Get(ctx, keys.List(nil, names.Bookmark))
}
