package main

import (
	"go.uber.org/fx"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// safetyModule adds a feed for young users. Like every feed, it leaves out the videos that are
// deleted, not yet published or expired, with no stage for that.
var safetyModule = fx.Module("safety", winnow.Supply(winnow.Feed("teens", teens)))

// audience is set to "adults" by the app's moderators. Most videos have none.
var audience = pipeline.Label("audience")

// teens shows only videos that were uploaded through the app and are not for adults. If a video's
// audience cannot be read it is dropped, and no experiment can turn either rule off.
func teens(env winnow.Env) []pipeline.Stage {
	return []pipeline.Stage{
		stages.Newest(env.Features),
		stages.Popular(env.Features, "events_all"),
		stages.DropSeen(env.History),
		pipeline.Mandatory(stages.Known(env.Features)),
		stages.Fetch(env.Features, audience),
		pipeline.Mandatory(stages.Where(audience, func(who string) bool { return who != "adults" })),
		stages.Top(),
		stages.MarkSent(env.History),
	}
}
