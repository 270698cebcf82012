//go:build integration && unix

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/store/storetest"
)

const poolBacklog = 100_000

// BenchmarkIngestSignals times `winnow ingest` through a backlog of generated JSON events,
// from Kafka into the CQL server. Each is a like (one in four) or a pass, by one of a
// million users on one of 100,000 profiles, all drawn evenly: hardly any two signals of
// a batch share a partition. CPU is the consumer's alone.
//
// The baseline is the loop that one would write by hand: decode, and insert a row. It
// keeps no log, markers or counters.
func BenchmarkIngestSignals(b *testing.B) {
	for _, tc := range []struct{ name, config string }{
		// Signals in the CQL server; the log and the built-in counters on local disk.
		{"winnow", "events: {intrigued: like, ignored: pass, viewed: block, similar: {actions: match}}\nfeature_store: {backend: embedded}"},
		{"baseline", ""},
	} {
		b.Run(tc.name, func(b *testing.B) {
			var wall, cpu time.Duration
			for range b.N {
				name := storetest.Name(b)
				servers := poolServers(b, name)
				poolPublish(b, name)
				var took, used time.Duration
				if tc.config == "" {
					took, used = poolInsertByHand(b, name)
				} else {
					took, used = poolIngest(b, servers+tc.config)
				}
				wall, cpu = wall+took, cpu+used
			}
			b.ReportMetric(0, "ns/op") // it would count the setting up
			b.ReportMetric(float64(b.N*poolBacklog)/wall.Seconds(), "signals/s")
			b.ReportMetric(float64(cpu.Microseconds())/float64(b.N*poolBacklog), "cpu-µs/signal")
		})
	}
}

func poolPublish(b *testing.B, topic string) {
	publisher := must(kafka.NewPublisher(b.Context(), kafka.Config{Brokers: []string{storetest.Kafka(b).Addr}, Topic: topic}, featureclient.Schema{}))
	defer publisher.Close()
	rng, now, events := rand.New(rand.NewPCG(8, 8)), time.Now(), make([]ingest.Event, poolBacklog)
	for i := range events {
		events[i] = ingest.Event{
			ID: fmt.Sprint("event-", i), User: fmt.Sprint("user-", rng.IntN(1_000_000)), Item: strconv.Itoa(rng.IntN(100_000)),
			Action: [...]string{"like", "pass", "pass", "pass"}[rng.IntN(4)],
			Time:   now.Add(time.Duration(i-poolBacklog) * 100 * time.Microsecond),
		}
	}
	must(publisher.Write(b.Context(), events))
}

func poolIngest(b *testing.B, config string) (wall, cpu time.Duration) {
	consumer := winnow.Start(b, `ingesting: admin=(\S+)`, "ingest", "--data", b.TempDir(), "--config", writeFile(b, "feed.yaml", config), "--admin", "127.0.0.1:0")
	defer consumer.Kill()
	metric := func(name string) float64 {
		code, text := fetchPage("http://" + consumer.Match[1] + "/metrics")
		if code != http.StatusOK {
			b.Fatal(text)
		}
		match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$`).FindStringSubmatch(text)
		if match == nil {
			return 0
		}
		return must(strconv.ParseFloat(match[1], 64))
	}
	began := time.Now()
	for metric(`winnow_ingest_records_total{outcome="counted"}`) < poolBacklog {
		if time.Sleep(100 * time.Millisecond); time.Since(began) > 5*time.Minute {
			b.Fatal("the consumer has not caught up")
		}
	}
	return time.Since(began), time.Duration(metric("process_cpu_seconds_total") * float64(time.Second))
}

func poolInsertByHand(b *testing.B, name string) (wall, cpu time.Duration) {
	cluster := gocql.NewCluster(storetest.CQL(b).Addr)
	cluster.Keyspace, cluster.Timeout = name, time.Minute
	session := must(cluster.CreateSession())
	defer session.Close()
	client := must(kgo.NewClient(kgo.SeedBrokers(storetest.Kafka(b).Addr), kgo.ConsumeTopics(name)))
	defer client.Close()
	inserts := map[string]string{
		"like": "INSERT INTO intrigued (user, at, tie, items) VALUES (?, ?, 0, ?)",
		"pass": "INSERT INTO ignored (user, at, tie, items) VALUES (?, ?, 0, ?)",
	}
	began, used := time.Now(), poolCPU(b)
	for done := 0; done < poolBacklog; {
		var g errgroup.Group
		g.SetLimit(128)
		for r := range client.PollFetches(b.Context()).RecordsAll() {
			done++
			g.Go(func() error {
				var e struct {
					User, Item, Action string
					Time               time.Time
				}
				if err := json.Unmarshal(r.Value, &e); err != nil {
					return err
				}
				return session.Query(inserts[e.Action], e.User, e.Time, []byte(e.Item)).WithContext(b.Context()).Exec()
			})
		}
		if err := g.Wait(); err != nil {
			b.Fatal(err)
		}
	}
	return time.Since(began), poolCPU(b) - used
}

func poolCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
