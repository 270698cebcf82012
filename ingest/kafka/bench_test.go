//go:build integration

package kafka_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

// A load is generated views by 5,000 users of 10,000 items of Zipf popularity, on a
// topic of 12 partitions, with a keyspace to count them in.
type load struct {
	*rig
	cluster scylla.Config
	rng     *rand.Rand
	sent    int
	counts  [10_000]float64
}

func newLoad(b *testing.B) *load {
	l := &load{rig: onBroker(b, kafka.Config{Partitions: 12}), rng: rand.New(rand.NewPCG(1, 1))}
	l.cluster = scylla.Config{Hosts: []string{storetest.CQL(b).Addr}, Keyspace: storetest.Name(b), Replication: 1}
	must(scylla.Migrate(b.Context(), l.cluster))
	return l
}

func (l *load) add(n int) {
	zipf := rand.NewZipf(l.rng, 1.1, 10, uint64(len(l.counts)-1))
	for end := l.sent + n; l.sent < end; {
		events := make([]ingest.Event, min(end-l.sent, 1000))
		for i := range events {
			item := zipf.Uint64()
			events[i] = view(strconv.Itoa(l.sent), strconv.Itoa(l.rng.IntN(5000)), strconv.FormatUint(item, 10))
			l.counts[item]++
			l.sent++
		}
		l.publish(events...)
	}
}

// verify reads the counts of every tenth item back from the cluster.
func (l *load) verify() {
	store := must(scylla.Open(l.Context(), l.cluster))
	defer store.Close()
	var ids []pipeline.ID
	var want []float64
	for id := 0; id < len(l.counts); id += 10 {
		ids, want = append(ids, pipeline.ID(id)), append(want, l.counts[id])
	}
	got := pipeline.Data{Name: "events_1d"}
	check(l, must(featureclient.New(store, featureclient.DefaultSchema())).Read(l.Context(), featureclient.Item, ids, time.Now(), &got))
	equal(l, "counts", got.Floats, want)
}

// paced is a writer that says when it has stored a number of events.
type paced struct {
	*ingest.Writer
	singly bool
	left   int
	done   chan struct{}
}

func (w *paced) Advance(ctx context.Context, events []ingest.Event, bookmark []byte) (result ingest.Result, err error) {
	n := len(events)
	for ; w.singly && len(events) > 1; events = events[1:] {
		if _, err := w.Write(ctx, events[:1]); err != nil {
			return result, err
		}
	}
	if result, err = w.Writer.Advance(ctx, events, bookmark); err == nil {
		if w.left -= n; w.left == 0 {
			close(w.done)
		}
	}
	return result, err
}

type countedHistory struct {
	ingest.History
	rows int64
}

func (h *countedHistory) Append(ctx context.Context, rows []dedupclient.Row) error {
	h.rows += int64(len(rows))
	return h.History.Append(ctx, rows)
}

// unfenced takes its writer's word for who owns the counters.
type unfenced struct{ ingest.Shared }

func (unfenced) SwapOwner(_ context.Context, _, next ingest.Owner) (ingest.Owner, error) {
	return next, nil
}

// BenchmarkIngest reads a backlog into the CQL server, after 50,000 events that fill
// the lists. The baseline writes the same counters, lists and views, an event at a
// time. It is spared the costs of safety, which it would pay for each event: it
// neither syncs its ledger nor runs the transaction that keeps out a second writer.
func BenchmarkIngest(b *testing.B) {
	b.Run("winnow", func(b *testing.B) { benchmarkIngest(b, 200_000, false) })
	b.Run("baseline", func(b *testing.B) { benchmarkIngest(b, 2000, true) })
}

func benchmarkIngest(b *testing.B, events int, baseline bool) {
	l := newLoad(b)
	cluster := must(scylla.Open(b.Context(), l.cluster))
	defer cluster.Close()
	var shared ingest.Shared = cluster
	var opts []embedded.Option
	if baseline {
		shared, opts = unfenced{cluster}, append(opts, embedded.NoSync())
	}
	ledger := must(embedded.Open(b.TempDir(), opts...))
	defer ledger.Close()
	mirror, history := must(ingest.Mirror(b.Context(), ledger, shared, b.Name())), &countedHistory{History: dedupclient.New(cluster)}
	writer := must(ingest.NewWriter(b.Context(), mirror, must(featureclient.New(cluster, featureclient.DefaultSchema())), ingest.WithSharedHistory(history)))
	read := func(events int, singly bool) {
		w := &paced{writer, singly, events, make(chan struct{})}
		consumer := l.consume(w)
		<-w.done
		check(b, consumer.stop())
	}
	l.add(50_000)
	read(50_000, false)

	before := mirror.Writes() + history.rows
	for b.Loop() {
		b.StopTimer()
		l.add(events)
		b.StartTimer()
		read(events, baseline)
	}
	b.ReportMetric(float64(b.N*events)/b.Elapsed().Seconds(), "events/s")
	b.ReportMetric(float64(mirror.Writes()+history.rows-before)/float64(b.N*events), "writes/event")
	l.verify()
}

// BenchmarkIngestMemory reports the peak resident memory of `winnow ingest` as it reads
// a backlog. It needs Linux.
func BenchmarkIngestMemory(b *testing.B) {
	winnow := must(testproc.Build(b.TempDir(), "github.com/winnowfeed/winnow/cmd/winnow"))
	for _, events := range []int{200_000, 2_000_000} {
		b.Run(strconv.Itoa(events), func(b *testing.B) {
			for b.Loop() {
				l, dir := newLoad(b), b.TempDir()
				l.add(events)
				config := filepath.Join(dir, "feed.yaml")
				check(b, os.WriteFile(config, fmt.Appendf(nil, "scylla: {hosts: [%q], keyspace: %s}\nkafka: {brokers: [%q], topic: %s, group: %[4]s}",
					l.cluster.Hosts[0], l.cluster.Keyspace, l.config.Brokers[0], l.config.Topic), 0o600))
				process := winnow.Start(b, "ingesting", "ingest", "--data", filepath.Join(dir, "ledger"), "--config", config)
				for admin := l.admin(); l.shown(admin) < int64(events); time.Sleep(time.Second) {
					if status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))); !peak.Match(status) {
						b.Fatalf("it ended: %v", process.Wait())
					}
				}
				kib := peak.FindSubmatch(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))))[1]
				b.ReportMetric(must(strconv.ParseFloat(string(kib), 64))/1024, "peak-MiB")
				process.Kill()
				l.verify()
			}
		})
	}
}

var peak = regexp.MustCompile(`VmHWM:\s*(\d+)`)
