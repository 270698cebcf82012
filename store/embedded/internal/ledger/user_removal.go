package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	names "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// Deleting a user and merging one into another are the same change. The user's id leaves the
// store, and what was theirs goes to an heir, who in a deletion is nobody.

// RemoveUsers implements [ingest.Store]. The change to this store is one atomic write.
func (l *Ledger) RemoveUsers(ctx context.Context, removal ingest.Removal) error {
	if removal.Time.IsZero() {
		removal.Time = l.now()
	}
	return l.change(ctx, func(ctx context.Context, s *state) error {
		if s.FromFormat1 && s.send != nil {
			return harmless(errors.New("the shared store still has the counters of an earlier release: start the writer once, and try again"))
		}
		// With nothing pending, all that there is of the users is on the disk.
		if err := s.checkpoint(ctx, nil); err != nil {
			return err
		}
		r, err := s.planRemoval(ctx, removal)
		if err != nil {
			return harmless(err)
		}
		// A shared store goes first, since afterwards nothing here could name its rows.
		if err := r.deleteShared(ctx); err != nil {
			return harmless(fmt.Errorf("delete from the shared store: %w", err))
		}
		return r.commit(ctx)
	})
}

// A removal is an [ingest.Removal], and what has been found of its users.
type removal struct {
	*state
	users     []string
	heir      string
	millis    int64
	positions []uint64 // of the blocks that have their events
	counters  []userRow
	sets      map[string][]byte // the lists to store, or to delete where they are nil
}

func (s *state) planRemoval(ctx context.Context, asked ingest.Removal) (r *removal, err error) {
	r = &removal{state: s, users: asked.Users, millis: asked.Time.UnixMilli()}
	if asked.Into != "" {
		// In a stream, a merge can arrive after the deletion or the merge of the user that it is into.
		if r.heir, err = s.ownerAt(ctx, asked.Into, r.millis); err != nil {
			return nil, err
		}
		r.users = slices.DeleteFunc(slices.Clone(r.users), func(user string) bool { return user == r.heir })
	}
	items := map[string][]uint32{} // of each user's events
	for _, user := range r.users {
		items[user] = nil
		if r.positions, err = s.indexed(ctx, keys.Text(nil, keys.UserIndex, user), r.positions); err != nil {
			return nil, err
		}
	}
	err = s.scanBlocks(ctx, slices.Clone(r.positions), func(b *block) {
		for _, event := range b.records {
			if own, ok := items[event.user]; ok {
				items[event.user] = append(own, event.item)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if r.sets, err = s.findUserSets(ctx, r.users, r.heir); err != nil {
		return nil, err
	}
	r.counters, err = s.findUserRows(ctx, items, r.heir)
	return r, err
}

func (r *removal) deleteShared(ctx context.Context) error {
	if r.send == nil {
		return nil
	}
	return r.sendAll(ctx, func(out *outbox) error { return r.addDeletions(ctx, out) })
}

func (r *removal) addDeletions(ctx context.Context, out *outbox) error {
	for _, user := range r.users {
		out.addAttributes(featureclient.User, pipeline.IDOf(user), nil)
		out.addList(featureclient.RecentList(user), nil)
		// This tile never expires, so it is there even if users are no longer counted.
		out.update.Tiles = append(out.update.Tiles, featureclient.TileRow{Entity: featureclient.User, ID: pipeline.IDOf(user)})
	}
	for name, blob := range r.sets {
		if blob == nil {
			out.addList(name, nil)
		}
	}
	for i := range r.counters {
		tiles := r.counters[i].sharedDeletions()
		out.update.Tiles = append(out.update.Tiles, tiles...)
		out.bytes += rowOverhead * len(tiles)
		if err := out.endPartIfFull(ctx); err != nil {
			return err
		}
	}
	return nil
}

// commit writes the removal, and then sends a shared store what the heir has gained, and the counts
// that have lost votes.
func (r *removal) commit(ctx context.Context) error {
	s, unsent := r.state, r.unsent
	recounted, err := r.passOnVotes(ctx)
	if err != nil {
		return err
	}
	toSend := r.heir != "" || recounted
	if toSend {
		// The log would not tell a shared store of those, so until it has them, the
		// ledger on disk says that it lacks everything.
		s.unsent = nil
	}
	s.locked(func() { s.LastRemoval = max(s.LastRemoval, r.millis) })
	if err := s.store(ctx, func(b *kv.Batch) error { return r.fill(ctx, b) }); err != nil {
		return err
	}
	r.forgetCached()
	if !toSend || unsent == nil {
		return nil
	}
	if s.unsent = unsent; r.heir == "" {
		return s.checkpoint(ctx, nil)
	}
	s.markListsUnsent(&note{Sets: slices.Collect(maps.Keys(r.sets))})
	unsent.markUser(r.heir)
	unsent.markAttributes(featureclient.User, pipeline.IDOf(r.heir))
	for _, row := range r.counters {
		for _, minute := range row.minutes {
			unsent.markMinute(rowKey{row.entity, row.heirID}, minute)
		}
	}
	return s.checkpoint(ctx, nil)
}

func (r *removal) fill(ctx context.Context, b *kv.Batch) error {
	for _, user := range r.users {
		for _, remove := range []func(context.Context, *kv.Batch, string, string) error{r.removeKeys, r.removeRecent, r.removeAttributes, r.removeVotes} {
			if err := remove(ctx, b, user, r.heir); err != nil {
				return err
			}
		}
		if err := r.leaveTombstone(ctx, b, user, tombstone{r.millis, r.heir}); err != nil {
			return err
		}
	}
	for _, row := range r.counters {
		if b.Delete(keys.Entity(b.Key, keys.Counters, row.entity.Name, row.id)); r.heir != "" {
			b.Append(keys.Entity(b.Key, keys.Counters, row.entity.Name, row.heirID), row.stored)
		}
	}
	for name, blob := range r.sets {
		if blob == nil {
			b.Delete(keys.List(b.Key, name))
		} else {
			b.Set(keys.List(b.Key, name), blob)
		}
	}
	if r.heir == "" {
		r.askForPurge(b)
	}
	if err := r.removeWholeTiles(ctx, b, r.users); err != nil {
		return err
	}
	return r.rewriteLog(ctx, b)
}

// rewriteLog gives the users' events to the heir.
func (r *removal) rewriteLog(ctx context.Context, b *kv.Batch) error {
	var (
		value   []byte
		textErr error
	)
	err := r.scanBlocks(ctx, r.positions, func(block *block) {
		var texts []string
		if r.heir != "" && textErr == nil {
			texts, textErr = r.itemTexts(ctx, block.records)
		}
		for i := range block.records {
			event := &block.records[i]
			if !slices.Contains(r.users, event.user) {
				continue
			}
			var key string
			if texts != nil && !event.unkeyed {
				key = event.event(texts[i]).Key()
			}
			event.giveTo(r.heir, key)
		}
		value = appendBlock(value[:0], block.records)
		b.Set(keys.Number(b.Key, keys.Log, block.position), value)
	})
	return errors.Join(err, textErr)
}

// giveTo makes a record that of another user, under the key that it was counted by. A record that
// goes to nobody loses its key too, since a caller's event id may have the user's in it. Its
// marker stays, so that a repeat is still known.
func (r *record) giveTo(heir, key string) {
	if r.sentBy == 0 {
		r.sentBy = names.UserHash(r.user)
	}
	if r.user, r.id = heir, key; heir == "" {
		r.id, r.sentBy, r.unkeyed, r.erased = "", 0, true, true
	}
}

// forgetCached drops what the ledger and the writer's client remember of the users and the heir.
func (r *removal) forgetCached() {
	changed, lists := map[string][]pipeline.ID{}, slices.Collect(maps.Keys(r.sets))
	r.locked(func() {
		for _, row := range r.counters {
			r.rows.remove(row.rowKey)
			r.rows.remove(rowKey{row.entity, row.heirID})
			changed[row.entity.Name] = append(changed[row.entity.Name], row.id, row.heirID)
		}
	})
	for _, user := range append([]string{r.heir}, r.users...) {
		changed[featureclient.User] = append(changed[featureclient.User], pipeline.IDOf(user))
		lists = append(lists, featureclient.RecentList(user))
	}
	r.tellClient(func(c *featureclient.Client) {
		c.Invalidate(lists...)
		for entity, ids := range changed {
			c.Forget(entity, ids)
		}
	})
}
