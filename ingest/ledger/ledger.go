// Package ledger holds the plain values that pass between the event writer and
// its store, so that neither has to import the other.
package ledger

import (
	"math"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// A Marker stands for the identity of an event.
type Marker [16]byte

// A Record is an entry of the event log.
type Record struct {
	User  string
	Event []byte // encoded by the writer
	// Seq is the record's place in the log, from 1. The store sets it.
	Seq uint64
	// Erased says that the user's history was erased after this event, which
	// must not bring it back. The store sets it.
	Erased bool
}

// NoDate stands for a date that is not known.
const NoDate = math.MaxInt64

// Dates is what the ledger knows of an item, in Unix milliseconds.
type Dates struct {
	ID         pipeline.ID
	Published  int64
	FirstEvent int64
}

// Date returns the item's place in the newest list, or NoDate.
func (d Dates) Date() int64 {
	if d.Published != NoDate {
		return d.Published
	}
	return d.FirstEvent
}

// A Redate replaces the dates of an item.
type Redate struct {
	Dates
	Was int64 // the Date that is replaced
}

// A Commit is one atomic change. All but Log hold absolute values, so they can
// be copied to another store, and copied again, without harm.
type Commit struct {
	// Claim is that of the writer.
	Claim uint64

	Markers []Marker
	Log     []Record
	Items   []Redate

	History  []dedupclient.Row
	Features featureclient.Update

	// Link, if set, replaces the ledger's.
	Link *Link
}

// A Drop names derived data to delete. It need not be atomic.
type Drop struct {
	// Claim is that of the writer.
	Claim uint64

	AllTiles bool
	// TilesBefore holds, by entity, the start below which window tiles go.
	TilesBefore map[string]int64
	// Lists holds prefixes of names.
	Lists []string
	// History selects the history rows that came in a Commit, and no others.
	History bool
}
