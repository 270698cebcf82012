package winnow

import (
	"context"
	"fmt"
	"net/http/pprof"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/winnowfeed/winnow/pipeline/telemetry"
)

// flushTimeout is how long closing waits for each of the traces and the exposure log.
const flushTimeout = 10 * time.Second

// openTelemetry sets up metrics and traces, and serves the metrics and the profiles on
// the admin port.
func (s *Service) openTelemetry(ctx context.Context) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return fmt.Errorf("set up metrics: %w", err)
	}
	tracers, err := s.openTracing(ctx)
	if err != nil {
		return fmt.Errorf("set up tracing: %w", err)
	}
	s.meters = metric.NewMeterProvider(metric.WithReader(reader))
	s.telemetry = telemetry.New(tracers, s.meters)
	s.telemetry.ObserveFeatures(s.stores.features)
	s.observeReloads()

	s.admin.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	s.admin.HandleFunc("GET /debug/pprof/", pprof.Index)
	s.admin.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	s.admin.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return nil
}

// openTracing exports traces only if the environment says where to.
func (s *Service) openTracing(ctx context.Context) (trace.TracerProvider, error) {
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		return noop.NewTracerProvider(), nil
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "winnow")), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	collector, err := otlptracegrpc.New(ctx)
	if err != nil {
		return nil, err
	}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(collector), sdktrace.WithResource(service))
	s.stores.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := tracers.Shutdown(ctx); err != nil {
			s.log.Error("flushing the traces", "error", err) // A collector that is down is no fault of the service.
		}
		return nil
	})
	return tracers, nil
}
