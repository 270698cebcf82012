package ledger

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// The log has two indexes, which list the blocks that hold the events of an item and of a
// user. A key has the item or user and then a segment of the log, so that the list of a
// popular item is not one value that grows for ever.

// segmentLength is how many positions of the log make a segment.
const segmentLength = 1 << 16

// addBlock adds a position to a pending list, unless it is the last there already.
func (p *pending) addBlock(blocks *[]uint64, position uint64) {
	if n := len(*blocks); n == 0 || (*blocks)[n-1] != position {
		*blocks = append(*blocks, position)
		p.bytes += 8
	}
}

// storeIndex appends pending positions to the key for the segment of the first. It builds
// the value in buffer, and returns that for the next call.
func storeIndex(b *kv.Batch, prefix []byte, blocks []uint64, buffer []byte) []byte {
	if len(blocks) == 0 {
		return buffer
	}
	start := blocks[0] / segmentLength * segmentLength
	buffer = appendPositions(buffer[:0], start, blocks)
	b.Append(binary.AppendUvarint(prefix, start/segmentLength), buffer)
	return buffer
}

// appendPositions appends a run: its length, and then each position less the one before.
func appendPositions(dst []byte, start uint64, positions []uint64) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(positions)))
	for _, position := range positions {
		dst, start = binary.AppendUvarint(dst, position-start), position
	}
	return dst
}

// segmentStart returns the first position of the segment in a key of either index.
func segmentStart(key []byte) uint64 {
	end := 1 + 4
	if key[0] == keys.UserIndex {
		end = len(keys.Text(nil, keys.UserIndex, keys.TextAt(key, 1)))
	}
	segment, _ := binary.Uvarint(key[end:])
	return segment * segmentLength
}

// decodePositions appends the positions under a key of either index.
func decodePositions(dst []uint64, key, value []byte) ([]uint64, error) {
	in, start := wire.NewReader(value), segmentStart(key)
	for in.More() {
		position := start
		for range in.Count() {
			position += in.Uvarint()
			dst = append(dst, position)
		}
	}
	if err := in.Err(); err != nil {
		return nil, fmt.Errorf("index of the log: %w", err)
	}
	return dst, nil
}

// indexed returns the positions that an index lists under a prefix, and the pending ones.
func (s *state) indexed(ctx context.Context, prefix []byte, pending []uint64) ([]uint64, error) {
	positions := slices.Clone(pending)
	err := s.db.Scan(ctx, prefix, nil, func(key, value []byte) (_ bool, err error) {
		positions, err = decodePositions(positions, key, value)
		return true, err
	})
	return positions, err
}

// scanBlocks passes the blocks at some positions to visit, in order and once each. It passes
// over those that have left the log.
func (s *state) scanBlocks(ctx context.Context, positions []uint64, visit func(*block)) error {
	if len(positions) == 0 {
		return nil
	}
	slices.Sort(positions)
	positions = slices.Compact(positions)
	var b block
	return s.db.Lookup(ctx, len(positions),
		func(dst []byte, i int) []byte { return keys.Number(dst, keys.Log, positions[i]) },
		func(i int, value []byte) error {
			err := b.decode(positions[i], value, len(s.items.dates))
			if err == nil {
				visit(&b)
			}
			return err
		})
}

// scanEventsOf passes each event of the items that are keys of a map to visit, with the position
// of its block. It is for the writer.
func scanEventsOf[V any](ctx context.Context, s *state, items map[uint32]V, visit func(position uint64, r *record, v V)) error {
	var positions []uint64
	for item := range items {
		var pending []uint64
		if c := s.pending.findItem(item); c != nil {
			pending = c.blocks
		}
		own, err := s.indexed(ctx, keys.Item(nil, keys.ItemIndex, item), pending)
		if err != nil {
			return err
		}
		positions = append(positions, own...)
	}
	return s.scanBlocks(ctx, positions, func(b *block) {
		for i := range b.records {
			if v, ok := items[b.records[i].item]; ok {
				visit(b.position, &b.records[i], v)
			}
		}
	})
}
