package ledger

import (
	"context"
	"time"

	"github.com/winnowfeed/winnow/internal/ranking/schedule"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// The writer works out the schedule of items, and the ledger stores it among the lists.

func storeSchedule(b *kv.Batch, lists map[string][]byte) {
	for name, blob := range lists {
		b.Set(keys.List(b.Key, name), blob)
	}
}

// scheduleConverted gives a store that has no schedule one for the items that are yet to be
// published. Only a store that was converted from format 1 can have such items.
func (s *state) scheduleConverted(ctx context.Context, now time.Time) error {
	stored := storedLists{s.db}
	if head, err := schedule.ReadHead(ctx, stored); err != nil || head != (schedule.Head{}) {
		return harmless(err)
	}
	edit, err := schedule.NewEdit(ctx, stored)
	for number := 0; number < len(s.items.dates) && err == nil; number++ {
		if d := s.items.dates[number]; d.published() && d.millis() > now.UnixMilli() {
			err = edit.Update(ctx, s.items.id(uint32(number)), func(entry schedule.Entry) schedule.Entry {
				entry.From = d.millis()
				return entry
			})
		}
	}
	if err != nil {
		return harmless(err)
	}
	lists := edit.Lists(now)
	if lists == nil {
		return nil
	}
	return s.db.Write(ctx, func(b *kv.Batch) error {
		storeSchedule(b, lists)
		return nil
	})
}

// exportedExpiry returns the time at which an export says that an item expires, or zero. A file
// has no other way to say that an item is deleted than that it expired long ago.
func exportedExpiry(entry schedule.Entry) time.Time {
	switch {
	case entry.Deleted():
		return time.Unix(1, 0).UTC()
	case entry.Until == schedule.Never:
		return time.Time{}
	}
	return time.UnixMilli(entry.Until).UTC()
}
