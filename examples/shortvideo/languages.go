package main

import (
	"go.uber.org/fx"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// languagesModule adds the feed of one language.
var languagesModule = fx.Module("languages", winnow.Supply(winnow.Feed("language", inOneLanguage)))

// inOneLanguage shows the videos in the language that the request names. It reads that language's
// own lists, so it is as quick for a rare language as for a common one.
func inOneLanguage(env winnow.Env) []pipeline.Stage {
	by := stages.By{Attribute: "language", From: []string{"request.language"}}
	return []pipeline.Stage{
		stages.TrendingBy(env.Features, "events_1d", by),
		stages.PopularBy(env.Features, "events_all", by),
		stages.DropSeen(env.History),
		stages.Fetch(env.Features, pipeline.Label("language"), views),
		stages.WeightedSum(stages.Weight(views, 1)),
		stages.Top(),
		stages.MarkSent(env.History),
	}
}
