package ingest

import (
	"context"
	"errors"

	"github.com/winnowfeed/winnow/featureclient"
)

// ErrOwned marks the refusal of a writer whose shared counters have another. The
// error names that writer. Trying again does not help.
var ErrOwned = errors.New("the shared counters belong to another writer")

// A Local is a [Store] whose features can be copied to a [Shared] one. The store in package
// embedded is one.
type Local interface {
	Store

	// ReadLink returns the link that was last stored.
	ReadLink(ctx context.Context) (Link, error)
	// WriteLink stores a link, durably.
	WriteLink(ctx context.Context, link Link) error
	// MarkAllUnsent records, durably, that the shared store lacks everything.
	MarkAllUnsent(ctx context.Context) error
	// CopyTo passes to send the present value of each feature that the shared store lacks.
	// From then on, every write does the same before it returns. A deleted value
	// is nil. CopyTo reports whether the shared store is whole, with nothing left to build.
	CopyTo(ctx context.Context, send func(context.Context, featureclient.Update) error) (whole bool, err error)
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
	// ScanOlder finds every tile, attribute row and list that was last written with a stamp no
	// higher than this one. It passes them to yield, some at a time, as updates that delete them.
	ScanOlder(ctx context.Context, stamp int64, yield func(featureclient.Update) error) error
}

// An Owner is a [Shared] store's record of its one writer. The zero Owner is nobody.
type Owner struct {
	// Name is for people, such as "winnow import on HOST (DIR)".
	Name string
	// Ledger is the random id of the state that the writer counts from. It is
	// empty from a hand-over until the successor starts.
	Ledger string
	// Run is random, and new each time that a writer starts.
	Run string
	// Position is the last copy of which the store may hold any part.
	Position int64
	// Stamp is the highest write timestamp given out, in Unix microseconds.
	Stamp int64
}

// A Link is a [Local] store's record of its [Shared] one. The zero Link is none.
type Link struct {
	// Ledger is the local store's id.
	Ledger string `json:"ledger"`
	// Runs holds the last run that took the shared store, and any that tried since.
	Runs []string `json:"runs"`
	// Position counts the copies that were begun.
	Position int64 `json:"position"`
	// Copied is the last Position that was sent whole.
	Copied int64 `json:"copied"`
	// Stamp is the highest write timestamp known to have been used.
	Stamp int64 `json:"stamp"`
	// StaleUntil is the last stamp of a lost ledger, until the rows that only it had are deleted.
	StaleUntil int64 `json:"stale_until,omitempty"`
}
