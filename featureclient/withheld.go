package featureclient

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/winnowfeed/winnow/internal/ranking/schedule"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// Catalogued names a built-in feature of items. It is 1 for an item that has been put, and
// missing for one that only events or lists have named.
const Catalogued = "winnow/catalogued"

const (
	// scheduleStaleness is how old a copy of the schedule may be while the store answers. It is
	// shorter than that of other features, since a takedown should not wait.
	scheduleStaleness = time.Second
	// schedulePatience is the longest wait for a newer copy when an older one will do.
	schedulePatience = 250 * time.Millisecond
)

var _ pipeline.Catalogue = (*Client)(nil)

// A scheduleSlot holds the client's copy of the schedule. A write replaces the slot, so that a
// load which began earlier cannot put its result in, and no later caller waits for that load.
type scheduleSlot struct {
	held  atomic.Pointer[scheduleCopy]
	loads singleflight.Group
}

type scheduleCopy struct {
	*schedule.Snapshot
	began time.Duration // the client's age when it started to read this
}

// Withheld returns the items that must not be served at a time, because they are deleted, not
// yet published, or expired. It returns nil if there can be none. Pipelines call it unasked.
//
// What another process changes shows within a second. While the store cannot be read, the last
// answer serves for as long as [WithStaleness] allows, and then Withheld fails. If that answer
// was nil, the error is a [pipeline.ErrStaleCatalogue], which lets a feed go on.
func (c *Client) Withheld(ctx context.Context, at time.Time) (pipeline.Set, error) {
	slot := c.schedule.Load()
	held, fresh := slot.held.Load(), min(c.staleness, scheduleStaleness)
	if held != nil && (c.exclusive || c.age()-held.began < fresh) {
		if !c.exclusive && c.age()-held.began > fresh/2 {
			c.loadSchedule(ctx, slot, fresh) // so that later callers need not wait
		}
		return held.Withheld(at), nil
	}

	recent := held != nil && c.age()-held.began < c.staleness
	empty := held != nil && held.Len() == 0
	if recent || empty {
		patience := schedulePatience
		if deadline, ok := ctx.Deadline(); ok {
			patience = min(patience, time.Until(deadline)/4)
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	var err error
	select {
	case result := <-c.loadSchedule(ctx, slot, fresh):
		if err = result.Err; err == nil {
			return result.Val.(*schedule.Snapshot).Withheld(at), nil
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	switch {
	case recent:
		return held.Withheld(at), nil
	case empty:
		return nil, fmt.Errorf("%w: %w", pipeline.ErrStaleCatalogue, err)
	}
	return nil, fmt.Errorf("read which items are deleted or out of date: %w", err)
}

// loadSchedule starts to read the schedule, or joins a read that began less than half of fresh ago.
func (c *Client) loadSchedule(ctx context.Context, slot *scheduleSlot, fresh time.Duration) <-chan singleflight.Result {
	began, key := c.age(), ""
	if !c.exclusive {
		key = strconv.FormatInt(int64(began/max(fresh/2, 1)), 10)
	}
	return slot.loads.DoChan(key, detached(ctx, func(ctx context.Context) (any, error) {
		last := c.lastSchedule.Load()
		snapshot, err := schedule.Load(ctx, c.store, last)
		if err == nil && last != nil && !snapshot.Equal(last) {
			// An item that was deleted and is put again must not be served with its empty row.
			err = c.follower.catchUp(ctx)
		}
		if err != nil {
			return nil, err
		}
		c.lastSchedule.Store(snapshot)
		for { // Of two loads that overlap, the one that began later wins.
			held := slot.held.Load()
			if held != nil && held.began > began || slot.held.CompareAndSwap(held, &scheduleCopy{snapshot, began}) {
				return snapshot, nil
			}
		}
	}))
}

// storedRows is the [rowSource] that asks the store.
type storedRows struct {
	tile.Source
	client *connection
}

func (c *connection) storedRows() storedRows { return storedRows{c.store, c} }

// ReadAttributes also watches for items that another process has deleted. A deletion empties an
// item's row, and a filter may then let the item pass. So the schedule is read again before the
// page goes out.
func (s storedRows) ReadAttributes(ctx context.Context, entity string, ids []pipeline.ID, yield func(id int, row []byte) error) error {
	c := s.client
	return c.store.ReadAttributes(ctx, entity, ids, func(i int, row []byte) error {
		if entity == Item && len(row) <= 1 && !c.exclusive {
			c.schedule.Store(&scheduleSlot{})
		}
		return yield(i, row)
	})
}
