package featureclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/family"
	"github.com/winnowfeed/winnow/pipeline"
)

// The limits of a write.
const (
	maxFamilyRows  = 100_000
	maxFamilyCell  = 4 << 20
	maxFamilyBytes = 256 << 20
)

// A FamilyRow is features of one item, user or other key.
type FamilyRow struct {
	ID string
	// Time is when the values were true. None, or one in the future, means now.
	Time time.Time
	// Values are by feature name: any Go number or a json.Number for a float or an
	// int, a string for a label, a slice of ids (strings or integers) for a list,
	// and a slice of numbers for a vector. Nil makes a feature missing, and so in
	// the Packed layout does leaving it out.
	Values map[string]any
}

// PutFamily writes rows of the named family, which it is given at the time now.
//
// The newest event time wins, whatever the order of rows, calls and writers: for a
// whole row if the layout is [Packed], and for each feature if it is [Hash]. Of two
// with the same time, the one whose stored bytes are greater wins.
//
// A bad row is a [pipeline.ErrInvalid], and then nothing is written. After any
// other error some rows may be stored, and the call can be repeated.
func (c *Client) PutFamily(ctx context.Context, name string, now time.Time, rows []FamilyRow) error {
	t := c.familyTables[name]
	switch {
	case t == nil:
		return fmt.Errorf("%w: unknown family %.64q (known: %s)", pipeline.ErrInvalid, name, enumerate(slices.Collect(maps.Keys(c.familyTables))))
	case c.familyStore == nil:
		return errNoFamilyStore
	case len(rows) > maxFamilyRows:
		return fmt.Errorf("%w: %d rows are over the limit of %d", pipeline.ErrInvalid, len(rows), maxFamilyRows)
	case !now.After(time.UnixMicro(0)) || now.After(time.UnixMicro(family.MaxTime)):
		return fmt.Errorf("%w: now is %s, outside the years 1970 to 4253", pipeline.ErrInvalid, now.Format(time.RFC3339))
	case len(rows) == 0:
		return nil
	}
	w := familyWrite{familyTable: t, now: now, names: map[pipeline.ID]string{}}
	ids := make([]pipeline.ID, len(rows))
	for i, row := range rows {
		ids[i] = pipeline.IDOf(attr.EntityID(t.Entity, row.ID))
		if err := w.add(ids[i], row); err != nil {
			return fmt.Errorf("%w: family %s: rows[%d] (id %.64q): %w", pipeline.ErrInvalid, name, i, row.ID, err)
		}
	}
	defer c.Forget(t.Entity, ids) // a write that fails may have stored some
	if err := c.writeFamily(ctx, &w); err != nil {
		return fmt.Errorf("write family %s: %w", name, err)
	}
	return nil
}

// writeFamily stores rows after what they refer to, so that no read meets one first.
func (c *Client) writeFamily(ctx context.Context, w *familyWrite) error {
	if len(w.names) > 0 {
		if err := c.store.WriteFeatures(ctx, Update{Names: w.names}); err != nil {
			return err
		}
	}
	if w.Layout == Packed {
		// Every time, since a store may have been emptied or may evict.
		micros := w.now.UnixMicro()
		layout := Cell{ID: w.layout.ID, Time: time.UnixMicro(micros), Value: append(family.AppendHead(nil, micros), w.layout.Body...)}
		if err := c.familyStore.WriteCells(ctx, layoutTable, []Cell{layout}); err != nil {
			return err
		}
	}
	return c.familyStore.WriteCells(ctx, w.table, w.newest())
}

// A familyWrite turns rows into cells.
type familyWrite struct {
	*familyTable
	now     time.Time
	names   map[pipeline.ID]string
	cells   []Cell
	ahead   []time.Duration // how far in the future each cell was dated
	size    int
	scratch []byte
}

func (w *familyWrite) add(id pipeline.ID, row FamilyRow) error {
	if err := pipeline.CheckID(row.ID); err != nil {
		return fmt.Errorf("the id %w", err)
	}
	var err error
	if row.Values, err = w.respell(row.Values); err != nil {
		return err
	}
	// Taken at its word, a future time would shut out every write until then.
	at, ahead := row.Time, time.Duration(0)
	if at.IsZero() {
		at = w.now
	} else if at.After(w.now) {
		at, ahead = w.now, at.Sub(w.now)
	}
	if at.Before(time.UnixMicro(1)) {
		return fmt.Errorf("the time %s is not after the start of 1970", at.Format(time.RFC3339))
	}
	cell := Cell{ID: id, Time: time.UnixMicro(at.UnixMicro())}
	if w.TTL > 0 {
		cell.Expires = cell.Time.Add(w.TTL)
	}
	head := func() []byte { return family.AppendHead(w.scratch[:0], at.UnixMicro()) }
	if w.Layout == Packed {
		value, fault, err := w.layout.AppendRow(head(), row.Values, w.names)
		if err != nil {
			return fmt.Errorf("feature %q %w", fault, err)
		}
		return w.keep(cell, value, ahead)
	}
	for name, v := range row.Values {
		value, err := w.features[name].AppendCell(head(), v, w.names)
		if err != nil {
			return fmt.Errorf("feature %q %w", name, err)
		}
		cell.Field = family.Field(name)
		if err := w.keep(cell, value, ahead); err != nil {
			return err
		}
	}
	return nil
}

// respell returns values under the names that the family declares.
func (w *familyWrite) respell(values map[string]any) (map[string]any, error) {
	var respelt map[string]any
	for name, value := range values {
		if _, ok := w.features[name]; ok {
			continue
		}
		declared := w.spellings.Canonical(name)
		if _, ok := w.features[declared]; !ok {
			return nil, fmt.Errorf("unknown feature %.64q (known: %s)", name, enumerate(slices.Collect(maps.Keys(w.features))))
		}
		if respelt == nil {
			respelt = maps.Clone(values)
		}
		if _, twice := respelt[declared]; twice {
			return nil, fmt.Errorf("feature %q is given twice, once as %q", declared, name)
		}
		delete(respelt, name)
		respelt[declared] = value
	}
	if respelt == nil {
		return values, nil
	}
	return respelt, nil
}

func (w *familyWrite) keep(cell Cell, value []byte, ahead time.Duration) error {
	const cellCost = 96 // the memory of a Cell
	if len(value) > maxFamilyCell {
		return fmt.Errorf("the row takes %d bytes, over the limit of %d", len(value), maxFamilyCell)
	}
	if w.size += len(value) + cellCost; w.size > maxFamilyBytes {
		return errors.New("the write is over the limit of 256 MiB: send less at a time")
	}
	cell.Value, w.scratch = bytes.Clone(value), value
	w.cells, w.ahead = append(w.cells, cell), append(w.ahead, ahead)
	return nil
}

// newest returns the winner of each place, in order of id.
func (w *familyWrite) newest() []Cell {
	order := make([]int, len(w.cells))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := &w.cells[i], &w.cells[j]
		if place := cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Field, b.Field)); place != 0 {
			return place
		}
		return cmp.Or(cmp.Compare(w.ahead[j], w.ahead[i]), bytes.Compare(b.Value, a.Value))
	})
	cells := make([]Cell, len(order))
	for n, i := range order {
		cells[n] = w.cells[i]
	}
	return slices.CompactFunc(cells, func(a, b Cell) bool { return a.ID == b.ID && a.Field == b.Field })
}
