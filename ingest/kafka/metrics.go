package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/winnowfeed/winnow/ingest"
)

type metrics struct {
	records, retries metric.Int64Counter
	freshness        metric.Float64Histogram
	gauges           metric.Registration
	dead             atomic.Int64 // kept for [Progress], since a counter cannot be read
}

func newMetrics(meters metric.MeterProvider, c *Consumer) (*metrics, error) {
	meter := meters.Meter("github.com/winnowfeed/winnow/ingest/kafka")
	records, err1 := meter.Int64Counter("winnow.ingest.records", metric.WithDescription("Events, dead letters and lost records, by what became of them."))
	retries, err2 := meter.Int64Counter("winnow.ingest.retries", metric.WithDescription("Writes that failed and were tried again."))
	freshness, err3 := meter.Float64Histogram("winnow.ingest.freshness", metric.WithUnit("s"),
		metric.WithDescription("Time from a record's timestamp until it was stored."),
		metric.WithExplicitBucketBoundaries(.01, .025, .05, .1, .25, .5, 1, 2, 5, 15, 60, 300, 3600))
	lag, err4 := meter.Int64ObservableGauge("winnow.ingest.lag", metric.WithDescription("Records in a partition that are not yet stored."))
	age, err5 := meter.Float64ObservableGauge("winnow.ingest.age", metric.WithUnit("s"),
		metric.WithDescription("Age of the oldest record in the batch being stored; 0 when idle."))
	gauges, err6 := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		for partition, n := range c.lag {
			o.ObserveInt64(lag, n, metric.WithAttributes(attribute.Int("partition", int(partition))))
		}
		var held time.Duration
		if !c.inHand.IsZero() {
			held = max(0, time.Since(c.inHand))
		}
		o.ObserveFloat64(age, held.Seconds())
		return nil
	}, lag, age)
	if err := errors.Join(err1, err2, err3, err4, err5, err6); err != nil {
		return nil, fmt.Errorf("kafka metrics: %w", err)
	}
	return &metrics{records: records, retries: retries, freshness: freshness, gauges: gauges}, nil
}

func (m *metrics) stored(ctx context.Context, records []*kgo.Record, result ingest.Result, dead int) {
	m.count(ctx, "counted", int64(result.Accepted))
	m.count(ctx, "repeat", int64(result.Duplicates))
	m.count(ctx, "dead", int64(dead))
	m.dead.Add(int64(dead))
	m.count(ctx, "lost", 0) // so that the first loss shows as an increase
	now := time.Now()
	for _, r := range records {
		if dated(r) && !r.Attrs.IsControl() {
			m.freshness.Record(ctx, max(0, now.Sub(r.Timestamp).Seconds()))
		}
	}
}

func (m *metrics) count(ctx context.Context, outcome string, n int64) {
	m.records.Add(ctx, n, metric.WithAttributes(attribute.String("outcome", outcome)))
}

func (m *metrics) close() { _ = m.gauges.Unregister() } // the meter's own error, with nothing to do about it
