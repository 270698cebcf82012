package scylla

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

const (
	// maxRereads is how often a read of several queries starts over.
	maxRereads = 16
	// tileGrace keeps a tile for readers whose clocks are behind.
	tileGrace = 5 * time.Minute
)

// tileKey packs a tile into one clustering column, so that any set of tiles is one
// IN. Naming rows, rather than slicing, also means that a read never steps over
// expired ones.
func tileKey(t featureclient.Tile) (int64, error) {
	if t.Size < 0 || t.Size > math.MaxInt32 || t.Start < math.MinInt32 || t.Start > math.MaxInt32 {
		return 0, invalid("a tile of size %d at %d is out of range", t.Size, t.Start)
	}
	return t.Size<<32 + t.Start, nil
}

// tileOfKey is the inverse of [tileKey].
func tileOfKey(key int64) featureclient.Tile {
	start := int64(int32(key))
	return featureclient.Tile{Size: (key - start) >> 32, Start: start}
}

// A tileRead is the part of a read that all its ids share.
type tileRead struct {
	entity any
	// lists holds an IN list for each query, the latest tiles in the first.
	lists []any
	slots map[int64][]int // where each key was asked for
}

func newTileRead(entity string, tiles []featureclient.Tile) (*tileRead, error) {
	r := &tileRead{entity: encoded(entity), slots: make(map[int64][]int, len(tiles))}
	var keys []int64
	for i, t := range tiles {
		key, err := tileKey(t)
		if err != nil {
			return nil, err
		}
		if r.slots[key] = append(r.slots[key], i); len(r.slots[key]) == 1 {
			keys = append(keys, key)
		}
	}
	end := func(key int64) int64 {
		if t := tiles[r.slots[key][0]]; t.Size > 0 {
			return t.Start + t.Size
		}
		return math.MaxInt64
	}
	slices.SortFunc(keys, func(a, b int64) int { return cmp.Compare(end(b), end(a)) })
	r.lists = inLists(keys)
	return r, checkEntity(entity)
}

// ReadTiles implements [featureclient.Store]. Up to 100 tiles take one query an id.
// Each further 100 take two more.
func (s *Store) ReadTiles(ctx context.Context, entity string, ids []pipeline.ID, tiles []featureclient.Tile, yield func(id, tile int, row []byte) error) error {
	return s.ReadStampedTiles(ctx, entity, ids, tiles, func(id, tile int, row []byte, _ int64) error { return yield(id, tile, row) })
}

// ReadStampedTiles implements [featureclient.LoggedStore]. A stamp is the CQL write timestamp.
func (s *Store) ReadStampedTiles(ctx context.Context, entity string, ids []pipeline.ID, tiles []featureclient.Tile, yield func(id, tile int, row []byte, stamp int64) error) error {
	r, err := newTileRead(entity, tiles)
	if err != nil || len(tiles) == 0 {
		return cmp.Or(err, ctx.Err())
	}
	var out gate
	return s.features.reads.each(ctx, len(ids), func(ctx context.Context, i int, buf *result) error {
		if err := s.readTiles(ctx, r, ids[i], buf); err != nil || buf.len() == 0 {
			return err
		}
		return out.pass(func() error {
			for c := 0; c < buf.len(); c += 3 {
				for _, slot := range r.slots[buf.bigint(c)] {
					if err := yield(i, slot, buf.at(c+1), buf.bigint(c+2)); err != nil {
						return err
					}
				}
			}
			return nil
		})
	})
}

// readTiles fills buf with the keys, rows and stamps of one id, all from one moment. When
// that takes several queries, the older tiles, which only late events change, are
// read both before and after the latest. If they are the same, they were so between.
func (s *Store) readTiles(ctx context.Context, r *tileRead, id pipeline.ID, buf *result) error {
	latest := func() error { return s.read(ctx, s.features.getTiles, buf, r.entity, int64(id), r.lists[0]) }
	if len(r.lists) == 1 {
		return latest()
	}
	older := func() (all result, err error) {
		var part result
		for _, list := range r.lists[1:] {
			if err := s.read(ctx, s.features.getTiles, &part, r.entity, int64(id), list); err != nil {
				return all, err
			}
			all.extend(&part)
		}
		return all, nil
	}
	before, err := older()
	if err != nil {
		return err
	}
	for range maxRereads {
		if err := latest(); err != nil {
			return err
		}
		after, err := older()
		if err != nil {
			return err
		}
		if bytes.Equal(before.data, after.data) && slices.Equal(before.ends, after.ends) {
			buf.extend(&after)
			return nil
		}
		before = after
	}
	return fmt.Errorf("%w: scylla: the old tiles of id %d change too fast to read more than %d at once", pipeline.ErrOverloaded, id, maxIn)
}

func compareIDs(a, b *featureclient.TileRow) int {
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Entity, b.Entity))
}

// latestTiles returns the last row for each tile, with those of an id together.
func latestTiles(rows []featureclient.TileRow) []*featureclient.TileRow {
	sorted := make([]*featureclient.TileRow, len(rows))
	for i := range rows {
		sorted[len(rows)-1-i] = &rows[i] // so that of two rows for a tile, the later comes first
	}
	slices.SortStableFunc(sorted, func(a, b *featureclient.TileRow) int { return cmp.Or(compareIDs(a, b), a.Tile.Compare(b.Tile)) })
	return slices.CompactFunc(sorted, func(a, b *featureclient.TileRow) bool { return compareIDs(a, b) == 0 && a.Tile == b.Tile })
}

// tileMutations returns a batch for each id, given the result of [latestTiles].
func (f *features) tileMutations(sorted []*featureclient.TileRow, now time.Time) ([]mutation, error) {
	all := batches{st: f.setTile}
	var previous *featureclient.TileRow
	for _, t := range sorted {
		key, err := tileKey(t.Tile)
		if err = cmp.Or(err, checkEntity(t.Entity), checkSize(t.ID, t.Row)); err != nil {
			return nil, err
		}
		if ttl, live := secondsLeft(t.Expires, now.Add(-tileGrace)); live {
			all.add(previous != nil && compareIDs(previous, t) == 0, len(t.Entity)+len(t.Row), ttl, bytes.Clone(t.Row), t.Entity, int64(t.ID), key)
			previous = t
		}
	}
	return all.mutations, nil
}
