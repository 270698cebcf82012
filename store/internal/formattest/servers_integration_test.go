//go:build integration

package formattest

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"github.com/redis/rueidis"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/redis"
	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationCQL(t *testing.T)   { t.Parallel(); eachVersion(t, testCQL) }
func TestIntegrationRedis(t *testing.T) { t.Parallel(); eachVersion(t, testRedis) }
func TestIntegrationKafka(t *testing.T) { t.Parallel(); eachVersion(t, testKafka) }

// standIn takes the place of the keyspace, prefix or topic in a fixture.
const standIn = "winnow_fixture"

// longList is kept in parts. A store need not understand it.
func longList() []byte { return append(bytes.Repeat([]byte{1}, 1<<20), "the second part"...) }

func readJSON[T any](path string) (v T) {
	check(json.Unmarshal(must(os.ReadFile(path)), &v))
	return v
}

// keyspace returns the config of a keyspace that is yet to be made, and a plain session.
func keyspace(t *testing.T) (scylla.Config, *gocql.Session) {
	config := scylla.Config{Hosts: []string{storetest.CQL(t).Addr}, Keyspace: storetest.Name(t), Replication: 1}
	cluster := gocql.NewCluster(config.Hosts...)
	cluster.Timeout, cluster.ConnectTimeout = time.Minute, time.Minute
	session := must(cluster.CreateSession())
	t.Cleanup(session.Close)
	return config, session
}

// openCQL migrates first, as an upgrade does.
func openCQL(t *testing.T, config scylla.Config) *scylla.Store {
	must(scylla.Migrate(t.Context(), config))
	store := must(scylla.Open(t.Context(), config))
	t.Cleanup(func() { check(store.Close()) })
	return store
}

func testCQL(t *testing.T, dir string) {
	config, session := keyspace(t)
	parts := must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(filepath.Join(dir, "cql/parts.cql.gz"))))))
	script := string(must(os.ReadFile(filepath.Join(dir, "cql/schema.cql")))) +
		string(must(os.ReadFile(filepath.Join(dir, "cql/rows.cql")))) + string(must(io.ReadAll(parts)))
	script = regexp.MustCompile(`\n *\/\* ScyllaDB only \*\/[^;\n]*`).ReplaceAllString(script, "")
	for statement := range strings.SplitSeq(strings.TrimSuffix(script, ";\n"), ";\n") {
		check(session.Query(strings.ReplaceAll(statement, standIn, config.Keyspace)).Exec())
	}

	shared := openCQL(t, config)
	expectHistory(t, shared)
	extendHistory(t, shared)
	expectFamilies(t, newClient(shared))
	if !bytes.Equal(must(shared.ReadLists(t.Context(), []string{"long"}))[0], longList()) {
		t.Error("the list in parts has changed")
	}
	prints(t, "counts without the outbox", column(t, newClient(shared), "item", "today", idsOf("1", "2", "sku-é"), now), "[2 1 1]")

	// The ledger is still the owner, and its first writer sends what the keyspace lacks.
	mirror, c := must(ingest.Mirror(t.Context(), openLedger(t, dir), shared, "a later version")), newClient(shared)
	writer := newWriter(t, mirror, c)
	expectFeatures(t, c)
	extendCounts(t, writer, c)
}

// A redisKey is a string or a hash, with its bytes in base64.
type redisKey struct {
	Key    []byte      `json:"key"`
	Value  []byte      `json:"value,omitempty"`
	Fields [][2][]byte `json:"fields,omitempty"`
}

// openRedis returns a store, the prefix of its keys, and a way to run plain commands.
func openRedis(t *testing.T) (*redis.Store, string, func(string, ...string) rueidis.RedisResult) {
	config := redis.Config{Hosts: []string{storetest.Redis(t).Addr}, Prefix: storetest.Name(t)}
	store := must(redis.Open(t.Context(), config))
	plain := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: config.Hosts, DisableCache: true, ForceSingleClient: true}))
	t.Cleanup(func() { plain.Close(); check(store.Close()) })
	return store, config.Prefix, func(command string, args ...string) rueidis.RedisResult {
		return plain.Do(t.Context(), plain.B().Arbitrary(command).Args(args...).Build())
	}
}

func testRedis(t *testing.T, dir string) {
	store, prefix, do := openRedis(t)
	for _, k := range readJSON[[]redisKey](filepath.Join(dir, "redis.json")) {
		key := strings.Replace(string(k.Key), standIn, prefix, 1)
		if k.Value != nil {
			check(do("SET", key, string(k.Value)).Error())
		}
		for _, f := range k.Fields {
			check(do("HSET", key, string(f[0]), string(f[1])).Error())
		}
	}
	expectFamilies(t, newClient(openLedger(t, dir), featureclient.WithFamilyStore(store)))
}

// A kafkaRecord has its value in base64.
type kafkaRecord struct {
	Key     string            `json:"key"`
	Headers map[string]string `json:"headers,omitempty"`
	Value   []byte            `json:"value"`
}

// topic makes a topic of one partition, and returns a plain client of it.
func topic(t *testing.T, format kafka.Format) (kafka.Config, *kgo.Client) {
	config := kafka.Config{Brokers: []string{storetest.Kafka(t).Addr}, Topic: storetest.Name(t), Partitions: 1, ValueFormat: format}
	config.Group = config.Topic
	must(kafka.Migrate(t.Context(), config))
	plain := must(kgo.NewClient(kgo.SeedBrokers(config.Brokers...), kgo.DefaultProduceTopic(config.Topic),
		kgo.ConsumeTopics(config.Topic), kgo.MetadataMinAge(50*time.Millisecond)))
	t.Cleanup(plain.Close)
	return config, plain
}

// A reader is a writer that notes the ids of events, and stops at the one named last.
type reader struct {
	*ingest.Writer
	last string
	stop func()
	ids  []string
}

func (r *reader) Advance(ctx context.Context, events []ingest.Event, bookmark []byte) (ingest.Result, error) {
	result, err := r.Writer.Advance(ctx, events, bookmark)
	for _, e := range events {
		if r.ids = append(r.ids, e.ID); e.ID == r.last {
			r.stop()
		}
	}
	return result, err
}

// consume returns the ids of the events that it read, up to last.
func consume(t *testing.T, config kafka.Config, w *ingest.Writer, last string) []string {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	r := &reader{Writer: w, last: last, stop: stop}
	consumer := must(kafka.NewConsumer(ctx, config, r))
	defer consumer.Close()
	check(consumer.Run(ctx))
	return r.ids
}

func testKafka(t *testing.T, dir string) {
	for _, format := range []kafka.Format{kafka.JSON, kafka.Protobuf} {
		config, plain := topic(t, format)
		for _, r := range readJSON[[]kafkaRecord](filepath.Join(dir, "kafka", string(format)+".json")) {
			record := &kgo.Record{Key: []byte(r.Key), Value: r.Value}
			for key, value := range r.Headers {
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
			}
			check(plain.ProduceSync(t.Context(), record).FirstErr())
		}
		publisher := must(kafka.NewPublisher(t.Context(), config, schema()))
		t.Cleanup(publisher.Close)
		must(publisher.Write(t.Context(), []ingest.Event{{ID: "new", User: "kim", Item: "900", Action: "rate", Value: 1, HasValue: true}}))

		empty := must(embedded.Open("", embedded.InMemory()))
		t.Cleanup(func() { check(empty.Close()) })
		c := newClient(empty)
		prints(t, "events", consume(t, config, newWriter(t, empty, c), "new"), "[k1 k2 new]")
		for feature, want := range map[string]string{"ever": "[3]", "stars": "[4.5]", "year": "[1984]", "published": "[1.7672256e+09]"} {
			prints(t, feature, column(t, c, "item", feature, idsOf("900"), now), want)
		}
		prints(t, "country", column(t, c, "user", "country", idsOf("kim"), now), "[nz]")
		prints(t, "the erased user's items", must(c.Lists(t.Context(), featureclient.RecentList("lee"))), "[[]]")

		// The ledger has read these records, from a topic of another name and id.
		ledger := openLedger(t, dir)
		w := newWriter(t, ledger, newClient(ledger))
		was := readJSON[[2]string](filepath.Join(dir, "kafka/topic.json"))
		rename := strings.NewReplacer(was[0], config.Topic, was[1], topicID(t, config, plain))
		must(w.Advance(t.Context(), nil, []byte(rename.Replace(string(must(w.Bookmark(t.Context())))))))
		prints(t, "events past the bookmark", consume(t, config, w, "new"), "[new]")
	}
}

func topicID(t *testing.T, config kafka.Config, plain *kgo.Client) string {
	return must(kadm.NewClient(plain).ListTopics(t.Context(), config.Topic))[config.Topic].ID.String()
}
