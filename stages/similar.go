package stages

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// Similar offers the items that other users visited together with this user's
// latest ones, of which it takes similar.seeds. Each seed gives its closest
// neighbour 1 and the others their share of that, so that a popular seed does
// not drown the rest; the source score is the mean over the seeds.
func Similar(features Lists) Source { return similarToHistory(features, nil) }

// similarToHistory is Similar. It lets adjust, if that is set, replace the seeds' lists.
func similarToHistory(features Lists, adjust func(context.Context, *pipeline.Request, [][]featureclient.Entry) error) Source {
	seeds := experiment.Int("similar.seeds", 10).Between(1, 50).About("recent items whose neighbours are offered")
	var blenders sync.Pool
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
		if err == nil && adjust != nil {
			err = adjust(ctx, req, neighbours)
		}
		if id, ok := req.Followed(); ok && err == nil {
			explainSimilar(req, id, recentTexts(ctx, req, features, recent[0][:len(names)]), neighbours)
		}
		return blend(&blenders, neighbours, nil), err
	})
	s.spec.Params = params(seeds)
	return s
}

// SimilarToSeeds is [Similar] for the items in [pipeline.Request.Seeds], as in "more like
// this". It never offers a seed itself, and offers nothing if the request has no seeds.
func SimilarToSeeds(features Lists) Source {
	var blenders sync.Pool
	s := newSource("similar", features, func(ctx context.Context, req *pipeline.Request) (iter.Seq[featureclient.Entry], error) {
		seeds := make([]pipeline.ID, 0, len(req.Seeds))
		names := make([]string, 0, len(req.Seeds))
		for _, text := range req.Seeds {
			if id := pipeline.IDOf(text); !slices.Contains(seeds, id) {
				seeds, names = append(seeds, id), append(names, featureclient.SimilarList(id))
			}
		}
		neighbours, err := features.Lists(ctx, names...)
		if id, ok := req.Followed(); ok && slices.Contains(seeds, id) {
			req.Note("The item is a seed, and no seed is offered.")
		} else if ok && err == nil {
			explainSimilar(req, id, firstOfEach(req.Seeds), neighbours)
		}
		return blend(&blenders, neighbours, seeds), err
	})
	s.spec.Needs = "seeds"
	return s
}

// A blender is the working memory of blend.
type blender struct {
	index  idset.Index[pipeline.ID]
	scores []float64 // by the number in index
	sorter idset.Sorter[pipeline.ID]
	order  []int
}

// blend merges the neighbours of several seeds into one list, best first. It borrows its
// memory from a pool of blenders while the list is walked.
func blend(pool *sync.Pool, lists [][]featureclient.Entry, leaveOut []pipeline.ID) iter.Seq[featureclient.Entry] {
	return func(yield func(featureclient.Entry) bool) {
		b, ok := pool.Get().(*blender)
		if !ok {
			b = &blender{}
		}
		defer pool.Put(b)
		b.add(lists)
		ids := b.index.IDs()
		b.order = slices.Grow(b.order[:0], len(ids))[:len(ids)]
		for _, i := range b.sorter.Order(b.order, b.scores, ids) {
			if !slices.Contains(leaveOut, ids[i]) && !yield(featureclient.Entry{ID: ids[i], Score: b.scores[i]}) {
				return
			}
		}
	}
}

// add gives each item in the lists its mean score.
func (b *blender) add(lists [][]featureclient.Entry) {
	total := 0
	for _, list := range lists {
		total += len(list)
	}
	b.index.Reset(total)
	b.scores = slices.Grow(b.scores[:0], total)[:total]
	clear(b.scores)
	for _, list := range lists {
		for _, e := range list {
			i, _ := b.index.Number(e.ID)
			b.scores[i] += closeness(e, list) / float64(len(lists))
		}
	}
	b.scores = b.scores[:len(b.index.IDs())]
}

// closeness is 1 for the closest of a seed's neighbours, which comes first in their list.
func closeness(e featureclient.Entry, list []featureclient.Entry) float64 {
	return e.Score / list[0].Score
}
