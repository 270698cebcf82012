package dedupclient

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
)

// Seen is a user's history within a query's windows. It is a [pipeline.Set].
type Seen struct {
	*stored
	claimed     idset.Set[pipeline.ID] // pages of earlier turns that stored may lack
	claimedRows []Row                  // the same pages, newest first
	logged      []Row                  // what Query.Logged asked for
}

// Contains reports whether the item was sent or viewed.
func (s *Seen) Contains(id pipeline.ID) bool {
	return s.of(Viewed).ids.Contains(id) || s.of(Sent).ids.Contains(id) || s.claimed.Contains(id)
}

// Has reports whether the item is in one of the histories.
func (s *Seen) Has(kind Kind, id pipeline.ID) bool {
	return s.of(kind).ids.Contains(id) || kind == Sent && s.claimed.Contains(id)
}

// IDs returns the items that were sent or viewed, in no order and some more than once.
func (s *Seen) IDs() []pipeline.ID {
	return slices.Concat(s.of(Viewed).ids.IDs(), s.of(Sent).ids.IDs(), s.claimed.IDs())
}

// Reason implements [pipeline.ReasonedSet].
func (s *Seen) Reason(id pipeline.ID) string {
	switch sent, viewed := s.Has(Sent, id), s.Has(Viewed, id); {
	case sent && viewed:
		return "was sent and viewed"
	case sent:
		return "was sent"
	case viewed:
		return "was viewed"
	}
	return ""
}

// Rows returns the rows of one history, newest first, with only their Kind, Time
// and Items set. They are valid until s is released.
func (s *Seen) Rows(kind Kind) []Row {
	if kind == Logged {
		return s.logged
	}
	if kind != Sent || s.claimed.Len() == 0 {
		return s.of(kind).encodedRows()
	}
	return slices.Concat(s.claimedRows, s.of(Sent).rows)
}

// RowsRead returns how many stored rows s was made from. Where a store keeps views one by one,
// as the embedded store does, each of them counts as a row.
func (s *Seen) RowsRead() (n int) {
	for i := range s.scans {
		for _, row := range s.scans[i].rows {
			n += max(1, len(row.Views))
		}
	}
	return n
}

// SeenOf returns the history that rows hold. It is how another implementation of
// [History] makes its answer.
func SeenOf(rows []Row) (*Seen, error) {
	s := &stored{}
	for _, kind := range Kinds() {
		into := s.of(kind)
		into.reset(kind, math.MaxInt)
		for _, row := range rows {
			if row.Kind == kind && !into.add(row) {
				return nil, into.err
			}
		}
		into.flush()
	}
	seen := &Seen{stored: s}
	for _, row := range rows {
		if row.Kind == Logged {
			seen.logged = append(seen.logged, row)
		}
	}
	return seen, nil
}

// Release lets another read reuse the memory. It is optional; s must not be
// used afterwards.
func (s *Seen) Release() {
	if s.pool != nil {
		s.pool.Put(s.stored)
	}
	s.stored = nil
}

// stored is the result of one read of the store.
type stored struct {
	scans   [Ignored]scan
	loading sync.WaitGroup
	pool    *sync.Pool // nil if several callers share it
}

func (s *stored) of(kind Kind) *scan { return &s.scans[kind-1] }

// A scan collects one history's rows until its window is full.
type scan struct {
	ids     idset.Set[pipeline.ID]
	pending []pipeline.ID // decoded, and not yet in ids
	want    int
	maxAge  time.Duration
	kind    Kind
	rows    []Row
	bytes   []byte // behind the rows' Items
	views   []View // behind the rows' Views
	err     error
}

// inProcess reports whether a store says that no other process can write to it. Such a store
// has no round trips to overlap, so a goroutine for each read would only add to the cost.
func inProcess(store Store) bool {
	s, ok := store.(interface{ Exclusive() bool })
	return ok && s.Exclusive()
}

// load reads the histories, at the same time if the store is remote. The last is read on the
// caller's goroutine.
func (s *stored) load(ctx context.Context, store Store, q Query) (err error) {
	var last *scan
	user, now := q.User, q.Now // so that q stays off the heap
	for _, kind := range Kinds() {
		w := *q.window(kind)
		if s.of(kind).reset(kind, w.MaxItems); w.empty() {
			continue
		}
		if earlier := last; earlier != nil && inProcess(store) {
			earlier.load(ctx, store, user, now)
		} else if earlier != nil {
			s.loading.Go(func() { earlier.load(ctx, store, user, now) })
		}
		last = s.of(kind)
		last.maxAge = w.MaxAge
	}
	if last != nil {
		last.load(ctx, store, user, now)
	}
	s.loading.Wait()
	for i := range s.scans {
		err = errors.Join(err, s.scans[i].err)
	}
	return err
}

func (s *scan) load(ctx context.Context, store Store, user string, now time.Time) {
	defer pipeline.Recover(&s.err)
	since := now.Add(-s.maxAge).Truncate(time.Millisecond)
	err := store.ScanHistory(ctx, user, s.kind, since, s.want, s.add)
	if err = errors.Join(err, s.err); err != nil {
		s.err = fmt.Errorf("read %s history: %w", s.kind, err)
	}
	s.flush()
}

func (s *scan) reset(kind Kind, want int) {
	s.ids.Reset(0)
	*s = scan{ids: s.ids, pending: s.pending[:0], want: want, kind: kind, rows: s.rows[:0], bytes: s.bytes[:0], views: s.views[:0]}
}

// add takes a row, and reports whether the window has room for more. Ids go into
// the set only when they may fill the window, so that it is sized just once.
func (s *scan) add(row Row) bool {
	if row.Views != nil {
		return s.addViews(row)
	}
	s.bytes = append(s.bytes, row.Items...)
	s.rows = append(s.rows, Row{Kind: s.kind, Time: row.Time, Items: s.bytes[len(s.bytes)-len(row.Items):]})
	if s.pending, s.err = Decode(s.pending, row.Items); s.err != nil {
		s.err = fmt.Errorf("the row of %s: %w", row.Time.UTC().Format(time.RFC3339Nano), s.err)
		return false
	}
	if s.ids.Len()+len(s.pending) >= s.want {
		s.flush()
	}
	return s.ids.Len() < s.want
}

// addViews takes as many of a row's views as the window has room for.
func (s *scan) addViews(row Row) bool {
	taken := 0
	for taken < len(row.Views) && s.ids.Len() < s.want {
		// Each of these could be new, and fill the window.
		end := taken + min(s.want-s.ids.Len()-len(s.pending), len(row.Views)-taken)
		for _, v := range row.Views[taken:end] {
			s.pending = append(s.pending, v.ID)
		}
		if taken = end; s.ids.Len()+len(s.pending) >= s.want {
			s.flush()
		}
	}
	// Views of one instant have no order, so the window does not end between them.
	for ; taken < len(row.Views) && row.Views[taken].Millis == row.Views[taken-1].Millis; taken++ {
		s.pending = append(s.pending, row.Views[taken].ID)
	}
	s.views = append(s.views, row.Views[:taken]...)
	s.rows = append(s.rows, Row{Kind: s.kind, Time: row.Time, Views: s.views[len(s.views)-taken:]})
	return s.ids.Len() < s.want
}

// encodedRows returns the rows with their Items set. Views are encoded only here, since a feed
// needs no more than their ids.
func (s *scan) encodedRows() []Row {
	if len(s.views) == 0 {
		return s.rows
	}
	var rows []Row
	for _, row := range s.rows {
		if row.Views == nil {
			rows = append(rows, row)
		} else {
			rows = AppendRows(rows, "", s.kind, row.Views)
		}
	}
	return rows
}

func (s *scan) flush() {
	s.ids.Add(s.pending...)
	s.pending = s.pending[:0]
}
