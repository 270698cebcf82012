package ledger

import (
	"context"
	"slices"
)

// A shared store is sent only the tiles in which a row has minutes. When an item's events move to
// another value of an attribute, the former value's row keeps their minutes with a count of 0, so
// its tiles are overwritten. This file keeps those minutes in the two cases where they would be lost.

// markFormerRows follows a replay of the log from a position. The replay counted each event under
// the value that its item has now, but a shared store may have been sent it under a former one.
func (s *state) markFormerRows(ctx context.Context, from uint64) error {
	if s.unsent == nil {
		return nil // No event since the checkpoint was sent.
	}
	var matched []*series
	tables := s.tables()
	return s.scanNotes(ctx, func(_ uint64, n *note) error {
		for _, e := range s.Entities {
			if e.Type == 0 {
				continue
			}
			err := scanEventsOf(ctx, s, n.Moves[e.By], func(position uint64, r *record, m move) {
				matched = e.matching(matched[:0], r, cursor.whole)
				for _, t := range tables {
					if v, ok := t.voteOf(r); ok && !v.undone && t.next.whole() {
						matched = e.matchingSwing(matched, &swing{record: *r, table: t.number})
					}
				}
				if position < from || len(matched) == 0 {
					return
				}
				s.locked(func() {
					for _, value := range m.From {
						s.addToRow(rowKey{e, e.idFor(r, value)}, matched, r, touch)
					}
				})
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// appendTrace appends a group of series 0, which counts nothing, with the minutes of all the series
// but those kept. A shared store still has their tiles, and no move corrects them any more. If such
// a counter comes back, the trace says which tiles to empty.
func (r *row) appendTrace(dst []byte, kept []*series) []byte {
	var trace timeline
	for _, t := range r.timelines {
		if !slices.ContainsFunc(kept, func(s *series) bool { return s.Number == t.series }) {
			for _, minute := range t.minutes {
				trace.add(minute, cell{})
			}
		}
	}
	return trace.encode(dst, 0)
}
