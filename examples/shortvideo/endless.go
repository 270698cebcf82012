package main

import (
	"go.uber.org/fx"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// endlessModule adds a feed for autoplay, which must never run out.
var endlessModule = fx.Module("endless", winnow.Provide(newEndlessFeed))

// newEndlessFeed walks the whole catalogue. The config gives it seen.repeat_oldest, so where it
// would say that it is exhausted, it goes on with the videos that were seen longest ago.
func newEndlessFeed() winnow.Option {
	return winnow.Feed("endless", func(env winnow.Env) []pipeline.Stage {
		return []pipeline.Stage{
			stages.Popular(env.Features, "events_all"),
			stages.DropSeen(env.History),
			stages.Top(),
			stages.MarkSent(env.History),
		}
	})
}
