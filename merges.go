package winnow

import (
	"context"
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline"
)

// A merge leaves a visitor's exposures under the visitor's id, in the folders of any number of
// replicas. So that each can find them when the user is deleted, the feature store has a list of
// those who were merged into each user. It holds only hashes, and outlives the user, since a
// replica may be sent the deletion at any later time.

// merges has the time of each merge, in Unix milliseconds, by the [ranking.UserHash] of the merged user.
type merges map[pipeline.ID]int64

func mergesList(into string) string { return ranking.MergedName(ranking.UserHash(into)) }

// mergedInto returns those who were merged into any of the users. It passes the cache by.
func (s *Stores) mergedInto(ctx context.Context, users ...string) (merges, error) {
	names := make([]string, len(users))
	for i, user := range users {
		names[i] = mergesList(user)
	}
	blobs, err := s.featureStore.ReadLists(ctx, names)
	if err != nil {
		return nil, fmt.Errorf("read who was merged into a user: %w", err)
	}
	merged := merges{}
	for i, blob := range blobs {
		list, err := ranking.Decode(names[i], blob)
		if err != nil {
			return nil, err
		}
		for _, entry := range list.Entries {
			merged[entry.ID] = max(merged[entry.ID], int64(entry.Score))
		}
	}
	return merged, nil
}

// recordMerge lists a user, and those who were merged into them, under the user whom they become.
// It is safe to repeat.
func (s *Stores) recordMerge(ctx context.Context, merge ingest.Removal) error {
	if s.cfg.sharesFeatures() && !s.cfg.featuresOnScylla() {
		return nil // The process that has the features does this, when the merge reaches it.
	}
	s.merging.Lock()
	defer s.merging.Unlock()
	from := merge.Users[0]
	merged, err := s.mergedInto(ctx, from, merge.Into)
	if err != nil {
		return err
	}
	hash := ranking.UserHash(from)
	merged[hash] = max(merged[hash], merge.Time.UnixMilli())
	var list ranking.List
	for id, millis := range merged {
		list.Entries = append(list.Entries, ranking.Entry{ID: id, Score: float64(millis)})
	}
	slices.SortFunc(list.Entries, ranking.Compare)
	// A shared store may take only part of a write, so the old list goes once the new one is there.
	if err := s.writeList(ctx, mergesList(merge.Into), list.Encode()); err != nil {
		return err
	}
	return s.writeList(ctx, mergesList(from), nil)
}

func (s *Stores) writeList(ctx context.Context, name string, blob []byte) error {
	return s.featureStore.WriteFeatures(ctx, featureclient.Update{Lists: map[string][]byte{name: blob}})
}
