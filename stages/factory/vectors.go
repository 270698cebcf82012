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

type nearestArgs struct {
	Name, Query, Feature, Metric string
	Counter, List                string
	Refresh                      time.Duration `yaml:",nonzero"`
	Limit                        *int
}

func newNearest(env Env, a nearestArgs) (pipeline.Stage, error) {
	a.Name, a.Feature, a.Refresh = cmp.Or(a.Name, "nearest"), cmp.Or(a.Feature, defaultVector), cmp.Or(a.Refresh, time.Minute)
	metric, known := map[string]stages.Metric{"": stages.ByCosine, "cosine": stages.ByCosine, "dot": stages.ByDot}[a.Metric]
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
	index := stages.NewIndex(metric)
	env.Every("load the index of "+a.Name, a.Refresh, func(ctx context.Context, now time.Time) error {
		return a.load(ctx, env, index, now)
	})
	source := stages.Nearest(index, queryKey(a.Query)).As(a.Name)
	if a.Limit != nil {
		source = source.Limit(*a.Limit)
	}
	return source, nil
}

// load fills the index with the vectors of the items in the stage's list or ranking.
func (a nearestArgs) load(ctx context.Context, env Env, index *stages.Index, now time.Time) error {
	var entries []featureclient.Entry
	if a.List != "" {
		lists, err := env.Features.Lists(ctx, a.List)
		if err != nil {
			return err
		}
		entries = lists[0]
	} else {
		top, err := env.Features.Top(ctx, a.Counter, now)
		if err != nil {
			return err
		}
		entries = slices.Collect(top)
	}
	ids := make([]pipeline.ID, len(entries))
	for i, e := range entries {
		ids[i] = e.ID
	}
	return index.Load(ctx, env.Features, a.Feature, ids, now)
}
