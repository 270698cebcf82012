//go:build integration && linux

package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

var (
	liveWarmUp = flag.Int("live.warm-up", 2_000, "feeds served before the measuring starts")
	liveFeeds  = flag.Int("live.feeds", 2_000, "feeds measured")
	liveEvents = flag.Int("live.events", 200_000, "events measured where there are no feeds")
	liveBatch  = flag.Int("live.batch", loadPage, "the most events in one call")
	liveDrawn  = flag.Bool("live.drawn", false, "follow a feed with events on items drawn by popularity, not on its own items")
)

// BenchmarkLive measures what a real `winnow serve` spends on generated traffic, by default on
// 200,000 items with UUIDs for ids, 50,000 users and a million earlier events. The feed is
// loadFeed. Each case starts a server on a fresh copy of the store and warms it up. It then
// counts the server's CPU time and the bytes that it writes until the process has exited, so
// that work which is put off is paid for too.
//
//   - still is feeds with no events arriving. The baseline is the released build.
//   - live follows each feed with an event on each of its 20 items. The baseline is the same.
//     The case built-in serves the built-in config, and its baseline is loadFeed on this build.
//   - events is events alone. The baseline is a Redis server, kept by hand: see redisEvents.
//
// The flags that begin with -live. change the sizes, the skew, the batches and the config.
func BenchmarkLive(b *testing.B) {
	w := flaggedWorkload(b, 1)
	defer keepConnections()()
	for _, mode := range []string{"still", "live"} {
		for _, protocol := range protocols {
			var baseline, own usage
			b.Run(mode+"/"+protocol.name+"/baseline", func(b *testing.B) {
				baseline = w.measureFeeds(b, w.released(b), protocol.dial, mode == "live")
			})
			b.Run(mode+"/"+protocol.name+"/winnow", func(b *testing.B) {
				own = w.measureFeeds(b, winnow, protocol.dial, mode == "live")
				reportShare(b, own, baseline)
			})
			if mode == "live" {
				b.Run(mode+"/"+protocol.name+"/built-in", func(b *testing.B) {
					builtIn := *w
					builtIn.config = "{}"
					reportShare(b, builtIn.measureFeeds(b, winnow, protocol.dial, true), own)
				})
			}
		}
	}
	var baseline usage
	b.Run("events/redis/baseline", func(b *testing.B) { baseline = w.measureRedis(b) })
	for _, protocol := range protocols {
		b.Run("events/"+protocol.name+"/winnow", func(b *testing.B) {
			reportShare(b, w.measureEvents(b, protocol.dial), baseline)
		})
	}
}

// reportShare reports CPU time as a share of the baseline's, if that was run.
func reportShare(b *testing.B, own, baseline usage) {
	if baseline.cpu > 0 {
		b.ReportMetric(own.cpu.Seconds()/baseline.cpu.Seconds(), "of-baseline")
	}
}

func reportEvents(b *testing.B, spent usage, events int) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(spent.cpu.Seconds()*1e6/float64(events), "cpu-µs/event")
	b.ReportMetric(spent.written/float64(events), "disk-B/event")
}

func (w *workload) measureFeeds(b *testing.B, program testproc.Program, dial dialer, withEvents bool) usage {
	srv := serveLive(b, program, w.serveArgs(b, program))
	client := dial(b, srv.Server)
	w.warmUp(b, client)

	start := usageSoFar(b, srv.Process)
	srv.profiled(b, func() {
		spread(b, 2, *liveFeeds, func(_ int, rng *rand.Rand) error {
			user := w.drawUser(rng)
			page, err := wholePage(client, user)
			if err != nil || !withEvents {
				return err
			}
			events := make([]liveEvent, len(page))
			for i, item := range page {
				if *liveDrawn {
					item = w.drawItem(rng)
				}
				events[i] = drawEvent(rng, user, item, time.Now())
			}
			return writeAll(client, events, *liveBatch)
		})
	})
	candidates := srv.metrics(b).sum(`winnow_stage_candidates_total\{.*stage="fetch"\}`)
	b.ReportMetric(candidates/float64(*liveWarmUp+*liveFeeds), "candidates/feed")
	b.ReportMetric(srv.peakMiB(), "RSS-MiB")
	spent := usageAtExit(b, srv.Process).minus(start)

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(spent.cpu.Seconds()*1e3/float64(*liveFeeds), "cpu-ms/feed")
	if withEvents {
		b.ReportMetric(spent.written/float64(*liveFeeds*loadPage), "disk-B/event")
	}
	return spent
}

// warmUp fills the server's caches. Pages may be degraded meanwhile.
func (w *workload) warmUp(b *testing.B, client liveClient) {
	spread(b, 1, *liveWarmUp, func(_ int, rng *rand.Rand) error {
		_, err := client.feed(w.drawUser(rng))
		return err
	})
}

func (w *workload) measureEvents(b *testing.B, dial dialer) usage {
	srv := serveLive(b, winnow, w.serveArgs(b, winnow))
	client := dial(b, srv.Server)
	w.warmUp(b, client) // Lists that have readers cost more to keep.

	start := usageSoFar(b, srv.Process)
	var events int
	srv.profiled(b, func() { events = w.sendEvents(b, client) })
	b.ReportMetric(srv.peakMiB(), "RSS-MiB")
	spent := usageAtExit(b, srv.Process).minus(start)
	reportEvents(b, spent, events)
	return spent
}

// sendEvents sends about as many events as the flags say, and returns how many.
func (w *workload) sendEvents(b *testing.B, to eventWriter) int {
	each := max(*liveBatch, loadPage)
	spread(b, 3, *liveEvents/each, func(_ int, rng *rand.Rand) error {
		return writeAll(to, w.drawEvents(rng, each), *liveBatch)
	})
	return *liveEvents / each * each
}

// An eventWriter stores events durably, and returns how many were new.
type eventWriter interface {
	write(events []liveEvent) (accepted int, err error)
}

// A liveClient is the API, over one protocol.
type liveClient interface {
	eventWriter
	feed(user string) (items []string, err error)
}

func writeAll(to eventWriter, events []liveEvent, batch int) error {
	for part := range slices.Chunk(events, batch) {
		accepted, err := to.write(part)
		if err != nil {
			return err
		}
		if accepted != len(part) {
			return fmt.Errorf("%d of %d events were accepted", accepted, len(part))
		}
	}
	return nil
}

func wholePage(client liveClient, user string) ([]string, error) {
	page, err := client.feed(user)
	if err == nil && len(page) != loadPage {
		err = fmt.Errorf("%s got a page of %d items", user, len(page))
	}
	return page, err
}

type dialer func(testing.TB, *testproc.Server) liveClient

var protocols = []struct {
	name string
	dial dialer
}{{"json", newJSONClient}, {"grpc", newGRPCClient}}

// keepConnections gives each caller a connection that stays open, until the function that it
// returns is called. The default transport keeps only two.
func keepConnections() (restore func()) {
	transport := &http.Transport{MaxIdleConnsPerHost: *liveCallers + 1}
	http.DefaultClient.Transport = transport
	return func() {
		transport.CloseIdleConnections()
		http.DefaultClient.Transport = nil
	}
}

type jsonClient struct{ api testproc.API }

func newJSONClient(_ testing.TB, srv *testproc.Server) liveClient { return jsonClient{srv.API} }

func (c jsonClient) feed(user string) ([]string, error) { return c.api.Feed(user, loadPage) }

func (c jsonClient) write(events []liveEvent) (int, error) {
	var answer struct{ Accepted int }
	err := c.api.Post("/v1/events", object{"events": events}, &answer)
	return answer.Accepted, err
}

type grpcClient struct {
	ctx  context.Context
	conn *grpc.ClientConn
}

func newGRPCClient(t testing.TB, srv *testproc.Server) liveClient {
	conn := must(grpc.NewClient("passthrough:///"+srv.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { conn.Close() })
	return grpcClient{t.Context(), conn}
}

func (c grpcClient) feed(user string) (items []string, err error) {
	page, err := winnowv1.NewFeedServiceClient(c.conn).GetFeed(c.ctx, &winnowv1.GetFeedRequest{User: user, Limit: loadPage})
	for _, item := range page.GetItems() {
		items = append(items, item.GetId())
	}
	return items, err
}

func (c grpcClient) write(events []liveEvent) (int, error) {
	req := &winnowv1.WriteEventsRequest{}
	for _, e := range events {
		req.Events = append(req.Events, &winnowv1.Event{Id: e.ID, User: e.User, Item: e.Item, Action: e.Action, Time: timestamppb.New(e.Time)})
	}
	answer, err := winnowv1.NewIngestServiceClient(c.conn).WriteEvents(c.ctx, req)
	return int(answer.GetAccepted()), err
}
