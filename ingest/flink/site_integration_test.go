//go:build integration

package flink_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

// servers are the addresses of the database and the broker that the tests share.
type servers struct{ cql, broker string }

func findServers(t testing.TB) servers {
	return servers{storetest.CQL(t).Addr, storetest.Kafka(t).Addr}
}

// sections returns the part of a config that names a keyspace and a topic. The consumer group
// and the dead letters go with the keyspace, so that two keyspaces can be fed from one topic.
func (s servers) sections(keyspace, topic string, format kafka.Format) string {
	return fmt.Sprintf(`
scylla: {hosts: [%q], keyspace: %s, replication: 1}
kafka: {brokers: [%q], topic: %s, group: %[2]s, dead_letter_topic: %[2]s_dead, partitions: 4, format: %[5]s}
`, s.cql, keyspace, s.broker, topic, format)
}

// newSite makes a site with a new keyspace and a new topic. The rest of its config is given.
func (s servers) newSite(t testing.TB, format kafka.Format, rest string) *site {
	name := storetest.Name(t)
	return openSite(t, s.sections(name, name, format)+rest)
}

// A site is a keyspace and its topics.
type site struct {
	testing.TB
	cfg       winnow.Config
	kafka     kafka.Config
	plan      json.RawMessage
	store     *scylla.Store
	history   *dedupclient.Client
	publisher *kafka.Publisher
	client    *kgo.Client // of the dead letters, and for records that a publisher would not send
}

// openSite migrates what a config names, and connects to it.
func openSite(t testing.TB, config string) *site {
	s := &site{TB: t}
	s.configure(config)
	must(winnow.Migrate(t.Context(), s.cfg))
	s.store = must(scylla.Open(t.Context(), must(s.cfg.ScyllaConfig())))
	s.history = dedupclient.New(s.store)
	s.publisher = must(kafka.NewPublisher(t.Context(), s.kafka, s.cfg.Schema()))
	s.client = must(kgo.NewClient(kgo.SeedBrokers(s.kafka.Brokers...), kgo.DefaultProduceTopic(s.kafka.Topic),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ConsumeTopics(s.kafka.DeadLetterTopic)))
	t.Cleanup(func() { s.client.Close(); s.publisher.Close(); s.store.Close() })
	return s
}

// configure sets the config of the writers and readers that start from now on.
func (s *site) configure(config string) {
	s.cfg = must(winnow.ParseConfig("feed.yaml", []byte(config)))
	s.kafka, s.plan = must(s.cfg.KafkaConfig()), must(winnow.FlinkPlan(s.Context(), s.cfg))
}

// features returns a client that has nothing cached.
func (s *site) features() *featureclient.Client {
	return must(featureclient.New(s.store, s.cfg.Schema(), featureclient.WithStaleness(0), featureclient.WithRateLimit(0)))
}

// consumed reports whether the group's offsets have reached the end of the topic.
func (s *site) consumed() bool { return len(s.uncommitted()) == 0 }

// uncommitted returns the end of each partition that the group's offsets have not reached.
func (s *site) uncommitted() map[int32]int64 {
	admin, ends := kadm.NewClient(s.client), map[int32]int64{}
	committed, _ := admin.FetchOffsets(s.Context(), s.kafka.Group) // none, until there is a group
	for partition, end := range must(admin.ListEndOffsets(s.Context(), s.kafka.Topic))[s.kafka.Topic] {
		if committed[s.kafka.Topic][partition].At < end.Offset {
			ends[partition] = end.Offset
		}
	}
	return ends
}

// catchUp waits until the job has read the whole topic. It asks the job too, because on a quiet
// topic the group's offsets can be 10 seconds behind.
func (s *site) catchUp(j job) {
	s.Helper()
	j.await("the end of the topic", func() bool {
		for partition, end := range s.uncommitted() {
			last := j.metric(fmt.Sprintf("Source__events.KafkaSourceReader.topic.%s.partition.%d.currentOffset", s.kafka.Topic, partition))
			if int64(last)+1 < end {
				return false
			}
		}
		return true
	})
}

func (s *site) owner() ingest.Owner { return must(s.store.ReadOwner(s.Context())) }

// checkpoints waits until the job owns the counters, and has recorded n more checkpoints.
func (s *site) checkpoints(j job, n int64) {
	s.Helper()
	var from int64
	j.await(fmt.Sprint(n, " checkpoints"), func() bool {
		owner := s.owner()
		if from == 0 && strings.Contains(owner.Name, j.id) {
			from = owner.Position
		}
		return from > 0 && owner.Position >= from+n
	})
}

// settle waits until all that was published is stored. A checkpoint's writes are done by the time
// that two later ones have completed.
func (s *site) settle(j job) {
	s.Helper()
	s.catchUp(j)
	s.checkpoints(j, 3)
}

// eventually fails unless the faults go away within 60 checkpoints. Rankings follow the counts
// by a few, and may be behind when a minute begins.
func (s *site) eventually(j job, faults func() []string) {
	s.Helper()
	for range 20 {
		if len(faults()) == 0 {
			return
		}
		s.checkpoints(j, 3)
	}
	for _, fault := range faults() {
		s.Error(fault)
	}
}

// rows returns the ids in each row of a history, newest first.
func (s *site) rows(user string, kind dedupclient.Kind) (rows [][]pipeline.ID) {
	all := dedupclient.Window{MaxItems: dedupclient.MaxItems, MaxAge: s.history.Retention(kind)}
	q := dedupclient.Query{User: user, Now: time.Now()}
	switch kind {
	case dedupclient.Intrigued:
		q.Intrigued = all
	case dedupclient.Ignored:
		q.Ignored = all
	default:
		q.Viewed = all
	}
	seen := must(s.history.Read(s.Context(), q))
	defer seen.Release()
	for _, row := range seen.Rows(kind) {
		rows = append(rows, must(dedupclient.Decode(nil, row.Items)))
	}
	return rows
}
