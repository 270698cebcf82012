package embedded

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

func cellKey(dst []byte, table string, id pipeline.ID, field uint32) []byte {
	return binary.BigEndian.AppendUint32(keys.Entity(dst, keys.Families, table, id), field)
}

// openCell splits a stored cell into its expiry, in Unix seconds or 0 for never, and its value.
func openCell(stored []byte) (expires int64, value []byte, err error) {
	r := wire.Open(stored)
	expires, value = r.Varint(), r.Rest()
	return expires, value, r.Err()
}

// ReadCells implements [featureclient.FamilyStore]. All the cells are from one moment.
func (s *Store) ReadCells(ctx context.Context, table string, ids []pipeline.ID, fields []uint32) ([][]byte, error) {
	values := make([][]byte, len(ids)*len(fields))
	byID, byField := kv.Order(ids, cmp.Compare), kv.Order(fields, cmp.Compare)
	place := func(n int) (i, f int) { return byID[n/len(fields)], byField[n%len(fields)] }
	var block []byte // values share blocks, to spare an allocation each
	err := s.db.Lookup(ctx, len(values),
		func(dst []byte, n int) []byte {
			i, f := place(n)
			return cellKey(dst, table, ids[i], fields[f])
		},
		func(n int, stored []byte) error {
			i, f := place(n)
			_, value, err := openCell(stored)
			if err != nil {
				return fmt.Errorf("id %d of %s: %w", ids[i], table, err)
			}
			if block == nil || len(value) > cap(block) {
				block = make([]byte, 0, max(len(value), min(len(value)*(len(values)-n), 32<<10)))
			}
			block = append(block, value...)
			values[i*len(fields)+f], block = slices.Clip(block), block[len(block):]
			return nil
		})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// WriteCells implements [featureclient.FamilyStore]. The whole call is atomic.
func (s *Store) WriteCells(ctx context.Context, table string, cells []featureclient.Cell) error {
	s.families.Lock()
	defer s.families.Unlock()
	stale := make([]bool, len(cells))
	key := func(dst []byte, i int) []byte { return cellKey(dst, table, cells[i].ID, cells[i].Field) }
	err := s.db.Lookup(ctx, len(cells), key, func(i int, stored []byte) error {
		_, value, err := openCell(stored)
		// A damaged cell is replaced, and an equal one takes the new expiry.
		stale[i] = err == nil && !cells[i].Replaces(value) && !bytes.Equal(cells[i].Value, value)
		return nil
	})
	if err != nil {
		return err
	}
	return s.db.Write(ctx, func(b *kv.Batch) error {
		var value []byte
		for i, c := range cells {
			if stale[i] {
				continue
			}
			var expires int64
			if !c.Expires.IsZero() {
				expires = c.Expires.Unix() + 1
			}
			value = append(binary.AppendVarint(append(value[:0], wire.Version), expires), c.Value...)
			b.Set(key(b.Key, i), value)
		}
		return nil
	})
}

// SweepFamilies deletes the cells of families that have expired by now. Reads are
// right without it: it reclaims the space. A store that has a writer calls it every hour.
func (s *Store) SweepFamilies(ctx context.Context, now time.Time) (err error) {
	prefix := []byte{keys.Families}
	for from := prefix; from != nil && err == nil; {
		s.families.Lock()
		from, err = s.db.Edit(ctx, prefix, from, func(b *kv.Batch, key, stored []byte) error {
			if expires, _, err := openCell(stored); err == nil && expires != 0 && expires <= now.Unix() {
				b.Delete(key)
			}
			return nil
		})
		s.families.Unlock()
	}
	return err
}
