//go:build integration && linux

package main

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// BenchmarkScale runs BenchmarkLive's events over JSON at its own size, and at ten times the
// items, users and earlier events. It then kills a server that has taken as many events, and
// times the restart up to the first whole page.
func BenchmarkScale(b *testing.B) {
	defer keepConnections()()
	var smallest usage
	for _, times := range []int{1, 10} {
		w := flaggedWorkload(b, times)
		b.Run(fmt.Sprint(times, "x/events"), func(b *testing.B) {
			spent := w.measureEvents(b, newJSONClient)
			if times == 1 {
				smallest = spent
			} else if smallest.cpu > 0 {
				b.ReportMetric(spent.cpu.Seconds()/smallest.cpu.Seconds(), "of-1x")
			}
		})
		b.Run(fmt.Sprint(times, "x/restart"), func(b *testing.B) {
			args := w.serveArgs(b, winnow)
			srv := winnow.Serve(b, args...)
			w.sendEvents(b, jsonClient{srv.API})
			srv.Kill()

			began := time.Now()
			srv = winnow.Serve(b, args...)
			b.ReportMetric(time.Since(began).Seconds(), "listening-s")
			must(wholePage(jsonClient{srv.API}, "user-1"))
			b.ReportMetric(time.Since(began).Seconds(), "first-page-s")
			b.ReportMetric(usageSoFar(b, srv.Process).cpu.Seconds(), "cpu-s")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkHeavyUser compares the feeds of users who have viewed 10,000 items, two a minute,
// with those of users who have viewed none. Where the items are drawn evenly, the difference is
// the cost of the history itself. Where they are drawn by popularity, the sources also have to
// read past most of the head of each list.
func BenchmarkHeavyUser(b *testing.B) {
	defer keepConnections()()
	w := flaggedWorkload(b, 1)
	b.Run("any-items", func(b *testing.B) {
		w.measureHeavyUsers(b, func(rng *rand.Rand) string { return itemAt(rng.IntN(w.items)) })
	})
	b.Run("popular-items", func(b *testing.B) { w.measureHeavyUsers(b, w.drawItem) })
}

func (w *workload) measureHeavyUsers(b *testing.B, drawItem func(*rand.Rand) string) {
	const users, views, rounds = 40, 10_000, 10
	if w.items < 2*views {
		b.Fatalf("the catalogue needs at least %d items", 2*views)
	}
	args := w.serveArgs(b, winnow)
	srv := serveLive(b, winnow, args)
	spread(b, 4, users, func(user int, rng *rand.Rand) error {
		var events []liveEvent
		for viewed := map[string]bool{}; len(events) < views; {
			if item := drawItem(rng); !viewed[item] {
				at := time.Now().Add(-time.Duration(views-len(events)) * 30 * time.Second)
				viewed[item], events = true, append(events, liveEvent{uuidFrom(rng), fmt.Sprint("heavy-", user), item, "view", at})
			}
		}
		return writeAll(jsonClient{srv.API}, events, 1000)
	})
	usageAtExit(b, srv.Process) // The views are to be read from the disk.

	srv = serveLive(b, winnow, args)
	client := jsonClient{srv.API}
	w.warmUp(b, client)
	each := max(*liveFeeds/rounds, users)
	cost := func(kind string) time.Duration {
		start := usageSoFar(b, srv.Process)
		spread(b, 5, each, func(i int, _ *rand.Rand) error {
			_, err := wholePage(client, fmt.Sprint(kind, "-", i%users))
			return err
		})
		return usageSoFar(b, srv.Process).minus(start).cpu
	}
	cost("heavy")
	var heavy, fresh time.Duration
	srv.profiled(b, func() {
		for range rounds { // Taking turns evens out changes in the machine's speed.
			heavy, fresh = heavy+cost("heavy"), fresh+cost("new")
		}
	})
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(heavy.Seconds()*1e3/float64(rounds*each), "heavy-cpu-ms/feed")
	b.ReportMetric(fresh.Seconds()*1e3/float64(rounds*each), "new-cpu-ms/feed")
	b.ReportMetric(heavy.Seconds()/fresh.Seconds(), "of-new")
}

// BenchmarkLateItem compares two ways to add an item to a store that counts events by author:
// after its first view, which then has to move to the author, and with no events. It runs at
// a tenth of BenchmarkLive's log, and at the whole of it.
func BenchmarkLateItem(b *testing.B) {
	const items, rounds = 200, 5
	defer keepConnections()()
	for _, share := range []int{10, 1} {
		w := flaggedWorkload(b, 1)
		w.earlier /= share
		w.config = `
features:
  attributes: [{name: author, type: label}]
  counters: [{name: author_7d, entity: author, window: 7d}]
`
		b.Run(fmt.Sprint(w.earlier, "-events"), func(b *testing.B) {
			args := w.serveArgs(b, winnow)
			srv := winnow.Serve(b, args...)
			spread(b, 6, rounds*items, func(i int, rng *rand.Rand) error {
				return writeAll(jsonClient{srv.API}, []liveEvent{drawEvent(rng, w.drawUser(rng), fmt.Sprint("late-", i), time.Now())}, 1)
			})
			usageAtExit(b, srv.Process) // The views are to be found on the disk.

			srv = winnow.Serve(b, args...)
			cost := func(kind string, round int) time.Duration {
				start := usageSoFar(b, srv.Process)
				spread(b, 7, items, func(i int, _ *rand.Rand) error {
					item := object{"id": fmt.Sprint(kind, "-", round*items+i), "attributes": object{"author": fmt.Sprint("author-", i)}}
					return srv.Post("/v1/items", object{"items": []object{item}}, nil)
				})
				return usageSoFar(b, srv.Process).minus(start).cpu
			}
			cost("warm-up", 0)
			var late, unseen time.Duration
			for round := range rounds {
				late, unseen = late+cost("late", round), unseen+cost("unseen", round)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(late.Seconds()*1e6/(rounds*items), "late-cpu-µs/item")
			b.ReportMetric(unseen.Seconds()*1e6/(rounds*items), "unseen-cpu-µs/item")
			b.ReportMetric(late.Seconds()/unseen.Seconds(), "of-unseen")
		})
	}
}
