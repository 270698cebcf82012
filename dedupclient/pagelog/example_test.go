package pagelog_test

import (
	"context"
	"fmt"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/dedupclient/pagelog"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/store/embedded"
)

func Example() {
	ctx := context.Background()
	store := must(embedded.Open("", embedded.InMemory()))
	defer store.Close()
	log := pagelog.New(dedupclient.New(store), pagelog.Config{})
	defer log.Close(ctx)

	feed := log.Wrap(must(pipeline.New("home", pipelinetest.Items("7", "8"))))
	page := must(feed.Run(ctx, pipeline.Request{User: "ann"}))

	for _, entry := range must(log.Find(ctx, pagelog.Query{RequestID: page.RequestID, Limit: 1})) {
		fmt.Println(entry.User, entry.Page.Feed, pipelinetest.IDs(entry.Page))
	}
	// Output: ann home [7 8]
}
