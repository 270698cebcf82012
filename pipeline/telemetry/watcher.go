package telemetry

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/metadata"

	"github.com/winnowfeed/winnow/internal/hooks"
)

// watcher keeps the methods of [hooks.Watcher] out of Telemetry's.
type watcher struct{ *Telemetry }

// Feed makes no span of its own. It names the feed on the span of the request.
func (w watcher) Feed(ctx context.Context, feed string, took time.Duration, err error) {
	w.feeds.Record(ctx, took.Seconds(), w.options(labels{"feed", feed, "", "", outcome(err)})...)
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(attribute.String("winnow.feed", feed))
	}
}

func (w watcher) Stage(ctx context.Context, feed, stage string) (context.Context, func(hooks.Outcome)) {
	began := time.Now()
	ctx, span := w.start(ctx, stage)
	return ctx, func(o hooks.Outcome) {
		options := w.options(labels{"feed", feed, "stage", stage, outcome(o.Err)})
		w.stages.Record(ctx, o.Took.Seconds(), options...)
		if o.Out > 0 {
			w.candidates.Add(ctx, int64(o.Out), options[0].(metric.AddOption))
		}
		if span.IsRecording() {
			span.SetAttributes(attribute.String("winnow.feed", feed), attribute.Int("winnow.candidates", o.Out))
			finish(span, o.Err, trace.WithTimestamp(began.Add(o.Took)))
		}
	}
}

func (w watcher) Client(ctx context.Context, client, operation string) (context.Context, func(error)) {
	began := time.Now()
	ctx, span := w.start(ctx, client+" "+operation)
	return ctx, func(err error) {
		w.clients.Record(ctx, time.Since(began).Seconds(), w.options(labels{"client", client, "operation", operation, outcome(err)})...)
		finish(span, err)
	}
}

// Backend makes no span: one cold request can be thousands of queries.
func (w watcher) Backend(ctx context.Context, breaker hooks.Breaker, took time.Duration, err error) {
	w.noteCall(breaker)
	name, _ := breaker.Describe()
	name, _, _ = strings.Cut(name, " at ") // replicas come and go, and would leave series behind
	w.backends.Record(ctx, took.Seconds(), w.options(labels{"backend", name, "", "", outcome(err)})...)
}

func (w watcher) Inject(ctx context.Context, set func(name, value string)) {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	for name, value := range headers {
		set(name, value)
	}
}

// start begins a span, and has any gRPC call made under it continue the trace.
func (w watcher) start(ctx context.Context, name string) (context.Context, trace.Span) {
	ctx, span := w.tracer.Start(ctx, name)
	if !span.SpanContext().IsValid() {
		return ctx, span
	}
	md, ok := metadata.FromOutgoingContext(ctx)
	if !ok {
		md = metadata.MD{}
	}
	w.Inject(ctx, func(name, value string) { md.Set(name, value) })
	return metadata.NewOutgoingContext(ctx, md), span
}
