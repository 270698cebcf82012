package stages

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// ListsAndFeatures reads both lists and features. A [featureclient.Client] is one.
type ListsAndFeatures interface {
	Lists
	Features
}

// NewItems spreads new items over users until each has had its share of views, as an item's
// counter measures them. Each request gets its own random draw, which favours the items that
// lack the most. The source score is the number of views that an item lacks. Give the source
// a place on the page with [Slots], [Pin] or [Quota].
//
//	new_items.views    share  the count at which an item stops being new
//	new_items.max_age  7d     the age at which it stops in any case
//	new_items.limit    3      how many are offered
//
// The limit is low because a scorer would pick the same favourite from every large draw. Items
// come from the list of [Newest], and so are among the latest 2,048. The draws follow from the
// user and the request's time, so a replay makes the same ones.
func NewItems(features ListsAndFeatures, counter string, share int) pipeline.Source {
	s := &newItems{
		features: features, counter: counter,
		share:  experiment.Int("new_items.views", share).Between(1, math.MaxInt32).About("views at which an item stops being new"),
		maxAge: experiment.Duration("new_items.max_age", 7*duration.Day).Between(0, 3650*duration.Day).About("age at which an item stops being new"),
		limit:  experiment.Int("new_items.limit", 3).Between(0, pipeline.MaxCandidates).About("candidates that the source offers; 0 turns it off"),
	}
	s.spec = pipeline.Spec{Name: "new_items", Params: params(s.share, s.maxAge, s.limit), Err: Fetch(features, pipeline.Float(counter)).Spec().Err}
	s.spec.Catalogue, _ = features.(pipeline.Catalogue)
	return s
}

type newItems struct {
	spec         pipeline.Spec
	features     ListsAndFeatures
	counter      string
	share, limit experiment.Param[int]
	maxAge       experiment.Param[time.Duration]
}

// drawSize is how many items have their counter read at a time. One draw is usually enough.
const drawSize = 128

func (s *newItems) Spec() pipeline.Spec { return s.spec }

func (s *newItems) Retrieve(ctx context.Context, req *pipeline.Request, out *pipeline.Candidates) error {
	if s.limit.Get(req) == 0 {
		switchOff(req, out, s.limit)
		return nil
	}
	want := out.Widen(s.limit.Get(req))
	ids, err := s.recent(ctx, req)
	if err != nil {
		return err
	}
	out.NameWith(s.features)
	rng := rand.New(rand.NewPCG(xxhash.Sum64String(req.User), uint64(req.Now.UnixNano())))
	rng.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	for draw := range slices.Chunk(ids, drawSize) {
		lacking, err := s.lackingViews(ctx, req, draw, rng)
		if err != nil {
			return err
		}
		for _, item := range lacking {
			if out.Len() == want {
				out.HoldBack()
				return nil
			}
			out.Add(item.id, item.lacks)
		}
	}
	return nil
}

// recent returns the items that are young enough to be new.
func (s *newItems) recent(ctx context.Context, req *pipeline.Request) ([]pipeline.ID, error) {
	newest, err := readList(ctx, s.features, featureclient.NewestList, req)
	if err != nil {
		return nil, err
	}
	oldest := float64(req.Now.Add(-s.maxAge.Get(req)).Unix())
	ids := make([]pipeline.ID, sort.Search(len(newest), func(i int) bool { return newest[i].Score < oldest }))
	for i := range ids {
		ids[i] = newest[i].ID
	}
	return ids, nil
}

type newItem struct {
	id    pipeline.ID
	lacks float64
	wait  float64 // its place in the draw; the lowest is first
}

// lackingViews returns those of ids that are short of their share, in a random order in which
// an item's chance of coming first is in proportion to what it lacks.
func (s *newItems) lackingViews(ctx context.Context, req *pipeline.Request, ids []pipeline.ID, rng *rand.Rand) ([]newItem, error) {
	views := &pipeline.Data{Name: s.counter, Type: pipeline.TypeFloat}
	if err := s.features.Read(ctx, featureclient.Item, ids, req.Now, views); err != nil {
		return nil, err
	}
	items, share := make([]newItem, 0, len(ids)), float64(s.share.Get(req))
	for i, id := range ids {
		lacks := share
		if !math.IsNaN(views.Floats[i]) {
			lacks -= views.Floats[i]
		}
		if lacks > 0 {
			items = append(items, newItem{id, lacks, rng.ExpFloat64() / lacks})
		}
	}
	slices.SortFunc(items, func(a, b newItem) int { return cmp.Compare(a.wait, b.wait) })
	return items, nil
}
