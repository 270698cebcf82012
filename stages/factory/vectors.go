package factory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

const defaultVector = "embedding"

// queryKey names the vector that items are compared with. A loader such as user_vector sets it.
func queryKey(name string) pipeline.Value[[]float32] {
	return pipeline.NewValue[[]float32](cmp.Or(name, "taste"))
}

// similarityStage makes a kind that scores by similarity or, given into, fills that column.
func similarityStage(kind string, build func(pipeline.Value[[]float32], pipeline.Column[[]float32]) stages.Similarity) Kind {
	return Stage(kind, func(_ Env, a struct{ Query, Column, Into string }) (pipeline.Stage, error) {
		s := build(queryKey(a.Query), pipeline.Vector(cmp.Or(a.Column, defaultVector)))
		if a.Into != "" {
			return s.Into(pipeline.Float(a.Into)), nil
		}
		return s, nil
	})
}

func newPool(env Env, a struct{ List, Feature, Into string }) (pipeline.Stage, error) {
	feature, into := cmp.Or(a.Feature, defaultVector), queryKey(a.Into)
	if a.List == "" {
		return stages.PoolRecent(env.Features, feature, into), nil
	}
	return stages.Pool(env.Features, a.List, feature, into), nil
}

type nearestArgs struct {
	Name, Query, Feature, Metric string
	Counter, List                string
	Refresh                      time.Duration `yaml:",nonzero"`
	Limit                        *int
	By                           string
	From                         []string
	Exact                        bool
}

func newNearest(env Env, a nearestArgs) (pipeline.Stage, error) {
	a.Name, a.Feature, a.Refresh = cmp.Or(a.Name, "nearest"), cmp.Or(a.Feature, defaultVector), cmp.Or(a.Refresh, time.Minute)
	metric, known := map[string]stages.Metric{"": stages.ByCosine, "cosine": stages.ByCosine, "dot": stages.ByDot}[a.Metric]
	wantsAll := a.List == "" && a.Counter == ""
	typ, err := env.Features.TypeOf(featureclient.Item, a.Feature)
	switch {
	case err != nil:
		return nil, err
	case typ != pipeline.TypeVector:
		return nil, fmt.Errorf("the item feature %q is of type %s; declare it as a vector", a.Feature, typ)
	case !known:
		return nil, fmt.Errorf("the metric is %q, not cosine or dot", a.Metric)
	case a.Refresh < time.Second:
		return nil, errors.New("refresh must be at least 1s")
	case a.By == "" && a.From != nil:
		return nil, errors.New("from needs by, the items' attribute")
	case a.List != "" && a.Counter != "":
		return nil, errors.New("nearest takes a counter or a list, not both")
	case strings.ContainsAny(a.List, "{}"):
		return nil, errors.New("one index serves every user, so its list cannot have {user} or other braces")
	case a.List == "":
		a.Counter = cmp.Or(a.Counter, "events_all")
		if err := env.Features.CheckTop(a.Counter); err != nil {
			return nil, err
		}
	}
	index := stages.NewIndexBy(metric, a.By)
	source := stages.Nearest(index, queryKey(a.Query)).As(a.Name)
	if a.By != "" {
		source = source.By(env.Features, stages.By{Attribute: a.By, From: a.From})
	}
	if err := source.Spec().Err; err != nil {
		return nil, err // before the first load, which may be long
	}
	env.Every("load the index of "+a.Name, a.Refresh, func(ctx context.Context, now time.Time) error {
		ids, all, err := a.itemsToIndex(ctx, env.Features, now)
		if err != nil {
			return err
		}
		if wantsAll && !all {
			env.Logger.Warn("the index has only the most popular items, because the store's writer keeps no list of the others",
				"stage", a.Name, "items", len(ids))
		}
		return index.Refresh(ctx, env.Features, a.Feature, ids, now)
	})
	if a.Limit != nil {
		source = source.Limit(*a.Limit)
	}
	if a.Exact {
		source = source.Exact()
	}
	return source, nil
}

// itemsToIndex returns the items in the stage's list or ranking. It reports whether those are
// all the items that there are.
func (a nearestArgs) itemsToIndex(ctx context.Context, features *featureclient.Client, now time.Time) (ids []pipeline.ID, all bool, _ error) {
	add := func(e featureclient.Entry) bool {
		ids = append(ids, e.ID)
		return true
	}
	if a.List != "" {
		lists, err := features.Lists(ctx, a.List)
		if err != nil {
			return nil, false, err
		}
		slices.Values(lists[0])(add)
		return ids, false, nil
	}
	top, err := features.Top(ctx, a.Counter, now)
	if err != nil {
		return nil, false, err
	}
	top(add)
	reach, err := features.AfterTop(ctx, a.Counter, len(ids), add)
	return ids, reach == featureclient.ReachedCatalogue, err
}
