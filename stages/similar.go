package stages

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// Similar offers the items that other users visited together with this user's
// latest ones, of which it takes similar.seeds. Each seed gives its closest
// neighbour 1 and the others their share of that, so that a popular seed does
// not drown the rest; the source score is the mean over the seeds.
func Similar(features Lists) Source {
	seeds := experiment.Int("similar.seeds", 10).Between(1, 50).About("recent items whose neighbours are offered")
	s := newSource("similar", features, func(ctx context.Context, req *pipeline.Request) (iter.Seq[featureclient.Entry], error) {
		recent, err := features.Lists(ctx, featureclient.RecentList(req.User))
		if err != nil {
			return nil, err
		}
		names := make([]string, min(len(recent[0]), seeds.Get(req)))
		for i := range names {
			names[i] = featureclient.SimilarList(recent[0][i].ID)
		}
		neighbours, err := features.Lists(ctx, names...)
		return slices.Values(blend(neighbours)), err
	})
	s.spec.Params = params(seeds)
	return s
}

// SimilarToSeeds is [Similar] for the items in [pipeline.Request.Seeds], as in "more like
// this". It never offers a seed itself, and offers nothing if the request has no seeds.
func SimilarToSeeds(features Lists) Source {
	return newSource("similar", features, func(ctx context.Context, req *pipeline.Request) (iter.Seq[featureclient.Entry], error) {
		seeds := make([]pipeline.ID, 0, len(req.Seeds))
		names := make([]string, 0, len(req.Seeds))
		for _, text := range req.Seeds {
			if id := pipeline.IDOf(text); !slices.Contains(seeds, id) {
				seeds, names = append(seeds, id), append(names, featureclient.SimilarList(id))
			}
		}
		neighbours, err := features.Lists(ctx, names...)
		if err != nil {
			return nil, err
		}
		isSeed := func(e featureclient.Entry) bool { return slices.Contains(seeds, e.ID) }
		return slices.Values(slices.DeleteFunc(blend(neighbours), isSeed)), nil
	})
}

// blend merges the neighbours of several seeds into one list, best first.
func blend(lists [][]featureclient.Entry) []featureclient.Entry {
	total := 0
	for _, list := range lists {
		total += len(list)
	}
	var index idset.Index[pipeline.ID]
	index.Reset(total)
	blended := make([]featureclient.Entry, 0, total)
	for _, list := range lists {
		for _, e := range list {
			i, fresh := index.Number(e.ID)
			if fresh {
				blended = append(blended, featureclient.Entry{ID: e.ID})
			}
			blended[i].Score += e.Score / list[0].Score / float64(len(lists))
		}
	}
	slices.SortFunc(blended, func(a, b featureclient.Entry) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.ID, b.ID))
	})
	return blended
}
