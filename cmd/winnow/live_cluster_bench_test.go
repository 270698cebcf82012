//go:build integration && linux

package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/store/storetest"
)

var (
	clusterRate  = flag.Float64("live.rate", 20, "feeds a second at which the builds are compared on Kafka and CQL")
	clusterPhase = flag.Duration("live.phase", time.Minute, "the length of each measurement on Kafka and CQL")
)

// BenchmarkLiveCluster is the live case of BenchmarkLive, on two replicas, Kafka, `winnow ingest`
// and a CQL server. The baseline is the released build, with a keyspace and a topic of its own.
// Each build is warmed up, and then goes through these phases:
//
//  1. Feeds and their events come at one fixed rate, since a replica that reads its cache again
//     costs by the second and not by the feed. This gives the costs.
//  2. A closed loop of 8 callers gives the capacity.
//  3. An open loop at half of that gives the latency, and the share of pages that are not whole.
//  4. A hundred users who have been served before get feeds at the fixed rate, with no events.
//     This gives the queries that one replica makes of a store where nothing changes.
//
// The CPU that is reported leaves out that of Kafka and the CQL server.
func BenchmarkLiveCluster(b *testing.B) {
	w := flaggedWorkload(b, 1)
	defer keepConnections()()
	b.Run("baseline", func(b *testing.B) { w.measureCluster(b, w.released(b)) })
	b.Run("winnow", func(b *testing.B) { w.measureCluster(b, winnow) })
}

// A liveCluster is the processes of one build. Each reaches the CQL server through a meter.
type liveCluster struct {
	stream
	replicas      []loadServer
	reader        *testproc.Process
	reads, writes *cqlMeter      // of the replicas, and of ingest
	sending       errgroup.Group // the calls that send events
}

func (w *workload) startCluster(b *testing.B, program testproc.Program) *liveCluster {
	server, keyspace := storetest.CQL(b).Addr, storetest.Name(b)
	c := &liveCluster{reads: newCQLMeter(b, server), writes: newCQLMeter(b, server)}
	scylla := func(addr string) string {
		return fmt.Sprintf("scylla: {hosts: [%q], keyspace: %s, replication: 1}\n", addr, keyspace)
	}
	c.stream = newStreamOf(b, program, scylla(c.writes.addr)+w.config)
	ledger := w.serveArgs(b, program)[1]
	c.reader = program.Start(b, `admin=(\S+)`, "ingest", "--data", ledger, "--config", c.config, "--admin", ":0")

	config := writeFile(b, "feed.yaml", c.kafkaSection+scylla(c.reads.addr)+w.config)
	for range 2 {
		c.replicas = append(c.replicas, serveLive(b, program, []string{"--config", config}))
	}
	return c
}

// caller asks either replica for a page. It sends the page's events, if any, after the answer.
func (c *liveCluster) caller(user func(*rand.Rand) string, withEvents bool) caller {
	return func(context.Context, string) verdict {
		rng := rand.New(rand.NewPCG(rand.Uint64(), 0))
		api, who := c.replicas[rng.IntN(len(c.replicas))].API, user(rng)
		var page struct {
			Items    []struct{ ID string }
			Degraded []string
		}
		if api.Post("/v1/feed", object{"user": who, "limit": loadPage}, &page) != nil {
			return pageFailed
		}
		if withEvents && len(page.Items) > 0 {
			events := make([]liveEvent, len(page.Items))
			for i, item := range page.Items {
				events[i] = drawEvent(rng, who, item.ID, time.Now())
			}
			c.sending.Go(func() error { return api.Post("/v1/events", object{"events": events}, nil) })
		}
		return verdictOf(len(page.Items), len(page.Degraded) > 0)
	}
}

// settle waits until every event has been stored.
func (c *liveCluster) settle() {
	check(c, c.sending.Wait())
	c.drain()
}

// cpu returns what the replicas together, and ingest, have spent so far.
func (c *liveCluster) cpu() (replicas, ingest time.Duration) {
	for _, srv := range c.replicas {
		replicas += usageSoFar(c, srv.Process).cpu
	}
	return replicas, usageSoFar(c, c.reader).cpu
}

func (w *workload) measureCluster(b *testing.B, program testproc.Program) {
	c, ctx, length := w.startCluster(b, program), b.Context(), *clusterPhase
	live, still := c.caller(w.drawUser, true), c.caller(w.drawUser, false)
	spread(b, 1, *liveWarmUp, func(int, *rand.Rand) error {
		still(ctx, "")
		return nil
	})
	live.openLoop(ctx, phase{*clusterRate, length / 4})
	c.settle()

	c.reads.take()
	c.writes.take()
	replicasBefore, ingestBefore := c.cpu()
	var fixed samples
	c.replicas[0].profiled(b, func() { fixed = live.openLoop(ctx, phase{*clusterRate, length})[0] })
	c.settle()
	feeds, read, written := float64(len(fixed)), c.reads.take(), c.writes.take()
	b.ReportMetric(0, "ns/op")
	replicas, ingest := c.cpu()
	b.ReportMetric((replicas-replicasBefore).Seconds()*1e3/feeds, "replicas-cpu-ms/feed")
	b.ReportMetric((ingest-ingestBefore).Seconds()*1e3/feeds, "ingest-cpu-ms/feed")
	b.ReportMetric(read.featureQueries/feeds, "feature-queries/feed")
	b.ReportMetric(read.requests/feeds, "queries/feed")
	b.ReportMetric(read.rowsRead/feeds, "rows/feed")
	b.ReportMetric(written.requests/feeds/loadPage, "writes/event")
	b.ReportMetric(written.rowsWritten/feeds/loadPage, "rows-written/event")
	b.ReportMetric(fixed.latency(99), "fixed-P99-ms")
	b.ReportMetric(100-fixed.with(pageWhole).percentOf(fixed), "fixed-not-whole-%")
	b.Logf("queries at the fixed rate, by table: %v", read.byTable)

	// The events are part of the load, so the time to store them counts.
	began := time.Now()
	whole := len(live.closedLoop(ctx, 8, length/3).with(pageWhole))
	c.settle()
	capacity := float64(whole) / time.Since(began).Seconds()
	b.ReportMetric(capacity, "capacity/s")
	half := live.openLoop(ctx, phase{max(capacity/2, 1), length})[0]
	c.settle()
	b.ReportMetric(half.latency(50), "half-P50-ms")
	b.ReportMetric(half.latency(99), "half-P99-ms")
	b.ReportMetric(100-half.with(pageWhole).percentOf(half), "half-not-whole-%")

	regulars := c.caller(func(rng *rand.Rand) string { return fmt.Sprint("user-", rng.IntN(100)) }, false)
	regulars.openLoop(ctx, phase{*clusterRate, length / 2})
	c.reads.take()
	regulars.openLoop(ctx, phase{*clusterRate, length})
	read = c.reads.take()
	b.ReportMetric(read.featureQueries/length.Seconds()/float64(len(c.replicas)), "still-feature-queries/s")
	b.Logf("queries with no events, by table: %v", read.byTable)
}
