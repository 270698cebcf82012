// Cluster is a feed service on ScyllaDB and Kafka, with experiments, metrics and the admin page.
package main

import (
	"context"
	"log"

	"go.uber.org/fx"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

func main() {
	cfg, err := winnow.LoadConfig("feed.yaml")
	if err == nil {
		_, err = winnow.Migrate(context.Background(), cfg)
	}
	if err != nil {
		log.Fatal(err)
	}
	fx.New(fx.Supply(cfg), winnow.Module, winnow.Supply(winnow.Feed("home", home))).Run()
}

func home(env winnow.Env) []pipeline.Stage {
	hour, day := pipeline.Float("events_1h"), pipeline.Float("events_1d")
	rising := pipeline.ScorerFunc(pipeline.Spec{Name: "rising", Reads: []pipeline.Key{hour, day}},
		func(_ context.Context, _ *pipeline.Request, b *pipeline.Batch, scores []float64) error {
			for row, recent := range hour.In(b) {
				scores[row] = recent / (day.In(b)[row] + 10) // the 10 holds back items with few events
			}
			return nil
		})
	return []pipeline.Stage{
		stages.Trending(env.Features, "events_1d"), stages.DropSeen(env.History),
		stages.Fetch(env.Features, hour, day), rising, stages.Top(), stages.MarkSent(env.History),
	}
}
