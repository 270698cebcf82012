//go:build integration

package kafka_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	"github.com/winnowfeed/winnow/store/storetest"
)

// onBroker returns a rig on the real broker, with one partition unless c says more.
func onBroker(t testing.TB, c kafka.Config) *rig {
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	c.Brokers, c.Partitions = []string{storetest.Kafka(t).Addr}, max(c.Partitions, 1)
	return newRig(t, c)
}

func record(recordType, value string) *kgo.Record {
	r := &kgo.Record{Key: []byte("key"), Value: []byte(value)}
	if recordType != "" {
		r.Headers = []kgo.RecordHeader{{Key: "winnow-type", Value: []byte(recordType)}}
	}
	return r
}

func viewOf(item string) *kgo.Record {
	return record("", fmt.Sprintf(`{"user":"ann","item":%q,"action":"view"}`, item))
}

// send produces as another program would.
func (r *rig) send(records ...*kgo.Record) {
	r.Helper()
	check(r, r.client(kgo.ProducerBatchMaxBytes(4<<20)).ProduceSync(r.Context(), records...).FirstErr())
}

// dump returns all that a topic of one partition holds.
func (r *rig) dump(topic string) (records []*kgo.Record) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	client := r.client(kgo.ConsumeTopics(topic))
	for end := must(r.admin().ListEndOffsets(ctx, topic))[topic][0].Offset; int64(len(records)) < end; {
		fetches := client.PollFetches(ctx)
		check(r, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func header(r *kgo.Record, key string) string {
	for _, h := range r.Headers {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

func TestIntegrationFormats(t *testing.T) {
	t.Parallel()
	for _, format := range []kafka.Format{kafka.JSON, kafka.Protobuf} {
		t.Run(string(format), func(t *testing.T) {
			r := onBroker(t, kafka.Config{ValueFormat: format})
			ctx, published := t.Context(), time.Unix(1_600_000_000, 0)
			late := ingest.Event{User: `"zoë"`, Item: "a", Action: "rate", Time: time.Now().Add(-3 * time.Hour), Value: 4.5, HasValue: true}
			must(r.writer.Write(ctx, []ingest.Event{late})) // as an import would: it is the same event by either road
			for _, year := range []string{"1993", "1994"} {
				born := map[string]string{"born": year}
				check(t, r.publisher.PutItems(ctx, []ingest.Item{{ID: "a", Published: published, Attributes: map[string]string{"year": year}}}))
				check(t, r.publisher.PutUsers(ctx, []ingest.User{{ID: "ann", Attributes: born}, {ID: "visitor", Attributes: born}}))
			}
			later := late
			later.Time, later.Value = late.Time.Add(time.Nanosecond), 0.25
			r.publish(view("1", "ann", "a"), view("1", "ann", "a"), late, later, view("2", "bob", "7"))
			check(t, r.publisher.RemoveUsers(ctx, must(ingest.NewMerge("visitor", "bob"))))
			check(t, r.publisher.Erase(ctx, "ann"))
			r.publish(view("3", "ann", "8"))

			r.consume(r.writer)
			r.awaitMetric("records", "counted", 4)
			r.awaitMetric("records", "repeat", 2)
			equal(t, "features", []float64{r.count("events_1h", "a"), r.count("events_1d", "a"), r.count("stars", "a"), r.count("published", "a")},
				[]float64{1, 3, 4.75, 1_600_000_000})
			equal(t, "the year", r.read(featureclient.Item, "year", "a").Ints, []int64{1994})
			equal(t, "a user's attribute", r.read(featureclient.User, "born", "bob").Floats, []float64{1994})
			equal(t, "the deleted user has no attribute", math.IsNaN(r.read(featureclient.User, "born", "ann").Floats[0]), true)
			equal(t, "viewed", [][]pipeline.ID{r.viewed("ann"), r.viewed("bob")}, [][]pipeline.ID{{8}, {7}})

			r.send(record("", "\xff\xff"), &kgo.Record{Key: []byte("tombstone")})
			r.awaitMetric("records", "dead", 2)
		})
	}
}

func TestIntegrationDeadLetters(t *testing.T) {
	r := onBroker(t, kafka.Config{})
	must(r.admin().AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("4000000")}}, r.config.Topic))
	var names []string
	for i := range ingest.MaxAttributes {
		names = append(names, fmt.Sprintf(`"a%d":1`, i))
	}
	bad := []struct {
		record *kgo.Record
		reason string
	}{
		{record("", "not json"), "malformed JSON at byte 2"},
		{record("", `{"user":"ann","action":"view"}`), "item is missing"},
		{record("", `{"user":"ann","item":"a","action":"view","value":"high"}`), "value must be a number"},
		{record("", `{"user":"ann","item":"a","action":"view","time":"noon"}`), "not a time"},
		{viewOf(strings.Repeat("x", 1025)), "1024"},
		{viewOf(strings.Repeat("x", 2e6)), "1024"},
		{&kgo.Record{Key: []byte("key")}, "tombstone"},
		{record("item", `{"id":"b","attributes":{"year":"soon"}}`), `"soon" is not of type int`},
		{record("item", `{"id":"b","attributes":{`+strings.Join(names, ",")+`}}`), "attribute names, over the limit"},
		{record("erase", `{}`), "user is missing"},
		{record("order", `{}`), `winnow-type is "order"`},
	}
	records := []*kgo.Record{record("item", `{"id":"a","attributes":{"year":1994},"other":"readers' field"}`)}
	for _, b := range bad {
		records = append(records, b.record, viewOf("a"))
	}
	r.send(records...)
	r.consume(r.writer)
	r.awaitCount(float64(len(bad)))
	equal(t, "the good item", r.read(featureclient.Item, "year", "a").Ints, []int64{1994})

	letters := r.dump(r.config.DeadLetterTopic)
	equal(t, "dead letters", len(letters), len(bad))
	for i, b := range bad {
		letter, value := letters[i], string(b.record.Value)
		if len(value) > 1e6 {
			value = ""
		}
		equal(t, "the value", string(letter.Value), value)
		equal(t, "the type", header(letter, "winnow-type"), header(b.record, "winnow-type"))
		equal(t, "the source", header(letter, "winnow-source"), fmt.Sprint(r.config.Topic, "/0/", b.record.Offset))
		if got := header(letter, "winnow-error"); !strings.Contains(got, b.reason) {
			t.Errorf("the reason is %q, want %q", got, b.reason)
		}
	}
}

// placeless is a writer that has lost its place, and kept its counts.
type placeless struct{ *ingest.Writer }

func (placeless) Bookmark(context.Context) ([]byte, error) { return nil, nil }

func TestIntegrationEventsWithoutIDOrTime(t *testing.T) {
	r := onBroker(t, kafka.Config{})
	stamped := func(age time.Duration, r *kgo.Record) *kgo.Record {
		r.Timestamp = time.Now().Add(-age)
		return r
	}
	future := fmt.Sprintf(`{"user":"ann","item":"future","action":"view","time":%d}`, time.Now().AddDate(1, 0, 0).Unix())
	r.send(viewOf("twice"), viewOf("twice"), stamped(3*time.Hour, viewOf("waited")),
		stamped(3*time.Hour, record("", future)), record("", future), stamped(-30*time.Minute, viewOf("fast clock")))
	first := r.consume(r.writer)
	r.awaitMetric("records", "counted", 5)
	check(t, first.stop())
	r.consume(placeless{r.writer})
	r.awaitMetric("records", "repeat", 6)
	for item, want := range map[string][]float64{"twice": {2, 2}, "waited": {0, 1}, "future": {0, 1}, "fast clock": {1, 1}} {
		equal(t, item, []float64{r.count("events_1h", item), r.count("events_1d", item)}, want)
	}
}

func TestIntegrationAbortedTransactionsDoNotCount(t *testing.T) {
	r := onBroker(t, kafka.Config{})
	r.consume(r.writer)
	client := r.client(kgo.TransactionalID(r.config.Topic))
	for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		check(t, client.BeginTransaction())
		check(t, client.ProduceSync(t.Context(), viewOf(fmt.Sprint(commit))).FirstErr())
		check(t, client.EndTransaction(t.Context(), commit))
	}
	r.awaitGroup(6) // three records, and the end of each transaction
	equal(t, "counts", []float64{r.count("events_all", "true"), r.count("events_all", "false"), r.metric("records", "dead"), r.metric("freshness", "")},
		[]float64{1, 0, 0, 1})
}

func TestIntegrationExposures(t *testing.T) {
	r := onBroker(t, kafka.Config{ExposureTopic: storetest.Name(t)})
	err := r.publisher.Exposures().Write(t.Context(), []exposure.Line{
		{User: "ann", JSON: []byte(`{"v":1}`)}, {User: "big", JSON: make([]byte, 1e6)}, {User: "bob", JSON: []byte(`{"v":2}`)},
	})
	equal(t, "the error", err, error(exposure.Refused(1)))
	var got []string
	for _, r := range r.dump(r.config.ExposureTopic) {
		got = append(got, string(r.Key), string(r.Value))
	}
	equal(t, "exposures", got, []string{"ann", `{"v":1}`, "bob", `{"v":2}`})
}
