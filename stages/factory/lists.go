package factory

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

type newestArgs struct {
	By    string
	From  []string
	Limit *int
}

type counterArgs struct {
	Counter string
	By      string
	From    []string
	Limit   *int
}

var errFromWithoutBy = errors.New("from needs by, the item attribute whose values it chooses")

func newTrending(env Env, a counterArgs) (pipeline.Stage, error) {
	switch counter := cmp.Or(a.Counter, "events_1d"); {
	case a.By != "":
		return limited(stages.TrendingBy(env.Features, counter, stages.By{Attribute: a.By, From: a.From}), a.Limit)
	case a.From == nil:
		return limited(stages.Trending(env.Features, counter), a.Limit)
	}
	return nil, errFromWithoutBy
}

func newPopular(env Env, a counterArgs) (pipeline.Stage, error) {
	switch counter := cmp.Or(a.Counter, "events_all"); {
	case a.By != "":
		return limited(stages.PopularBy(env.Features, counter, stages.By{Attribute: a.By, From: a.From}), a.Limit)
	case a.From == nil:
		return limited(stages.Popular(env.Features, counter), a.Limit)
	}
	return nil, errFromWithoutBy
}

func newNewest(env Env, a newestArgs) (pipeline.Stage, error) {
	switch {
	case a.By != "":
		return limited(stages.NewestBy(env.Features, stages.By{Attribute: a.By, From: a.From}), a.Limit)
	case a.From == nil:
		return limited(stages.Newest(env.Features), a.Limit)
	}
	return nil, errFromWithoutBy
}

type followingArgs struct {
	Set, By string
	Limit   *int
}

func newFollowing(env Env, a followingArgs) (pipeline.Stage, error) {
	return limited(stages.Following(env.Features, cmp.Or(a.Set, "follows/{user}"), cmp.Or(a.By, "author")), a.Limit)
}

func setFilterStage(kind string, filter func(stages.Sets, string, pipeline.Key) pipeline.Filter) Kind {
	return Stage(kind, func(env Env, a struct{ Set, Column string }) (pipeline.Stage, error) {
		if a.Set == "" || a.Column == "" {
			return nil, fmt.Errorf("%s needs a set and a column", kind)
		}
		return filter(env.Features, a.Set, env.Column(a.Column)), nil
	})
}
