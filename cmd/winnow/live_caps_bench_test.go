//go:build integration && linux

package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// BenchmarkCaps compares BenchmarkLive's feed with the same feed under two caps, with related
// items dropped and a request id on every call. A tenth of the items are reposts. Each case has
// users who have viewed a given number of items, and are then sent about 20 pages each.
func BenchmarkCaps(b *testing.B) {
	defer keepConnections()()
	w := flaggedWorkload(b, 1)
	args := w.serveArgs(b, winnow)
	settings, plain, _ := strings.Cut(loadFeed, "pipeline:\n")
	limited := strings.Replace(plain, "  - top\n", `  - {stage: drop_related, by: original}
  - {stage: cap, by: author, max: 3, within: 1d}
  - {stage: cap, source: shared, max: 2, within: 1d}
  - top
`, 1)
	indent := func(stages string) string { return strings.ReplaceAll("\n"+stages, "\n", "\n    ") }
	settings = strings.Replace(settings, "attributes: [", "attributes: [{name: original, type: label}, ", 1)
	args[len(args)-1] = writeFile(b, "feeds.yaml", settings+"feeds:\n  plain:\n    pipeline:"+indent(plain)+"\n  limited:\n    pipeline:"+indent(limited))

	srv := serveLive(b, winnow, args)
	spread(b, 6, w.items/10_000, func(part int, rng *rand.Rand) error {
		reposts := make([]object, 1000)
		for i := range reposts {
			original := itemAt(rng.IntN(w.items/10) * 10)
			reposts[i] = object{"id": itemAt((part*1000+i)*10 + 1), "attributes": object{"original": original}}
		}
		return srv.Post("/v1/items", object{"items": reposts}, nil)
	})
	for _, views := range []int{200, 2000, 10_000} {
		b.Run(fmt.Sprint(views, "-views"), func(b *testing.B) { w.measureCaps(b, srv, views) })
	}
}

func (w *workload) measureCaps(b *testing.B, srv loadServer, views int) {
	const rounds = 20
	users, feeds := max(*liveFeeds/rounds, 1), []string{"plain", "limited"}
	userOf := func(feed string, i int) string { return fmt.Sprint(feed, "-", views, "-", i) }
	for _, feed := range feeds {
		spread(b, 7, users, func(i int, rng *rand.Rand) error {
			events := make([]liveEvent, views)
			for n := range events {
				id, at := fmt.Sprint(userOf(feed, i), "-", n), time.Now().Add(-time.Duration(views-n)*30*time.Second)
				events[n] = liveEvent{id, userOf(feed, i), w.drawItem(rng), "view", at}
			}
			return writeAll(jsonClient{srv.API}, events, 1000)
		})
	}
	cost := func(feed string, round int) time.Duration {
		start := usageSoFar(b, srv.Process)
		spread(b, 8, users, func(i int, _ *rand.Rand) error {
			req := object{"feed": feed, "user": userOf(feed, i), "limit": loadPage}
			if feed == "limited" {
				req["request_id"] = fmt.Sprint("page-", round)
			}
			var page struct{ Items []struct{ ID string } }
			if err := srv.Post("/v1/feed", req, &page); err != nil || len(page.Items) == loadPage {
				return err
			}
			return fmt.Errorf("%v got a page of %d items", req, len(page.Items))
		})
		return usageSoFar(b, srv.Process).minus(start).cpu
	}
	spent := map[string]time.Duration{}
	srv.profiled(b, func() {
		for round := range rounds + 1 { // Taking turns evens out changes in the machine's speed.
			for _, feed := range feeds {
				if took := cost(feed, round); round > 0 { // The first round fills the caches.
					spent[feed] += took
				}
			}
		}
	})
	b.ReportMetric(0, "ns/op")
	for _, feed := range feeds {
		b.ReportMetric(spent[feed].Seconds()*1e3/float64(rounds*users), feed+"-cpu-ms/feed")
	}
	b.ReportMetric(spent["limited"].Seconds()/spent["plain"].Seconds(), "of-plain")
}
