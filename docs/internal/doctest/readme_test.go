package doctest

import (
	"context"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// The README quotes these two functions. They are here to be compiled; running them would
// take the default ports.
var _ = serveHome

func home(env winnow.Env) []pipeline.Stage {
	today, similarity := pipeline.Float("events_1d"), pipeline.SourceScore("similar")
	return []pipeline.Stage{
		pipeline.Optional(stages.Similar(env.Features), 50*time.Millisecond),
		stages.Trending(env.Features, "events_1d"),
		stages.DropSeen(env.History),
		stages.Fetch(env.Features, today),
		stages.WeightedSum(stages.Weight(today, 1).Log(), stages.Weight(similarity, 3).Or(0)),
		stages.Top(),
		stages.MarkSent(env.History),
	}
}

func serveHome(ctx context.Context) error {
	svc, err := winnow.Open(ctx, winnow.Config{Data: "data"}, winnow.Feed("home", home))
	if err != nil {
		return err
	}
	return svc.Run(ctx)
}
