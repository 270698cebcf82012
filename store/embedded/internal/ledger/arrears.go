package ledger

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// Behind a backlog, a checkpoint does not wait for a shared store. It moves the names of what is
// unsent from memory to the disk, and the next publication reads them back.

// mostArrears is how many checkpoints in a row may do that. It bounds the memory of that publication.
const mostArrears = 30

// arrears are the stored form of [unsent], as it was at one checkpoint.
type arrears struct {
	FirstItem  int                                `json:"first_item"`
	Minutes    map[string]map[pipeline.ID][]int64 `json:"minutes"`    // by entity
	Attributes map[string][]pipeline.ID           `json:"attributes"` // by entity
	Values     map[string][]pipeline.ID           `json:"values"`     // by attribute
	Revived    []pipeline.ID                      `json:"revived"`
	Users      []string                           `json:"users"`
	Sets       []string                           `json:"sets"`
}

// storeWithArrears is a checkpoint that records what is unsent, in place of sending it.
func (s *state) storeWithArrears(ctx context.Context) error {
	u := s.unsent
	owed := arrears{
		FirstItem: u.firstItem, Minutes: map[string]map[pipeline.ID][]int64{}, Attributes: idsByName(u.attributes), Values: idsByName(u.values),
		Revived: slices.Collect(maps.Keys(u.revived)), Users: slices.Collect(maps.Keys(u.users)), Sets: slices.Collect(maps.Keys(u.sets)),
	}
	for key, minutes := range u.minutes {
		if owed.Minutes[key.entity.Name] == nil {
			owed.Minutes[key.entity.Name] = map[pipeline.ID][]int64{}
		}
		owed.Minutes[key.entity.Name][key.id] = minutes
	}
	s.locked(func() { s.Arrears++ })
	err := s.store(ctx, func(b *kv.Batch) error {
		b.Set(keys.Number(b.Key, keys.Arrears, uint64(s.Arrears)), EncodeJSON(&owed))
		return nil
	})
	if err != nil {
		return err
	}
	s.unsent = newUnsent(len(s.items.dates))
	s.unsent.similar, s.unsent.sent, s.unsent.sentSchedule = u.similar, u.sent, u.sentSchedule
	return nil
}

func idsByName(sets map[string]map[pipeline.ID]bool) map[string][]pipeline.ID {
	lists := make(map[string][]pipeline.ID, len(sets))
	for name, ids := range sets {
		lists[name] = slices.Collect(maps.Keys(ids))
	}
	return lists
}

// recallArrears adds to what is unsent all that checkpoints have recorded.
func (s *state) recallArrears(ctx context.Context) error {
	if s.Arrears == 0 {
		return nil
	}
	u := s.unsent
	return s.db.Scan(ctx, []byte{keys.Arrears}, nil, func(key, value []byte) (bool, error) {
		var owed arrears
		if err := decodeJSON(value, &owed); err != nil {
			return false, fmt.Errorf("arrears %d: %w", keys.Tail(key, 1), err)
		}
		u.firstItem = min(u.firstItem, owed.FirstItem)
		for _, e := range s.Entities {
			for id, minutes := range owed.Minutes[e.Name] {
				all := slices.Concat(minutes, u.minutes[rowKey{e, id}])
				slices.Sort(all)
				u.minutes[rowKey{e, id}] = slices.Compact(all)
			}
		}
		for entity, ids := range owed.Attributes {
			for _, id := range ids {
				u.markAttributes(entity, id)
			}
		}
		for by, values := range owed.Values {
			u.markValues(by, values)
		}
		for _, id := range owed.Revived {
			u.markRevived(id)
		}
		for _, user := range owed.Users {
			u.users[user] = true
		}
		for _, name := range owed.Sets {
			u.sets[name] = true
		}
		return true, nil
	})
}

// clearArrears has the next checkpoint delete them, since they are sent or no longer needed.
func (s *state) clearArrears() {
	if s.Arrears > 0 {
		s.spentArrears = true
		s.locked(func() { s.Arrears = 0 })
	}
}
