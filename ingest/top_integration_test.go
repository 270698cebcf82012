//go:build integration

package ingest_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

// No write follows the expiry, so only the ledger's own sending each minute can mend the list.
func TestIntegrationCrowdedOutItemsReturnOnCQL(t *testing.T) {
	const fading, recent = 8000, 500
	ctx := t.Context()
	cfg := scylla.Config{Hosts: []string{storetest.CQL(t).Addr}, Keyspace: storetest.Name(t), Replication: 1}
	must(scylla.Migrate(ctx, cfg))
	cluster := must(scylla.Open(ctx, cfg))
	defer cluster.Close()
	local := must(embedded.Open(t.TempDir()))
	defer local.Close()

	schema := featureclient.Schema{Counters: []featureclient.Counter{{Name: "day", Window: day, Ranked: true}}}
	var now atomic.Pointer[time.Time]
	start := time.Now()
	now.Store(&start)
	mirror := must(ingest.Mirror(ctx, local, cluster, "test"))
	writer := must(ingest.NewWriter(ctx, mirror, must(featureclient.New(cluster, schema)), ingest.WithSimilarActions("none"),
		ingest.WithClock(func() time.Time { return *now.Load() })))
	var events []ingest.Event
	for item := range fading + recent {
		count, at := 4, start.Add(-day+5*time.Minute)
		if item >= fading {
			count, at = 3, start
		}
		for n := range count {
			events = append(events, view(fmt.Sprint("u", n), strconv.Itoa(item), at))
		}
	}
	must(writer.Write(ctx, events))

	replica := must(featureclient.New(cluster, schema, featureclient.WithStaleness(time.Second)))
	top := func() []featureclient.Entry { return slices.Collect(must(replica.Top(ctx, "day", *now.Load()))) }
	if before := top(); len(before) != 4096 || before[4095].Score != 4 {
		t.Fatalf("the list has %d items, and should be full of those with 4 events", len(before))
	}

	now.Store(new(start.Add(10 * time.Minute)))
	after := top()
	// The shards arrive one by one, and the replica caches each.
	for deadline := time.Now().Add(3 * time.Minute); len(after) < recent && time.Now().Before(deadline); after = top() {
		time.Sleep(time.Second)
	}
	if len(after) != recent || slices.ContainsFunc(after, func(e featureclient.Entry) bool { return e.ID < fading || e.Score != 3 }) {
		t.Errorf("the list has %d items, and should have just the %d with 3 recent events", len(after), recent)
	}
}
