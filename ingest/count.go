package ingest

import (
	"context"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// A rowSet gathers events into the rows of one entity.
type rowSet struct {
	*entityPlan
	kept manifest.Tiles
	rows map[tile.Key]map[pipeline.ID][]tile.Cell
	size int // in cells

	// What see found out about the latest fact.
	user    pipeline.ID
	matched []int
	gain    tile.Cell
	keys    []tile.Key
}

func (ch *change) newRowSet(e *entityPlan) *rowSet {
	return &rowSet{entityPlan: e, kept: ch.tiles[e.name], rows: map[tile.Key]map[pipeline.ID][]tile.Cell{}}
}

// see readies t for a fact, and reports whether any counter counts it.
func (t *rowSet) see(f *fact) bool {
	t.matched = t.matched[:0]
	for cell, filter := range t.filters {
		if f.matches(filter) {
			t.matched = append(t.matched, cell)
		}
	}
	if len(t.matched) == 0 {
		return false
	}
	if t.Paired || t.By == featureclient.User {
		t.user = pipeline.IDOf(f.User)
	}
	t.gain, t.keys = tile.Cell{Count: 1}, append(t.keys[:0], tile.Key{})
	if f.HasValue {
		t.gain = tile.CellOf(f.Value)
	}
	for _, size := range t.kept.Sizes {
		if key := tile.At(size, f.minute); t.kept.Retention.Keeps(key, t.kept.Horizon) {
			t.keys = append(t.keys, key)
		}
	}
	return true
}

// add counts the fact last seen for an item, a user or an attribute's value.
func (t *rowSet) add(id pipeline.ID) {
	for _, key := range t.keys {
		cells := t.row(key, id)
		for _, cell := range t.matched {
			cells[cell].Add(t.gain)
		}
	}
}

// row returns the cells of a row, which is written even if they stay empty.
func (t *rowSet) row(key tile.Key, id pipeline.ID) []tile.Cell {
	if t.Paired {
		id = featureclient.PairID(t.user, id)
	}
	byID := t.rows[key]
	if byID == nil {
		byID = map[pipeline.ID][]tile.Cell{}
		t.rows[key] = byID
	}
	cells := byID[id]
	if cells == nil {
		cells = make([]tile.Cell, len(t.hashes))
		for cell, hash := range t.hashes {
			cells[cell] = tile.Cell{Filter: hash, Valued: t.filters[cell].Valued}
		}
		byID[id], t.size = cells, t.size+len(cells)
	}
	return cells
}

// count adds the new value of each tile of the entity that facts fall in.
func (ch *change) count(ctx context.Context, e *entityPlan, facts []fact) error {
	values := attributeValues{}
	if e.Type != 0 {
		if err := values.load(ctx, ch.store, e, facts); err != nil {
			return err
		}
	}
	t := ch.newRowSet(e)
	for i := range facts {
		switch f := &facts[i]; {
		case !t.see(f):
		case e.By == featureclient.Item:
			t.add(f.item)
		case e.By == featureclient.User:
			t.add(t.user)
		default:
			for _, id := range values[f.item] {
				t.add(id)
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(t.rows), tile.Key.Compare) {
		ids := slices.Sorted(maps.Keys(t.rows[key]))
		if err := t.addStored(ctx, ch.store, key, ids); err != nil {
			return err
		}
		ch.setTile(t, key, ids)
	}
	return nil
}

// addStored adds what a tile holds already. Cells that the schema no longer has
// are left out: the manifest has already disowned them.
func (t *rowSet) addStored(ctx context.Context, store Store, key tile.Key, ids []pipeline.ID) error {
	var stored []tile.Cell
	rows := t.rows[key]
	return store.ReadTiles(ctx, t.name, ids, []tile.Key{key}, func(i, _ int, row []byte) (err error) {
		if stored, err = tile.DecodeRow(stored[:0], row); err != nil {
			return tile.RowError(t.name, ids[i], key, err)
		}
		for _, c := range stored {
			if cell, ok := slices.BinarySearch(t.hashes, c.Filter); ok {
				rows[ids[i]][cell].Add(c)
			}
		}
		return nil
	})
}

// setTile adds the rowSet's rows of one tile to the change.
func (ch *change) setTile(t *rowSet, key tile.Key, ids []pipeline.ID) {
	rows, expires := t.rows[key], t.kept.Retention.Expires(key)
	for _, id := range ids {
		row := tile.AppendRow(make([]byte, 0, 1+12*len(t.hashes)), rows[id])
		ch.Features.Tiles = append(ch.Features.Tiles, featureclient.TileRow{Entity: t.name, ID: id, Tile: key, Row: row, Expires: expires})
	}
}
