package ledger

import (
	"context"
	"fmt"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/ranking/schedule"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// A note records what a write of attributes did to the pending changes. Attributes are not in
// the log, so this is how the ledger does the same again after a crash. A checkpoint deletes
// the notes before it.
type note struct {
	Entity string `json:"entity"`
	// Unsent are the ids whose attributes a shared store lacks.
	Unsent []pipeline.ID `json:"unsent,omitempty"`
	// Revived are those among them that had been deleted.
	Revived []pipeline.ID `json:"revived,omitempty"`
	// Moves has, by attribute and item number, the values that events have moved between.
	Moves map[string]map[uint32]move `json:"moves,omitempty"`
	// Values has, by attribute, the values whose lists a shared store lacks.
	Values map[string][]pipeline.ID `json:"values,omitempty"`
	// Sets names the lists of the sets that a shared store lacks.
	Sets []string `json:"sets,omitempty"`
}

// Put implements [ingest.Ledger].
func (c *claim) Put(ctx context.Context, put ingest.Put) error {
	return c.change(ctx, func(ctx context.Context, s *state) error {
		if err := s.checkpointIfDue(ctx); err != nil {
			return err
		}
		n, edit, changed := note{Entity: put.Entity}, itemEdit{catalogue: &s.items}, []pipeline.ID(nil)
		rows := map[uint32][]byte{} // of the items that are known already
		var groups regrouping
		for _, entry := range put.Entries {
			id := pipeline.IDOf(entry.ID)
			if entry.Attributes != nil {
				changed = append(changed, id)
			}
			if put.Entity != featureclient.Item {
				continue
			}
			if entry.Revived && s.unsent != nil {
				n.Revived = append(n.Revived, id)
			}
			item := edit.number(id, entry.ID)
			if err := groups.add(s, item, entry.Attributes); err != nil {
				return harmless(err)
			}
			if !entry.Published.IsZero() {
				edit.offer(item, publishedAt(entry.Published.UnixMilli()))
			}
			if entry.Attributes != nil && int(item) < len(s.items.dates) {
				rows[item] = entry.Attributes
			}
		}
		var err error
		if n.Moves, err = s.findMoves(ctx, rows); err != nil {
			return harmless(err)
		}
		if s.unsent != nil {
			n.Unsent, n.Values = changed, groups.touched
		}
		m, err := s.withAttributeKinds(put.Manifest)
		if err != nil {
			return harmless(err)
		}

		err = s.storePut(ctx, put, &edit, &groups, &n, m)
		if put.Schedule != nil {
			// Readers must hear of an item's times before any list has it. They are told after an
			// error too, since the write may have landed.
			c.Features.Invalidate(schedule.HeadName)
		}
		if err != nil {
			return err
		}
		s.applyEdit(&edit)
		s.regroup(&groups)
		repairs := repairs{}
		if err := s.applyNote(ctx, &n, repairs); err != nil {
			return err
		}
		if err := s.repairExtremes(ctx, repairs); err != nil {
			return err
		}
		if c.Features.Forget(put.Entity, changed); m != s.manifest {
			s.manifest = m
			c.Features.Invalidate() // Counters on a new attribute go from missing to 0, with no row written.
		}
		if err := s.publishIfDue(ctx); err != nil {
			return err
		}
		return s.checkpointIfDue(ctx) // Otherwise a restart would repeat a move of any size.
	})
}

// withAttributeKinds returns the manifest with the attributes of an encoded one, unless that is nil.
func (s *state) withAttributeKinds(encoded []byte) (*manifest.Manifest, error) {
	if encoded == nil {
		return s.manifest, nil
	}
	edited, err := manifest.Decode(encoded)
	if err != nil {
		return nil, err
	}
	m := *s.manifest
	m.Numeric, m.Kinds = edited.Numeric, edited.Kinds
	return &m, nil
}

func (s *state) storePut(ctx context.Context, put ingest.Put, edit *itemEdit, groups *regrouping, n *note, m *manifest.Manifest) error {
	return s.db.Write(ctx, func(b *kv.Batch) error {
		for _, entry := range put.Entries {
			if entry.Attributes == nil {
				continue
			}
			id := pipeline.IDOf(entry.ID)
			b.Set(keys.Entity(b.Key, keys.Attributes, put.Entity, id), entry.Attributes)
			if put.Entity == featureclient.User && id.Hashed() {
				setText(b, keys.UserNames, id, entry.ID)
			}
		}
		groups.store(b)
		storeSchedule(b, put.Schedule)
		if edit.store(b); m != s.manifest {
			b.Set(keys.List(b.Key, manifest.Name), m.Encode())
		}
		if len(n.Unsent)+len(n.Revived)+len(n.Moves)+len(n.Values) > 0 {
			b.Set(keys.Number(b.Key, keys.Notes, s.notes), EncodeJSON(n))
			s.notes++
		}
		return nil
	})
}

func (s *state) applyNote(ctx context.Context, n *note, toRepair repairs) error {
	s.pending.events += len(n.Unsent)
	s.markListsUnsent(n)
	for _, id := range n.Unsent {
		s.unsent.markAttributes(n.Entity, id)
	}
	for _, id := range n.Revived {
		s.unsent.markRevived(id)
	}
	for attribute, moves := range n.Moves {
		s.pending.events += len(moves)
		if err := s.moveEvents(ctx, attribute, moves, toRepair); err != nil {
			return fmt.Errorf("move counts to the new values of %s: %w", attribute, err)
		}
	}
	return nil
}

func (s *state) replayNotes(ctx context.Context) (repairs, error) {
	toRepair := repairs{}
	return toRepair, s.scanNotes(ctx, func(number uint64, n *note) error {
		s.notes = number + 1
		return s.applyNote(ctx, n, toRepair)
	})
}

// scanNotes passes the notes since the last checkpoint to visit, in order.
func (s *state) scanNotes(ctx context.Context, visit func(number uint64, n *note) error) error {
	return s.db.Scan(ctx, []byte{keys.Notes}, nil, func(key, value []byte) (bool, error) {
		var n note
		if err := decodeJSON(value, &n); err != nil {
			return false, fmt.Errorf("note %d: %w", keys.Tail(key, 1), err)
		}
		return true, visit(keys.Tail(key, 1), &n)
	})
}
