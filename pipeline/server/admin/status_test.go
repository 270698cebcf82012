package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	noopmetric "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	nooptrace "go.opentelemetry.io/otel/trace/noop"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/overload"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/pipeline/server"
	"github.com/winnowfeed/winnow/pipeline/server/admin"
	"github.com/winnowfeed/winnow/pipeline/telemetry"
)

func newTelemetry() *telemetry.Telemetry {
	return telemetry.New(nooptrace.NewTracerProvider(), noopmetric.NewMeterProvider())
}

// obedientFeed does what the name of a user says: it fails for "down", refuses "wrong", skips an
// optional stage for "degraded", and takes as long as a name such as "5ms" says.
func obedientFeed(name string) *pipeline.Pipeline {
	required := pipeline.LoaderFunc(pipeline.Spec{Name: "profile"}, func(_ context.Context, req *pipeline.Request) error {
		if wait, err := time.ParseDuration(req.User); err == nil {
			time.Sleep(wait)
		}
		return map[string]error{"down": pipeline.ErrUnavailable, "wrong": pipeline.ErrInvalid}[req.User]
	})
	optional := pipeline.LoaderFunc(pipeline.Spec{Name: "extra"}, func(_ context.Context, req *pipeline.Request) error {
		return map[string]error{"degraded": pipeline.ErrUnavailable}[req.User]
	})
	return must(pipeline.New(name, required, pipeline.Optional(optional, time.Second), pipelinetest.Items("1")))
}

// askOften sends n requests of a user, whatever comes of them.
func askOften(feed pipeline.Runner, n int, user string) {
	for range n {
		_, _ = feed.Run(context.Background(), pipeline.Request{User: user})
	}
}

type healthStatus struct {
	Health struct {
		State, Summary string
		Problems       []struct{ Text, Cause string }
	}
	Traffic struct {
		Feeds []struct {
			Name   string
			Minute struct{ Requests, Failed, Refused int } `json:"last_minute"`
		}
	}
	Experiments json.RawMessage
}

// healthOf returns the JSON, having checked that the page is drawn to its end.
func healthOf(t *testing.T, page http.Handler) (s healthStatus) {
	t.Helper()
	if html := get(page, "/").Body.String(); !strings.HasSuffix(strings.TrimSpace(html), "</html>") {
		t.Fatalf("the page is cut short:\n%s", html)
	}
	check(json.Unmarshal(get(page, "/status.json").Body.Bytes(), &s))
	return s
}

func TestTheSentenceAboutRequests(t *testing.T) {
	for want, users := range map[string]map[string]int{
		"Healthy: no requests and no events in the last minute.":                    nil,
		"Healthy: 200 requests and no events in the last minute; 1 request failed.": {"u": 199, "down": 1},
		"Healthy: 9 requests and no events in the last minute.":                     {"wrong": 9},

		"Failing: 48% of requests for home failed in the last minute (48 of 100), the latest with Unavailable in the stage profile.":      {"u": 52, "down": 48},
		"Needs attention: 2% of requests for home failed in the last minute (1 of 50), the latest with Unavailable in the stage profile.": {"u": 49, "down": 1},
		"Needs attention: 50% of requests for home got a degraded page in the last minute (5 of 10), the latest because of extra.":        {"u": 5, "degraded": 5},
		"Needs attention: 50% of requests for home were invalid or lacked credentials in the last minute (10 of 20).":                     {"u": 10, "wrong": 10},
	} {
		feed, recorded := obedientFeed("home"), newTelemetry()
		for user, n := range users {
			askOften(recorded.Wrap("home", feed), n, user)
		}
		if got := healthOf(t, admin.New(feed, admin.Config{Telemetry: recorded})).Health.Summary; got != want {
			t.Errorf("after %v it says\n%s, want\n%s", users, got, want)
		}
	}
	if got := healthOf(t, pageOf(pipelinetest.Items("1"))).Health.State; got != "unknown" {
		t.Errorf("without telemetry the process is %s", got)
	}
}

func TestFailuresPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feed, recorded := obedientFeed("home"), newTelemetry()
		page := admin.New(feed, admin.Config{Telemetry: recorded})
		askOften(recorded.Wrap("home", feed), 3, "down")
		for _, step := range []struct {
			wait time.Duration
			want string
		}{
			{time.Minute, "(3 of 3), the latest with Unavailable in the stage profile."},
			{15 * time.Second, "in the last minute; 3 requests failed earlier in the last 15 minutes."},
			{14 * time.Minute, "Healthy: no requests and no events in the last minute."},
		} {
			time.Sleep(step.wait)
			if got := healthOf(t, page).Health.Summary; !strings.HasSuffix(got, step.want) {
				t.Errorf("%s later it says %q, want it to end in %q", step.wait, got, step.want)
			}
		}
	})
}

func TestRequestsThatTheGuardRefusesAreFailures(t *testing.T) {
	release := make(chan struct{})
	feed := must(pipeline.Config{Timeout: time.Minute}.New("home", pipelinetest.Items("1"),
		pipeline.LoaderFunc(pipeline.Spec{Name: "held"}, func(context.Context, *pipeline.Request) error {
			<-release
			return nil
		})))
	guard, recorded := overload.New(overload.Config{}), newTelemetry()
	srv := server.New(feed, server.WithHTTP("127.0.0.1:0"), server.WithGRPC(""), server.WithGuard(guard), server.WithTelemetry(recorded),
		server.WithLogger(slog.New(slog.DiscardHandler)))
	check(srv.Start(t.Context()))
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		check(srv.Shutdown(context.WithoutCancel(t.Context())))
	})

	// No request ends until one has been refused, so one must be.
	requests, statuses := guard.Stats().Limit+5, make(chan int)
	for user := range requests {
		go func() {
			resp, err := http.Post("http://"+srv.HTTPAddr()+"/v1/feed", "application/json", strings.NewReader(fmt.Sprintf(`{"user":"u%d"}`, user)))
			check(err)
			check(resp.Body.Close())
			statuses <- resp.StatusCode
		}()
	}
	refused := 0
	for i := range requests {
		if <-statuses == http.StatusTooManyRequests {
			refused++
		}
		if i == 0 {
			close(release)
		}
	}
	s := healthOf(t, admin.New(feed, admin.Config{Telemetry: recorded}))
	if got := s.Traffic.Feeds[0].Minute; refused == 0 || got.Requests != requests || got.Failed != refused || got.Refused != refused {
		t.Errorf("the status has %+v, but %d of %d requests were refused", got, refused, requests)
	}
}

func TestCallsThatFailOutsideAFeed(t *testing.T) {
	feed, recorded := obedientFeed("home"), newTelemetry()
	for method, err := range map[string]error{
		"/v1/events":                       pipeline.ErrOverloaded,
		"/v1/feed":                         pipeline.ErrUnavailable,
		"/winnow.v1.DedupService/TakeTurn": context.Canceled, // This is how a turn with no page ends.
	} {
		_, end := recorded.Request(t.Context(), method, propagation.MapCarrier{})
		end(err)
	}
	askOften(recorded.Wrap("home", feed), 1, "down")
	got := healthOf(t, admin.New(feed, admin.Config{Telemetry: recorded})).Health.Problems
	if len(got) != 2 || got[1].Text != "100% of calls to /v1/events failed in the last minute (1 of 1), and 1 of those were refused for overload" {
		t.Errorf("the problems are %+v, want one of the feed and one of the events", got)
	}
}

func TestTheSentenceAboutATopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now := time.Now()
		for want, topic := range map[string]telemetry.Topic{
			"Healthy: 2 events in the last minute.":                                                       {Measured: now},
			"Failing: events have been waiting 45 s for the store.":                                       {Measured: now, Storing: 45 * time.Second, Backlog: 7},
			"Failing: Kafka has not answered for 5 min.":                                                  {Measured: now.Add(-5 * time.Minute)},
			"Failing: Kafka deleted 3 records unread in the last 15 minutes.":                             {Measured: now, Lost: 3},
			"Needs attention: 1 record in the last minute could not be understood.":                       {Measured: now, Dead: 1},
			"Needs attention: events are counted 2 min after they happen, behind a backlog of 7 records.": {Measured: now, Backlog: 7},
		} {
			recorded := newTelemetry()
			recorded.NoteEvents(slices.Values([]time.Duration{2 * time.Minute, 2 * time.Minute}), 0)
			recorded.NoteTopic(topic)
			recorded.NoteTopic(topic) // Its totals count once.
			page := admin.NewLive(func() ([]*pipeline.Pipeline, admin.Config) { return nil, admin.Config{Telemetry: recorded} })
			if got := healthOf(t, page).Health.Summary; got != want {
				t.Errorf("of %+v it says\n%s, want\n%s", topic, got, want)
			}
		}
	})
}

func TestTheWorstProblemComesFirst(t *testing.T) {
	feed, recorded := obedientFeed("home"), newTelemetry()
	askOften(recorded.Wrap("home", feed), 1, "degraded")
	process := admin.Process{ConfigRefused: errors.New("line 3"), StoreFault: errors.New("the disk is full"), RebuildFailed: errors.New("no model")}
	h := healthOf(t, admin.New(feed, admin.Config{Telemetry: recorded, Process: process})).Health
	var causes []string
	for _, p := range h.Problems {
		causes = append(causes, p.Cause)
	}
	if h.Summary != "Failing: the store cannot be written to." || !slices.Equal(causes, []string{"the disk is full", "", "line 3", "no model"}) {
		t.Errorf("the health is %+v", h)
	}
}

func TestLiveExperimentsAndTheirRefusal(t *testing.T) {
	feed, path := obedientFeed("home"), filepath.Join(t.TempDir(), "experiments.yaml")
	check(os.WriteFile(path, []byte(`
holdout: 0.25
experiments:
  - {name: lean, layer: load, coverage: 0.5, target: {country: [de]}, force: {ann: without},
     arms: [{name: with, weight: 0.75}, {name: without, weight: 0.25, params: {extra.enabled: false}}]}`), 0o600))
	live := must(experiment.Watch(t.Context(), path, feed, slog.New(slog.DiscardHandler)))
	page := admin.New(feed, admin.Config{Experiments: live, Telemetry: newTelemetry()})
	want := `[{"name":"holdout","feeds":null,"coverage":1,"arms":[{"name":"held_out","weight":0.25,"control":true,"params":{}},` +
		`{"name":"exposed","weight":0.75,"control":false,"params":{}}]},` +
		`{"name":"lean","feeds":null,"coverage":0.5,"layer":"load","layer_share":1,"target":{"country":["de"]},"arms":[` +
		`{"name":"with","weight":0.75,"control":true,"params":{}},` +
		`{"name":"without","weight":0.25,"control":false,"params":{"extra.enabled":"false"},"forced":["ann"]}]}]`
	for _, state := range []string{"healthy", "troubled"} {
		s := healthOf(t, page)
		if got := strings.Join(strings.Fields(string(s.Experiments)), ""); got != want || s.Health.State != state {
			t.Errorf("the process is %s, want %s, with the experiments\n%s, want\n%s", s.Health.State, state, got, want)
		}
		check(os.WriteFile(path, []byte("{holdout: 7, experiments: []}"), 0o600))
	}
	if problems := healthOf(t, page).Health.Problems; len(problems) != 1 || !strings.Contains(problems[0].Cause, "the holdout is 7") {
		t.Errorf("the problems are %+v, want the file's fault", problems)
	}
}
