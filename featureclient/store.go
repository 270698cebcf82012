package featureclient

import (
	"context"
	"iter"
	"time"

	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// A Tile names a stretch of time by its Size in minutes and its Start in minutes
// since the Unix epoch. The zero Tile is all time.
type Tile = tile.Key

// A Store keeps features, as bytes that it need not understand. It must be safe
// for concurrent use.
//
// A read that takes a yield function calls it from one goroutine at a time, in
// any order, once for each row that exists, and stops at its first error. Its
// integers index the slices that were asked for, which may be unsorted, and ids
// may repeat. A row is valid only during the call.
//
// A store that no other process can write to may say so with the method
// Exclusive() bool. A client then keeps what it has cached until it hears of a write.
type Store interface {
	// ReadTiles reads the given tiles of each id. The rows of one id are all
	// from one moment.
	ReadTiles(ctx context.Context, entity string, ids []pipeline.ID, tiles []Tile, yield func(id, tile int, row []byte) error) error
	// ReadAttributes reads the attribute row of each id.
	ReadAttributes(ctx context.Context, entity string, ids []pipeline.ID, yield func(id int, row []byte) error) error
	// ReadLists returns each list, in order, and nil where there is none.
	ReadLists(ctx context.Context, names []string) ([][]byte, error)
	// ReadNames returns the text of each id, in order, and "" where there is none.
	ReadNames(ctx context.Context, ids []pipeline.ID) ([]string, error)
	// WriteFeatures stores an update durably before it returns. The tiles of one
	// id change together, and no list is visible before the update's names are.
	WriteFeatures(ctx context.Context, update Update) error
}

// An Update is values to store. Each replaces what was there, so writing an
// update again changes nothing. A nil list deletes the stored one.
type Update struct {
	Tiles      []TileRow
	Attributes []AttributeRow
	Lists      map[string][]byte
	Names      map[pipeline.ID]string
}

// A TileRow is all the counters of one item or user in one tile.
type TileRow struct {
	Entity string
	ID     pipeline.ID
	Tile   Tile
	Row    []byte
	// Expires is when no window can need the row any more; zero is never.
	Expires time.Time
}

// An AttributeRow is all the attributes of one item or user.
type AttributeRow struct {
	Entity string
	ID     pipeline.ID
	Row    []byte
}

// A ColumnReader is a [Store] that computes and caches values itself, as the feature
// service does. A client on one passes its reads straight through.
type ColumnReader interface {
	// ReadColumns is [Client.Read], for columns that have their types.
	ReadColumns(ctx context.Context, entity string, ids []pipeline.ID, at time.Time, into []*pipeline.Data) error
}

// A LiveStore is a [Store] that counts events itself, and keeps what they change in memory, as
// the embedded store does. A client asks it for values, and is spared their stored forms.
type LiveStore interface {
	// ReadCounters answers queries as of a minute since the Unix epoch. It reports false for an
	// entity that it does not count, whose tiles are then read.
	ReadCounters(ctx context.Context, entity string, ids []pipeline.ID, minute int64, queries []CounterQuery) (bool, error)
	// ReadEntries fills in the newest, recent and similar lists among the names, and returns the
	// indexes of the others. Nobody may change a list.
	ReadEntries(ctx context.Context, names []string, into [][]Entry) (others []int, err error)
	// ReadTop returns a top list as of a minute, or nil if it has no such list.
	ReadTop(ctx context.Context, name string, minute int64) (iter.Seq[Entry], error)
	// ReadListsBy returns the best entries for each value of an attribute, as of a minute: depth of
	// them, or all if there are fewer. The number is the manifest's. Nobody may change a list.
	ReadListsBy(ctx context.Context, number uint32, values []pipeline.ID, minute int64, depth int) ([][]Entry, error)
}

// A CounterQuery asks a [LiveStore] for one counter.
type CounterQuery struct {
	// Filter is the hash of the events that count, as in a tile's row.
	Filter uint64
	// Window is in minutes, and 0 for all time.
	Window    int64
	Aggregate Aggregate
	// Values takes the answer, a slot for each id.
	Values []float64
}

// An exclusiveStore can say that no other process writes to it, so that what is
// cached of it holds until the client hears of a write.
type exclusiveStore interface{ Exclusive() bool }
