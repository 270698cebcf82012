package ledger

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// A set is stored whole, as a list, so every store and every client can read one. A set that is
// emptied stays as an empty list, which is how a shared store that was left behind hears of it.
//
// The list has only ids. The text of each hashed member is under a key of its own, for an export.

// EditSets implements [ingest.Ledger].
func (c *claim) EditSets(ctx context.Context, changes map[string]map[string]bool) error {
	return c.change(ctx, func(ctx context.Context, s *state) error {
		if err := s.checkpointIfDue(ctx); err != nil {
			return err
		}
		edited := map[string][]byte{}
		for set, change := range changes {
			name := lists.SetName(set)
			before, err := s.readSet(ctx, name)
			if err != nil {
				return harmless(err)
			}
			byID := make(map[pipeline.ID]bool, len(change))
			for member, in := range change {
				byID[pipeline.IDOf(member)] = in
			}
			after := editMembers(before, byID)
			if len(after) > featureclient.MaxSetSize && len(after) > len(before) {
				return harmless(fmt.Errorf("%w: the set %q would have %d members, over the limit of %d",
					pipeline.ErrInvalid, set, len(after), featureclient.MaxSetSize))
			}
			if !slices.Equal(before, after) {
				edited[name] = lists.List{Entries: after}.Encode()
			}
		}
		if err := s.storeSets(ctx, edited, changes); err != nil {
			return err
		}
		return s.publishIfDue(ctx)
	})
}

// readSet returns the members in the list of a name.
func (s *state) readSet(ctx context.Context, name string) ([]featureclient.Entry, error) {
	blob, err := s.db.Get(ctx, keys.List(nil, name))
	if err != nil {
		return nil, err
	}
	list, err := lists.Decode(name, blob)
	return list.Entries, err
}

// editMembers returns members, in order, with those ids added that are true in change, and those
// removed that are false.
func editMembers(members []featureclient.Entry, change map[pipeline.ID]bool) []featureclient.Entry {
	edited := make([]featureclient.Entry, 0, len(members)+len(change))
	for _, id := range slices.Sorted(maps.Keys(change)) {
		member := featureclient.Entry{ID: id}
		at, found := slices.BinarySearchFunc(members, member, compareEntries)
		edited, members = append(edited, members[:at]...), members[at:]
		if found {
			members = members[1:]
		}
		if change[id] {
			edited = append(edited, member)
		}
	}
	return append(edited, members...)
}

// memberKey is the key of a member's text. It begins with the set's owner, so that the texts are
// deleted and merged with that user.
func memberKey(dst []byte, set string, member pipeline.ID) []byte {
	kind, owner := lists.SplitSet(set)
	return keys.Uint(wire.AppendString(keys.Text(dst, keys.Members, owner), kind), uint64(member))
}

// storeSets writes lists by their names, with the texts of the members that have changed. The
// next publish sends the lists to a shared store.
func (s *state) storeSets(ctx context.Context, edited map[string][]byte, changes map[string]map[string]bool) error {
	if len(edited) == 0 {
		return nil
	}
	n := note{Sets: slices.Collect(maps.Keys(edited))}
	defer s.tellClient(func(c *featureclient.Client) { c.Invalidate(n.Sets...) }) // Even a failure may have landed.
	err := s.db.Write(ctx, func(b *kv.Batch) error {
		for name, blob := range edited {
			b.Set(keys.List(b.Key, name), blob)
		}
		for set, change := range changes {
			for member, in := range change {
				switch id := pipeline.IDOf(member); {
				case id.Hashed() && in:
					b.Set(memberKey(b.Key, set, id), append([]byte{wire.Version}, member...))
				case id.Hashed():
					b.Delete(memberKey(b.Key, set, id))
				}
			}
		}
		if s.unsent != nil {
			b.Set(keys.Number(b.Key, keys.Notes, s.notes), EncodeJSON(&n))
			s.notes++
		}
		return nil
	})
	if err == nil {
		s.markListsUnsent(&n)
	}
	return err
}

// addSets adds the lists that hold sets. One that is gone is deleted.
func (o *outbox) addSets(ctx context.Context, names map[string]bool) error {
	for name := range names {
		blob, err := o.db.Get(ctx, keys.List(nil, name))
		if err != nil {
			return err
		}
		o.addList(name, blob)
		if err := o.endPartIfFull(ctx); err != nil {
			return err
		}
	}
	return nil
}
