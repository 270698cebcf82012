// Package dedupclient keeps what each user was sent and has viewed, so that a
// feed does not repeat itself, and the signals by which seen items come back.
//
// Call [New] with a store, such as that of package embedded or scylla, and give the
// client to stages.DropSeen and stages.MarkSent. A service with a ranker of its own
// calls [Client.Begin] and [Turn.MarkSent] instead.
//
// # Guarantees
//
// A page is stored before MarkSent returns, and every read that begins later
// includes it. Requests for one user that overlap share a lock, so their pages
// are disjoint as long as they go through one [Client]; package remotehistory
// extends that to many processes. Ids are kept exactly: there are no false
// positives. However hard one user asks, the store gets a bounded rate of
// queries for that user, and no page goes unrecorded: see [WithRateLimit].
//
// Everything here is safe for concurrent use, except that a [Turn] belongs to
// one request.
package dedupclient

import (
	"context"
	"fmt"
	"time"

	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
)

// MaxItems is the highest [Window.MaxItems].
const MaxItems = 1_000_000

// A Window is how far back a history counts: the last MaxItems distinct items,
// from the last MaxAge. If either is 0 the history is not read.
//
// History is read in whole rows, so a window may reach further back by the rest
// of its oldest row: one page, or one minute of views. It never falls short.
type Window struct {
	MaxItems int
	MaxAge   time.Duration
}

// A Query asks for a user's history as it stands at Now. A zero Now is the time of the call.
type Query struct {
	User         string
	Now          time.Time
	Sent, Viewed Window
	// Intrigued and Ignored ask for signals, as [ReadIntent] does.
	Intrigued, Ignored Window
	// LockLater has [History.Begin] return without the user's lock, so that slow work
	// holds up no other request. The caller takes it with [Turn.Lock].
	LockLater bool
	// Request has [History.Begin] wait until no other turn of the same request is open, and
	// then look for the page that one of them stored: see [Turn.Served].
	Request RequestKey
	// Logged has [History.Read] return pages of the log too, as the [Seen.Rows] of [Logged].
	Logged LogQuery
}

// History is what a pipeline needs of a client.
type History interface {
	// Begin reads the history and, unless [Query.LockLater] is set, takes the user's
	// lock. The turn holds it until it marks a page, unlocks or ends.
	Begin(ctx context.Context, q Query) (Turn, error)
	// Read reads the history without taking a turn.
	Read(ctx context.Context, q Query) (*Seen, error)
	// MarkSent records a page that was chosen outside any turn. A zero time is that of the call.
	MarkSent(ctx context.Context, user string, at time.Time, ids []pipeline.ID) error
	// Append stores rows made by [NewRow], [NewServedRow] or [NewLoggedRow], such as those of
	// views. Rows are batches already, so no rate limit applies.
	Append(ctx context.Context, rows []Row) error
	// Erase removes the user's history.
	Erase(ctx context.Context, user string) error
	// Retention returns the longest MaxAge that can be asked for; 0 is any.
	Retention(kind Kind) time.Duration
}

// A Turn is one request's use of a user's history, from reading it to storing a page.
// Only one turn of a user holds the lock at a time, and only that one can store a page.
// A Turn is a [pipeline.SharedSet].
type Turn interface {
	// ReasonedSet answers as Seen does.
	pipeline.ReasonedSet
	// Seen returns the history, with every page that was chosen before Begin returned.
	Seen() *Seen
	// Served returns the page that was stored for [Query.Request] within the [RetryWindow],
	// or nil if there is none.
	Served() []byte
	// SentMeanwhile returns a row for each page whose items Lock has returned.
	SentMeanwhile() []Row
	// Lock takes the user's lock, unless the turn holds it. It returns the items that
	// other turns have sent since Begin or the last Lock; they are not added to Seen.
	// The error wraps [pipeline.ErrOverloaded] if the lock is not free in time.
	Lock(ctx context.Context) (sentMeanwhile []pipeline.ID, err error)
	// Unlock releases the lock, if the turn holds it, without ending the turn.
	Unlock()
	// MarkSent ends the turn and stores the page. It fails if the turn has ended, and with
	// [ErrNotLocked] if it lacks the lock, since another may have chosen the same items.
	// Rows made by [NewServedRow] are stored in the same write.
	MarkSent(ctx context.Context, ids []pipeline.ID, served ...Row) error
	// End ends the turn if it has not ended. It may be called at any time,
	// from any goroutine, and does not block.
	End()
}

func (w Window) union(other Window) Window {
	return Window{max(w.MaxItems, other.MaxItems), max(w.MaxAge, other.MaxAge)}
}

func (w Window) empty() bool { return w.MaxItems == 0 || w.MaxAge == 0 }

func (q *Query) window(kind Kind) *Window {
	return [...]*Window{Sent: &q.Sent, Viewed: &q.Viewed, Intrigued: &q.Intrigued, Ignored: &q.Ignored}[kind]
}

// readsItems reports whether q asks for any of the histories of items.
func (q Query) readsItems() bool {
	return !q.Sent.empty() || !q.Viewed.empty() || !q.Intrigued.empty() || !q.Ignored.empty()
}

func (q Query) check(store Store) error {
	if err := checkUser(q.User); err != nil {
		return err
	}
	if n := q.Logged.Latest; n < 0 || n > MaxLoggedPages {
		return fmt.Errorf("%w: %d logged pages are asked for; the number must be from 0 to %d", pipeline.ErrInvalid, n, MaxLoggedPages)
	}
	for _, kind := range Kinds() {
		w, kept := q.window(kind), store.HistoryRetention(kind)
		if w.MaxItems < 0 || w.MaxItems > MaxItems || w.MaxAge < 0 {
			return fmt.Errorf("%w: the %s window is %d items and %v; neither may be negative, nor the items over %d",
				pipeline.ErrInvalid, kind, w.MaxItems, w.MaxAge, MaxItems)
		}
		if kept > 0 && w.MaxAge > kept {
			return fmt.Errorf("%w: %s.max_age is %s, but the store keeps that history for only %s",
				pipeline.ErrInvalid, kind, duration.Format(w.MaxAge), duration.Format(kept))
		}
	}
	return nil
}

// orNow stands the present in for a time that the caller left out. A page dated in the
// year 1 would be stored, and then lie outside every window.
func orNow(t time.Time) time.Time {
	if t.IsZero() {
		return time.Now()
	}
	return t
}

func checkUser(user string) error {
	if err := pipeline.CheckID(user); err != nil {
		return fmt.Errorf("%w: user %w", pipeline.ErrInvalid, err)
	}
	return nil
}
