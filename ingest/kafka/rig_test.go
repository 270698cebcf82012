package kafka_test

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/storetest"
)

const patience = time.Minute

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t testing.TB, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %.600s\nwant %.600s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// await waits until get returns want.
func await[T any](t testing.TB, what string, get func() T, want T) {
	t.Helper()
	for deadline := time.Now().Add(patience); !reflect.DeepEqual(get(), want); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			equal(t, what, get(), want)
		}
	}
}

func schema() featureclient.Schema {
	s := featureclient.DefaultSchema()
	s.Attributes = []featureclient.Attribute{{Name: "year", Type: pipeline.TypeInt}}
	s.Counters = append(s.Counters, featureclient.Counter{Name: "stars", Aggregate: featureclient.Sum})
	return s
}

func view(id, user, item string) ingest.Event {
	return ingest.Event{ID: id, User: user, Item: item, Action: "view"}
}

// A rig is topics of its own, a publisher, and a ledger to consume them into.
type rig struct {
	testing.TB
	config    kafka.Config
	publisher *kafka.Publisher
	meters    *metric.ManualReader
	store     *embedded.Store
	features  *featureclient.Client
	writer    *ingest.Writer
}

func newRig(t testing.TB, c kafka.Config) *rig {
	c.Topic = storetest.Name(t)
	c.Group, c.Logger = c.Topic, slog.New(slog.NewTextHandler(t.Output(), nil))
	r := &rig{TB: t, config: c.WithDefaults()}
	must(kafka.Migrate(t.Context(), c))
	r.publisher = must(kafka.NewPublisher(t.Context(), c, schema()))
	t.Cleanup(r.publisher.Close)
	r.open(must(embedded.Open("", embedded.InMemory())))
	return r
}

func (r *rig) open(store *embedded.Store) {
	r.Cleanup(func() { check(r, store.Close()) })
	r.store, r.features = store, must(featureclient.New(store, schema()))
	r.writer = must(ingest.NewWriter(r.Context(), store, r.features))
}

// A run is a consumer at work.
type run struct {
	cancel func()
	wait   func() error
}

func (c run) stop() error {
	c.cancel()
	return c.wait()
}

// consume starts a consumer, with new metrics.
func (r *rig) consume(w kafka.Writer) run {
	r.meters = metric.NewManualReader()
	c := r.config
	c.Meters = metric.NewMeterProvider(metric.WithReader(r.meters))
	consumer := must(kafka.NewConsumer(r.Context(), c, w))
	ctx, cancel := context.WithCancel(r.Context())
	done := make(chan error, 1)
	go func() {
		err := consumer.Run(ctx)
		consumer.Close()
		done <- err
	}()
	running := run{cancel, sync.OnceValue(func() error { return <-done })}
	r.Cleanup(func() { _ = running.stop() })
	return running
}

// metric sums a metric's points, or those with one outcome. Of a histogram it gives the count.
func (r *rig) metric(name, outcome string) (sum float64) {
	var all metricdata.ResourceMetrics
	check(r, r.meters.Collect(r.Context(), &all))
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name != "winnow.ingest."+name {
				continue
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					if v, _ := p.Attributes.Value("outcome"); v.AsString() == outcome {
						sum += float64(p.Value)
					}
				}
			case metricdata.Gauge[int64]:
				for _, p := range data.DataPoints {
					sum += float64(p.Value)
				}
			case metricdata.Gauge[float64]:
				sum = data.DataPoints[0].Value
			case metricdata.Histogram[float64]:
				if sum = float64(data.DataPoints[0].Count); outcome == "seconds" {
					sum = data.DataPoints[0].Sum
				}
			}
		}
	}
	return sum
}

func (r *rig) awaitMetric(name, outcome string, want float64) {
	r.Helper()
	await(r, name+" "+outcome, func() float64 { return r.metric(name, outcome) }, want)
}

func (r *rig) client(opts ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(append(opts, kgo.SeedBrokers(r.config.Brokers...), kgo.DefaultProduceTopic(r.config.Topic),
		kgo.MetadataMinAge(50*time.Millisecond), kgo.RecordPartitioner(kgo.ManualPartitioner()))...))
	r.Cleanup(client.Close)
	return client
}

func (r *rig) admin() *kadm.Client { return kadm.NewClient(r.client()) }

func (r *rig) publish(events ...ingest.Event) {
	r.Helper()
	_, err := r.publisher.Write(r.Context(), events)
	check(r, err)
}

func (r *rig) read(entity, feature, id string) pipeline.Data {
	d := pipeline.Data{Name: feature}
	check(r, r.features.Read(r.Context(), entity, []pipeline.ID{pipeline.IDOf(id)}, time.Now(), &d))
	return d
}

func (r *rig) count(feature, item string) float64 {
	return r.read(featureclient.Item, feature, item).Floats[0]
}

// awaitCount waits until the item "a" has had so many events.
func (r *rig) awaitCount(want float64) {
	r.Helper()
	await(r, "the count", func() float64 { return r.count("events_all", "a") }, want)
}

func (r *rig) viewed(user string) (ids []pipeline.ID) {
	check(r, r.store.ScanHistory(r.Context(), user, dedupclient.Viewed, time.Time{}, 1, func(row dedupclient.Row) bool {
		for _, view := range row.Views {
			ids = append(ids, view.ID)
		}
		return true
	}))
	slices.Sort(ids)
	return ids
}
