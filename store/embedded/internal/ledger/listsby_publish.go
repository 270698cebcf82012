package ledger

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/featureclient"
	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// This file gives lists by attribute the form that a shared store keeps, and sends it those
// that have changed.

// markValues notes that the lists of some values of an attribute may have changed.
func (u *unsent) markValues(by string, values []pipeline.ID) {
	if u.values[by] == nil {
		u.values[by] = map[pipeline.ID]bool{}
	}
	for _, value := range values {
		u.values[by][value] = true
	}
}

// markListsOf notes that the lists which hold the items of some events may have changed.
func (s *state) markListsOf(records []record) {
	if s.unsent == nil {
		return
	}
	for by, g := range s.groupings {
		for i := range records {
			s.unsent.markValues(by, g.of(records[i].item))
		}
	}
}

// markListsUnsent notes the sets and the lists by attribute that a write has changed.
func (s *state) markListsUnsent(n *note) {
	if s.unsent == nil {
		return
	}
	s.pending.events += len(n.Sets) // So a checkpoint deletes the notes in time.
	for _, name := range n.Sets {
		s.unsent.sets[name] = true
	}
	for by, values := range n.Values {
		s.unsent.markValues(by, values)
	}
}

// storedForm returns the list of one value as a shared store keeps it, or nil if it is empty.
func (s *state) storedForm(ctx context.Context, number uint32, value pipeline.ID) ([]byte, error) {
	l, err := s.listsAt(ctx, number, tile.Minute(s.now()))
	if err != nil {
		return nil, err
	}
	var list lists.List
	s.locked(func() { list.Minute = l.minute() })
	heads, err := s.readHeads(ctx, l, []pipeline.ID{value}, lists.ByLength)
	if err != nil || len(heads[0]) == 0 {
		return nil, err
	}
	list.Entries = heads[0]
	return list.Encode(), nil
}

// fillListsBy fills in the stored forms of the lists by attribute among some names.
func (s *state) fillListsBy(ctx context.Context, names []string, blobs [][]byte) error {
	for i, name := range names {
		number, value, ok := lists.ParseByName(name)
		if !ok {
			continue
		}
		switch blob, err := s.storedForm(ctx, number, value); {
		case err == nil:
			blobs[i] = blob
		case !errors.Is(err, featureclient.ErrNotBuilt):
			return err
		}
	}
	return nil
}

// addListsBy adds the lists of the values that u names. It adds every list of a kind that the
// shared store has not been sent, and of all kinds if everything is being sent. Once the outbox
// has been sent, the caller calls the result.
func (o *outbox) addListsBy(ctx context.Context, u *unsent, everything bool) (sent func(), err error) {
	type sentList struct {
		*listsBy
		value pipeline.ID
		hash  uint64
	}
	var added []sentList
	for _, l := range o.ListsBy {
		if !o.serves(l) {
			continue
		}
		values := slices.Collect(maps.Keys(u.values[l.By]))
		if everything || !l.Sent {
			values = slices.Collect(maps.Keys(l.grouping.members))
			clear(l.sent)
		}
		for _, value := range values {
			blob, err := o.storedForm(ctx, l.Number, value)
			if err != nil {
				return nil, err
			}
			hash := xxhash.Sum64(blob)
			if hash == l.sent[value] {
				continue
			}
			delete(l.sent, value) // After a failure, the shared store may have either.
			added = append(added, sentList{l, value, hash})
			o.addList(lists.ByName(l.Number, value), blob)
			if err := o.endPartIfFull(ctx); err != nil {
				return nil, err
			}
		}
	}
	return func() {
		for _, list := range added {
			list.sent[list.value] = list.hash
		}
		o.locked(func() {
			for _, l := range o.ListsBy {
				l.Sent = o.serves(l)
			}
		})
	}, nil
}
