//go:build integration

package kafka_test

import (
	"testing"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
)

func TestIntegrationItemsAreDeletedAndExpire(t *testing.T) {
	for name, format := range map[string]kafka.Format{"json": kafka.JSON, "protobuf": kafka.Protobuf} {
		t.Run(name, func(t *testing.T) {
			r, now := onBroker(t, kafka.Config{ValueFormat: format}), time.Now()
			check(t, r.publisher.PutItems(t.Context(), []ingest.Item{{ID: "a"}, {ID: "again"}, {ID: "story", Expires: now.Add(3 * time.Hour)}}))
			check(t, r.publisher.DeleteItems(t.Context(), []string{"a", "again"}))
			check(t, r.publisher.PutItems(t.Context(), []ingest.Item{{ID: "a"}, {ID: "again", Published: now.Add(time.Hour)}}))
			r.publish(view("late", "ann", "a"))
			r.consume(r.writer)
			r.awaitCount(1)

			for hours, want := range map[time.Duration][]string{0: {"story"}, 2: {"again", "story"}, 4: {"again"}} {
				withheld := must(r.features.Withheld(t.Context(), now.Add(hours*time.Hour)))
				var served []string
				for _, id := range []string{"a", "again", "story"} {
					if !withheld.Contains(pipeline.IDOf(id)) {
						served = append(served, id)
					}
				}
				equal(t, "the items served", served, want)
			}
		})
	}
}
