package ledger

import (
	"context"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// personal reports whether each row of the entity belongs to one user.
func (e *entity) personal() bool { return e.Paired || e.By == featureclient.User }

// personalEntities returns the personal entities that have stored rows. Some may have left the
// plan, since a shared store goes on holding their tiles.
func (s *state) personalEntities(ctx context.Context) (entities []*entity, err error) {
	schema := featureclient.Schema{Attributes: s.Attributes}
	for from := []byte{keys.Counters}; from != nil && err == nil; {
		start := from
		from = nil
		err = s.db.Scan(ctx, []byte{keys.Counters}, start, func(key, _ []byte) (bool, error) {
			name := keys.TextAt(key, 1)
			e := s.entity(name)
			if e == nil {
				keying, _ := schema.Keying(name) // It was valid, and its attribute may since have any type.
				e = &entity{Name: name, Keying: keying}
			}
			if e.personal() {
				entities = append(entities, e)
			}
			from = kv.After(keys.Text(nil, keys.Counters, name))
			return false, nil
		})
	}
	return entities, err
}

// A userRow is a stored counter row of a user who is being removed.
type userRow struct {
	rowKey
	heirID  pipeline.ID // the row that takes its events in a merge
	stored  []byte
	minutes []int64
}

// findUserRows returns the counter rows of some users, given the items of their events. Nothing may be pending.
func (s *state) findUserRows(ctx context.Context, items map[string][]uint32, heir string) (rows []userRow, err error) {
	entities, err := s.personalEntities(ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range entities {
		heirIDs, err := s.userRowIDs(ctx, e, items, heir)
		if err != nil {
			return nil, err
		}
		ids := slices.Sorted(maps.Keys(heirIDs))
		var decoded row
		err = s.db.Lookup(ctx, len(ids),
			func(dst []byte, i int) []byte { return keys.Entity(dst, keys.Counters, e.Name, ids[i]) },
			func(i int, value []byte) error {
				if err := decoded.decode(value); err != nil {
					return err
				}
				found := userRow{rowKey: rowKey{e, ids[i]}, heirID: heirIDs[ids[i]], stored: slices.Clone(value)}
				for _, t := range decoded.timelines {
					for _, minute := range t.minutes {
						found.minutes = append(found.minutes, int64(minute))
					}
				}
				slices.Sort(found.minutes)
				rows = append(rows, found)
				return nil
			})
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// userRowIDs maps the ids that the users' rows in an entity may have to those of the heir's.
//
// The id of a pair is a hash, so it can only be found from the other half. The user's events
// name those. Once events have left the log, every item has to be tried.
func (s *state) userRowIDs(ctx context.Context, e *entity, items map[string][]uint32, heir string) (map[pipeline.ID]pipeline.ID, error) {
	ids, heirID := map[pipeline.ID]pipeline.ID{}, pipeline.IDOf(heir)
	if !e.Paired {
		for user := range items {
			ids[pipeline.IDOf(user)] = heirID
		}
		return ids, nil
	}

	var everyItem, stored []pipeline.ID
	if s.Trimmed != nil {
		all := make([]uint32, len(s.items.dates))
		for i := range all {
			all[i] = uint32(i)
		}
		var err error
		if everyItem, err = s.otherHalves(ctx, e, all); err != nil {
			return nil, err
		}
		err = s.db.Scan(ctx, keys.Text(nil, keys.Counters, e.Name), nil, func(key, _ []byte) (bool, error) {
			stored = append(stored, pipeline.ID(keys.Tail(key, 1)))
			return true, nil
		})
		if err != nil {
			return nil, err
		}
	}
	for user, own := range items {
		others, err := s.otherHalves(ctx, e, own)
		if err != nil {
			return nil, err
		}
		userID := pipeline.IDOf(user)
		for _, other := range everyItem {
			if _, found := slices.BinarySearch(stored, featureclient.PairID(userID, other)); found {
				others = append(others, other)
			}
		}
		for _, other := range others {
			ids[featureclient.PairID(userID, other)] = featureclient.PairID(heirID, other)
		}
	}
	return ids, nil
}

// otherHalves returns the ids of some items, or their values of the attribute that keys an entity.
func (s *state) otherHalves(ctx context.Context, e *entity, items []uint32) (ids []pipeline.ID, err error) {
	if e.By == featureclient.Item {
		for _, item := range items {
			ids = append(ids, s.items.id(item))
		}
	} else {
		values := s.valuesOf(e)
		unread := slices.DeleteFunc(slices.Clone(items), func(item uint32) bool { return values.byItem[item] != 0 })
		if err := s.readValues(ctx, values, unread); err != nil {
			return nil, err
		}
		for _, item := range items {
			ids = append(ids, values.of(item)...)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// sharedDeletions returns the tiles that a shared store may have of the row, each with no value.
func (r *userRow) sharedDeletions() []featureclient.TileRow {
	tiles := []featureclient.TileRow{{Entity: r.entity.Name, ID: r.id}}
	retention, _ := r.entity.sharedRetention()
	for size := range retention {
		var last tile.Key
		for _, minute := range r.minutes {
			if key := tile.At(size, minute); key != last {
				tiles, last = append(tiles, featureclient.TileRow{Entity: r.entity.Name, ID: r.id, Tile: key}), key
			}
		}
	}
	return tiles
}

// removeWholeTiles deletes the tiles of users that were stored whole, as format 1 did.
func (s *state) removeWholeTiles(ctx context.Context, b *kv.Batch, users []string) error {
	ids := map[pipeline.ID]bool{}
	for _, user := range users {
		ids[pipeline.IDOf(user)] = true
	}
	return s.db.Scan(ctx, keys.Text(nil, keys.Tiles, featureclient.User), nil, func(key, _ []byte) (bool, error) {
		if ids[pipeline.ID(keys.Tail(key, 1))] {
			b.Delete(key)
		}
		return true, nil
	})
}
