// Package telemetry gives every request, stage and client OpenTelemetry traces and
// metrics, with no code from their authors. Pass a [Telemetry] to the server, or run a
// pipeline under [Telemetry.Context].
//
// Metrics are labelled by the names of feeds, stages and backends, and by outcome.
// No label holds a user, an item or any other text from a request. Dry runs are left out.
//
// A Telemetry also keeps a short history of its own, [Recent], which the admin page shows.
package telemetry

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/internal/rpc"
)

const scope = "github.com/winnowfeed/winnow"

// Telemetry records what one process does. It is safe for concurrent use.
type Telemetry struct {
	tracer trace.Tracer
	meter  metric.Meter

	requests, feeds, stages, clients, backends metric.Float64Histogram
	candidates                                 metric.Int64Counter

	labelled sync.Map // of labels to a []metric.RecordOption, which is costly to make
	breakers sync.Map // of hooks.Breaker to the *atomic.Int64 Unix time of its last call

	history history
}

// New returns telemetry that goes to these providers. For traces or metrics alone,
// pass OpenTelemetry's no-op provider as the other.
func New(tracers trace.TracerProvider, meters metric.MeterProvider) *Telemetry {
	t := &Telemetry{tracer: tracers.Tracer(scope), meter: meters.Meter(scope)}
	t.history.started = time.Now()
	duration := func(name, about string) metric.Float64Histogram {
		return handled(t.meter.Float64Histogram(name, metric.WithDescription(about), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5)))
	}
	t.requests = duration("winnow.request.duration", "Calls to the server.")
	t.feeds = duration("winnow.feed.duration", "Requests that a feed's pipeline ran.")
	t.stages = duration("winnow.stage.duration", "Calls of a stage.")
	t.clients = duration("winnow.client.duration", "Operations of a client that reached its store.")
	t.backends = duration("winnow.backend.duration", "Single queries to a remote backend.")
	t.candidates = handled(t.meter.Int64Counter("winnow.stage.candidates", metric.WithDescription("Candidates that a stage offered or left.")))
	t.observeBreakers()
	return t
}

// handled passes on an instrument, which works even if it came with an error.
func handled[T any](instrument T, err error) T {
	if err != nil {
		otel.Handle(err)
	}
	return instrument
}

// Context returns ctx, such that the stages and clients run under it are recorded.
func (t *Telemetry) Context(ctx context.Context) context.Context { return hooks.With(ctx, watcher{t}) }

// Request is [Telemetry.Context] for a server. It starts a span that continues the
// trace in the call's headers; call end with the call's error. The method becomes a
// label, so it must not come from the caller.
func (t *Telemetry) Request(ctx context.Context, method string, headers propagation.TextMapCarrier) (_ context.Context, end func(error)) {
	began := time.Now()
	ctx, span := t.tracer.Start(propagation.TraceContext{}.Extract(ctx, headers), method, trace.WithSpanKind(trace.SpanKindServer))
	return t.Context(ctx), func(err error) {
		t.requests.Record(ctx, time.Since(began).Seconds(), t.options(labels{"method", method, "", "", outcome(err)})...)
		t.history.addCall(method, began, err)
		finish(span, err)
	}
}

// Gauge reports what read returns whenever metrics are collected.
func (t *Telemetry) Gauge(name, description string, read func() float64) {
	handled(t.meter.Float64ObservableGauge(name, metric.WithDescription(description), callback(read)))
}

// Counter is [Telemetry.Gauge] for a total that only grows.
func (t *Telemetry) Counter(name, description string, read func() float64) {
	handled(t.meter.Float64ObservableCounter(name, metric.WithDescription(description), callback(read)))
}

func callback(read func() float64) metric.Float64ObservableOption {
	return metric.WithFloat64Callback(func(_ context.Context, o metric.Float64Observer) error {
		o.Observe(read())
		return nil
	})
}

// labels is one or two names with their values, and an outcome if there is one.
type labels struct{ name, value, name2, value2, outcome string }

func (l labels) option() metric.MeasurementOption {
	all := []attribute.KeyValue{attribute.String(l.name, l.value)}
	if l.name2 != "" {
		all = append(all, attribute.String(l.name2, l.value2))
	}
	if l.outcome != "" {
		all = append(all, attribute.String("outcome", l.outcome))
	}
	return metric.WithAttributeSet(attribute.NewSet(all...))
}

func (t *Telemetry) options(l labels) []metric.RecordOption {
	options, ok := t.labelled.Load(l)
	if !ok {
		options, _ = t.labelled.LoadOrStore(l, []metric.RecordOption{l.option()})
	}
	return options.([]metric.RecordOption)
}

// outcome is the name of the gRPC code that err would be given.
func outcome(err error) string {
	if err == nil {
		return "OK"
	}
	return rpc.ToStatus(err).Code().String()
}

// finish leaves out the error's text, which may name a user. The log has it.
func finish(span trace.Span, err error, options ...trace.SpanEndOption) {
	if err != nil {
		span.SetStatus(codes.Error, outcome(err))
	}
	span.End(options...)
}
