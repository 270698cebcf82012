//go:build integration

package kafka_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationReadEventsYieldsTheCommittedEventsAndEnds(t *testing.T) {
	r := onBroker(t, kafka.Config{})
	var log strings.Builder
	config := r.config
	config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	read := func() (ids []string) {
		for e, err := range kafka.ReadEvents(t.Context(), config) {
			check(t, err)
			ids = append(ids, e.ID)
		}
		slices.Sort(ids)
		return ids
	}
	equal(t, "an empty topic", read(), []string(nil))

	var want []string
	for i := range 20 {
		want = append(want, fmt.Sprintf("e%02d", i))
		r.publish(view(want[i], fmt.Sprint("u", i), "a"))
	}
	check(t, r.publisher.PutItems(t.Context(), []ingest.Item{{ID: "a"}}))
	check(t, r.client().ProduceSync(t.Context(), kgo.StringRecord("not an event")).FirstErr())
	aborting := r.client(kgo.TransactionalID(config.Topic))
	check(t, aborting.BeginTransaction())
	check(t, aborting.ProduceSync(t.Context(), kgo.StringRecord(`{"id":"aborted","user":"ann","item":"a","action":"view"}`)).FirstErr())
	check(t, aborting.EndTransaction(t.Context(), kgo.TryAbort))

	equal(t, "the events", read(), want)
	if !strings.Contains(log.String(), "records=1 ") {
		t.Errorf("the unreadable record is not counted in %q", &log)
	}
}

func TestIntegrationExposuresAreWholeSinceTheLastThatExpired(t *testing.T) {
	r := onBroker(t, kafka.Config{ExposureTopic: storetest.Name(t) + ".shown", Partitions: 2})
	topic, start := r.config.ExposureTopic, time.Now().Add(-time.Hour).Truncate(time.Second)
	client := r.client()
	for i := range 4 {
		record := &kgo.Record{Topic: topic, Partition: int32(i % 2), Timestamp: start.Add(time.Duration(i) * time.Minute), Value: []byte("{}")}
		check(t, client.ProduceSync(t.Context(), record).FirstErr())
	}
	equal(t, "with nothing lost", must(kafka.ExposuresWholeSince(t.Context(), r.config)), time.Time{})

	var expired kadm.Offsets
	expired.Add(kadm.Offset{Topic: topic, Partition: 0, At: 1})
	check(t, must(r.admin().DeleteRecords(t.Context(), expired)).Error())
	equal(t, "with the first lost", must(kafka.ExposuresWholeSince(t.Context(), r.config)).Sub(start), 2*time.Minute)
}
