package ingest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest/ledger"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// maxRecount is how many cells of an entity a recount holds in memory.
const maxRecount = 1 << 20

var errTooMany = errors.New("too many cells for one commit")

// attributeValues holds, by item, the ids of one attribute's values.
type attributeValues map[pipeline.ID][]pipeline.ID

// load reads the stored values of the items of facts, less those that v has.
func (v attributeValues) load(ctx context.Context, store Store, e *entityPlan, facts []fact) error {
	var items []pipeline.ID
	for i := range facts {
		if _, ok := v[facts[i].item]; !ok {
			v[facts[i].item], items = nil, append(items, facts[i].item)
		}
	}
	return v.read(ctx, store, e, items)
}

func (v attributeValues) read(ctx context.Context, store Store, e *entityPlan, items []pipeline.ID) error {
	picker := e.declared.Picker(e.By)
	return store.ReadAttributes(ctx, featureclient.Item, items, func(i int, row []byte) error { return v.set(e, picker, items[i], row) })
}

func (v attributeValues) set(e *entityPlan, picker *attr.Picker, item pipeline.ID, row []byte) error {
	texts, err := picker.Pick(row)
	if err != nil {
		return fmt.Errorf("attributes of item %d: %w", item, err)
	}
	d := pipeline.Data{Type: e.Type}
	d.Reset(1)
	attr.Set(&d, 0, string(texts[0]))
	v[item] = attr.AppendKeys(nil, &d, 0)
	return nil
}

// recount makes the counters on attributes follow the item rows that the change
// writes, in the same commit. An entity with too much to move is struck from the
// manifest instead, for a rebuild to bring back.
func (ch *change) recount(ctx context.Context) error {
	for _, e := range ch.entities {
		if _, built := ch.tiles[e.name]; e.Type == 0 || !built {
			continue
		}
		before, after, err := ch.moves(ctx, e)
		if err == nil && len(after) > 0 {
			err = ch.recountEntity(ctx, e, before, after)
		}
		if errors.Is(err, errTooMany) {
			delete(ch.tiles, e.name)
			ch.saveManifest()
		} else if err != nil {
			return fmt.Errorf("recount %s: %w", e.name, err)
		}
	}
	return nil
}

// moves returns the old and new values of the items that have events and whose
// attribute the change alters.
func (ch *change) moves(ctx context.Context, e *entityPlan) (before, after attributeValues, err error) {
	stored, written, picker := attributeValues{}, attributeValues{}, e.declared.Picker(e.By)
	for _, row := range ch.Features.Attributes {
		if err := written.set(e, picker, row.ID, row.Row); err != nil {
			return nil, nil, err
		}
	}
	items := slices.Sorted(maps.Keys(written))
	if err := stored.read(ctx, ch.store, e, items); err != nil {
		return nil, nil, err
	}
	dates, err := ch.store.ReadItems(ctx, slices.DeleteFunc(items, func(id pipeline.ID) bool { return slices.Equal(stored[id], written[id]) }))
	before, after = attributeValues{}, attributeValues{}
	for _, d := range dates {
		if d.FirstEvent != ledger.NoDate {
			before[d.ID], after[d.ID] = stored[d.ID], written[d.ID]
		}
	}
	return before, after, err
}

// recountEntity counts afresh, from the log, each value that gains or loses an
// item. Subtracting would not do, since a minimum cannot be taken back.
func (ch *change) recountEntity(ctx context.Context, e *entityPlan, before, values attributeValues) error {
	moved := map[pipeline.ID]bool{}
	for item := range values {
		for _, id := range slices.Concat(before[item], values[item]) {
			_, was := slices.BinarySearch(before[item], id)
			if _, is := slices.BinarySearch(values[item], id); was != is {
				moved[id] = true
			}
		}
	}
	t := ch.newRowSet(e)
	err := ch.scanLog(ctx, func(facts []fact) error {
		if err := values.load(ctx, ch.store, e, facts); err != nil {
			return err
		}
		for i := range facts {
			f := &facts[i]
			if !t.see(f) {
				continue
			}
			for _, id := range values[f.item] {
				if moved[id] {
					t.add(id)
				}
			}
			for _, id := range before[f.item] {
				if moved[id] {
					for _, key := range t.keys {
						t.row(key, id) // it may be left empty, and must be overwritten all the same
					}
				}
			}
			if t.size > maxRecount {
				return errTooMany
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, key := range slices.SortedFunc(maps.Keys(t.rows), tile.Key.Compare) {
		ch.setTile(t, key, slices.Sorted(maps.Keys(t.rows[key])))
	}
	return nil
}

// restore rebuilds the counters if an entity is missing from the manifest. The
// caller holds the turn, and has just committed.
func (w *Writer) restore(ctx context.Context) error {
	if len(w.manifest.Tiles) == len(w.entities) {
		return nil
	}
	w.manifest = nil
	return w.reconcile(context.WithoutCancel(ctx)) // half a rebuild would leave every counter missing
}
