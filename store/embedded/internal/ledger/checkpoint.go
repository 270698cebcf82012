package ledger

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

const (
	// pendingBytes bounds the memory of the pending changes.
	pendingBytes = 64 << 20
	// bulkFactor is how much more may be pending in a bulk load or a build. A value that
	// changes many times between two checkpoints is written once, so fewer are cheaper.
	bulkFactor = 5
	// backlogFactor is the same for a reader that is behind its stream.
	backlogFactor = 2
	// bulkEvents bounds what a restart has to replay after a bulk load was killed.
	bulkEvents = 1 << 20
)

// checkpointIfDue is called before a write and not after it, so that a ledger which cannot
// take a checkpoint refuses more events rather than outgrow its memory.
func (s *state) checkpointIfDue(ctx context.Context) error {
	// Each checkpoint stores the scores of nearly all items, so a larger catalogue takes fewer.
	mostEvents, mostBytes := max(s.CheckpointEvents, len(s.items.dates)/16), pendingBytes
	if s.bulkLoads > 0 {
		mostEvents, mostBytes = bulkEvents, bulkFactor*pendingBytes
	}
	mayWait := s.send != nil && s.unsent != nil && s.pace.allMayWait(s.now())
	if mayWait && s.bulkLoads == 0 {
		mostEvents, mostBytes = backlogFactor*mostEvents, backlogFactor*mostBytes
	}
	if s.pending.events < mostEvents && s.pending.bytes < mostBytes {
		return nil
	}
	if mayWait && s.Arrears < mostArrears {
		return s.storeWithArrears(ctx)
	}
	return s.checkpoint(ctx, nil)
}

// checkpoint stores the pending changes, together with whatever more adds to the batch.
// A shared store gets them first, since nothing on disk would remember that it lacks them. Only
// similar lists may go on waiting.
func (s *state) checkpoint(ctx context.Context, more func(*kv.Batch) error) error {
	if s.send == nil {
		s.unsent = nil
		s.clearArrears()
	} else if err := s.publishWith(ctx, costlyLists{rankings: true, similar: s.pace.due(s.now()).similar}); err != nil {
		return err
	}
	return s.store(ctx, more)
}

// store is a checkpoint that sends nothing.
func (s *state) store(ctx context.Context, more func(*kv.Batch) error) error {
	if err := s.settle(ctx); err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	var encoded []byte
	s.locked(func() {
		next := s.summary
		next.Number, next.ItemCount, next.Level = s.Number+1, len(s.items.dates), s.unsent != nil
		if next.Level {
			next.UnsentSimilar = s.unsent.similar
		}
		encoded = EncodeJSON(&next)
	})
	err := s.db.Write(ctx, func(b *kv.Batch) error {
		b.Set([]byte{keys.Checkpoint}, encoded)
		b.Set([]byte{keys.CheckpointNumber}, binary.AppendUvarint(nil, s.Number+1))
		for note := range s.notes {
			b.Delete(keys.Number(b.Key, keys.Notes, note))
		}
		if s.spentArrears {
			b.DeletePrefix([]byte{keys.Arrears})
		}
		s.storeScores(b)
		s.storePages(b)
		err := cmp.Or(s.storeRows(b), s.storeItems(ctx, b))
		if s.storeUsers(b); err != nil || more == nil {
			return err
		}
		return more(b)
	})
	if err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.settleCachedLists()
	s.Number, s.pending, s.notes, s.spentArrears = s.Number+1, newPending(), 0, false
	return nil
}

// Each of these writes its keys in order, which is the cheapest for Pebble.

func (s *state) storeRows(b *kv.Batch) error {
	type keyed struct {
		rowKey
		*rowChange
	}
	changes := make([]keyed, 0, len(s.pending.rows))
	for key, change := range s.pending.rows {
		changes = append(changes, keyed{key, change})
	}
	slices.SortFunc(changes, func(a, b keyed) int {
		if a.entity != b.entity {
			return cmp.Compare(a.entity.Name, b.entity.Name)
		}
		return cmp.Compare(a.id, b.id)
	})
	var (
		r     row
		value []byte
	)
	for _, c := range changes {
		// Folding the change by itself merges the events of each minute.
		if err := r.decode(c.data); err != nil {
			return err
		}
		value = r.encode(value[:0])
		if key := keys.Entity(b.Key, keys.Counters, c.entity.Name, c.id); c.replaces {
			b.Set(key, value)
		} else {
			b.Append(key, value)
		}
	}
	return nil
}

func (s *state) storeItems(ctx context.Context, b *kv.Batch) error {
	changes := make([]*itemChange, 0, len(s.pending.items))
	for _, place := range s.pending.itemPlace {
		if place != 0 {
			changes = append(changes, &s.pending.items[place-1])
		}
	}
	var value []byte
	for _, c := range changes {
		value = storeIndex(b, keys.Item(b.Key, keys.ItemIndex, c.number), c.blocks, value)
	}
	return s.storeMeetings(ctx, b, changes)
}

func (s *state) storeUsers(b *kv.Batch) {
	users := slices.AppendSeq(make([]string, 0, len(s.pending.users)), maps.Keys(s.pending.users))
	slices.SortFunc(users, keys.CompareTexts)
	changes := make([]*userChange, len(users))
	for i, user := range users {
		changes[i] = s.pending.users[user]
	}
	var value []byte
	for i, user := range users {
		if c := changes[i]; c.recentDirty {
			value = appendVisits(value[:0], 0, c.recent)
			if key := keys.Text(b.Key, keys.Recent, user); len(c.recent) > 0 {
				b.Set(key, value)
			} else {
				b.Delete(key)
			}
		}
	}
	for i, user := range users {
		value = storeIndex(b, keys.Text(b.Key, keys.UserIndex, user), changes[i].blocks, value)
	}
	for i, user := range users {
		value = storeViews(b, user, changes[i], value)
	}
}
