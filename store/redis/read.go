package redis

import (
	"context"
	"fmt"
	"slices"

	"github.com/redis/rueidis"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

const (
	keysPerMGET   = 128
	valuesPerTrip = 1 << 16
	idsPerTrip    = 4096
)

// ReadCells implements [featureclient.FamilyStore], with MGET for packed rows and
// otherwise an HMGET for each id.
func (s *Store) ReadCells(ctx context.Context, table string, ids []pipeline.ID, fields []uint32) ([][]byte, error) {
	values := make([][]byte, len(ids)*len(fields))
	if len(values) == 0 {
		return values, ctx.Err()
	}
	if err := s.connected(); err != nil {
		return nil, err
	}
	rest := values
	for ids := range slices.Chunk(ids, max(1, min(idsPerTrip, valuesPerTrip/len(fields)))) {
		into := rest[:len(ids)*len(fields)]
		err := s.call(ctx, s.reads, func(ctx context.Context) error {
			if fields[0] == featureclient.PackedField {
				return s.readPacked(ctx, table, ids, into)
			}
			return s.readHashes(ctx, table, ids, fields, into)
		})
		if err != nil {
			return nil, err
		}
		rest = rest[len(into):]
	}
	return values, nil
}

func (s *Store) readPacked(ctx context.Context, table string, ids []pipeline.ID, into [][]byte) error {
	keys := s.keys(table, ids)
	var commands rueidis.Commands
	var slots [][]int
	some := make([]string, 0, keysPerMGET)
	for _, group := range s.readGroups(ids) {
		for chunk := range slices.Chunk(group, keysPerMGET) {
			some = some[:0]
			for _, i := range chunk {
				some = append(some, keys[i])
			}
			commands, slots = append(commands, s.client.B().Mget().Key(some...).Build()), append(slots, chunk)
		}
	}
	for n, result := range s.client.DoMulti(ctx, commands...) {
		if err := unpack(result, len(slots[n]), func(i int, value []byte) { into[slots[n][i]] = value }); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) readHashes(ctx context.Context, table string, ids []pipeline.ID, fields []uint32, into [][]byte) error {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = fieldName(field)
	}
	commands := make(rueidis.Commands, len(ids))
	for i, key := range s.keys(table, ids) {
		commands[i] = s.client.B().Hmget().Key(key).Field(names...).Build()
	}
	for n, result := range s.client.DoMulti(ctx, commands...) {
		if err := unpack(result, len(fields), func(f int, value []byte) { into[n*len(fields)+f] = value }); err != nil {
			return err
		}
	}
	return nil
}

// unpack passes on those of a reply's n values that exist, without copying them.
func unpack(result rueidis.RedisResult, n int, found func(i int, value []byte)) error {
	replies, err := result.ToArray()
	if err != nil {
		return err
	}
	if len(replies) != n {
		return fmt.Errorf("asked for %d values and got %d", n, len(replies))
	}
	for i := range replies {
		if replies[i].IsNil() {
			continue
		}
		value, err := replies[i].AsBytes()
		if err != nil {
			return err
		}
		if value == nil {
			value = []byte{} // empty, which is not the same as absent
		}
		found(i, value)
	}
	return nil
}
