package ledger

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/manifest"
	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/ranking/schedule"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
)

// This file sends a shared store more than what has changed: all the rows of an entity that has
// a new counter, or everything, for a shared store that is new or was left behind.

// addScanned passes every key of a kind to add. It scans the disk, so nothing may be pending.
func (o *outbox) addScanned(ctx context.Context, kind byte, add func(key, value []byte) error) error {
	return o.db.Scan(ctx, []byte{kind}, nil, func(key, value []byte) (bool, error) {
		if err := add(key, value); err != nil {
			return false, err
		}
		return true, o.endPartIfFull(ctx)
	})
}

func (o *outbox) addAllNames(ctx context.Context) error {
	return o.addScanned(ctx, keys.Names, func(key, value []byte) error {
		id := pipeline.ID(keys.Tail(key, 1))
		text, err := decodeText(id, value)
		o.addName(id, text)
		return err
	})
}

// addAllRows adds all counters, and all lists but those that a publication adds by itself.
func (o *outbox) addAllRows(ctx context.Context) error {
	err := o.addScanned(ctx, keys.Lists, func(key, value []byte) error {
		if name := string(key[1:]); !strings.HasPrefix(name, schedule.HeadName) && name != manifest.Name && name != lists.Bookmark {
			o.addList(name, bytes.Clone(value))
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, e := range o.Entities {
		for from, more := uint64(0), true; more; {
			if from, more, err = o.addRowsFrom(ctx, e, from); err != nil {
				return err
			}
		}
	}
	if !o.Similar.Next.whole() {
		return nil
	}
	// Every user and item is sent, so that a list which has become empty is deleted.
	var lastUser string
	err = o.addScanned(ctx, keys.UserIndex, func(key, _ []byte) error {
		user := keys.TextAt(key, 1)
		if user == lastUser {
			return nil
		}
		lastUser = user
		return o.addLists(ctx, []string{featureclient.RecentList(user)})
	})
	if err != nil {
		return err
	}
	return inSteps(ctx, o, o.items.index.IDs(), func(ctx context.Context, ids []pipeline.ID) error {
		names := make([]string, len(ids))
		for i, id := range ids {
			names[i] = featureclient.SimilarList(id)
		}
		return o.addLists(ctx, names)
	})
}

// addRowsFrom adds all the tiles of the next few stored rows of an entity, from an id on. It
// returns the id to go on from, if there are more.
func (o *outbox) addRowsFrom(ctx context.Context, e *entity, from uint64) (next uint64, more bool, err error) {
	const mostRows = 256
	var ids []pipeline.ID
	prefix := keys.Text(nil, keys.Counters, e.Name)
	err = o.db.Scan(ctx, prefix, keys.Uint(slices.Clip(prefix), from), func(key, _ []byte) (bool, error) {
		if next, more = keys.Tail(key, 1), len(ids) == mostRows; !more {
			ids = append(ids, pipeline.ID(next))
		}
		return !more, nil
	})
	if err != nil {
		return 0, false, err
	}
	err = o.readRows(ctx, e, ids, func(i int, r *row) {
		minutes := map[int64]bool{}
		for _, t := range r.timelines {
			for _, minute := range t.minutes {
				minutes[int64(minute)] = true
			}
		}
		o.addTiles(e, ids[i], r, slices.Collect(maps.Keys(minutes)))
	})
	if err != nil {
		return 0, false, err
	}
	return next, more, o.endPartIfFull(ctx)
}

// copyRowsOn sends the next rows of an entity that has been counted anew. Rows that change from
// now on are sent with their new counters anyway.
func (s *state) copyRowsOn(ctx context.Context, e *entity) error {
	if e.CopyFrom == 0 {
		if err := s.checkpoint(ctx, nil); err != nil { // So a scan of the disk misses no row.
			return err
		}
	}
	var (
		next uint64
		more bool
	)
	err := s.sendAll(ctx, func(out *outbox) (err error) {
		next, more, err = out.addRowsFrom(ctx, e, e.CopyFrom)
		return err
	})
	if err != nil {
		return harmless(fmt.Errorf("copy the counters of %s to the shared store: %w", e.Name, err))
	}
	s.locked(func() {
		e.CopyFrom, e.Copied = next, !more
		s.pending.events += buildStep / bulkFactor // So checkpoints record how far the copy has got.
	})
	return nil
}
