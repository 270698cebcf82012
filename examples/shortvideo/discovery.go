package main

import (
	"time"

	"go.uber.org/fx"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// discoveryModule adds the feeds that show videos from anyone.
var discoveryModule = fx.Module("discovery", winnow.Provide(newHomeFeed, newRelatedFeed))

// These columns are declared under "features" in the config.
var (
	title   = pipeline.Label("title")
	creator = pipeline.Label("creator")
	views   = pipeline.Float("views_7d")
	likes   = pipeline.Float("likes_7d")
)

// newHomeFeed mixes videos like the user's latest with what is trending and what is new.
func newHomeFeed(quality qualityScorer) winnow.Option {
	return winnow.Feed("home", func(env winnow.Env) []pipeline.Stage {
		return []pipeline.Stage{
			pipeline.Optional(stages.Similar(env.Features), 200*time.Millisecond),
			stages.Trending(env.Features, "events_1d"),
			stages.Popular(env.Features, "events_all"),
			stages.Newest(env.Features).Limit(20),
			stages.DropSeen(env.History),
			stages.Fetch(env.Features, title, creator, views, likes),
			quality,
			stages.Arrange(stages.Space(creator, 3), stages.Quota("similar", 0.5, 1), stages.Quota("newest", 0.1, 1)),
			stages.MarkSent(env.History),
		}
	})
}

// newRelatedFeed answers "more like this" for the videos that a request gives as its seeds.
func newRelatedFeed() winnow.Option {
	return winnow.Feed("related", func(env winnow.Env) []pipeline.Stage {
		return []pipeline.Stage{
			stages.SimilarToSeeds(env.Features),
			stages.DropSeen(env.History),
			stages.Fetch(env.Features, title, creator),
			stages.WeightedSum(stages.Weight(pipeline.SourceScore("similar"), 1)),
			stages.Top(),
			stages.MarkSent(env.History),
		}
	})
}
