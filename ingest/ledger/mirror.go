package ledger

import "errors"

// ErrOwned marks a write that is refused because the counters have another writer.
var ErrOwned = errors.New("the shared counters belong to another writer")

// An Owner is a shared store's record of its one writer. The zero Owner is nobody.
type Owner struct {
	// Name is for people, such as "winnow import on HOST (DIR)".
	Name string
	// Ledger is the random id of the state that the writer counts from. It is
	// empty from a hand-over until the successor starts.
	Ledger string
	// Run is random, and new each time that a writer starts.
	Run string
	// Position is the last commit of which the store may hold any part.
	Position int64
	// Stamp is the highest write timestamp given out, in Unix microseconds.
	Stamp int64
}

// A Link is a ledger's record of its shared store. The zero Link is none.
type Link struct {
	// Ledger is the ledger's id.
	Ledger string `json:"ledger"`
	// Runs holds the last run that took the shared store, and any that tried since.
	Runs []string `json:"runs"`
	// Position counts the commits made through a mirror.
	Position int64 `json:"position"`
	// Copied is the last Position that was sent whole.
	Copied int64 `json:"copied"`
	// Stamp is the highest write timestamp known to have been used.
	Stamp int64 `json:"stamp"`
	// Rebuilding says that the ledger's features are half built.
	Rebuilding bool `json:"rebuilding,omitempty"`
}
