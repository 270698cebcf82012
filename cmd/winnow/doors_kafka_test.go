//go:build integration

package main

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationGeneratedValuesAreTheSameThroughKafka(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s, dir := newSample(seed), t.TempDir()
			topic := newStream(t, s.features()+fmt.Sprintf("scylla: {hosts: [%q], keyspace: %s, replication: 1}\n", storetest.CQL(t).Addr, storetest.Name(t)))
			producer := must(kgo.NewClient(kgo.SeedBrokers(storetest.Kafka(t).Addr), kgo.DefaultProduceTopic(topic.topic)))
			defer producer.Close()
			for _, item := range s.objects() {
				record := &kgo.Record{Value: must(json.Marshal(item)), Headers: []kgo.RecordHeader{{Key: "winnow-type", Value: []byte("item")}}}
				must(producer.ProduceSync(t.Context(), record).First())
			}
			consumer := topic.ingest(dir)
			topic.drain()
			consumer.Kill()
			s.check(t, dir)
		})
	}
}
