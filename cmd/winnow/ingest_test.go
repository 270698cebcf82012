//go:build integration

package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	sdk "github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

// A stream is a new topic, and a config that names it.
type stream struct {
	testing.TB
	topic, config string
	kafkaSection  string
	admin         *kadm.Client
}

func newStream(t testing.TB, sections string) stream { return newStreamOf(t, winnow, sections) }

// newStreamOf has a given build make the topic and the tables.
func newStreamOf(t testing.TB, program testproc.Program, sections string) stream {
	broker, topic := storetest.Kafka(t).Addr, storetest.Name(t)
	section := fmt.Sprintf("kafka: {brokers: [%q], topic: %s, group: %[2]s, partitions: 4}\n", broker, topic)
	file := writeFile(t, "feed.yaml", section+sections)
	program.Run(t, "migrate", "--config", file)
	client := must(kgo.NewClient(kgo.SeedBrokers(broker)))
	t.Cleanup(client.Close)
	return stream{t, topic, file, section, kadm.NewClient(client)}
}

// ingest starts `winnow ingest`. Match[1] is its admin address.
func (s stream) ingest(dir string) *testproc.Process {
	return winnow.Start(s, `admin=(\S+)`, "ingest", "--data", dir, "--config", s.config, "--admin", ":0")
}

// drain waits until all that the topic holds is stored, and returns how many records that is.
func (s stream) drain() (records int64) {
	eventually(s.TB, 5*time.Minute, func() error {
		time.Sleep(200 * time.Millisecond)
		var stored int64
		offsets, _ := s.admin.FetchOffsets(s.Context(), s.topic) // there is no group at first
		offsets.Each(func(o kadm.OffsetResponse) { stored += o.At })
		records = 0
		must(s.admin.ListEndOffsets(s.Context(), s.topic)).Each(func(o kadm.ListedOffset) { records += o.Offset })
		if stored != records {
			return fmt.Errorf("%d of %d records are stored", stored, records)
		}
		return nil
	})
	return records
}

// wantRefusal runs a command that must fail, and say want.
func (s stream) wantRefusal(want string, args ...string) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, string(winnow), append(args, "--config", s.config)...).CombinedOutput()
	if err == nil || !regexp.MustCompile(want).Match(out) {
		s.Errorf("%s got %v: %s\nwant %s", args[0], err, out, want)
	}
}

// A valve is a TCP proxy that can stop forwarding, as a frozen server does.
type valve struct {
	addr string
	mu   sync.Mutex // held while it is shut
	left int        // bytes until it shuts; 0 for never
	shut chan struct{}
}

func newValve(t *testing.T, server string) *valve {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	v := &valve{addr: l.Addr().String(), shut: make(chan struct{}, 1)}
	go func() {
		for in, err := l.Accept(); err == nil; in, err = l.Accept() {
			out := must(net.Dial("tcp", server))
			go func() { _, _ = io.Copy(io.MultiWriter(v, out), in); out.Close() }()
			go func() { _, _ = io.Copy(in, out); in.Close() }()
		}
	}()
	return v
}

func (v *valve) Write(p []byte) (int, error) {
	v.mu.Lock()
	if v.left > 0 && v.left <= len(p) {
		v.left = 0
		v.shut <- struct{}{}
		v.mu.Lock() // once the test has opened it
	}
	v.left = max(0, v.left-len(p))
	v.mu.Unlock()
	return len(p), nil
}

// interrupt calls load, shuts once so many bytes have gone to the server, and opens after meanwhile.
func (v *valve) interrupt(t *testing.T, bytes int, load, meanwhile func()) {
	v.mu.Lock()
	v.left = bytes
	v.mu.Unlock()
	load()
	select {
	case <-v.shut:
		defer v.mu.Unlock()
		meanwhile()
	case <-time.After(3 * time.Minute):
		t.Fatalf("the database was never sent %d bytes", bytes)
	}
}

// recentRatings moves MovieLens into the last 40 days, ever more densely toward now,
// so that even the last hour has thousands of events. Every other one has an id.
func recentRatings(t *testing.T) (events []ingest.Event) {
	rows, first, last := rowsOf(testproc.Data(t, "movielens/ratings.csv")), math.Inf(1), 0.0
	for _, row := range rows {
		at := must(strconv.ParseFloat(row[3], 64))
		first, last = min(first, at), max(last, at)
	}
	now := time.Now()
	for i, row := range rows {
		age := math.Pow((last-must(strconv.ParseFloat(row[3], 64)))/(last-first), 3) * float64(40*24*time.Hour)
		e := ingest.Event{User: row[0], Item: row[1], Action: "rate", Time: now.Add(-time.Duration(age)), Value: must(strconv.ParseFloat(row[2], 64)), HasValue: true}
		if i%2 == 0 {
			e.ID = strconv.Itoa(i)
		}
		events = append(events, e)
	}
	return events
}

func TestIntegrationIngestCountsOnceThroughKillsAndAPause(t *testing.T) {
	rng, server := rand.New(rand.NewPCG(7, 7)), storetest.CQL(t).Addr
	database := newValve(t, server)
	s := newStream(t, strings.Replace(scyllaSection(t), server, database.addr, 1)+`
features:
  counters:
    - {name: stars_7d, aggregate: sum, window: 7d}
    - {name: ratings_97m, entity: user, window: 97m}
    - {name: ratings_30d, entity: user, window: 30d}`)
	cfg := must(sdk.LoadConfig(s.config))
	publisher := must(kafka.NewPublisher(t.Context(), must(cfg.KafkaConfig()), cfg.Schema()))
	defer publisher.Close()

	events := recentRatings(t)
	sent := slices.Clone(events)
	for _, i := range rng.Perm(len(events))[:len(events)/10] {
		sent = append(sent, events[i])
	}
	rng.Shuffle(len(sent), func(i, j int) { sent[i], sent[j] = sent[j], sent[i] })

	// A fault comes after a random number of bytes to the database, so that it falls in
	// the middle of a write on any machine: of views, before the ledger's commit, or of
	// counters, after it.
	dir := t.TempDir()
	ingester := s.ingest(dir)
	for round, part := range slices.Collect(slices.Chunk(sent, len(sent)/6+1)) {
		bytes := int(math.Exp2(14 + 7*rng.Float64()))
		publish := func() { must(publisher.Write(t.Context(), part)) }
		if round != 3 {
			t.Logf("killing after %d bytes", bytes)
			database.interrupt(t, bytes, publish, ingester.Kill)
			ingester = s.ingest(dir)
			continue
		}
		database.interrupt(t, bytes, publish, func() {
			eventually(t, time.Minute, func() error {
				_, text := fetchPage("http://" + ingester.Match[1] + "/metrics")
				if !strings.Contains(text, "winnow_ingest_retries_total") || !strings.Contains(text, "winnow_ingest_lag{") {
					return fmt.Errorf("the pause does not show in\n%s", text)
				}
				return nil
			})
		})
	}
	owner := "winnow ingest on .*" + regexp.QuoteMeta(dir)
	s.wantRefusal(owner, "ingest", "--data", t.TempDir())
	s.wantRefusal(owner, "import", "--data", t.TempDir(), "--events", writeFile(t, "events.csv", "user,item,action,time\n1,1,rate,1600000000\n"))
	s.wantRefusal("in use", "ingest", "--data", dir)
	if n := s.drain(); n != int64(len(sent)) {
		t.Fatalf("the topic has %d records, want %d", n, len(sent))
	}
	if err := ingester.Signal(syscall.SIGTERM); err != nil || ingester.Wait() != nil {
		t.Fatalf("stopping: %v, %v", err, ingester.Wait())
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	s.wantRefusal(owner+".*would overwrite its totals", "ingest", "--data", dir)

	c := must(cfg.ScyllaConfig())
	c.Hosts = []string{server}
	store := must(scylla.Open(t.Context(), c))
	defer store.Close()
	wantCounts(t, must(featureclient.New(store, cfg.Schema())), featureclient.Item, events, func(e ingest.Event) string { return e.Item },
		map[string]int64{"events_1h": 60, "events_1d": 1440, "events_7d": 7 * 1440, "events_30d": 30 * 1440, "events_all": 1e9, "stars_7d": 7 * 1440})
	wantCounts(t, must(featureclient.New(store, cfg.Schema())), featureclient.User, events, func(e ingest.Event) string { return e.User },
		map[string]int64{"ratings_97m": 97, "ratings_30d": 30 * 1440})
	wantViewed(t, store, events)
}

// wantCounts compares counters, given with their windows in minutes, with brute force.
func wantCounts(t *testing.T, features *featureclient.Client, entity string, events []ingest.Event, key func(ingest.Event) string, windows map[string]int64) {
	byID, now := map[pipeline.ID][]ingest.Event{}, time.Now()
	var ids []pipeline.ID
	for _, e := range events {
		id := pipeline.IDOf(key(e))
		if byID[id] = append(byID[id], e); len(byID[id]) == 1 {
			ids = append(ids, id)
		}
	}
	totals := map[string]float64{}
	for chunk := range slices.Chunk(ids, 64) {
		var columns []*pipeline.Data
		for name := range windows {
			columns = append(columns, &pipeline.Data{Name: name})
		}
		eventually(t, time.Minute, func() error { return features.Read(t.Context(), entity, chunk, now, columns...) })
		for _, column := range columns {
			for i, id := range chunk {
				want := 0.0
				for _, e := range byID[id] {
					switch {
					case e.Time.Unix()/60 < now.Unix()/60-windows[column.Name]:
					case column.Name == "stars_7d":
						want += e.Value
					default:
						want++
					}
				}
				if totals[column.Name] += want; column.Floats[i] != want {
					t.Fatalf("%s of %s %d is %v, want %v", column.Name, entity, id, column.Floats[i], want)
				}
			}
		}
	}
	t.Logf("%d %ss equal brute force, with totals of %v", len(ids), entity, totals)
}

func wantViewed(t *testing.T, store dedupclient.Store, events []ingest.Event) {
	viewed := map[string][]pipeline.ID{}
	for _, e := range events {
		viewed[e.User] = append(viewed[e.User], pipeline.IDOf(e.Item))
	}
	for user, want := range viewed {
		var got []pipeline.ID
		err := store.ScanHistory(t.Context(), user, dedupclient.Viewed, time.Now().AddDate(0, 0, -44), len(events), func(row dedupclient.Row) bool {
			got = must(dedupclient.Decode(got, row.Items))
			return true
		})
		slices.Sort(got)
		slices.Sort(want)
		if got = slices.Compact(got); err != nil || !slices.Equal(got, want) {
			t.Fatalf("user %s has viewed %d items, want %d: %v", user, len(got), len(want), err)
		}
	}
}

func postView(api testproc.API, user, item string) error {
	return api.Post("/v1/events", object{"events": []object{{"user": user, "item": item, "action": "view"}}}, nil)
}

func TestIntegrationIngestCarriesEventsBetweenReplicas(t *testing.T) {
	const probes, spacing = 200, 40 * time.Millisecond
	addrs := []string{testproc.FreeAddr(t), testproc.FreeAddr(t)}
	s := newStream(t, scyllaSection(t)+fmt.Sprintf(`
history: {remote: [%q, %q]}
feature_store: {staleness: 500ms}
pipeline: [trending, drop_seen, top]`, addrs[0], addrs[1]))
	dir := t.TempDir()
	ingester := s.ingest(dir)
	a, b := winnow.Serve(t, "--config", s.config, "--grpc", addrs[0]), winnow.Serve(t, "--config", s.config, "--grpc", addrs[1])
	wantOffer := func(user, item string, want bool) error {
		page, err := b.Feed(user, probes+1)
		if err == nil && slices.Contains(page, item) != want {
			return fmt.Errorf("whether %s is offered %s: want %v", user, item, want)
		}
		return err
	}
	if err := postView(a.API, "ann", "first"); err != nil {
		t.Fatal(err)
	}
	eventually(t, time.Minute, func() error { return wantOffer("bob", "first", true) })

	// Each probe reads just before it posts, so it always meets the cache at its worst.
	var g errgroup.Group
	var counted, offered [probes]time.Duration
	for i := range probes {
		time.Sleep(spacing)
		g.Go(func() error {
			viewer, other, item := fmt.Sprint("viewer-", i), fmt.Sprint("other-", i), fmt.Sprint("item-", i)
			if err := wantCount(b.API, item, "events_1h", 0); err != nil {
				return err
			}
			posted := time.Now()
			if err := postView(a.API, viewer, item); err != nil {
				return err
			}
			for counted[i] == 0 || offered[i] == 0 {
				if time.Sleep(50 * time.Millisecond); time.Since(posted) > time.Minute {
					return fmt.Errorf("%s was counted after %v and offered after %v", item, counted[i], offered[i])
				}
				if counted[i] == 0 && wantCount(b.API, item, "events_1h", 1) == nil {
					counted[i] = time.Since(posted)
				}
				if offered[i] == 0 && wantOffer(other, item, true) == nil {
					offered[i] = time.Since(posted)
				}
			}
			return wantOffer(viewer, item, false)
		})
	}
	if err := g.Wait(); err != nil {
		t.Fatal(err)
	}
	slices.Sort(counted[:])
	slices.Sort(offered[:])
	t.Logf("freshness of a feature: P50 %v, P99 %v; of the feed: P50 %v, P99 %v",
		counted[probes/2-1], counted[probes*99/100-1], offered[probes/2-1], offered[probes*99/100-1])

	// The ingester's own erasure must not come back to it through the dedup service.
	winnow.Run(t, "history", "ann", "--grpc", a.GRPC, "--erase")
	if n := s.drain(); n != probes+2 {
		t.Errorf("the topic has %d records, want %d", n, probes+2)
	}
	if err := wantOffer("ann", "first", true); err != nil {
		t.Error(err)
	}

	ingester.Kill()
	winnow.Run(t, "handover", "--data", dir, "--config", s.config, "--to", "the stream job")
	s.wantRefusal(`"the stream job", to which they were handed over`, "ingest", "--data", dir)
}

func TestIntegrationIngestWithinServe(t *testing.T) {
	s := newStream(t, "")
	srv := winnow.Serve(t, "--data", t.TempDir(), "--config", s.config)
	if err := postView(srv.API, "ann", "a"); err != nil {
		t.Fatal(err)
	}
	eventually(t, time.Minute, func() error { return wantCount(srv.API, "a", "events_1h", 1) })

	s.config = writeFile(t, "feed.yaml", fmt.Sprintf("%s\nhistory: {remote: [%q]}", must(os.ReadFile(s.config)), srv.GRPC))
	s.wantRefusal("must reach the history itself", "ingest", "--data", t.TempDir())
}
