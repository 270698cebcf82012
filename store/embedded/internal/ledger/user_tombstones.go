package ledger

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// A tombstone says when a user was removed, and who gets their events from before then that
// arrive late. Its key is a hash of the user's id.
//
// A tombstone that names an heir is listed under the heir, by a key of both hashes. So it can be
// found and changed when the heir is removed in turn.
type tombstone struct {
	millis int64
	heir   string
}

func tombstoneKey(user string) []byte {
	hash := markerOf(user)
	return append([]byte{keys.RemovedUsers}, hash[:]...)
}

func (s *state) readTombstone(ctx context.Context, key []byte) (t tombstone, err error) {
	value, err := s.db.Get(ctx, key)
	if err != nil || value == nil {
		return t, err
	}
	in := wire.Open(value)
	t.millis, t.heir = in.Varint(), string(in.Rest())
	if err := in.Err(); err != nil {
		return t, fmt.Errorf("record of a removed user: %w", err)
	}
	return t, nil
}

// storeAs stores t under a key, in place of an earlier tombstone or the zero one.
func (t tombstone) storeAs(b *kv.Batch, key []byte, old tombstone) {
	if old.heir != "" {
		b.Delete(slices.Concat(tombstoneKey(old.heir), key[1:]))
	}
	if t.heir != "" {
		b.Set(slices.Concat(tombstoneKey(t.heir), key[1:]), nil)
	}
	b.Set(key, append(binary.AppendVarint([]byte{wire.Version}, max(t.millis, old.millis)), t.heir...))
}

// leaveTombstone stores the tombstone of a user, and passes those that name the user on to its heir.
func (s *state) leaveTombstone(ctx context.Context, b *kv.Batch, user string, t tombstone) error {
	own := tombstoneKey(user)
	old, err := s.readTombstone(ctx, own)
	if err != nil {
		return err
	}
	t.storeAs(b, own, old)
	return s.db.Scan(ctx, own, append(slices.Clip(own), 0), func(listed, _ []byte) (bool, error) {
		key := append([]byte{keys.RemovedUsers}, listed[len(own):]...)
		old, err := s.readTombstone(ctx, key)
		tombstone{old.millis, t.heir}.storeAs(b, key, old)
		return true, err
	})
}

// ownerAt returns who owns what a user did at a time: the user, an heir, or "" for nobody.
func (s *state) ownerAt(ctx context.Context, user string, millis int64) (string, error) {
	if s.LastRemoval == 0 || millis >= s.LastRemoval { // So events that come on time cost no lookup.
		return user, nil
	}
	t, err := s.readTombstone(ctx, tombstoneKey(user))
	if t.millis != 0 && millis < t.millis {
		return t.heir, err
	}
	return user, err
}

// redirectLate gives a new record, which has a key, to its owner if its user has been removed since.
func (s *state) redirectLate(ctx context.Context, r *record, key string) error {
	owner, err := s.ownerAt(ctx, r.user, r.millis)
	if owner != r.user {
		r.giveTo(owner, key)
	}
	return err
}
