package featureclient

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// While a client follows a log, its cache has copies of what the store holds for each id, beside
// the finished rows. A finished row that a change or a new minute has outdated is worked out again
// from the copies, with no query. Copies are the rows of two views of their own, so they are
// loaded, shared between requests, limited in rate and evicted as any row is.

// A rowSource is where finished rows come from: the store, or the copies.
type rowSource interface {
	tile.Source
	ReadAttributes(ctx context.Context, entity string, ids []pipeline.ID, yield func(id int, row []byte) error) error
}

// A storedCopy is the tiles or the attribute row of one id. It never changes once it is shared.
type storedCopy struct {
	// data is an attribute row. For tiles, it is the slot and the row of each one that exists.
	data []byte
	// span has the tiles that were asked for, and stamp is that of the latest write to any.
	span  *span
	stamp int64
}

// copyViews are the views of an entity's copies.
type copyViews struct {
	tiles, attributes *view
	lastSpan          atomic.Pointer[span]
}

func (c *Client) newCopyViews() map[string]*copyViews {
	all := make(map[string]*copyViews, len(c.entities))
	for entity := range c.entities {
		id := xxhash.Sum64String(entity)
		all[entity] = &copyViews{
			tiles:      &view{entity: entity, entityID: id, shared: true, holds: tileCopies},
			attributes: &view{entity: entity, entityID: id, shared: true, holds: attributeCopies},
		}
	}
	return all
}

// copies is the [rowSource] of the copies, for a read as of some time.
type copies struct {
	client *Client
	at     time.Time
}

func (c copies) ReadAttributes(ctx context.Context, entity string, ids []pipeline.ID, yield func(id int, row []byte) error) error {
	return c.each(ctx, c.client.copyViews[entity].attributes, ids, func(i int, held *storedCopy) error {
		if held.data == nil {
			return nil
		}
		return yield(i, held.data)
	})
}

func (c copies) ReadTiles(ctx context.Context, entity string, ids []pipeline.ID, tiles []Tile, yield func(id, tile int, row []byte) error) error {
	// For each slot of a span, asked has the tile's index among those that are asked for, plus 1.
	asked := map[*span][]int{}
	return c.each(ctx, c.client.copyViews[entity].tiles, ids, func(i int, held *storedCopy) error {
		indexes, ok := asked[held.span]
		if !ok {
			indexes = make([]int, len(held.span.tiles))
			for t, key := range tiles {
				indexes[held.span.slots[key]] = t + 1
			}
			asked[held.span] = indexes
		}
		for r := wire.NewReader(held.data); r.More(); {
			if t, row := indexes[r.Uvarint()], r.Bytes(); t > 0 {
				if err := yield(i, t-1, row); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// each passes the copy of each id to use. It reads from the store those that the cache lacks.
func (c copies) each(ctx context.Context, v *view, ids []pipeline.ID, use func(i int, held *storedCopy) error) error {
	l := c.client.beginLookup(ctx, v, ids, c.at)
	defer l.end()
	for _, w := range l.waits {
		if err := w.wait(ctx); err != nil {
			return err
		}
		if w.load.err != nil {
			return w.load.err
		}
		l.rows[w.slot] = w.load.rows[w.index]
	}
	for i, r := range l.rows {
		if err := use(i, r.rest.stored); err != nil {
			return err
		}
	}
	return nil
}

// fillCopies reads the rows of a load of copies from the store.
func (c *Client) fillCopies(ctx context.Context, l *load) error {
	l.rows = make([]*row, len(l.ids))
	for i := range l.rows {
		l.rows[i] = &row{rest: &rest{stored: &storedCopy{span: l.asOf.span}}}
	}
	if l.view.holds == attributeCopies {
		return c.storedRows().ReadAttributes(ctx, l.view.entity, l.ids, func(i int, row []byte) error {
			l.rows[i].rest.stored.data = bytes.Clone(row)
			return nil
		})
	}
	return c.follower.store.ReadStampedTiles(ctx, l.view.entity, l.ids, l.asOf.span.tiles, func(i, slot int, row []byte, stamp int64) error {
		held := l.rows[i].rest.stored
		held.data, held.stamp = appendTile(held.data, slot, row), max(held.stamp, stamp)
		return nil
	})
}

func appendTile(data []byte, slot int, row []byte) []byte {
	if len(row) == 0 {
		return data
	}
	data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(slot)), uint64(len(row)))
	return append(data, row...)
}

// afterTiles returns what takes the place of a cached row once its id's tiles have changed. That
// is r itself if it still holds, and nil if it must be worked out again.
func (r *row) afterTiles(change ChangedTiles) *row {
	if r.view.holds == attributeCopies {
		return r
	}
	if r.view.holds == finishedRows {
		return r.unless(r.view.byMinute)
	}
	old := r.rest.stored
	if change.Stamp < old.stamp {
		return r // The copy was read from the store after this write, and after a later one.
	}
	held := &storedCopy{span: old.span, stamp: change.Stamp, data: make([]byte, 0, len(old.data))}
	for tiles := wire.NewReader(old.data); tiles.More(); {
		if slot, row := int(tiles.Uvarint()), tiles.Bytes(); !slices.Contains(change.Tiles, old.span.tiles[slot]) {
			held.data = appendTile(held.data, slot, row)
		}
	}
	for i, key := range change.Tiles {
		if slot, ok := old.span.slots[key]; ok {
			held.data = appendTile(held.data, slot, change.Rows[i])
		}
	}
	next := &row{key: r.key, view: r.view, asOf: r.asOf, refresh: r.refresh, expires: r.expires, rest: &rest{stored: held}}
	next.used.Store(r.used.Load())
	return next
}

// afterAttributes is [row.afterTiles] for a write of attributes.
func (r *row) afterAttributes(change ChangedAttributes) *row {
	if r.view.holds == attributeCopies {
		return r.unless(xxhash.Sum64(r.rest.stored.data) != change.Hash)
	}
	return r.unless(r.view.holds == finishedRows)
}

func (r *row) unless(outdated bool) *row {
	if outdated {
		return nil
	}
	return r
}

// A span is all the tiles that an entity's counters need over some minutes. A copy has the whole
// span, so its windows move on with no query.
type span struct {
	first, last int64 // minutes
	tiles       []Tile
	slots       map[Tile]int // indexes into tiles
}

const (
	// tilesPerQuery is how many tiles a store is expected to read in one query.
	tilesPerQuery = 100
	// A span lasts as long as its queries have room for, within these bounds in minutes.
	shortestSpan, longestSpan = 8, 60
)

// spanAt returns the span for a copy that is read from the store as of a minute. It begins a
// minute earlier, for the requests that are already under way.
func (c *Client) spanAt(entity string, minute int64) *span {
	views := c.copyViews[entity]
	if s := views.lastSpan.Load(); s != nil && (s.first == minute-1 || s.last == math.MaxInt64) {
		return s
	}
	s := &span{first: minute - 1, slots: map[Tile]int{}}
	room := math.MaxInt
	for at := s.first; at <= minute+longestSpan; at++ {
		more := slices.DeleteFunc(c.tilesNeeded(entity, at), func(key Tile) bool { _, has := s.slots[key]; return has })
		if len(s.tiles)+len(more) > room {
			break
		}
		for _, key := range more {
			s.slots[key], s.tiles = len(s.tiles), append(s.tiles, key)
		}
		if s.last = at; at == minute+shortestSpan {
			room = (len(s.tiles) + tilesPerQuery - 1) / tilesPerQuery * tilesPerQuery
		}
	}
	if slices.Equal(s.tiles, []Tile{{}}) { // No counter has a window.
		s.first, s.last = math.MinInt64, math.MaxInt64
	}
	views.lastSpan.Store(s)
	return s
}

// tilesNeeded returns the distinct tiles of an entity's counters in a minute.
func (c *Client) tilesNeeded(entity string, minute int64) (tiles []Tile) {
	for f, n := range c.counters {
		if f.entity != entity || n.rate != nil {
			continue
		}
		for _, term := range tile.Plan(nil, c.sizes, n.window, minute, tile.Aggregate(n.aggregate).Subtracts()) {
			tiles = append(tiles, term.Key)
		}
	}
	slices.SortFunc(tiles, Tile.Compare)
	return slices.Compact(tiles)
}

// refreshTime returns the age at which to read a copy again, in the background, before its span
// ends. A copy that is in use is looked at once a minute, so the last two minutes are too late.
// The time is random so that copies which were read together do not all come due together.
func (s *span) refreshTime(began time.Duration) time.Duration {
	if s == nil || s.last == math.MaxInt64 {
		return math.MaxInt64
	}
	usable := time.Duration(s.last-s.first-3) * time.Minute
	return began + usable/2 + rand.N(usable/2)
}
