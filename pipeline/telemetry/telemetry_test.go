package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/dedupclient/remotehistory"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/breaker"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/pipeline/server"
	"github.com/winnowfeed/winnow/pipeline/telemetry"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/search"
	"github.com/winnowfeed/winnow/store/embedded"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A recorder is telemetry that is kept in memory.
type recorder struct {
	*telemetry.Telemetry
	spans  *tracetest.SpanRecorder
	reader *metric.ManualReader
}

func newRecorder() recorder {
	r := recorder{spans: tracetest.NewSpanRecorder(), reader: metric.NewManualReader()}
	r.Telemetry = telemetry.New(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans)), metric.NewMeterProvider(metric.WithReader(r.reader)))
	return r
}

// series returns each one's value, or a histogram's count, by its name and labels.
func (r recorder) series() map[string]float64 {
	var collected metricdata.ResourceMetrics
	check(r.reader.Collect(context.Background(), &collected))
	all := map[string]float64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					all[seriesName(m.Name, p.Attributes)] = float64(p.Count)
				}
			case metricdata.Sum[int64]:
				note(all, m.Name, data.DataPoints)
			case metricdata.Sum[float64]:
				note(all, m.Name, data.DataPoints)
			case metricdata.Gauge[int64]:
				note(all, m.Name, data.DataPoints)
			default:
				note(all, m.Name, data.(metricdata.Gauge[float64]).DataPoints)
			}
		}
	}
	return all
}

func note[N int64 | float64](all map[string]float64, name string, points []metricdata.DataPoint[N]) {
	for _, p := range points {
		all[seriesName(name, p.Attributes)] = float64(p.Value)
	}
}

func seriesName(name string, labels attribute.Set) string {
	return name + "{" + labels.Encoded(attribute.DefaultEncoder()) + "}"
}

func (r recorder) want(t *testing.T, want map[string]float64) {
	t.Helper()
	got := r.series()
	for name, value := range want {
		if have, ok := got[name]; !ok || have != value {
			t.Errorf("%s is %v, want %v; there are %v", name, have, value, got)
		}
	}
}

// paths returns each span of a trace, after the names of its ancestors.
func (r recorder) paths(trace string) (all []string) {
	spans := r.spans.Ended()
	for _, span := range spans {
		path := span.Name()
		for at := span; ; {
			i := slices.IndexFunc(spans, func(s sdktrace.ReadOnlySpan) bool { return s.SpanContext().SpanID() == at.Parent().SpanID() })
			if i < 0 {
				break
			}
			at, path = spans[i], spans[i].Name()+" > "+path
		}
		if span.SpanContext().TraceID().String() == trace {
			all = append(all, path)
		}
	}
	return all
}

func (r recorder) serve(t *testing.T, feed pipeline.Runner, opts ...server.Option) *server.Server {
	srv := server.New(feed, append(opts, server.WithHTTP(":0"), server.WithGRPC(":0"),
		server.WithTelemetry(r.Telemetry), server.WithLogger(slog.New(slog.DiscardHandler)))...)
	check(srv.Start(t.Context()))
	t.Cleanup(func() { check(srv.Shutdown(context.WithoutCancel(t.Context()))) })
	return srv
}

const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"

// One request crosses a feed server, a dedup service and a search engine. Every text that
// it brings begins "private".
func TestOneRequest(t *testing.T) {
	r, store := newRecorder(), must(embedded.Open("", embedded.InMemory()))
	t.Cleanup(func() { check(store.Close()) })
	dedup := r.serve(t, nil, server.WithGRPCService(remotehistory.Service(dedupclient.New(store))))
	history := must(remotehistory.Dial(t.Context(), []string{dedup.GRPCAddr()}))
	t.Cleanup(history.Close)
	features := must(featureclient.New(store, featureclient.DefaultSchema()))
	r.ObserveFeatures(features)
	parents := make(chan string, 1)
	engine := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { parents <- r.Header.Get("Traceparent") }))
	t.Cleanup(engine.Close)
	client := must(search.NewClient(search.ClientConfig{URL: engine.URL}))

	srv := r.serve(t, must(pipeline.New("home",
		pipelinetest.Items("private-1", "private-2", "private-3"),
		stages.List(features, "picks/{user}"),
		stages.DropSeen(history),
		pipeline.Optional(pipeline.LoaderFunc(pipeline.Spec{Name: "my_loader"}, func(ctx context.Context, req *pipeline.Request) error {
			return errors.Join(client.Do(ctx, http.MethodGet, "/", nil, nil), fmt.Errorf("%w: the profile of %s", pipeline.ErrUnavailable, req.User))
		}), 0),
		stages.Fetch(features, pipeline.Float("events_1d")),
		pipeline.FilterFunc(pipeline.Spec{Name: "my_filter"}, func(_ context.Context, _ *pipeline.Request, _ *pipeline.Batch, keep []bool) error {
			keep[0] = false
			return nil
		}),
		stages.MarkSent(history))))
	for path, body := range map[string]string{
		"/v1/feed": `{"user":"private-user","attributes":{"private-name":"private-value"}}`, "/private-path": "{}", "/v1/events": `{"private-field":1}`,
	} {
		req := must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+srv.HTTPAddr()+path, strings.NewReader(body)))
		req.Header.Set("Traceparent", "00-"+traceID+"-00f067aa0ba902b7-01")
		resp, err := http.DefaultClient.Do(req)
		check(err)
		check(resp.Body.Close())
	}
	check(dedup.Shutdown(t.Context())) // so that its spans have ended

	r.want(t, map[string]float64{
		"winnow.request.duration{method=/v1/feed,outcome=OK}":                  1,
		"winnow.request.duration{method=unknown,outcome=NotFound}":             1,
		"winnow.feed.duration{feed=home,outcome=OK}":                           1,
		"winnow.stage.duration{feed=home,outcome=OK,stage=my_filter}":          1,
		"winnow.stage.candidates{feed=home,outcome=OK,stage=my_filter}":        2,
		"winnow.stage.duration{feed=home,outcome=Unavailable,stage=my_loader}": 1,
		"winnow.client.duration{client=features,operation=read,outcome=OK}":    1,
		"winnow.client.duration{client=history,operation=write,outcome=OK}":    1,
		"winnow.features.misses{}":                                             3,
	})
	paths := r.paths(traceID)
	for _, want := range []string{
		"/v1/feed > my_filter", "/v1/feed > fetch > features read", "/v1/feed > list > features lists",
		"/v1/feed > drop_seen > /winnow.v1.DedupService/TakeTurn > history read",
	} {
		if !slices.Contains(paths, want) {
			t.Errorf("the trace lacks %q:\n%s", want, strings.Join(paths, "\n"))
		}
	}
	texts := []string{fmt.Sprint(r.series())}
	for _, span := range r.spans.Ended() {
		texts = append(texts, fmt.Sprintln(span.Name(), span.Attributes(), span.Status(), span.Events()))
		if span.Name() != "my_loader" {
			continue
		}
		if got, want := <-parents, fmt.Sprintf("00-%s-%s-01", traceID, span.SpanContext().SpanID()); got != want || span.Status().Code != codes.Error {
			t.Errorf("the engine got the parent %q, want %q; the status is %v", got, want, span.Status())
		}
	}
	if everything := fmt.Sprint(texts); strings.Contains(everything, "private") || !strings.Contains(everything, "my_loader [") {
		t.Errorf("a request's text was recorded, or my_loader was not:\n%s", everything)
	}
}

func TestStagesThatDoNotEndWell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder()
		wait := func(ctx context.Context, _ *pipeline.Request) error {
			<-ctx.Done()
			time.Sleep(time.Second)
			return nil
		}
		feed := must(pipeline.New("home", pipelinetest.Items("1"),
			pipeline.Optional(pipeline.LoaderFunc(pipeline.Spec{Name: "slow"}, wait), time.Millisecond),
			pipeline.LoaderFunc(pipeline.Spec{Name: "left_behind"}, wait),
			pipeline.LoaderFunc(pipeline.Spec{Name: "bug"}, func(context.Context, *pipeline.Request) error {
				time.Sleep(time.Second)
				panic("oops")
			})))
		if _, err := feed.Run(r.Context(t.Context()), pipeline.Request{User: "u"}); err == nil {
			t.Fatal("the request succeeded")
		}
		r.want(t, map[string]float64{
			"winnow.stage.duration{feed=home,outcome=DeadlineExceeded,stage=slow}": 1,
			"winnow.stage.duration{feed=home,outcome=Canceled,stage=left_behind}":  1,
			"winnow.stage.duration{feed=home,outcome=Internal,stage=bug}":          1,
		})
		took := map[string]time.Duration{}
		for _, span := range r.spans.Ended() {
			took[span.Name()] = span.EndTime().Sub(span.StartTime())
		}
		if got, want := fmt.Sprint(took), "map[bug:1s items:0s left_behind:1s slow:1ms]"; got != want {
			t.Errorf("the spans took %s, want %s", got, want)
		}
		time.Sleep(time.Minute)
	})
}

func TestDryRunIsNotRecorded(t *testing.T) {
	r, feed := newRecorder(), must(pipeline.New("home", pipelinetest.Items("1")))
	for spans, dry := range []bool{true, false} {
		must(feed.Run(r.Context(t.Context()), pipeline.Request{User: "u", DryRun: dry}))
		if len(r.spans.Started()) != spans || len(r.series()) != 3*spans {
			t.Errorf("with DryRun %v, there are %d spans and the series %v", dry, len(r.spans.Started()), r.series())
		}
	}
}

func TestBreakers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, up, down := newRecorder(), breaker.New("replica at a"), breaker.New("replica at b")
		ctx := r.Context(t.Context())
		for range 5 {
			time.Sleep(100 * time.Millisecond)
			check(up.Do(ctx, func(context.Context) error { return nil }))
			_ = down.Do(ctx, func(context.Context) error { return pipeline.ErrUnavailable })
		}
		r.want(t, map[string]float64{
			"winnow.breaker.open{backend=replica at a}":                    0,
			"winnow.breaker.open{backend=replica at b}":                    1,
			"winnow.backend.duration{backend=replica,outcome=OK}":          5,
			"winnow.backend.duration{backend=replica,outcome=Unavailable}": 5,
		})
		time.Sleep(11 * time.Minute)
		check(up.Do(ctx, func(context.Context) error { return nil }))
		if got := fmt.Sprint(r.Breakers()); got != "[{replica at a closed}]" {
			t.Errorf("long after one replica was last called, the breakers are %s", got)
		}
	})
}
