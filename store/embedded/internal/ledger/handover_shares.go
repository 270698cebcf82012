package ledger

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
)

// A share is what the events of one item add to an entity that is keyed by an attribute. The job has
// no log, so it needs the shares to move those events when the attribute changes.
type share struct {
	row     row
	minutes []int64
}

// A shareKey names one of an item's shares. The user is 0 unless the entity is of pairs.
type shareKey struct {
	entity *entity
	user   pipeline.ID
}

const (
	sharesNoteFormat = "#job/shares/%d/%d" // the item's id, and the number of a part
	// sharesNoteBytes is the size past which a note goes on in another part.
	sharesNoteBytes = 256 << 10
	// sharesStep is about how many events have their shares in memory at once.
	sharesStep = 200_000
)

// addShareNotes adds the shares of every item, if any counter is keyed by an attribute.
func (o *outbox) addShareNotes(ctx context.Context) error {
	entities := slices.DeleteFunc(slices.Clone(o.Entities), func(e *entity) bool { return e.Type == 0 })
	if len(entities) == 0 {
		return nil
	}
	items, blocks := map[uint32]map[shareKey]*share{}, 0
	for item := range uint32(o.itemCount()) {
		positions, err := o.indexed(ctx, keys.Item(nil, keys.ItemIndex, item), nil)
		if err != nil {
			return err
		}
		items[item] = map[shareKey]*share{}
		if blocks += 1 + len(positions); blocks < sharesStep && int(item) < o.itemCount()-1 {
			continue
		}
		if err := o.countShares(ctx, entities, items); err != nil {
			return err
		}
		for item, shares := range items {
			if err := o.addShareNote(ctx, o.items.id(item), shares); err != nil {
				return err
			}
		}
		clear(items)
		blocks = 0
	}
	return nil
}

// countShares fills in the shares of some items from the log.
func (s *state) countShares(ctx context.Context, entities []*entity, items map[uint32]map[shareKey]*share) error {
	var matched []*series
	return scanEventsOf(ctx, s, items, func(_ uint64, r *record, shares map[shareKey]*share) {
		for _, e := range entities {
			if matched = e.matching(matched[:0], r, cursor.whole); len(matched) == 0 {
				continue
			}
			key := shareKey{entity: e}
			if e.Paired {
				key.user = pipeline.IDOf(r.user)
			}
			if shares[key] == nil {
				shares[key] = &share{}
			}
			shares[key].add(matched, r)
		}
	})
}

func (s *share) add(to []*series, r *record) {
	s.minutes = append(s.minutes, r.minute())
	for _, series := range to {
		at, c := series.place(r.minute()), r.cell()
		if series.Filter.HalfLife > 0 {
			at, c = series.weigh(r)
		}
		s.row.timeline(series.Number, series.shape()).add(at, c)
	}
}

// addShareNote adds a note even if the item has no shares, in case an earlier hand-over failed and left one.
func (o *outbox) addShareNote(ctx context.Context, item pipeline.ID, shares map[shareKey]*share) error {
	const moreAt = 1 // The byte there says that another part follows.
	note, part := []byte{wire.Version, 0}, 0
	for key, share := range shares {
		if len(note) >= sharesNoteBytes {
			note[moreAt] = 1
			o.addList(fmt.Sprintf(sharesNoteFormat, uint64(item), part), note)
			note, part = []byte{wire.Version, 0}, part+1
			if err := o.endPartIfFull(ctx); err != nil {
				return err
			}
		}
		note = o.appendShare(note, key, share)
	}
	o.addList(fmt.Sprintf(sharesNoteFormat, uint64(item), part), note)
	return o.endPartIfFull(ctx)
}

// appendShare appends a share as the tiles that a shared store would be sent of its row.
func (s *state) appendShare(dst []byte, key shareKey, share *share) []byte {
	dst = append(wire.AppendString(dst, key.entity.Name), bitIf(key.entity.Paired, 1))
	if key.entity.Paired {
		dst = binary.AppendUvarint(dst, uint64(key.user))
	}
	unsent := outbox{state: s}
	s.locked(func() { unsent.addTiles(key.entity, key.user, &share.row, share.minutes) })
	dst = binary.AppendUvarint(dst, uint64(len(unsent.update.Tiles)))
	for _, t := range unsent.update.Tiles {
		dst = wire.AppendString(binary.AppendVarint(dst, t.Tile.Size<<32+t.Tile.Start), string(t.Row))
	}
	return dst
}
