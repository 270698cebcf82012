package featureclient

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/singleflight"

	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/pipeline"
)

const (
	// longestPollGap is the most time between two reads of the log. A low staleness shortens it.
	longestPollGap = 500 * time.Millisecond
	// leastFollowedStaleness is the staleness below which polling would cost more than it saves.
	leastFollowedStaleness = 200 * time.Millisecond
	// pollPatience is how long polls go on after the client was last used.
	pollPatience = time.Minute
)

// A follower keeps a client's caches level with the log of a [LoggedStore]. What is cached while
// it does so never expires. In its place, the whole cache is as old as the last poll of the log.
//
// The methods that a read calls do nothing on nil, which is the follower of any other store.
type follower struct {
	client *connection
	store  LoggedStore
	next   func(context.Context) (Changes, error)

	polls    singleflight.Group
	last     atomic.Pointer[poll] // nil until one has succeeded
	lastUse  atomic.Int64         // the client's age at its last read
	timerSet atomic.Bool
}

// A poll is a read of the log whose changes have been applied.
type poll struct {
	began  time.Duration // the client's age
	logged bool
}

func newFollower(c *connection) *follower {
	store, ok := c.store.(LoggedStore)
	if !ok || c.staleness < leastFollowedStaleness {
		return nil
	}
	return &follower{client: c, store: store, next: store.Follow()}
}

// following reports whether what is read from the store now may be kept until the log names it.
// Ask after the read has been registered with the cache, so that a gap in the log cancels it.
func (f *follower) following() bool {
	if f == nil {
		return false
	}
	last := f.last.Load()
	return last != nil && last.logged
}

// keepUp returns once the caches are within the staleness. It waits only at the first read, after
// a long pause, and while the log cannot be read.
func (f *follower) keepUp(ctx context.Context) error {
	if f == nil {
		return nil
	}
	now := f.client.age()
	f.lastUse.Store(int64(now))
	if !f.timerSet.Load() && !f.timerSet.Swap(true) {
		f.pollLater()
	}
	if last := f.last.Load(); last != nil && !last.logged {
		return nil // Every row has its own expiry.
	}
	return f.reach(ctx, now-f.client.staleness)
}

// catchUp returns once the caches have every write that has returned by now.
func (f *follower) catchUp(ctx context.Context) error {
	if !f.following() {
		return nil
	}
	return f.reach(ctx, f.client.age())
}

// reach waits for a poll that began after the client had a given age.
func (f *follower) reach(ctx context.Context, age time.Duration) error {
	for {
		if last := f.last.Load(); last != nil && last.began > age {
			return nil
		}
		select {
		case result := <-f.polls.DoChan("", f.poll):
			if result.Err != nil {
				return fmt.Errorf("read what has changed: %w", result.Err)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// pollLater polls on a timer, for as long as the client is in use and the store answers. The
// next read starts the timer again, so there is nothing to close.
func (f *follower) pollLater() {
	time.AfterFunc(min(f.client.staleness/4, longestPollGap), func() {
		_, err, _ := f.polls.Do("", f.poll)
		if err != nil || f.client.age()-time.Duration(f.lastUse.Load()) > pollPatience {
			f.timerSet.Store(false)
			return
		}
		f.pollLater()
	})
}

// poll reads the log and applies it. It belongs to no caller, and only one runs at a time.
func (f *follower) poll() (_ any, err error) {
	defer pipeline.Recover(&err)
	ctx, cancel := context.WithTimeout(context.Background(), loadTimeout)
	defer cancel()
	last, began := f.last.Load(), f.client.age()
	changes, err := f.next(ctx)
	if err != nil {
		return nil, err
	}
	c, wasFollowing := f.client, last != nil && last.logged
	switch {
	case wasFollowing && changes.Logged && !changes.Gap:
		f.apply(changes, last.began)
	case wasFollowing:
		c.forgetRowsAndLists()
	case changes.Logged:
		// Rows that were read with no log expire by themselves. Only the loads under way must go.
		c.rows.disownLoads()
	}
	f.last.Store(&poll{began: began, logged: changes.Logged})
	if wasFollowing && !changes.Logged {
		c.forgetRowsAndLists() // again, for the reads that still counted on the log
	}
	return nil, nil
}

// apply brings the caches up to date with changes that came after the client had a given age.
func (f *follower) apply(changes Changes, since time.Duration) {
	c := f.client
	if slices.Contains(changes.Lists, xxhash.Sum64String(manifest.Name)) {
		// Under the old manifest, a counter whose cells are being dropped would read as 0, not as missing.
		c.manifest.Store(&manifestSlot{})
	}
	for _, change := range changes.Tiles {
		c.rows.revise(keyOf(xxhash.Sum64String(change.Entity), change.ID), func(r *row) *row { return r.afterTiles(change) })
	}
	for _, change := range changes.Attributes {
		c.rows.revise(keyOf(xxhash.Sum64String(change.Entity), change.ID), func(r *row) *row { return r.afterAttributes(change) })
	}
	c.lists.outdate(changes.Lists, func(l *lease) { c.grant(l, since) })
}
