package featureclient

import (
	"context"

	"github.com/winnowfeed/winnow/pipeline"
)

// A LoggedStore is a [Store] that keeps a log of its changes, as the store in package scylla
// does. A client reads a row from it once, and from then on follows the log. So the load on the
// store depends on how much changes, and not on how much is cached.
type LoggedStore interface {
	// Follow returns a function that reports what has changed since its last call that succeeded.
	// It includes every write that returned before the call began. The function is for one
	// goroutine at a time.
	Follow() func(context.Context) (Changes, error)
	// ReadStampedTiles is ReadTiles, and also gives the stamp of the write that stored each row.
	ReadStampedTiles(ctx context.Context, entity string, ids []pipeline.ID, tiles []Tile, yield func(id, tile int, row []byte, stamp int64) error) error
}

// Changes are a stretch of the log of a [LoggedStore].
type Changes struct {
	// Logged says that the store's present writer logs what it does. If not, the rest is empty.
	Logged bool
	// Gap says that anything may have changed, as when the reader has fallen too far behind.
	Gap bool

	// Tiles are in order of their stamps.
	Tiles      []ChangedTiles
	Attributes []ChangedAttributes
	// Lists has the xxHash64 of the name of each list that was written or deleted. The names
	// themselves would keep the ids of deleted users in the log.
	Lists []uint64
}

// ChangedTiles are the tiles of one id that were written together.
type ChangedTiles struct {
	Entity string
	ID     pipeline.ID
	// Stamp is higher for a later write.
	Stamp int64
	// Rows has the new row of each of Tiles. That of a deleted tile is empty.
	Tiles []Tile
	Rows  [][]byte
}

// ChangedAttributes says that the attribute row of an id was written.
type ChangedAttributes struct {
	Entity string
	ID     pipeline.ID
	// Hash is the xxHash64 of the new row, or of no bytes if it was deleted.
	Hash uint64
}
