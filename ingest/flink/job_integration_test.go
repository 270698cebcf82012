//go:build integration

package flink_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

const siteConfig = `
events: {intrigued: [wave], ignored: [skip], similar: {actions: [none]}}
features:
  attributes: [{name: genres, type: list}]
  counters:
    - {name: likes_1d, actions: [like], window: 1d, ranked: true}
    - {name: rating_7d, aggregate: mean, window: 7d}
    - {name: events_1d, entity: user, window: 1d}
    - {name: worst_30d, entity: user, aggregate: min, window: 30d}
    - {name: best_7d, entity: user, aggregate: max, window: 7d}
    - {name: stars_30d, entity: genres, aggregate: sum, window: 30d}
    - {name: events, entity: genres}
    - {name: loves, entity: user+genres, min_value: 5}
    - {name: hates_7d, entity: user+item, actions: [hate], window: 7d}
`

// send publishes the events that are new. Repeats go with no key, and so to any partition.
func (s *site) send(sendings []sending) {
	var events []ingest.Event
	var repeats []*kgo.Record
	for _, e := range sendings {
		if e.repeat {
			repeats = append(repeats, kgo.SliceRecord(fmt.Appendf(nil, `{"id":%q,"user":%s,"item":%q,"action":%q,"time":%d,"value":%v}`,
				e.ID, e.User, e.Item, e.Action, e.Time.UnixMilli(), e.Value)))
		} else {
			events = append(events, e.Event)
		}
	}
	for batch := range slices.Chunk(events, 5000) {
		must(s.publisher.Write(s.Context(), batch))
	}
	must(0, s.client.ProduceSync(s.Context(), repeats...).FirstErr())
}

func wantText(t testing.TB, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %.3000s\nwant %q", fmt.Sprint(got), want)
	}
}

// The subtests share a JVM, since starting one is slow.
func TestIntegrationFlink(t *testing.T) {
	shared, flink := findServers(t), startCluster(t)
	run := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) { flink.lendTo(t); test(t) })
	}
	run("MovieLens", func(t *testing.T) { movieLens(shared.newSite(t, kafka.JSON, siteConfig), flink) })
	run("EmptyKeyspace", func(t *testing.T) { emptyKeyspace(shared.newSite(t, kafka.Protobuf, siteConfig), flink) })
	run("Savepoints", func(t *testing.T) { restoreSamples(t, shared, flink) })
	run("HandedOver", func(t *testing.T) { compareWriters(t, shared, flink, staging{format: kafka.JSON, handOver: true}) })
	run("FromTheStart", func(t *testing.T) { compareWriters(t, shared, flink, staging{format: kafka.Protobuf, fading: true}) })
}

func movieLens(s *site, flink *cluster) {
	ctx, lens := s.Context(), readLens(s.TB)
	part := func(from, to int) []sending { // in percent
		return lens.sendings[len(lens.sendings)*from/100 : len(lens.sendings)*to/100]
	}
	early, late := lens.splitItems(part(0, 10))

	// The Go consumer counts the first tenth, and hands over.
	ledgerDir := s.TempDir()
	ledger := must(embedded.Open(ledgerDir))
	mirror := must(ingest.Mirror(ctx, ledger, s.store, "winnow ingest on a"))
	writer := must(ingest.NewWriter(ctx, mirror, s.features(), append(s.cfg.Events.WriterOptions(), ingest.WithSharedHistory(s.history))...))
	must(0, writer.PutItems(ctx, early))
	s.send(part(0, 10))
	consumer := must(kafka.NewConsumer(ctx, s.kafka, writer))
	consuming, stop := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { defer stop(); stopped <- consumer.Run(consuming) }()
	_, err := flink.submit(s.plan, 2, "")
	wantText(s.TB, err, `winnow ingest on a"; stop it`)
	for consuming.Err() == nil && !s.consumed() {
		time.Sleep(200 * time.Millisecond)
	}
	stop()
	must(0, <-stopped)
	consumer.Close()
	must(0, ledger.Close())
	withLedger := s.cfg
	withLedger.Data = ledgerDir
	must(0, winnow.HandOver(ctx, withLedger, "flink"))

	database := startRelay(s.TB, s.cfg.Scylla.Hosts[0])
	relayed, section := s.cfg, *s.cfg.Scylla
	section.Hosts, relayed.Scylla = []string{database.Addr().String()}, &section
	s.plan = must(winnow.FlinkPlan(ctx, relayed))
	s.send(part(10, 30))
	first := must(flink.submit(s.plan, 2, ""))
	s.checkpoints(first, 1)
	outdated := first.savepoint("savepoints", "target-directory")

	// The outage, the failure and the stop each come with events in every stage.
	before := s.owner().Run
	s.send(part(30, 45))
	database.cutOff(3 * time.Second)
	if s.checkpoints(first, 1); s.owner().Run != before {
		s.Errorf("the job did not wait for the database: %s", first.failures())
	}
	s.send(part(45, 55))
	flink.loseTaskManager()
	first.await("a restart", func() bool { return s.owner().Run != before })
	s.send(part(55, 70))
	must(0, s.publisher.PutItems(ctx, late[:len(late)/2]))
	savepoint := first.stop()

	for _, from := range []string{"", outdated} {
		second := must(flink.submit(s.plan, 1, from))
		second.await("a refusal", func() bool { return second.cause() != "" })
		wantText(s.TB, second.cause(), `they belong to "Flink job winnow (`+first.id)
	}
	ledger = must(embedded.Open(ledgerDir))
	defer ledger.Close()
	_, err = ingest.Mirror(ctx, ledger, s.store, "winnow ingest on b")
	if wantText(s.TB, err, first.id); !errors.Is(err, ingest.ErrOwned) {
		s.Errorf("a Go writer got %v", err)
	}

	s.send(part(70, 100))
	last := must(flink.submit(s.plan, 3, savepoint))
	s.checkpoints(last, 1)
	must(0, s.publisher.PutItems(ctx, late[len(late)/2:]))
	bad := &kgo.Record{Key: []byte("k"), Value: []byte(`{"user":"u","action":"view"}`), Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("t")}}}
	must(0, s.client.ProduceSync(ctx, bad).FirstErr())
	s.settle(last)
	last.await("the metrics", func() bool {
		return last.metric("dedup.winnow.duplicates") > 0 && last.metric("counters.winnow.freshnessMillis_p99") > 0 &&
			last.metric("Source__events.pendingRecords") == 0
	})
	if failures := last.failures(); len(failures) > 0 {
		s.Error(failures)
	}
	s.eventually(last, func() []string { return lens.wrongCounts(s) })
	last.stop()
	lens.checkViewed(s)

	soon, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var letters []string
	for r := range s.client.PollFetches(soon).RecordsAll() {
		letters = append(letters, fmt.Sprintf("%s %s %s", r.Key, r.Value, r.Headers))
	}
	want := fmt.Sprintf("k %s [{trace t} {winnow-error item is missing} {winnow-source %s/%d/%d}]", bad.Value, bad.Topic, bad.Partition, bad.Offset)
	if !slices.Equal(letters, []string{want}) {
		s.Errorf("the dead letters are %q, want %q", letters, want)
	}
}

func emptyKeyspace(s *site, flink *cluster) {
	ctx, at := s.Context(), time.Now().Truncate(time.Minute).Add(-time.Minute)
	event := func(user, item, action string, millis time.Duration) ingest.Event {
		return ingest.Event{User: user, Item: item, Action: action, Time: at.Add(millis * time.Millisecond)}
	}
	must(0, s.publisher.PutItems(ctx, []ingest.Item{{ID: "1", Attributes: map[string]string{"year": "1995", "title": "A"}}, {ID: "unseen"}}))
	must(0, s.publisher.PutUsers(ctx, []ingest.User{{ID: "ann", Attributes: map[string]string{"age": "30"}}}))
	must(s.publisher.Write(ctx, []ingest.Event{
		event("ann", "1", "Skip", 5), event("ann", "2", "skip", 5), event("ann", "3", "skip", 6), event("ann", "4", "wave", 7),
		event("bob", "1", "skip", 0), event("cy", "1", "skip", 0),
	}))
	must(0, s.publisher.Erase(ctx, "cy")) // with the view, in one checkpoint
	j := must(flink.submit(s.plan, 1, ""))
	j.await("a viewed row", func() bool { return len(s.rows("bob", dedupclient.Viewed)) > 0 })
	erasedAt := time.Now()
	eraseBob := func() {
		erasure := &kgo.Record{Value: []byte("\x0a\x03bob"), Timestamp: erasedAt, Headers: []kgo.RecordHeader{{Key: "winnow-type", Value: []byte("erase")}}}
		must(0, s.client.ProduceSync(ctx, erasure).FirstErr())
	}
	eraseBob()
	// The erasure is in any partition, so only waiting puts it before bob's next event.
	j.await("the erasure", func() bool { return len(s.rows("bob", dedupclient.Viewed)) == 0 })
	must(0, s.publisher.PutItems(ctx, []ingest.Item{{ID: "1", Attributes: map[string]string{"title": "", "length": "81"}}}))
	must(s.publisher.Write(ctx, []ingest.Event{{User: "bob", Item: "2", Action: "view"}}))
	// Events with neither id nor time are known by their offsets.
	must(0, s.publisher.PutItems(ctx, []ingest.Item{{ID: "9", Attributes: map[string]string{"genres": "a|b"}}}))
	must(s.publisher.Write(ctx, slices.Repeat([]ingest.Event{{User: "dee", Item: "9", Action: "view"}}, 20_000)))
	s.settle(j)
	j.await("the metrics", func() bool { return j.metric("dedup.winnow.accepted") == 20_007 })
	for _, operator := range []string{"counters", "shares"} {
		j.await("the metrics of "+operator, func() bool { return j.metric(operator+".numRecordsIn") > 0 })
		if n := j.metric(operator + ".numRecordsIn"); n > 1000 {
			s.Errorf("%s took %v records for 20,000 events of a hot item", operator, n)
		}
	}
	tooMany := map[string]string{"age": "99"}
	for i := range ingest.MaxAttributes {
		tooMany[fmt.Sprint("a", i)] = "x"
	}
	must(0, s.publisher.PutUsers(ctx, []ingest.User{{ID: "ann", Attributes: tooMany}}))
	j.await("a dead letter", s.hasDeadLetter)
	wantText(s.TB, s.firstDeadLetter(), "there would be over 4096 attribute names")
	j.await("bob's view", func() bool { return len(s.rows("bob", dedupclient.Viewed)) > 0 })
	eraseBob() // as if it were read again, which must spare the view that followed it
	s.settle(j)
	s.checkpoints(j, 6) // A removal would be done by now.
	j.stop()

	for user, want := range map[string]string{"ann": "[[4]] [[3] [1 2]] [[1 2 3 4]]", "bob": "[] [] [[2]]", "cy": "[] [] []"} {
		if got := fmt.Sprint(s.rows(user, dedupclient.Intrigued), s.rows(user, dedupclient.Ignored), s.rows(user, dedupclient.Viewed)); got != want {
			s.Errorf("the rows of %s are %s, want %s", user, got, want)
		}
	}
	features := s.features()
	count, year, length, title, age := pipeline.Data{Name: "events_1h"}, pipeline.Data{Name: "year"}, pipeline.Data{Name: "length"}, pipeline.Data{Name: "title"}, pipeline.Data{Name: "age"}
	must(0, features.Read(ctx, featureclient.Item, []pipeline.ID{1}, time.Now(), &count, &year, &length, &title))
	must(0, features.Read(ctx, featureclient.User, []pipeline.ID{pipeline.IDOf("ann")}, time.Now(), &age))
	wantText(s.TB, fmt.Sprintf("%v %v %v %q %v", count.Floats, year.Floats, length.Floats, title.Labels, age.Floats), `[3] [1995] [81] [""] [30]`)
	unseen := pipeline.IDOf("unseen")
	wantText(s.TB, slices.Collect(must(features.Top(ctx, "events_all", time.Now()))), fmt.Sprintf("[{9 20000} {1 3} {2 2} {3 1} {4 1} {%d 0}]", unseen))
	wantText(s.TB, must(features.Names(ctx, []pipeline.ID{unseen})), "[unseen]")
}
