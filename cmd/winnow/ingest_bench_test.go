//go:build integration && linux

package main

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	sdk "github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

var (
	backlogEvents = flag.Int("backlog.events", 1_000_000, "events in the topic")
	backlogConfig = flag.String("backlog.config", "", "sections to add to the built-in config")
	backlogMeter  = flag.Bool("backlog.meter", true, "count rows and requests, in a proxy that takes some of the CPU")
)

// BenchmarkIngestBacklog times `winnow ingest` with the built-in config, from its start until the CQL
// server has all that follows from a backlog of generated events. Each is by one of a million users,
// on one of 100,000 items, all drawn evenly, which leaves the least to coalesce. The baseline is the
// released command, whose built-in config has six counters fewer.
func BenchmarkIngestBacklog(b *testing.B) {
	b.Run("winnow", func(b *testing.B) { benchmarkBacklog(b, winnow) })
	b.Run("baseline", func(b *testing.B) {
		history := workload{folder: cmp.Or(*liveCache, b.TempDir())}
		benchmarkBacklog(b, history.released(b))
	})
}

func benchmarkBacklog(b *testing.B, program testproc.Program) {
	var (
		wall, cpu time.Duration
		peak      float64
		written   cqlCounts
	)
	for range b.N {
		name, server := storetest.Name(b), storetest.CQL(b).Addr
		configFor := func(addr string) string {
			return writeFile(b, "feed.yaml", fmt.Sprintf("scylla: {hosts: [%q], keyspace: %s, replication: 1}\nkafka: {brokers: [%q], topic: %[2]s, group: %[2]s}\n%[4]s",
				addr, name, storetest.Kafka(b).Addr, *backlogConfig))
		}
		config := configFor(server)
		program.Run(b, "migrate", "--config", config)
		cfg := must(sdk.LoadConfig(config))
		counts := publishBacklog(b, must(cfg.KafkaConfig()))
		meter := newCQLMeter(b, server)
		if *backlogMeter {
			config = configFor(meter.addr)
		}

		admin := testproc.FreeAddr(b)
		began := time.Now()
		process := program.Start(b, "ingesting", "ingest", "--data", b.TempDir(), "--config", config, "--admin", admin)
		measured := loadServer{&testproc.Server{Process: process}, admin}
		measured.profiled(b, func() {
			awaitGroup(b, name, int64(*backlogEvents))
			wall, cpu = wall+time.Since(began), cpu+usageSoFar(b, process).cpu
		})
		counted := meter.take()
		written.rowsWritten += counted.rowsWritten
		written.requests += counted.requests
		peak = max(peak, measured.peakMiB())
		process.Kill() // So the check below finds only what was sent in the time.
		winnow.Run(b, "migrate", "--config", configFor(server))
		wantBacklogCounts(b, must(cfg.ScyllaConfig()), counts)
	}
	events := float64(b.N * *backlogEvents)
	b.ReportMetric(0, "ns/op") // It would count the setting up.
	b.ReportMetric(events/wall.Seconds(), "events/s")
	b.ReportMetric(float64(cpu.Microseconds())/events, "cpu-µs/event")
	b.ReportMetric(peak, "peak-MiB")
	if *backlogMeter {
		b.ReportMetric(written.rowsWritten/events, "rows/event")
		b.ReportMetric(written.requests/events, "requests/event")
	}
}

// publishBacklog returns how many of the events each item has.
func publishBacklog(b *testing.B, config kafka.Config) []float64 {
	publisher := must(kafka.NewPublisher(b.Context(), config, featureclient.Schema{}))
	defer publisher.Close()
	rng, now := rand.New(rand.NewPCG(8, 8)), time.Now()
	counts, events := make([]float64, 100_000), make([]ingest.Event, *backlogEvents)
	for i := range events {
		item := rng.IntN(len(counts))
		counts[item]++
		events[i] = ingest.Event{
			ID: fmt.Sprint("event-", i), User: fmt.Sprint("user-", rng.IntN(1_000_000)), Item: strconv.Itoa(item),
			Action: [...]string{"like", "pass", "pass", "pass"}[rng.IntN(4)],
			Time:   now.Add(time.Duration(i-len(events)) * 100 * time.Microsecond),
		}
	}
	for part := range slices.Chunk(events, 20_000) {
		must(publisher.Write(b.Context(), part))
	}
	return counts
}

// awaitGroup waits until a reader shows that it has stored and sent so many records.
func awaitGroup(b *testing.B, group string, records int64) {
	client := must(kgo.NewClient(kgo.SeedBrokers(storetest.Kafka(b).Addr)))
	defer client.Close()
	for began := time.Now(); time.Since(began) < time.Hour; time.Sleep(100 * time.Millisecond) {
		var stored int64
		offsets, _ := kadm.NewClient(client).FetchOffsets(b.Context(), group) // There is no group at first.
		if offsets.Each(func(o kadm.OffsetResponse) { stored += o.At }); stored == records {
			return
		}
	}
	b.Fatal("the reader has not caught up")
}

// wantBacklogCounts reads the counts of every hundredth item back from the server.
func wantBacklogCounts(b *testing.B, config scylla.Config, counts []float64) {
	store := must(scylla.Open(b.Context(), config))
	defer store.Close()
	var ids []pipeline.ID
	var want []float64
	for item := 0; item < len(counts); item += 100 {
		ids, want = append(ids, pipeline.ID(item)), append(want, counts[item])
	}
	got := pipeline.Data{Name: "events_1d"}
	check(b, must(featureclient.New(store, featureclient.DefaultSchema())).Read(b.Context(), featureclient.Item, ids, time.Now(), &got))
	if !slices.Equal(got.Floats, want) {
		b.Fatalf("the counts are %v, want %v", got.Floats, want)
	}
}
