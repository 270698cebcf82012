package ledger

import (
	"bytes"
	"context"
	"slices"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// userPrefixes returns the beginnings of the keys that belong to a user, in the same order for
// every user. A deletion removes those keys, and a merge moves them to the other user.
func userPrefixes(user string) [][]byte {
	prefixes := [][]byte{keys.Text(nil, keys.UserIndex, user), keys.Text(nil, keys.Members, user)}
	for _, kind := range dedupclient.StoredKinds() {
		prefixes = append(prefixes, keys.UserHistory(nil, keys.History, kind, user), keys.UserHistory(nil, keys.Views, kind, user))
	}
	return prefixes
}

// removeKeys deletes the keys of [userPrefixes]. An heir, unless that is "", gets their values.
func (s *state) removeKeys(ctx context.Context, b *kv.Batch, user, heir string) error {
	heirs := userPrefixes(heir)
	for i, prefix := range userPrefixes(user) {
		err := s.db.Scan(ctx, prefix, nil, func(key, value []byte) (bool, error) {
			isPage := key[0] == keys.History && dedupclient.Kind(key[1]).HoldsPages()
			if b.Delete(key); heir == "" || isPage { // A stored page was served to its own user, not to the heir.
				return true, nil
			}
			moved := slices.Concat(heirs[i], key[len(prefix):])
			if key[0] == keys.UserIndex || key[0] == keys.Views { // These are runs, which add up.
				b.Append(moved, value)
				return true, nil
			}
			own, err := s.db.Get(ctx, moved)
			if own == nil {
				b.Set(moved, value)
			}
			return true, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// removeRecent deletes a user's recent list, and puts its items in the heir's.
func (s *state) removeRecent(ctx context.Context, b *kv.Batch, user, heir string) error {
	if b.Delete(keys.Text(nil, keys.Recent, user)); heir == "" {
		return nil
	}
	var lists [2][]visit
	owners := []string{heir, user}
	err := s.db.Lookup(ctx, len(owners),
		func(dst []byte, i int) []byte { return keys.Text(dst, keys.Recent, owners[i]) },
		func(i int, value []byte) (err error) {
			lists[i], err = decodeVisits(nil, value, 0, len(s.items.dates))
			return err
		})
	for _, v := range lists[1] {
		s.items.enter(&lists[0], v)
	}
	if len(lists[0]) > 0 {
		b.Set(keys.Text(nil, keys.Recent, heir), appendVisits(nil, 0, lists[0]))
	}
	return err
}

// removeAttributes deletes a user's attributes. The heir gets those that they lack.
func (s *state) removeAttributes(ctx context.Context, b *kv.Batch, user, heir string) error {
	id, heirID := pipeline.IDOf(user), pipeline.IDOf(heir)
	b.Delete(keys.Entity(nil, keys.Attributes, featureclient.User, id))
	if b.Delete(keys.Number(nil, keys.UserNames, uint64(id))); heir == "" {
		return nil
	}
	var rows [2][]byte
	err := s.ReadAttributes(ctx, featureclient.User, []pipeline.ID{id, heirID}, func(i int, row []byte) error {
		rows[i] = bytes.Clone(row)
		return nil
	})
	if err != nil || rows[0] == nil {
		return err
	}
	values, spellings := map[string]string{}, map[string]string{}
	for _, row := range rows { // The heir's come last, and so stand.
		if row == nil {
			continue
		}
		err := attr.Scan(row, func(name, text []byte) {
			key := attr.Key(string(name))
			delete(values, spellings[key])
			values[string(name)], spellings[key] = string(text), string(name)
		})
		if err != nil {
			return err
		}
	}
	if b.Set(keys.Entity(nil, keys.Attributes, featureclient.User, heirID), attr.Encode(values)); heirID.Hashed() {
		setText(b, keys.UserNames, heirID, heir)
	}
	return nil
}
