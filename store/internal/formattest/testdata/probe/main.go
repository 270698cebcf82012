// Probe writes generated data to a store, or prints all that can be read from it. It builds
// with the release of format 1 and with today's code, so that their answers can be compared.
//
//	probe write|open|build|read DIR [CQL-ADDRESS KEYSPACE]
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/scylla"
)

const (
	day = 24 * time.Hour
	// There are enough events for the conversion to take several steps.
	events, items, users = 70_000, 300, 200
)

// now is far ahead, because servers expire rows by their own clocks.
var now = time.Date(2090, 3, 4, 12, 0, 30, 0, time.UTC)

var schema = featureclient.Schema{
	Counters: []featureclient.Counter{
		{Name: "today", Window: day, Ranked: true},
		{Name: "ever", Ranked: true},
		{Name: "stars", Aggregate: featureclient.Sum, Actions: []string{"rate"}},
		{Name: "best", Aggregate: featureclient.Max, Window: 2 * day},
		{Name: "active", Entity: featureclient.User, Window: day},
		{Name: "by_author", Entity: "author"},
	},
	Attributes: []featureclient.Attribute{{Name: "author", Type: pipeline.TypeLabel}},
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// name makes half of the ids numbers, and half of them text.
func name(n int) string {
	if n%2 == 0 {
		return strconv.Itoa(n)
	}
	return "id-" + strconv.Itoa(n)
}

func main() {
	ctx, command := context.Background(), os.Args[1]
	local := must(embedded.Open(os.Args[2]))
	var shared *scylla.Store
	features := must(featureclient.New(local, schema))
	if len(os.Args) > 3 {
		config := scylla.Config{Hosts: []string{os.Args[3]}, Keyspace: os.Args[4], Replication: 1, Timeout: time.Minute}
		if command == "write" || command == "open" {
			must(scylla.Migrate(ctx, config))
		}
		shared = must(scylla.Open(ctx, config))
		features = must(featureclient.New(shared, schema))
	}
	newWriter := func() *ingest.Writer {
		var store ingest.Store = local
		if shared != nil {
			store = must(ingest.Mirror(ctx, local, shared, "probe"))
		}
		log.Print("starting the writer")
		return must(ingest.NewWriter(ctx, store, features, ingest.WithClock(func() time.Time { return now }),
			ingest.WithSignals([]string{"like"}, []string{"skip"})))
	}
	switch command {
	case "write":
		write(ctx, newWriter(), local)
	case "build":
		newWriter()
	case "read":
		readFeatures(ctx, features)
		readHistory(ctx, local)
	}
	check(local.Close())
}

// write stores the same data each time, and prints how many of the events were new.
func write(ctx context.Context, w *ingest.Writer, history dedupclient.Store) {
	random := rand.New(rand.NewPCG(1, 2))
	var catalogue []ingest.Item
	for i := range items - 20 {
		catalogue = append(catalogue, ingest.Item{ID: name(i), Attributes: map[string]string{"author": name(i % 17)}})
		if i%3 == 0 {
			catalogue[i].Published = now.Add(-time.Duration(i) * time.Hour)
		}
	}
	check(w.PutItems(ctx, catalogue))
	check(w.PutUsers(ctx, []ingest.User{{ID: name(1), Attributes: map[string]string{"country": "de"}}}))
	all := make([]ingest.Event, events)
	for i := range all {
		all[i] = ingest.Event{
			User: name(random.IntN(users)), Item: name(random.IntN(1 + random.IntN(items))),
			Action: []string{"view", "view", "rate", "like", "skip"}[random.IntN(5)],
			Time:   now.Add(-time.Duration(events-i) * 4 * time.Second),
		}
		if all[i].Action == "rate" {
			all[i].Value, all[i].HasValue = float64(random.IntN(1000))/8, true
		}
		if i%2 == 0 {
			all[i].ID = "e" + strconv.Itoa(i)
		}
	}
	fmt.Println(must(w.Write(ctx, all)).Accepted)
	check(w.Erase(ctx, name(3)))
	check(dedupclient.New(history).MarkSent(ctx, name(1), now, idsUpTo(20)))
}

func idsUpTo(n int) (ids []pipeline.ID) {
	for i := range n {
		ids = append(ids, pipeline.IDOf(name(i)))
	}
	return ids
}

func readFeatures(ctx context.Context, c *featureclient.Client) {
	ids := idsUpTo(items)
	fmt.Println("names", must(c.Names(ctx, ids)))
	for _, f := range [][2]string{
		{"item", "today"}, {"item", "ever"}, {"item", "stars"}, {"item", "best"}, {"item", "author"}, {"item", "published"},
		{"user", "active"}, {"user", "country"}, {"author", "by_author"},
	} {
		for _, at := range []time.Time{now, now.Add(7 * time.Hour)} {
			d := &pipeline.Data{Name: f[1]}
			check(c.Read(ctx, f[0], ids, at, d))
			fmt.Println(f, at, d.Floats, d.Ints, d.Labels)
		}
	}
	for _, counter := range []string{"today", "ever"} {
		fmt.Println("top", counter, slices.Collect(must(c.Top(ctx, counter, now))))
	}
	lists := []string{featureclient.NewestList}
	for i, id := range ids {
		lists = append(lists, featureclient.SimilarList(id), featureclient.RecentList(name(i)))
	}
	for i, list := range must(c.Lists(ctx, lists...)) {
		fmt.Println(lists[i], list)
	}
}

func readHistory(ctx context.Context, store dedupclient.Store) {
	window, ids := dedupclient.Window{MaxItems: 1000, MaxAge: 2 * day}, idsUpTo(items)
	for user := range users {
		seen := must(dedupclient.New(store).Read(ctx, dedupclient.Query{
			User: name(user), Now: now, Sent: window, Viewed: window, Intrigued: window, Ignored: window,
		}))
		for _, kind := range dedupclient.Kinds() {
			fmt.Println(name(user), kind, slices.DeleteFunc(slices.Clone(ids), func(id pipeline.ID) bool { return !seen.Has(kind, id) }))
		}
	}
}
