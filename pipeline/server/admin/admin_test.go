package admin_test

import (
	"context"
	"fmt"
	"html"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/metric/noop"
	nooptrace "go.opentelemetry.io/otel/trace/noop"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/breaker"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/overload"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/pipeline/server/admin"
	"github.com/winnowfeed/winnow/pipeline/telemetry"
	"github.com/winnowfeed/winnow/stages"
)

func TestDryRunTakesNoTurnAndCountsNothing(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	check(w.writer.PutItems(ctx, []ingest.Item{{ID: "a", Attributes: map[string]string{"title": "A"}}}))
	feed := must(pipeline.New("home", pipelinetest.Items("a"), stages.DropSeen(w.history),
		stages.Fetch(w.features, pipeline.Float("events_1d")), stages.MarkSent(w.history)))
	page, before := admin.New(feed, admin.Config{Features: w.features}), w.features.Stats()

	// A run that wanted the turn would wait for this one until it timed out.
	turn := must(w.history.Begin(ctx, dedupclient.Query{User: "ann", Now: time.Now()}))
	for range 2 {
		if items := explain(t, page, "user=ann").Runs[0].Items; len(items) != 1 || items[0].Labels["title"] != "A" {
			t.Fatalf("the page is %v", items)
		}
	}
	turn.End()
	if after := w.features.Stats(); after.Hits != before.Hits || after.Misses != before.Misses || after.Loaded != before.Loaded {
		t.Errorf("the cache's counts went from %+v to %+v", before, after)
	}
	if served := must(feed.Run(ctx, pipeline.Request{User: "ann"})); len(served.Items) != 1 || w.features.Stats().Hits == before.Hits {
		t.Errorf("a real request got %v, and left the counts at %+v", served.Items, w.features.Stats())
	}
}

func TestMissingValuesAreNull(t *testing.T) {
	nan := math.NaN()
	page := pageOf(pipelinetest.Items("1", "2"),
		pipelinetest.Fill(pipeline.Float("f"), math.Inf(1), nan), pipelinetest.Fill(pipeline.Int("i"), 0, pipeline.MissingInt),
		pipelinetest.Fill(pipeline.Label("l"), "x", ""), pipelinetest.Fill(pipeline.List("s"), []pipeline.ID{math.MaxInt64}, nil),
		pipelinetest.Fill(pipeline.Vector("v"), []float32{1, float32(nan)}, nil), pipelinetest.Scores(0, nan))
	items := explain(t, page, "user=u&item=2").Runs[0].Items
	got := fmt.Sprintln(items[0].Score, items[0].Sources, items[0].Features, items[1].Score, items[1].Features)
	if want := "0 map[items:0] map[f:<nil> i:0 l:x s:[9223372036854775807] v:[1 <nil>]] <nil> map[f:<nil> i:<nil> l:<nil> s:<nil> v:<nil>]\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

// tunable offers three items from first on, and one named for the request's country.
func tunable() *pipeline.Pipeline {
	first, slope, note := experiment.Int("first", 1), experiment.Float("slope", -1), experiment.Text("note", "")
	return must(pipeline.New("home",
		pipeline.SourceFunc(pipeline.Spec{Name: "three", Params: []pipeline.Param{first.Between(1, 9), slope, note}},
			func(_ context.Context, req *pipeline.Request, out *pipeline.Candidates) error {
				for i := range 3 {
					out.Add(pipeline.ID(first.Get(req)+i), float64(i)*slope.Get(req))
				}
				if country := req.Attributes["country"]; country != "" {
					out.AddText(country, 100)
				}
				return nil
			}),
		stages.WeightedSum(stages.Weight(pipeline.SourceScore("three"), 1))))
}

func withExperiments() http.Handler {
	feed := tunable()
	return admin.New(feed, admin.Config{Experiments: must(experiment.Parse("experiments.yaml", []byte(`
experiments:
  - {name: live, layer: start, coverage: 0.5, force: {u: on}, arms: [{name: "off", weight: 0.5}, {name: "on", weight: 0.5, params: {first: 2}}]}
  - {name: rival, layer: start, coverage: 0.5, target: {country: [fr]}, arms: [{name: "off", weight: 0.5}, {name: "on", weight: 0.5, params: {first: 3}}]}
  - {name: draft, coverage: 0, arms: [{name: "off", weight: 0.5}, {name: "on", weight: 0.5, params: {slope: 1}}]}`), feed))})
}

func TestArmsAttributesAndOverrides(t *testing.T) {
	page := withExperiments()
	for query, want := range map[string]string{
		"":                              "[2 3 4] [{live/on}] map[first:2]",
		"arm=live/off":                  "[1 2 3] [{live/off}] map[]",
		"arm=draft/on":                  "[4 3 2] [{live/on} {draft/on}] map[first:2 slope:1]",
		"arm=rival/on":                  "[3 4 5] [{rival/on}] map[first:3]",
		"attributes=country=de":         "[de 2 3 4] [{live/on}] map[first:2]",
		"params=first=1":                "[1 2 3] [{live/on}] map[]",
		"params=slope+=+.5%0D%0Anote=7": `[4 3 2] [{live/on}] map[first:2 note:"7" slope:0.5]`,
		"params=three.timeout=1d":       "[2 3 4] [{live/on}] map[first:2 three.timeout:1d]",
	} {
		e := explain(t, page, "user=u&vs_arm=&vs_params=+&"+query)
		if got := fmt.Sprint(ids(e.Runs[0].Items), e.Runs[0].Arms, e.Runs[0].Params); got != want || len(e.Runs) != 1 {
			t.Errorf("%s: got %s in %d runs, want %s", query, got, len(e.Runs), want)
		}
	}
}

func TestComparison(t *testing.T) {
	e := explain(t, withExperiments(), "user=u&vs_arm=live/off&vs_params=slope=1&params=note=both")
	var places [2][]string
	for i, run := range e.Runs {
		for _, it := range run.Items {
			places[i] = append(places[i], fmt.Sprintf("%s@%d", it.ID, it.OtherRank))
		}
	}
	got := fmt.Sprint(*e.Differences, places)
	if want := "{[{first 2 1} {slope -1 1}] 2 2} [[2@2 3@1 4@0] [3@2 2@1 1@0]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBadInput(t *testing.T) {
	page := withExperiments()
	for query, want := range map[string]string{
		"":                  "user is missing",
		"user=%ff":          "user is not valid UTF-8",
		"user=%zz":          "invalid URL escape",
		"user=a&user=b":     "user is given 2 times",
		"user=u&usr=1":      "unknown field",
		"user=u&limit=ten":  "a whole number from 1 to 1000",
		"user=u&limit=1001": "a whole number from 1 to 1000",
		"user=u&item=" + strings.Repeat("x", 1025):         "item is 1025 bytes long",
		"user=u&attributes=country":                        "not of the form name=value",
		"user=u&attributes=a=" + strings.Repeat("x", 1025): "over the limit of 1024 bytes",
		"user=u&params=first=1&params=first=2":             "is given twice",
		"user=u&params=frist=1":                            "parameter frist: no stage has it",
		"user=u&params=first=10":                           "10 is not from 1 to 9",
		"user=u&vs_params=slope=NaN":                       "not a finite number",
		"user=u&vs_arm=live":                               "there are live/off, live/on",
	} {
		for _, path := range []string{"/explain?", "/explain.json?"} {
			if w := get(page, path+query); w.Code != http.StatusBadRequest || !strings.Contains(html.UnescapeString(w.Body.String()), want) {
				t.Errorf("%s%.40s: got %d %.200s, want 400 and %q", path, query, w.Code, w.Body, want)
			}
		}
	}
}

func TestFailedStages(t *testing.T) {
	down := pipeline.LoaderFunc(pipeline.Spec{Name: "profile"}, func(context.Context, *pipeline.Request) error { return pipeline.ErrUnavailable })
	if w := get(pageOf(down, pipelinetest.Items("1")), "/explain?user=u"); w.Code != http.StatusServiceUnavailable || !strings.Contains(w.Body.String(), "stage profile: unavailable") {
		t.Errorf("a required stage: got %d %s", w.Code, w.Body)
	}
	run := explain(t, pageOf(pipeline.Optional(down, 0), pipelinetest.Items()), "user=u").Runs[0]
	if got, want := fmt.Sprint(run.Degraded, run.Timeline), "[profile] [{profile unavailable} {items }]"; got != want {
		t.Errorf("an optional stage: got %s, want %s", got, want)
	}
}

func TestFrontPageRunsNothingAndEveryAnswerIsLockedDown(t *testing.T) {
	page := pageOf(pipeline.SourceFunc(pipeline.Spec{Name: "trap"}, func(context.Context, *pipeline.Request, *pipeline.Candidates) error {
		t.Error("the pipeline ran")
		return nil
	}))
	for target, code := range map[string]int{"/?user=u": 200, "/status.json?user=u": 200, "/explain": 400, "/explain.json": 400, "/other": 404} {
		w := get(page, target)
		policy := w.Header().Get("Content-Security-Policy")
		if w.Code != code || w.Header().Get("Cache-Control") != "no-store" || strings.Contains(policy, "unsafe") ||
			!strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") {
			t.Errorf("%s: got %d with %v", target, w.Code, w.Header())
		}
	}
}

// Over plain HTTP beyond loopback, a browser sends no Sec-Fetch headers.
func TestBrowserWithoutFetchMetadata(t *testing.T) {
	base := serve(t, pageOf(pipelinetest.Items("1")))
	for _, tc := range []struct {
		agent, referer, path string
		want                 int
	}{
		{"Mozilla/5.0", "", "/explain?user=u", 403},
		{"Mozilla/5.0", "http://other.example/", "/explain?user=u", 403},
		{"Mozilla/5.0", base + "/", "/explain?user=u", 200},
		{"Mozilla/5.0", "http://other.example/", "/", 200},
		{"Mozilla/5.0", "", "/healthz", 200},
		{"curl/8", "", "/explain?user=u", 200},
	} {
		req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, base+tc.path, nil))
		req.Header = http.Header{"User-Agent": {tc.agent}, "Referer": {tc.referer}}
		resp, err := http.DefaultClient.Do(req)
		check(err)
		if check(resp.Body.Close()); resp.StatusCode != tc.want {
			t.Errorf("%+v got %d", tc, resp.StatusCode)
		}
	}
}

func TestStatus(t *testing.T) {
	w, recorded := newWorld(t), telemetry.New(nooptrace.NewTracerProvider(), noop.NewMeterProvider())
	feed := must(pipeline.Config{Params: pipeline.Params{"fetch.timeout": "1m"}}.New("home",
		pipelinetest.Items("1", "2"), stages.Fetch(w.features, pipeline.Float("events_1d"))))
	page := admin.New(feed, admin.Config{Features: w.features, Guard: overload.New(overload.Config{}), Telemetry: recorded})
	want := func(path string, parts ...string) {
		t.Helper()
		text := strings.Join(strings.Fields(get(page, path).Body.String()), "")
		for _, part := range parts {
			if !strings.Contains(text, part) {
				t.Errorf("%s lacks %s:\n%s", path, part, text)
			}
		}
	}
	want("/status.json", `"hit_rate":null`, `"breakers":[]`, `"budget":1`, `"name":"fetch.timeout","value":"1m","default":"0s"`)

	for range 4 {
		must(feed.Run(t.Context(), pipeline.Request{User: "u"}))
	}
	check(breaker.New("redis").Do(recorded.Context(t.Context()), func(context.Context) error { return nil }))
	want("/status.json", `"hit_rate":0.75,"hits":6,"misses":2`, `"breakers":[{"name":"redis","state":"closed"}]`)
	want("/", ">75%<", ">redis<", ">closed<", ">calm<", "<mark>1m</mark>")
}
