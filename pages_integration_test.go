//go:build integration

package winnow_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationOnePercentOf200000(t *testing.T) {
	cfg, _ := configFile(t, narrowFeeds)
	svc := startService(t, cfg)
	wantAllThenExhausted(t, svc, "popular", 100, stockLanguages(t, svc, 200_000))
}

// A shared store's top list has 65,536 items, and the feed must find the others too.
func TestIntegrationPopularReachesPastASharedTopList(t *testing.T) {
	section := fmt.Sprintf("scylla: {hosts: [%q], keyspace: %s, replication: 1}\n", storetest.CQL(t).Addr, storetest.Name(t))
	cfg, _ := configFile(t, section+"data: data\ntimeout: 5m\n")
	_, err := winnow.Migrate(t.Context(), cfg)
	noError(t, err)
	svc := startService(t, cfg, winnow.Feed("last", func(env winnow.Env) []pipeline.Stage {
		late := pipeline.FilterFunc(pipeline.Spec{Name: "late"}, func(_ context.Context, _ *pipeline.Request, b *pipeline.Batch, keep []bool) error {
			for row, id := range b.IDs() {
				keep[row] = id > 60_000 && id%100 == 0
			}
			return nil
		})
		return []pipeline.Stage{stages.Popular(env.Features, "events_all"), stages.DropSeen(env.History), late, stages.MarkSent(env.History)}
	}))

	var items []ingest.Item
	var want []string
	for id := 1; id <= 70_000; id++ {
		items = append(items, ingest.Item{ID: strconv.Itoa(id)})
		if id > 60_000 && id%100 == 0 {
			want = append(want, strconv.Itoa(id))
		}
	}
	for batch := range slices.Chunk(items, 10_000) {
		noError(t, svc.Events().PutItems(t.Context(), batch))
	}
	wantAllThenExhausted(t, svc, "last", 25, want)
}
