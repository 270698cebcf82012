package stages

import (
	"context"
	"math"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
)

// CountedLists reads lists and counters. A [featureclient.Client] is one.
type CountedLists interface {
	Lists
	Features
}

// SimilarByUsers is [Similar], but does not take one user's word that two items go together.
// The counter gives the number of users that an item has had. A neighbour's co-visits count
// only up to that number, since the rest must be repeats, and one is taken off. While the
// counter is being built, the co-visits count as they are.
func SimilarByUsers(features CountedLists, counter string) Source {
	s := similarToHistory(features, func(ctx context.Context, req *pipeline.Request, lists [][]featureclient.Entry) error {
		return discountOneUser(ctx, features, req, counter, lists)
	})
	s.spec.Err = Fetch(features, pipeline.Float(counter)).Spec().Err
	return s
}

// discountOneUser replaces each list with a discounted copy. A copy begins with its best
// entry, and is otherwise in no order.
func discountOneUser(ctx context.Context, features Features, req *pipeline.Request, counter string, lists [][]featureclient.Entry) error {
	total := 0
	for _, list := range lists {
		total += len(list)
	}
	var neighbours idset.Index[pipeline.ID]
	neighbours.Reset(total)
	for _, list := range lists {
		for _, e := range list {
			if e.Score > 1 {
				neighbours.Number(e.ID)
			}
		}
	}
	users := floatsOf(counter)
	if err := readItems(ctx, features, req, neighbours.IDs(), users); err != nil {
		return err
	}
	kept := make([]featureclient.Entry, 0, total)
	for i, list := range lists {
		start := len(kept)
		for _, e := range list {
			if n, ok := neighbours.Find(e.ID); ok && !math.IsNaN(users.Floats[n]) {
				e.Score = min(e.Score, users.Floats[n])
			}
			if e.Score--; e.Score <= 0 {
				continue
			}
			if kept = append(kept, e); e.Score > kept[start].Score {
				kept[start], kept[len(kept)-1] = e, kept[start]
			}
		}
		lists[i] = kept[start:]
	}
	return nil
}
