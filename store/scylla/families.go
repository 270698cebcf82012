package scylla

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

var _ featureclient.FamilyStore = (*Store)(nil)

func (s *Store) declareFamilies() {
	f := &s.features
	f.getCells = s.declareRead(cellsTable, "SELECT field, value FROM %s WHERE family = ? AND id = ? AND field IN ?", "f", 0, nil)
	f.setCell = s.declareWrite(cellsTable,
		"UPDATE %s USING TIMESTAMP ? AND TTL ? SET value = ? WHERE family = ? AND id = ? AND field = ?", 0, 0, nil, "f", 0, 0)
	s.cells = s.declareEraser(cellsTable, f.writes, "family = ? AND id = ?", []any{"f", 0}, []string{"field"}, "value")
}

// ReadCells implements [featureclient.FamilyStore], with a query an id for each 100 fields.
func (s *Store) ReadCells(ctx context.Context, table string, ids []pipeline.ID, fields []uint32) ([][]byte, error) {
	if err := checkName("a family's table", table); err != nil {
		return nil, err
	}
	keys, slots := make([]int64, len(fields)), make(map[int64]int, len(fields))
	for i, field := range fields {
		keys[i], slots[int64(field)] = int64(field), i
	}
	var name any = encoded(table)
	lists, values := inLists(keys), make([][]byte, len(ids)*len(fields))
	err := s.features.reads.each(ctx, len(ids)*len(lists), func(ctx context.Context, job int, buf *result) error {
		i := job / len(lists)
		if err := s.read(ctx, s.features.getCells, buf, name, int64(ids[i]), lists[job%len(lists)]); err != nil {
			return err
		}
		kept := result{bytes.Clone(buf.data), buf.ends}
		for c := 0; c < kept.len(); c += 2 {
			values[i*len(fields)+slots[int64(binary.BigEndian.Uint64(kept.at(c)))]] = kept.at(c + 1)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// WriteCells implements [featureclient.FamilyStore]. A cell's time is its write
// timestamp, so the newest wins with no read. Between two of the same time that both
// expire, a server prefers the later expiry, in its own seconds, to the greater value.
func (s *Store) WriteCells(ctx context.Context, table string, cells []featureclient.Cell) error {
	if err := checkName("a family's table", table); err != nil {
		return err
	}
	now, all := s.Now(), batches{st: s.features.setCell}
	for i, c := range cells {
		if err := checkSize(c.ID, c.Value); err != nil {
			return err
		}
		ttl, live := secondsLeft(c.Expires, now)
		if !live {
			ttl = 1 // it must still hide an older cell
		}
		all.add(i > 0 && c.ID == cells[i-1].ID, len(table)+len(c.Value),
			c.Time.UnixMicro(), ttl, slices.Clone(c.Value), table, int64(c.ID), int64(c.Field))
	}
	return s.apply(ctx, all.mutations, now)
}

// DeleteCells implements [featureclient.CellDeleter]. A cell from before now that is written
// later stays deleted too.
func (s *Store) DeleteCells(ctx context.Context, table string, id pipeline.ID) error {
	if err := checkName("a family's table", table); err != nil {
		return err
	}
	return s.erase(ctx, s.cells, s.Now(), table, int64(id))
}
