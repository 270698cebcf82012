//go:build integration

package main

import (
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationFourFeedsOnScyllaAndKafka(t *testing.T) {
	t.Setenv("SCYLLA", storetest.CQL(t).Addr)
	t.Setenv("KAFKA", storetest.Kafka(t).Addr)
	cfg, err := winnow.LoadConfig("cluster.yaml")
	check(t, err)
	name := storetest.Name(t)
	cfg.Scylla.Keyspace, cfg.Kafka.Topic, cfg.Kafka.Partitions = name, name, 1
	cfg.FeatureStore.Staleness = new(100 * time.Millisecond)
	_, err = winnow.Migrate(t.Context(), cfg)
	check(t, err)
	api := start(t, cfg)

	// The topic has one partition, so these events are counted after the catalogue. The first may
	// share a batch with it and show before the rest of that batch does, but the second cannot.
	for _, id := range []string{"first", "second"} {
		check(t, api.Post("/v1/events", map[string]any{"events": []map[string]string{{"user": id, "item": id, "action": "like"}}}, nil))
		liked := request{Feed: "rerank", User: id, Candidates: []string{id}}
		for deadline := time.Now().Add(2 * time.Minute); ask(t, api, liked)[0].Score == 0; time.Sleep(100 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the events were never counted")
			}
		}
	}
	time.Sleep(*cfg.FeatureStore.Staleness)
	checkFeeds(t, api)
	checkSponsored(t, api)
}
