package ledger

import (
	"context"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
)

// A move takes an item's events from some values of an attribute, and gives them to others.
type move struct {
	From []pipeline.ID `json:"from,omitempty"`
	To   []pipeline.ID `json:"to,omitempty"`
}

// repairs lists, for each entity, what has lost events that may have been its minimum or maximum.
type repairs map[*entity]*repair

type repair struct {
	values map[pipeline.ID]bool // of the attribute
	lost   map[pipeline.ID]*row // the events that each row has lost
	rows   map[pipeline.ID]*row // filled with the events that remain
}

// moveEvents makes the counters on an attribute follow its new values. It reads only the events
// of the items that move.
func (s *state) moveEvents(ctx context.Context, attribute string, moves map[uint32]move, toRepair repairs) error {
	var matched []*series
	for _, e := range s.Entities {
		if e.Type == 0 || e.By != attribute {
			continue
		}
		for item := range moves {
			s.valuesOf(e).byItem[item] = 0 // It will be read again.
		}
		var changed []pipeline.ID
		hasVotes, voters := slices.ContainsFunc(e.Series, func(s *series) bool { return s.Table != 0 }), map[voter]bool{}
		err := scanEventsOf(ctx, s, moves, func(position uint64, r *record, m move) {
			s.pending.events++ // A restart would read it again, even if no series counts it.
			if hasVotes && r.user != "" {
				voters[voter{r.user, r.item}] = true
			}
			// A series that is being built will come to the later events by itself.
			matched = e.matching(matched[:0], r, func(c cursor) bool { return c.has(position) })
			if len(matched) == 0 {
				return
			}
			changed = s.moveRecord(changed, e, matched, r, m)
			s.mu.Lock()
			defer s.mu.Unlock()
			for _, value := range m.From {
				toRepair.note(e, matched, value, r)
			}
		})
		if err != nil {
			return err
		}
		if hasVotes {
			moved, err := s.moveVotes(ctx, e, moves, voters)
			if err != nil {
				return err
			}
			changed = append(changed, moved...)
		}
		s.tellClient(func(c *featureclient.Client) { c.Forget(e.Name, changed) })
	}
	return nil
}

// moveRecord moves one event in some series, and appends the ids of the rows that change.
func (s *state) moveRecord(changed []pipeline.ID, e *entity, in []*series, r *record, m move) []pipeline.ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, value := range m.To {
		changed = append(changed, e.idFor(r, value))
		s.addToRow(rowKey{e, e.idFor(r, value)}, in, r, add)
	}
	for _, value := range m.From {
		changed = append(changed, e.idFor(r, value))
		s.addToRow(rowKey{e, e.idFor(r, value)}, in, r, takeBack)
	}
	return changed
}

// note records that some series of a value have lost an event.
func (all repairs) note(e *entity, from []*series, value pipeline.ID, r *record) {
	for _, series := range from {
		if !series.Extremes {
			series.Loose = series.Filter.Valued
			continue
		}
		if all[e] == nil {
			all[e] = &repair{values: map[pipeline.ID]bool{}, lost: map[pipeline.ID]*row{}, rows: map[pipeline.ID]*row{}}
		}
		job, id := all[e], e.idFor(r, value)
		if job.values[value] = true; job.rows[id] == nil {
			job.lost[id], job.rows[id] = &row{}, &row{}
		}
		job.lost[id].timeline(series.Number, series.shape()).add(series.place(r.minute()), r.cell())
	}
}

// repairExtremes finds the minimums and maximums of rows that have lost events. Subtraction
// cannot tell them, so it reads the events of all the items that have the same values.
func (s *state) repairExtremes(ctx context.Context, all repairs) error {
	for e, job := range all {
		items, err := s.itemsWith(ctx, e, job.values)
		if err != nil {
			return err
		}
		var matched []*series
		err = scanEventsOf(ctx, s, items, func(position uint64, r *record, values []pipeline.ID) {
			matched = e.matching(matched[:0], r, func(c cursor) bool { return c.has(position) })
			for _, value := range values {
				if remaining := job.rows[e.idFor(r, value)]; remaining != nil {
					for _, series := range matched {
						remaining.timeline(series.Number, series.shape()).add(series.place(r.minute()), r.cell())
					}
				}
			}
		})
		if err != nil {
			return err
		}

		ids := slices.Collect(maps.Keys(job.rows))
		repaired := make([][]byte, len(ids))
		err = s.readRows(ctx, e, ids, func(i int, r *row) {
			r.replaceExtremes(job.lost[ids[i]], job.rows[ids[i]])
			repaired[i] = r.encode(nil)
		})
		if err != nil {
			return err
		}
		s.locked(func() {
			for i, id := range ids {
				*s.pending.row(rowKey{e, id}) = rowChange{data: repaired[i], replaces: true}
				s.pending.bytes += cap(repaired[i])
				s.rows.remove(rowKey{e, id})
			}
		})
		s.tellClient(func(c *featureclient.Client) { c.Forget(e.Name, ids) })
	}
	return nil
}

// itemsWith returns the items that have any of some values, each with all of its own.
func (s *state) itemsWith(ctx context.Context, e *entity, wanted map[pipeline.ID]bool) (map[uint32][]pipeline.ID, error) {
	v, items := s.valuesOf(e), map[uint32][]pipeline.ID{}
	return items, s.db.Scan(ctx, keys.Text(nil, keys.Attributes, featureclient.Item), nil, func(key, row []byte) (bool, error) {
		place, err := v.parse(row)
		if err != nil {
			return false, err
		}
		values := v.distinct[place-1]
		if item, ok := s.items.find(pipeline.ID(keys.Tail(key, 1))); ok && slices.ContainsFunc(values, func(id pipeline.ID) bool { return wanted[id] }) {
			items[item] = values
		}
		return true, nil
	})
}

// replaceExtremes replaces each extreme of r that a lost event may have set with that of the events
// which remain. The others stay, since they may be of events that have left the log. So do those of
// a minute whose remaining events have all left it.
func (r *row) replaceExtremes(lost, remaining *row) {
	for i := range r.timelines {
		t := &r.timelines[i]
		for j := range t.values {
			minute, v := int64(t.minutes[j]), &t.values[j]
			gone, left := lost.find(t.series).between(minute, minute+1, true), remaining.find(t.series).between(minute, minute+1, true)
			empty := t.span(j, j+1, false).count == 0
			if empty || left.count > 0 && gone.min <= v.min {
				v.min = left.min
			}
			if empty || left.count > 0 && gone.max >= v.max {
				v.max = left.max
			}
		}
	}
}
