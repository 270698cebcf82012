package server

import (
	"context"

	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc/metadata"
)

// observe reports the totals that the server's parts keep.
func (s *Server) observe() {
	t, guard := s.telemetry, s.load
	t.Counter("winnow.pages.degraded", "Pages that were marked as degraded.", func() float64 { return float64(s.service.degraded.Load()) })
	t.Counter("winnow.calls.unauthenticated", "Calls that lacked the token or a certificate.", func() float64 { return float64(s.strangers.Load()) })
	t.Counter("winnow.overload.refused", "Requests for a page that were turned away.", func() float64 { return float64(guard().Refused) })
	t.Gauge("winnow.overload.budget", "Share of their candidates that sources offer.", func() float64 { return guard().Budget })
	t.Gauge("winnow.overload.limit", "Requests that may run at once.", func() float64 { return float64(guard().Limit) })
	t.Gauge("winnow.overload.running", "Requests that are running.", func() float64 { return float64(guard().Running) })
	t.Gauge("winnow.overload.waiting", "Requests that wait to run.", func() float64 { return float64(guard().Waiting) })
}

// grpcHeaders reads a call's metadata, which is never copied whole.
type grpcHeaders struct {
	propagation.MapCarrier
	ctx context.Context
}

func (h grpcHeaders) Get(key string) string {
	if values := metadata.ValueFromIncomingContext(h.ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}
