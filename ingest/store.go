package ingest

import (
	"context"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
)

// A Store keeps a log of events, and the features that follow from it. The store in package
// embedded is one. Programs pass it to [NewWriter], and have no need of its methods.
type Store interface {
	featureclient.Store

	// Claim makes the caller the only writer, and has the store follow its rules. The
	// ledgers of earlier claims fail from then on.
	Claim(ctx context.Context, rules Rules) (Ledger, error)
	// EraseHistory removes the user's history and recent list, so that no build brings them back.
	EraseHistory(ctx context.Context, user string) error
	// RemoveUsers deletes users, or merges one into another. It needs no claim.
	RemoveUsers(ctx context.Context, r Removal) error
}

// Rules say what a [Store] makes of events. A [Writer]'s options set them.
type Rules struct {
	// Features has the schema, and is told of every change.
	Features *featureclient.Client
	Clock    func() time.Time

	// ViewActions put an item in the viewed history, and SimilarActions in the recent and
	// similar lists. With none, all actions do.
	ViewActions, SimilarActions []string
	SimilarMinValue             *float64
	// SimilarHalfLife, unless it is 0, makes the similar lists fade.
	SimilarHalfLife time.Duration
	// Intrigued and Ignored are the actions that are signals.
	Intrigued, Ignored []string
	// History takes the views and signals, unless it is nil and they stay in the store.
	History History
	// Pruner, unless it is nil, deletes from History what earlier rules put there and these would not.
	Pruner dedupclient.Pruner

	// BuildInBackground lets Claim return while counters and lists are still being built.
	BuildInBackground bool
	// BuildFirst is how many events and rows such a build handles before Claim returns.
	BuildFirst int
	Progress   func(BuildProgress)
}

// A Ledger is a [Store] in the hands of its one writer. It takes input that is already valid.
// Each change is atomic and durable, and shows in the next read.
type Ledger interface {
	// Append logs the events that are new, and fills in the result of each batch.
	Append(ctx context.Context, batches []*Batch) error
	// Bookmark returns the last bookmark of any batch, or nil.
	Bookmark(ctx context.Context) ([]byte, error)
	// Put stores items or users.
	Put(ctx context.Context, put Put) error
	// EditSets adds to each named set the members that are true, and removes those that are false.
	EditSets(ctx context.Context, changes map[string]map[string]bool) error

	// Mark records keys for good, and Marked reports whether each has been.
	Mark(ctx context.Context, keys []string) error
	Marked(ctx context.Context, keys []string) ([]bool, error)

	// Bulk, Defer, Building and Sweep are those of [Writer].
	Bulk(ctx context.Context, load func() error) error
	Defer(ctx context.Context, what Deferral) error
	Building() bool
	Sweep(ctx context.Context) error
}

// A Batch is the events of one call to a [Writer].
type Batch struct {
	Events []Event
	// Received is the time of the events that have none, or a later one.
	Received time.Time
	// Bookmark, unless it is nil, is stored with the events.
	Bookmark []byte
	Result   Result
}

// A Put is changes to the catalogue.
type Put struct {
	// Entity is featureclient.Item or featureclient.User.
	Entity  string
	Entries []Entry
	// Manifest, unless it is nil, is the store's manifest with new names or kinds of attributes.
	Manifest []byte
	// Schedule has the lists, by name, that now say when items may be served. It is nil if they stay.
	Schedule map[string][]byte
}

// An Entry is an item or a user, as it is to be stored.
type Entry struct {
	ID string
	// Published is zero to leave the stored time.
	Published time.Time
	// Attributes is the whole row, or nil to leave the stored one.
	Attributes []byte
	// Revived says that the entry brings back an item that was deleted.
	Revived bool
}
