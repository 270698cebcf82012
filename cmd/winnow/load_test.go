//go:build integration && linux

package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline/overload"
	"github.com/winnowfeed/winnow/store/storetest"
)

const loadItems, loadUsers, loadEvents = 5_000, 5_000, 100_000

// loadFeed gathers about 2,000 candidates, and scores them by 12 counters and 2 rates.
const loadFeed = `
features:
  attributes: [{name: author, type: label}]
  counters:
    - {name: likes_1h, actions: like, window: 1h}
    - {name: likes_1d, actions: like, window: 1d, ranked: true}
    - {name: likes_7d, actions: like, window: 7d}
    - {name: shares_1h, actions: share, window: 1h}
    - {name: shares_1d, actions: share, window: 1d}
    - {name: shares_7d, actions: share, window: 7d, ranked: true}
    - {name: skips_1d, actions: skip, window: 1d}
    - {name: skips_7d, actions: skip, window: 7d}
  rates:
    - {name: like_rate, numerator: likes_7d, denominator: events_7d, prior: 0.1, weight: 20}
    - {name: skip_rate, numerator: skips_7d, denominator: events_7d, prior: 0.1, weight: 20}
events: {similar: {actions: [like, share]}}
pipeline:
  - {stage: similar, limit: 300}
  - {stage: trending, counter: likes_1d, limit: 500}
  - {stage: trending, name: shared, counter: shares_7d, limit: 500}
  - {stage: newest, limit: 900}
  - {stage: popular, limit: 900}
  - drop_seen
  - stage: fetch
    features: [author, events_1h, events_1d, events_7d, events_30d, likes_1h, likes_1d, likes_7d,
               shares_1h, shares_1d, shares_7d, skips_1d, skips_7d, like_rate, skip_rate]
  - stage: weighted_sum
    terms:
      - {column: source.similar, weight: 3, missing: 0}
      - {column: events_1h, weight: 0.3}
      - {column: events_1d, weight: 0.2, log: true}
      - {column: events_7d, weight: 0.1, log: true}
      - {column: events_30d, weight: -0.1, log: true}
      - {column: likes_1h, weight: 0.5}
      - {column: likes_1d, weight: 0.2}
      - {column: likes_7d, weight: 0.05}
      - {column: shares_1h, weight: 1}
      - {column: shares_1d, weight: 0.4}
      - {column: shares_7d, weight: 0.1}
      - {column: skips_1d, weight: -0.2}
      - {column: skips_7d, weight: -0.05}
      - {column: like_rate, weight: 5}
      - {column: skip_rate, weight: -5}
  - {stage: max_per, column: author, max: 2}
  - top
  - mark_sent
`

// BenchmarkLoad drives a real `winnow serve` over loopback, with the default target of
// 250 ms. The data is generated: a week of 100,000 events by 5,000 users on 5,000 items,
// which all fit the feature cache. No events arrive meanwhile.
//
// The server has one core (GOMAXPROCS=1), so every rate is that of a core. The
// generator has another, and the CQL server shares the machine with both. After a warm-up:
//
//  1. Capacity is the rate of a closed loop of 16 callers, or of 8 if those do not get only whole pages.
//  2. An open loop at 70% of that gives P50, P99, and what a feed costs the server.
//  3. An open loop at 3 times capacity, for 15 s, gives the metrics named 3x. Goodput is
//     the pages, whole or degraded, that arrived in that time.
//  4. The load drops to 30% for 10 s. Recovery ends with the last answer that is not a
//     whole page within the target, so 10 s or more means that there was none.
//
// Latency counts from when a request was due, not from when it was sent. 3x-offered/s
// shows whether the generator kept up. The baseline has a target that is never reached,
// which leaves only the server's fixed limit on calls.
//
// On CQL, features stay cached for the whole run, as they do on the embedded store.
func BenchmarkLoad(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // the generator's pauses would count as latency
	const cached = "feature_store: {staleness: 1h}"
	embedded, cql := loadStores(b)
	for _, tc := range []struct {
		name   string
		store  loadStore
		dial   func(*testing.B, *testproc.Server) caller
		config string
		gogc   string // such a case stops after step 2
	}{
		{name: "embedded/grpc", store: embedded, dial: grpcCaller},
		{name: "embedded/json", store: embedded, dial: jsonCaller},
		{name: "cql/grpc", store: cql, dial: grpcCaller, config: cached},
		{name: "cql/json", store: cql, dial: jsonCaller, config: cached},
		{name: "admission-alone", store: embedded, dial: grpcCaller, config: "overload: {min_budget: 1}"},
		{name: "baseline", store: embedded, dial: grpcCaller, config: "overload: {target: 1h}"},
		{name: "GOGC=100", store: cql, dial: grpcCaller, config: cached, gogc: "100"},
		{name: "GOGC=200", store: cql, dial: grpcCaller, config: cached, gogc: "200"},
		{name: "GOGC=400", store: cql, dial: grpcCaller, config: cached, gogc: "400"},
	} {
		b.Run(tc.name, func(b *testing.B) {
			args := tc.store(b, loadFeed+tc.config+"\n")
			b.Setenv("GOMAXPROCS", "1")
			if tc.gogc != "" {
				b.Setenv("GOGC", tc.gogc)
				b.Setenv("GOMEMLIMIT", "900MiB")
			}
			admin := testproc.FreeAddr(b)
			srv := loadServer{winnow.Serve(b, append(args, "--admin", admin)...), admin}
			call := tc.dial(b, srv.Server)

			capacity := findCapacity(b, call)
			holdSteady(b, srv, call, capacity)
			b.ReportMetric(srv.peakMiB(), "RSS-MiB")
			if tc.gogc == "" {
				overrun(b, call, capacity)
				b.ReportMetric(srv.peakMiB(), "3x-RSS-MiB")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func findCapacity(b *testing.B, call caller) float64 {
	const length = 10 * time.Second // the default staleness
	call.closedLoop(b.Context(), 8, 4*time.Second)
	// More callers help where a feed waits on its store, until the guard cuts candidates.
	for _, workers := range []int{16, 8} {
		if all := call.closedLoop(b.Context(), workers, length); len(all.with(pageWhole)) == len(all) {
			b.ReportMetric(all.rate(length), "capacity/s")
			return all.rate(length)
		}
		time.Sleep(2 * time.Second) // for the budget to be restored
	}
	b.Fatal("no closed loop got only whole pages")
	return 0
}

func holdSteady(b *testing.B, srv loadServer, call caller, capacity float64) {
	const length = 10 * time.Second
	before := srv.metrics(b)
	all := call.openLoop(b.Context(), phase{0.7 * capacity, length})[0]
	after, served := srv.metrics(b), all.with(pageWhole, pageDegraded)
	each := func(series string) float64 { return (after.sum(series) - before.sum(series)) / float64(len(served)) }

	b.ReportMetric(served.latency(50), "P50-ms")
	b.ReportMetric(served.latency(99), "P99-ms")
	b.ReportMetric(all.with(pageWhole).percentOf(all), "whole-%")
	b.ReportMetric(1000*each(`process_cpu_seconds_total`), "cpu-ms/feed")
	b.ReportMetric(each(`winnow_stage_candidates_total\{.*stage="fetch"\}`), "candidates/feed")
	if history := each(`winnow_backend_duration_seconds_count\{backend="scylla",.*\}`); history > 0 {
		b.ReportMetric(history, "history-queries/feed")
		// These follow the number of cached items, not of feeds.
		b.ReportMetric(each(`winnow_backend_duration_seconds_count\{backend=".*feature reads",.*\}`)*served.rate(length), "feature-queries/s")
	}
}

func overrun(b *testing.B, call caller, capacity float64) {
	const length = 15 * time.Second
	phases := call.openLoop(b.Context(), phase{3 * capacity, length}, phase{0.3 * capacity, 10 * time.Second})
	all, served := phases[0], phases[0].with(pageWhole, pageDegraded)

	b.ReportMetric(float64(len(all.where(func(s sample) bool { return s.sent < length })))/length.Seconds(), "3x-offered/s")
	b.ReportMetric(served.rate(length), "3x-goodput/s")
	b.ReportMetric(100*served.rate(length)/capacity, "3x-goodput-%")
	b.ReportMetric(served.with(pageDegraded).percentOf(served), "3x-degraded-%")
	b.ReportMetric(all.with(pageFailed).percentOf(all), "3x-failed-%")
	b.ReportMetric(served.latency(99), "3x-P99-ms")
	b.ReportMetric(all.with(pageRefused).latency(50), "3x-refusal-P50-ms")
	b.ReportMetric(all.with(pageRefused).latency(99), "3x-refusal-P99-ms")

	var recovery time.Duration
	for _, s := range phases[1] {
		if s.verdict != pageWhole || s.answered-s.due > overload.DefaultTarget {
			recovery = max(recovery, s.answered)
		}
	}
	b.ReportMetric(recovery.Seconds(), "recovery-s")
}

// A loadStore returns the arguments that serve config on the generated data, with
// nothing sent yet.
type loadStore func(b *testing.B, config string) []string

// loadStores imports into each store once, when it is first used.
func loadStores(parent *testing.B) (embedded, cql loadStore) {
	items, events := loadFiles(parent)
	fill := func(config string) (dir string) {
		dir = parent.TempDir()
		winnow.Run(parent, "import", "--data", dir, "--config", config, "--items", items, "--events", events, "--shift-to-now")
		return dir
	}
	original := sync.OnceValue(func() string { return fill(writeFile(parent, "feed.yaml", loadFeed)) })
	keyspace := sync.OnceValues(func() (string, *gocql.Session) {
		cluster := gocql.NewCluster(storetest.CQL(parent).Addr)
		cluster.Keyspace, cluster.Timeout = storetest.Name(parent), time.Minute
		section := fmt.Sprintf("scylla: {hosts: [%q], keyspace: %s, replication: 1}\n", cluster.Hosts[0], cluster.Keyspace)
		config := writeFile(parent, "feed.yaml", loadFeed+section)
		winnow.Run(parent, "migrate", "--config", config)
		fill(config)
		session := must(cluster.CreateSession())
		parent.Cleanup(session.Close)
		return section, session
	})
	embedded = func(b *testing.B, config string) []string {
		dir := b.TempDir()
		if err := os.CopyFS(dir, os.DirFS(original())); err != nil {
			b.Fatal(err)
		}
		return []string{"--data", dir, "--config", writeFile(b, "feed.yaml", config)}
	}
	cql = func(b *testing.B, config string) []string {
		section, session := keyspace()
		if err := session.Query("TRUNCATE sent").WithContext(b.Context()).Exec(); err != nil {
			b.Fatal(err)
		}
		return []string{"--config", writeFile(b, "feed.yaml", config+section)}
	}
	return embedded, cql
}

// loadFiles generates the items and the events. Popularity follows a Zipf law.
func loadFiles(b *testing.B) (items, events string) {
	const week = 7 * 24 * 60 * 60
	rng := rand.New(rand.NewPCG(9, 9))
	popular, rank := rand.NewZipf(rng, 1.1, 200, loadItems-1), rng.Perm(loadItems)
	var itemRows, eventRows strings.Builder
	for item := range loadItems {
		fmt.Fprintf(&itemRows, "%d,author-%d\n", item, rng.IntN(loadItems/10))
	}
	for i := range loadEvents {
		action := [...]string{"view", "view", "view", "view", "skip", "like", "like", "share"}[rng.IntN(8)]
		fmt.Fprintf(&eventRows, "u%d,%d,%s,%d\n", rng.IntN(loadUsers), rank[popular.Uint64()], action, 1_700_000_000+int64(i)*week/loadEvents)
	}
	return writeFile(b, "items.csv", "item,author\n"+itemRows.String()), writeFile(b, "events.csv", "user,item,action,time\n"+eventRows.String())
}

type loadServer struct {
	*testproc.Server
	admin string
}

// peakMiB is the most memory that the process has had resident.
func (s loadServer) peakMiB() float64 {
	return readings(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Pid)))).sum(`VmHWM:`) / 1024
}

func (s loadServer) metrics(b *testing.B) readings {
	code, text := fetchPage("http://" + s.admin + "/metrics")
	if code != http.StatusOK {
		b.Fatal(text)
	}
	return readings(text)
}

// readings are lines of a name and a number.
type readings []byte

// sum adds up the lines whose name matches pattern.
func (r readings) sum(pattern string) (total float64) {
	for _, match := range regexp.MustCompile(`(?m)^`+pattern+`\s+(\S+)`).FindAllSubmatch(r, -1) {
		total += must(strconv.ParseFloat(string(match[1]), 64))
	}
	return total
}
