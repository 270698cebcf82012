package pipeline

import (
	"fmt"
	"math"

	"github.com/winnowfeed/winnow/internal/idset"
)

// A table holds a request's candidates. No slice in it is ever changed in place,
// so a stage that was left behind can go on reading what it was given.
type table struct {
	*memory
	ids     []ID
	scores  []float64
	sources []uint64 // a bit for each source that offered the row
	ranked  bool     // the rows are in the order that a selector should see

	// Moving 50 columns at every filter would cost more than most stages do,
	// so a column moves only when it is next read. Each reordering ends an
	// epoch, and origins[e][row] is where row stood during epoch e.
	columns []column // by slot
	origins [][]int

	index  idset.Index[ID]
	sorter idset.Sorter[ID]
}

type column struct {
	data  *Data // nil until written
	epoch int
}

// merge starts the table over with what the sources offered, in their order.
func (t *table) merge(sources []*step, offers []*Candidates) {
	total := 0
	for _, s := range sources {
		if offered := offers[s.index]; offered != nil {
			total += offered.Len()
		}
	}
	clear(t.columns)
	t.origins, t.ranked = t.origins[:0], true
	t.index.Reset(total)
	ids, masks := t.idSlices.slice(total)[:0], t.masks.slice(total)[:0]
	for _, s := range sources {
		offered := offers[s.index]
		if offered == nil {
			continue
		}
		scores := t.newData(s.scores.key)
		scores.Reset(total)
		t.columns[s.scores.index].data = scores
		// Up to its first repeat, a source's offers are new rows in the same order.
		n := t.index.NumberFresh(offered.ids)
		copy(scores.Floats[len(ids):], offered.scores[:n])
		filled(masks[len(ids):], n, s.bit)
		ids, masks = append(ids, offered.ids[:n]...), masks[:len(ids)+n]
		for i, id := range offered.ids[n:] {
			row, fresh := t.index.Number(id)
			if fresh {
				ids, masks = append(ids, id), append(masks, 0)
			}
			if masks[row]&s.bit == 0 {
				masks[row] |= s.bit
				scores.Floats[row] = offered.scores[n+i]
			}
		}
	}
	for _, s := range sources {
		if d := t.columns[s.scores.index].data; d != nil {
			d.Floats = d.Floats[:len(ids)]
		}
	}
	t.ids, t.sources = ids, masks
	t.scores = filled(t.floats.slice(len(ids)), len(ids), math.NaN())
}

// view points b at what s declared. An optional stage gets copies, so that even
// one that scribbles on its inputs can be skipped whole.
func (t *table) view(b *Batch, s *step) {
	*b = Batch{step: s, ids: t.ids, scores: t.scores, sources: t.sources, ranked: t.ranked, columns: filled(b.columns, len(s.uses), nil)}
	var all []int
	if s.optional {
		b.ids, b.scores = t.idSlices.clone(t.ids), t.floats.clone(t.scores)
	}
	for i, u := range s.uses {
		switch {
		case u.typ == typeValue:
		case !u.reads:
			b.columns[i] = t.newData(u.key)
			b.columns[i].Reset(len(t.ids))
		case u.writes || s.optional:
			if all == nil {
				all = t.identity(len(t.ids))
			}
			b.columns[i] = t.newData(u.key)
			b.columns[i].gather(t.get(u.slot), all)
		default:
			b.columns[i] = t.get(u.slot)
		}
	}
}

func (t *table) get(sl *slot) *Data {
	c := &t.columns[sl.index]
	if c.data != nil && c.epoch == len(t.origins) {
		return c.data
	}
	d := t.newData(sl.key)
	if c.data == nil {
		d.Reset(len(t.ids)) // its writer was skipped
	} else {
		d.gather(c.data, t.origins[c.epoch])
	}
	*c = column{d, len(t.origins)}
	return d
}

func (t *table) set(sl *slot, d *Data) error {
	if d.Len() != len(t.ids) || d.Type != sl.typ {
		return fmt.Errorf("it left %d %s values in %q for %d candidates", d.Len(), d.Type, sl.name, len(t.ids))
	}
	t.columns[sl.index] = column{d, len(t.origins)}
	return nil
}

// reorder keeps the given rows, which the table then owns.
func (t *table) reorder(rows []int) {
	n := len(rows)
	t.ids = gather(t.idSlices.slice(n), t.ids, rows)
	t.scores = gather(t.floats.slice(n), t.scores, rows)
	t.sources = gather(t.masks.slice(n), t.sources, rows)
	for e, origin := range t.origins {
		t.origins[e] = gather(t.ints.slice(n), origin, rows)
	}
	t.origins = append(t.origins, rows)
}

func (t *table) filter(keep []bool) {
	rows := t.ints.slice(len(keep))[:0]
	for row, kept := range keep {
		if kept {
			rows = append(rows, row)
		}
	}
	if len(rows) < len(keep) {
		t.reorder(rows)
	}
}

// pick applies a selector's choice, which must not repeat an item.
func (t *table) pick(rows []int) error {
	taken := t.ints.slice(len(t.ids))
	clear(taken)
	for _, row := range rows {
		if row < 0 || row >= len(taken) {
			return fmt.Errorf("it selected row %d of %d", row, len(taken))
		}
		if taken[row]++; taken[row] > 1 {
			return fmt.Errorf("it selected row %d twice", row)
		}
	}
	t.reorder(t.ints.clone(rows))
	t.ranked = true
	return nil
}

// rank puts the best first, if a scorer has run since the last time.
func (t *table) rank() {
	if !t.ranked {
		t.reorder(t.sorter.Order(t.ints.slice(len(t.ids)), t.scores, t.ids))
		t.ranked = true
	}
}

func (t *table) cut(limit int) {
	if len(t.ids) > limit {
		t.reorder(t.identity(limit))
	}
}
