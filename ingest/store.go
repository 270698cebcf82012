package ingest

import (
	"context"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest/ledger"
	"github.com/winnowfeed/winnow/pipeline"
)

// A Store is a [Writer]'s ledger: features, together with the record of which
// events they count. The store in package embedded is one.
type Store interface {
	featureclient.Store

	// Claim makes the caller the only writer. From then on Commit and Drop
	// refuse earlier claims.
	Claim(ctx context.Context) (uint64, error)
	// Commit stores all of c or none of it, durably, before it returns.
	Commit(ctx context.Context, c *Commit) error
	// Drop deletes derived data, durably, before it returns.
	Drop(ctx context.Context, d Drop) error
	// EraseHistory removes the user's history rows, and marks the user's records
	// in the log as erased.
	EraseHistory(ctx context.Context, user string) error
	// SweepHistory deletes the history rows that are past retention at now.
	SweepHistory(ctx context.Context, now time.Time) error

	// Marked reports whether each marker has been committed.
	Marked(ctx context.Context, markers []Marker) ([]bool, error)
	// ReadLog returns up to limit records, in order, from the Seq given on.
	ReadLog(ctx context.Context, from uint64, limit int) ([]Record, error)

	// ReadItems returns those of the items that are known.
	ReadItems(ctx context.Context, ids []pipeline.ID) ([]Dates, error)
	// ScanItems returns up to limit items, in order, from the id given on.
	ScanItems(ctx context.Context, from pipeline.ID, limit int) ([]Dates, error)
	// NewestItems returns up to limit dated items, latest first with ties by id.
	NewestItems(ctx context.Context, limit int) ([]Dates, error)
}

// A Local is a [Store] that can keep track of the features which a [Shared] store
// lacks. The store in package embedded is one.
type Local interface {
	Store

	// ReadLink returns the link that was last stored.
	ReadLink(ctx context.Context) (Link, error)
	// WriteLink stores a link, durably. Once there is one, every change to a
	// feature also marks it as unsent, atomically. Sweeping old tiles does not.
	WriteLink(ctx context.Context, link Link) error
	// MarkAllUnsent marks every feature, durably.
	MarkAllUnsent(ctx context.Context) error
	// Drain passes the present value of each unsent feature to send, a part at a
	// time, and unmarks each part that send takes. Names come first, then
	// attributes, tiles, lists and the manifest; the tiles of one id come together,
	// and a deleted value is nil. If last is the only change, it is sent as it is.
	// When something was sent and nothing is left, Drain stores the link that
	// send last returned.
	Drain(ctx context.Context, last *featureclient.Update, send func(featureclient.Update) (Link, error)) error
}

// A Shared is a store that many processes read and one writes. The store in
// package scylla is one.
type Shared interface {
	featureclient.Store

	// ReadOwner returns the record of the writer, as of the latest swap.
	ReadOwner(ctx context.Context) (Owner, error)
	// SwapOwner atomically stores next, if the record has the Run of old and no
	// higher a Stamp. Either way it returns the record as it then is.
	SwapOwner(ctx context.Context, old, next Owner) (Owner, error)
	// WriteStamped is WriteFeatures for the owner. Of all the writes to a value,
	// the one with the highest stamp stands, in whatever order they arrive. A nil
	// row or list deletes the value.
	WriteStamped(ctx context.Context, update featureclient.Update, stamp int64) error
}

// The values that pass between a [Writer] and its [Store]. They are defined apart
// so that a store need not import this package.
type (
	// A Commit is one atomic change: markers, log, rows, tiles, lists and names.
	Commit = ledger.Commit
	// A Drop names derived data to delete.
	Drop = ledger.Drop
	// A Link is a [Local] store's record of its [Shared] one.
	Link = ledger.Link
	// An Owner is a [Shared] store's record of its one writer.
	Owner = ledger.Owner
	// A Marker stands for the identity of an event.
	Marker = ledger.Marker
	// A Record is an entry of the event log.
	Record = ledger.Record
	// Dates is when an item was published and when it had its first event.
	Dates = ledger.Dates
)
