package factory

import (
	"errors"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

type trendingArgs struct {
	Counter            string
	Counters, Fallback []string `yaml:",nonzero"`
	By                 string
	From               []string
	Limit              *int
}

// newTrendingOrLadder builds the stage trending, from one counter or from a ladder of them.
func newTrendingOrLadder(env Env, a trendingArgs) (pipeline.Stage, error) {
	switch {
	case a.Counters == nil && a.Fallback != nil:
		return nil, errors.New("fallback needs counters, whose place it takes")
	case a.Counters == nil:
		return newTrending(env, counterArgs{Counter: a.Counter, By: a.By, From: a.From, Limit: a.Limit})
	case a.Counter != "" || a.By != "" || a.From != nil:
		return nil, errors.New("counters cannot go with counter, by or from")
	}
	return limited(stages.Ladder{Counters: a.Counters, Fallback: a.Fallback}.Trending(env.Features), a.Limit)
}

func newTrend(env Env, ladder stages.Ladder) (pipeline.Stage, error) {
	return ladder.Trend(env.Features), nil
}
