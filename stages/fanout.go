package stages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// FanOuts follows a list to the features of its items. A [featureclient.Client] is one.
type FanOuts interface {
	TypeOf(entity, feature string) (pipeline.Type, error)
	FanOut(ctx context.Context, entity string, key pipeline.ID, list string, limit int, at time.Time, into ...*pipeline.Data) ([]pipeline.ID, error)
}

// Pool sets into to the mean of the item feature vector over the user's feature
// list, such as the embeddings of the last items watched. It takes the list's first
// pool.items, and passes over those with no vector. With none, into stays unset.
func Pool(features FanOuts, list, vector string, into pipeline.Value[[]float32]) pipeline.Loader {
	items := pooledItems()
	spec := pipeline.Spec{Name: "pool", Writes: []pipeline.Key{into}, Params: params(items), Err: cmp.Or(
		wantType(features, featureclient.User, list, pipeline.TypeList),
		wantType(features, featureclient.Item, vector, pipeline.TypeVector),
	)}
	return pipeline.LoaderFunc(spec, func(ctx context.Context, req *pipeline.Request) error {
		vectors := pipeline.Data{Name: vector, Type: pipeline.TypeVector}
		if _, err := features.FanOut(ctx, featureclient.User, pipeline.IDOf(req.User), list, items.Get(req), req.Now, &vectors); err != nil {
			return err
		}
		if mean := meanVector(vectors.Vectors); mean != nil {
			into.Set(req, mean)
		}
		return nil
	})
}

// PoolRecent is [Pool] over the user's latest items, of which [featureclient.RecentList] keeps 50.
// It needs no job to write a vector or a list for each user, and follows each event at once.
func PoolRecent(features ListsAndFeatures, vector string, into pipeline.Value[[]float32]) pipeline.Loader {
	items := pooledItems()
	spec := pipeline.Spec{
		Name: "pool", Writes: keys(into), Params: params(items), Catalogue: catalogueOf(features),
		Err: wantType(features, featureclient.Item, vector, pipeline.TypeVector),
	}
	return pipeline.LoaderFunc(spec, func(ctx context.Context, req *pipeline.Request) error {
		recent, err := features.Lists(ctx, featureclient.RecentList(req.User))
		if err != nil {
			return err
		}
		ids := make([]pipeline.ID, min(len(recent[0]), items.Get(req)))
		for i := range ids {
			ids[i] = recent[0][i].ID
		}
		vectors := pipeline.Data{Name: vector, Type: pipeline.TypeVector}
		if err := features.Read(ctx, featureclient.Item, ids, req.Now, &vectors); errors.Is(err, featureclient.ErrPartial) {
			req.Degrade(err)
		} else if err != nil {
			return err
		}
		if mean := meanVector(vectors.Vectors); mean != nil {
			into.Set(req, mean)
		}
		return nil
	})
}

func pooledItems() experiment.Param[int] {
	return experiment.Int("pool.items", 50).Between(1, 10_000).About("items of the user's list whose vectors are pooled")
}

type typer interface {
	TypeOf(entity, feature string) (pipeline.Type, error)
}

func wantType(features typer, entity, name string, want pipeline.Type) error {
	typ, err := features.TypeOf(entity, name)
	if err == nil && typ != want {
		return fmt.Errorf("the %s feature %q is of type %s, not %s", entity, name, typ, want)
	}
	return err
}

// meanVector takes the vectors that are as long as the first. An attribute's may differ.
func meanVector(vectors [][]float32) (mean []float32) {
	var sum []float64
	n := 0.0
	for _, v := range vectors {
		if len(sum) == 0 {
			sum = make([]float64, len(v))
		}
		if len(v) > 0 && len(v) == len(sum) {
			n++
			for i, x := range v {
				sum[i] += float64(x)
			}
		}
	}
	for _, x := range sum {
		mean = append(mean, float32(x/n))
	}
	return mean
}
