package dedupclient

import (
	"context"
	"fmt"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

// A Kind names one of a user's histories.
type Kind uint8

// The histories that a store keeps for each user.
const (
	Sent      Kind = iota + 1 // delivered in a page
	Viewed                    // reported as seen, by an event
	Intrigued                 // a signal of interest; see [Intent]
	Ignored                   // a signal of none
	Served                    // whole pages, for retries; see [NewServedRow]
	Logged                    // every page that was served, for people to look up; see [NewLoggedRow]
)

// Kinds returns the kinds whose rows hold items, in order.
func Kinds() [4]Kind { return [...]Kind{Sent, Viewed, Intrigued, Ignored} }

// StoredKinds returns every kind that a [Store] keeps: those of [Kinds], [Served] and [Logged].
func StoredKinds() [6]Kind { return [...]Kind{Sent, Viewed, Intrigued, Ignored, Served, Logged} }

// HoldsPages reports whether the rows of k hold encoded pages, not items.
func (k Kind) HoldsPages() bool { return k == Served || k == Logged }

// Valid reports whether k is one of [StoredKinds].
func (k Kind) Valid() bool { return Sent <= k && k <= Logged }

// String returns the kind's name in lower case.
func (k Kind) String() string {
	if !k.Valid() {
		return fmt.Sprintf("kind %d", uint8(k))
	}
	return [...]string{Sent: "sent", Viewed: "viewed", Intrigued: "intrigued", Ignored: "ignored", Served: "served", Logged: "logged"}[k]
}

// A Row is a batch of items in one user's history. User, Kind, Time and Tie
// are its key, so writing a row again changes nothing.
type Row struct {
	User string
	Kind Kind
	// Time is that of the batch's latest item. Stores keep milliseconds.
	Time time.Time
	// Tie tells apart the rows of one millisecond.
	Tie uint64
	// Items is the encoded ids, or in a [Served] or [Logged] row the encoded page.
	Items []byte
	// Views is how a [Store] that keeps single views passes on many at once, latest first, in
	// place of Items and Tie. It is only for [Store.ScanHistory].
	Views []View
}

// A View is one item in a history, and its time in Unix milliseconds.
type View struct {
	ID     pipeline.ID
	Millis int64
}

// rowPeriod returns the time within which views share a row. A signal keeps its own time, since
// the rules of intent compare them.
func rowPeriod(kind Kind) time.Duration {
	if kind == Viewed {
		return time.Minute
	}
	return time.Millisecond
}

// AppendRows appends the rows that hold views, which must be latest first. Viewed items share a
// row for each minute, and signals one for each millisecond.
func AppendRows(rows []Row, user string, kind Kind, views []View) []Row {
	var ids []pipeline.ID
	for len(views) > 0 {
		latest := time.UnixMilli(views[0].Millis)
		start := latest.Truncate(rowPeriod(kind)).UnixMilli()
		for ids = ids[:0]; len(views) > 0 && views[0].Millis >= start; views = views[1:] {
			ids = append(ids, views[0].ID)
		}
		rows = append(rows, NewRow(user, kind, latest, ids))
	}
	return rows
}

// A Store keeps history rows. It must be safe for concurrent use.
type Store interface {
	// AppendHistory stores rows durably before it returns. The sent and served rows of
	// a call for one user should be stored together or not at all.
	AppendHistory(ctx context.Context, rows []Row) error
	// ScanHistory passes the user's rows from since on, inclusive, to yield,
	// newest first, until yield returns false. Items and Views are valid only
	// during the call. The reader expects to stop within about limit rows: a store may
	// size its reads by that, but must go on if asked.
	ScanHistory(ctx context.Context, user string, kind Kind, since time.Time, limit int, yield func(Row) bool) error
	// EraseHistory removes every row of the user.
	EraseHistory(ctx context.Context, user string) error
	// HistoryRetention returns how long rows of a kind are kept; 0 is for ever.
	HistoryRetention(kind Kind) time.Duration
}
