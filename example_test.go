package winnow_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// A whole service from a config file, which serves until Ctrl-C.
func Example() {
	cfg, err := winnow.LoadConfig("feed.yaml")
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	svc, err := winnow.Open(ctx, cfg)
	if err == nil {
		err = svc.Run(ctx)
	}
	if err != nil {
		log.Print(err)
	}
}

// Two feeds share one history, so the second does not repeat what the first has sent.
func ExampleFeed() {
	popular := func(env winnow.Env) []pipeline.Stage {
		return []pipeline.Stage{
			stages.Popular(env.Features, "events_all"),
			stages.DropSeen(env.History),
			stages.Top(),
			stages.MarkSent(env.History),
		}
	}
	ctx := context.Background()
	svc, err := winnow.Open(ctx, winnow.Config{InMemory: true}, winnow.Feed("home", popular), winnow.Feed("explore", popular))
	if err != nil {
		panic(err)
	}
	defer svc.Close()

	if _, err := svc.Events().Write(ctx, []ingest.Event{
		{User: "ann", Item: "cats", Action: "view"},
		{User: "bob", Item: "cats", Action: "view"},
		{User: "bob", Item: "dogs", Action: "view"},
	}); err != nil {
		panic(err)
	}
	for _, feed := range []string{"home", "explore"} {
		page, err := svc.Feeds().Run(ctx, pipeline.Request{Feed: feed, User: "eve", Limit: 1})
		if err != nil {
			panic(err)
		}
		fmt.Println(feed, page.Items[0].ID)
	}
	// Output:
	// home cats
	// explore dogs
}
