package factory

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/expression"
)

type noArgs struct{}

type listArgs struct {
	List  string
	Limit *int
}

// builtInStages returns the kinds of stage that every registry starts with.
func builtInStages() []Kind {
	return []Kind{
		Stage("trending", newTrendingOrLadder),
		Stage("popular", newPopular),
		Stage("newest", newNewest),
		Stage("following", newFollowing),
		Stage("similar", newSimilar),
		Stage("given", func(Env, noArgs) (pipeline.Stage, error) { return stages.Given(), nil }),
		Stage("list", func(env Env, a listArgs) (pipeline.Stage, error) {
			return limited(stages.List(env.Features, a.List), a.Limit)
		}),
		Stage(searchStage, newSearch),
		Stage("drop_seen", func(env Env, _ noArgs) (pipeline.Stage, error) { return stages.DropSeen(env.History), nil }),
		Stage("intent", func(env Env, _ noArgs) (pipeline.Stage, error) { return stages.Intent(env.History), nil }),
		Stage("by_pool", func(Env, noArgs) (pipeline.Stage, error) { return stages.ByPool(), nil }),
		Stage("block", newBlock),
		Stage("known", func(env Env, _ noArgs) (pipeline.Stage, error) { return stages.Known(env.Features), nil }),
		Stage("fetch", newFetch),
		Stage("trend", newTrend),
		Stage("where", newWhere),
		setFilterStage("in_set", stages.InSet),
		setFilterStage("not_in_set", stages.NotInSet),
		Stage("weighted_sum", newWeightedSum),
		Stage("trees", newTrees),
		Stage("score", func(env Env, a formulaArgs) (pipeline.Stage, error) {
			return buildFormula(env, a, expression.Scorer)
		}),
		Stage("filter", func(env Env, a formulaArgs) (pipeline.Stage, error) {
			return buildFormula(env, a, expression.Filter)
		}),
		Stage("compute", newCompute),
		Stage("decay", newDecay),
		Stage("user_vector", func(env Env, a struct{ Feature, Into string }) (pipeline.Stage, error) {
			return stages.UserVector(env.Features, cmp.Or(a.Feature, defaultVector), queryKey(a.Into)), nil
		}),
		Stage("pool", newPool),
		similarityStage("dot", stages.Dot),
		similarityStage("cosine", stages.Cosine),
		Stage("nearest", newNearest),
		Stage("kserve", newKServe),
		Stage("new_items", newNewItems),
		Stage("drop_related", newDropRelated),
		Stage("cap", newCap),
		Stage("max_per", newMaxPer),
		Stage("arrange", newArrange),
		Stage("keep", func(_ Env, a struct{ Limit int }) (pipeline.Stage, error) {
			return stages.Keep(experiment.Int("keep.limit", a.Limit)), nil
		}),
		Stage("top", func(Env, noArgs) (pipeline.Stage, error) { return stages.Top(), nil }),
		Stage("mark_sent", func(env Env, _ noArgs) (pipeline.Stage, error) { return stages.MarkSent(env.History), nil }),
	}
}

// limited gives a source the limit that the config wrote, if it wrote one.
func limited(source stages.Source, limit *int) (pipeline.Stage, error) {
	if limit != nil {
		source = source.Limit(*limit)
	}
	return source, nil
}

type similarArgs struct {
	To    string
	Users string
	Limit *int
}

func newSimilar(env Env, a similarArgs) (pipeline.Stage, error) {
	switch a.To {
	case "", "history":
		if a.Users != "" {
			return limited(stages.SimilarByUsers(env.Features, a.Users), a.Limit)
		}
		return limited(stages.Similar(env.Features), a.Limit)
	case "seeds":
		if a.Users != "" {
			return nil, errors.New("users goes only with to: history")
		}
		return limited(stages.SimilarToSeeds(env.Features), a.Limit)
	}
	return nil, fmt.Errorf("to is %q, and must be history (the user's latest items) or seeds (those in the request)", a.To)
}

func newFetch(env Env, a struct{ Features []string }) (pipeline.Stage, error) {
	if len(a.Features) == 0 {
		return nil, errors.New("fetch needs features")
	}
	var columns, awaited []pipeline.Key
	for _, name := range a.Features {
		switch column, err := stages.FeatureColumn(env.Features, name); {
		case err == nil:
			columns = append(columns, column)
		case errors.Is(err, featureclient.ErrNoAttributes) && slices.Contains(env.fields, name):
			env.await(name, err)
			awaited = append(awaited, pipeline.Label(name))
		default:
			return nil, err
		}
	}
	if len(awaited) > 0 {
		return awaitingFetch{stages.Fetch(env.Features, columns...), env.Features, awaited}, nil
	}
	return stages.Fetch(env.Features, columns...), nil
}
