package ledger

import (
	"context"
	"fmt"

	"github.com/winnowfeed/winnow/featureclient"
	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
)

// findUserSets returns, by the names of their lists, nil for each set of the users, and the new
// value of each set of the heir's that gains their members.
func (s *state) findUserSets(ctx context.Context, users []string, heir string) (map[string][]byte, error) {
	edited := map[string][]byte{}
	for _, user := range users {
		prefix := keys.List(nil, lists.SetsOf(user))
		err := s.db.Scan(ctx, prefix, nil, func(key, _ []byte) (_ bool, err error) {
			name, kind := string(key[1:]), string(key[len(prefix):])
			if edited[name] = nil; heir != "" {
				into := lists.SetsOf(heir) + kind
				if edited[into], err = s.uniteSets(ctx, name, into); err != nil {
					return false, fmt.Errorf("merge the sets of the kind %q: %w", kind, err)
				}
			}
			return true, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return edited, nil
}

// uniteSets returns the stored form of a set that has the members of two.
func (s *state) uniteSets(ctx context.Context, names ...string) ([]byte, error) {
	members := map[pipeline.ID]bool{}
	for _, name := range names {
		entries, err := s.readSet(ctx, name)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			members[entry.ID] = true
		}
	}
	if len(members) > featureclient.MaxSetSize {
		return nil, fmt.Errorf("%w: together they have %d members, over the limit of %d", pipeline.ErrInvalid, len(members), featureclient.MaxSetSize)
	}
	return lists.List{Entries: editMembers(nil, members)}.Encode(), nil
}
