package scylla

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// A list of up to partSize bytes is in its head. A longer one is written in parts,
// and then a head that names them, so a reader never sees half of it.
const (
	partSize = 1 << 20
	maxParts = 256
)

func (s *Store) declareLists() {
	f := &s.features
	const part = "name = ? AND stamp = ? AND hash = ? AND part = ?"
	f.getList = s.declareRead(listsTable, "SELECT value FROM %s WHERE name = ?", "n")
	f.setList = s.declareWrite(listsTable, "UPDATE %s SET value = ? WHERE name = ?", nil, "n")
	f.getPart = s.declareRead(partsTable, "SELECT value FROM %s WHERE "+part, "n", 0, 0, 0)
	f.setPart = s.declareWrite(partsTable, "UPDATE %s SET value = ? WHERE "+part, nil, "n", 0, 0, 0)
	f.dropParts = s.declareWrite(partsTable, "DELETE FROM %s WHERE name = ? AND stamp < ?", "n", 0)
}

func validListName(name string) bool { return name != "" && len(name) <= maxKey }

// listMutations returns the three steps of writing lists. The last deletes the parts
// of earlier versions. Unless tidy is set it leaves out short lists, which spares a
// write for each of an event writer's, none of which was ever long.
func (f *features) listMutations(lists map[string][]byte, at time.Time, tidy bool) (parts, heads, leftovers []mutation, err error) {
	stamp := at.UnixMicro()
	for name, list := range lists {
		if !validListName(name) {
			return nil, nil, nil, invalid("a list's name must be 1 to %d bytes", maxKey)
		}
		var head []byte
		switch {
		case len(list) > maxParts*partSize:
			return nil, nil, nil, invalid("list %q has %d bytes, over the limit of %d", name, len(list), maxParts*partSize)
		case len(list) > partSize:
			hash, n := xxhash.Sum64(list), 0
			for part := range slices.Chunk(bytes.Clone(list), partSize) {
				parts = append(parts, one(f.setPart, part, name, stamp, int64(hash), n))
				n++
			}
			head = binary.AppendUvarint([]byte{wire.Version}, uint64(n))
			head = binary.LittleEndian.AppendUint64(binary.AppendVarint(head, stamp), hash)
		case list != nil:
			head = append([]byte{wire.Version, 0}, list...)
		}
		heads = append(heads, one(f.setList, head, name))
		if tidy || len(list) > partSize {
			leftovers = append(leftovers, one(f.dropParts, name, stamp))
		}
	}
	return parts, heads, leftovers, nil
}

// ReadLists implements [featureclient.Store].
func (s *Store) ReadLists(ctx context.Context, names []string) ([][]byte, error) {
	lists := make([][]byte, len(names))
	return lists, s.features.reads.each(ctx, len(names), func(ctx context.Context, i int, buf *result) (err error) {
		if !validListName(names[i]) {
			return nil
		}
		for range maxRereads {
			var whole bool
			if lists[i], whole, err = s.readList(ctx, names[i], buf); err != nil || whole {
				return err
			}
		}
		return fmt.Errorf("%w: scylla: list %q lacks a part, or is replaced faster than it can be read", pipeline.ErrUnavailable, names[i])
	})
}

// readList is not whole if the list was replaced while it was being read.
func (s *Store) readList(ctx context.Context, name string, buf *result) (list []byte, whole bool, err error) {
	// A deleted list can leave a row with no value, as it does if the row was restored by INSERT.
	if err := s.read(ctx, s.features.getList, buf, name); err != nil || buf.len() == 0 || len(buf.at(0)) == 0 {
		return nil, true, err
	}
	r := wire.Open(buf.at(0))
	n := r.Uvarint()
	if n == 0 && r.Err() == nil {
		return append([]byte{}, r.Rest()...), true, nil
	}
	stamp, hash := r.Varint(), r.Uint64()
	if n > maxParts {
		r.Fail()
	}
	if err := r.End(); err != nil {
		return nil, false, fmt.Errorf("scylla: head of list %q: %w", name, err)
	}
	list = make([]byte, 0, n*partSize)
	for part := range int(n) {
		if err := s.read(ctx, s.features.getPart, buf, name, stamp, int64(hash), part); err != nil || buf.len() == 0 {
			return nil, false, err
		}
		list = append(list, buf.at(0)...)
	}
	return list, true, nil
}
