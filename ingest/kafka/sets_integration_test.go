//go:build integration

package kafka_test

import (
	"fmt"
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationEditsOfSetsKeepTheirOrder(t *testing.T) {
	for _, format := range []kafka.Format{kafka.JSON, kafka.Protobuf} {
		t.Run(fmt.Sprint(format), func(t *testing.T) {
			r := newRig(t, kafka.Config{Brokers: []string{storetest.Kafka(t).Addr}, Partitions: 3, ValueFormat: format})
			full := ingest.SetEdit{Name: "mutes/u1"}
			for i := range featureclient.MaxSetSize {
				full.Add = append(full.Add, fmt.Sprint(i))
			}
			check(t, r.writer.EditSets(t.Context(), []ingest.SetEdit{full}))

			edit := func(edits ...ingest.SetEdit) { check(t, r.publisher.EditSets(t.Context(), edits)) }
			edit(ingest.SetEdit{Name: "follows/u2", Add: []string{"before"}})
			check(t, r.publisher.Erase(t.Context(), "u2"))
			edit(
				ingest.SetEdit{Name: "follows/u2", Add: []string{"after"}},
				ingest.SetEdit{Name: "follows/u1", Add: []string{"a", "b"}},
				ingest.SetEdit{Name: "mutes/u1", Add: []string{"one too many"}},
				ingest.SetEdit{Name: "follows/u1", Add: []string{"c"}, Remove: []string{"a", "b"}},
			)
			r.publish(view("1", "u1", "a"), view("2", "u2", "a"))
			r.consume(r.writer)
			r.awaitCount(2)

			members := func(name string) []pipeline.ID { return must(r.features.Set(t.Context(), name)).IDs() }
			equal(t, "after two edits", members("follows/u1"), []pipeline.ID{pipeline.IDOf("c")})
			equal(t, "after a deletion", members("follows/u2"), []pipeline.ID{pipeline.IDOf("after")})
			equal(t, "the full set", len(members("mutes/u1")), featureclient.MaxSetSize)
			r.awaitMetric("records", "dead", 1)
		})
	}
}
