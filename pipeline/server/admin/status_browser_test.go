//go:build integration

package admin_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chromedp/chromedp"
	"go.opentelemetry.io/otel/propagation"

	"github.com/winnowfeed/winnow/internal/testrig/testbrowser"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/overload"
	"github.com/winnowfeed/winnow/pipeline/server/admin"
	"github.com/winnowfeed/winnow/pipeline/telemetry"
)

// playAnIncident sends a quarter of an hour of generated traffic. In its last three minutes
// the feed home slows down and fails 48% of its requests, and events fall behind.
func playAnIncident(recorded *telemetry.Telemetry, home, related *pipeline.Pipeline) {
	for step := range 60 {
		time.Sleep(time.Until(time.Now().Truncate(telemetry.Step).Add(telemetry.Step)))
		topic, lag := telemetry.Topic{Measured: time.Now()}, time.Duration(200+step%7*40)*time.Millisecond
		if behind := step - 47; behind > 0 {
			askOften(recorded.Wrap("home", home), 12, "down")
			askOften(recorded.Wrap("home", home), 11, "9ms")
			askOften(recorded.Wrap("home", home), 2, "40ms")
			topic.Backlog, lag = int64(behind*900), time.Duration(behind)*12*time.Second
		} else {
			askOften(recorded.Wrap("home", home), 18+step%9, "3ms")
			askOften(recorded.Wrap("home", home), 1, []string{"7ms", "9ms", "12ms"}[step%3])
		}
		askOften(recorded.Wrap("related", related), 4+step%4, "2ms")
		recorded.NoteEvents(slices.Values(append(slices.Repeat([]time.Duration{lag / 2}, 300+step%5*20), slices.Repeat([]time.Duration{lag}, 20)...)), 1)
		recorded.NoteTopic(topic)
	}
}

// incidentPages returns the front pages after [playAnIncident], of a server and of a process
// with no feeds. They are drawn under a fake clock, where a browser cannot run.
func incidentPages(t *testing.T) map[string]*httptest.ResponseRecorder {
	pages := map[string]*httptest.ResponseRecorder{}
	synctest.Test(t, func(t *testing.T) {
		feeds, recorded := []*pipeline.Pipeline{obedientFeed("home"), obedientFeed("related")}, newTelemetry()
		playAnIncident(recorded, feeds[0], feeds[1])
		config := admin.Config{Telemetry: recorded, Process: admin.Process{Built: new(0.37), Reloaded: time.Now()}}
		pages["/ingester"] = get(admin.NewLive(func() ([]*pipeline.Pipeline, admin.Config) { return nil, config }), "/")

		for _, method := range []string{"/v1/events", "/winnow.v1.FeatureService/GetFeatures"} {
			_, end := recorded.Request(t.Context(), method, propagation.MapCarrier{})
			end(nil)
		}
		config.Guard = overload.New(overload.Config{})
		config.Process.ConfigRefused = errors.New("feed.yaml:12: there is no stage </pre>" + markup)
		config.Experiments = must(experiment.Parse("experiments.yaml", []byte(`
holdout: 0.05
experiments:
  - {name: lean, feeds: [home], coverage: 0.5, target: {country: [de, "`+markup+`"]}, force: {"`+markup+`": without},
     arms: [{name: with, weight: 0.75}, {name: without, weight: 0.25, params: {extra.enabled: false}}]}`), feeds...))
		pages["/"] = get(admin.NewLive(func() ([]*pipeline.Pipeline, admin.Config) { return feeds, config }), "/")
	})
	return pages
}

func TestIntegrationHealthInABrowser(t *testing.T) {
	pages := incidentPages(t)
	base := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, ok := pages[r.URL.Path]
		if !ok {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Security-Policy", page.Header().Get("Content-Security-Policy"))
		_, _ = w.Write(page.Body.Bytes())
	}))
	p := tab{testbrowser.Open(t, base), t}
	holds := func(what, script string) {
		t.Helper()
		if !testbrowser.Get(p.Page, chromedp.Evaluate[bool](script)) {
			t.Errorf("it is not so that %s", what)
		}
	}
	lookWideAndNarrow := func(name string) {
		t.Helper()
		for size, width := range map[string]int64{"wide": 1200, "narrow": 390} {
			p.Do(chromedp.EmulateViewport(width, 800))
			p.Screenshot(name + "-" + size)
			holds(name+" fits a "+size+" screen", `document.documentElement.scrollWidth <= innerWidth`)
			holds("the sentence is in the first screen", `document.querySelector(".sentence").getBoundingClientRect().bottom < 400`)
		}
	}

	lookWideAndNarrow("health")
	p.want(".sentence", "Failing: 48% of requests for home failed in the last minute (60 of 125), the latest with Unavailable in the stage profile.")
	p.want(".flow .chip", "failing", "healthy", "troubled")
	p.want("#health pre", "feed.yaml:12: there is no stage </pre>"+markup)
	p.want(".live-arm > b", "5%", "95%", "75%", "25%")
	p.want(".live-arm code, .live-arm .forced", "extra.enabled=false", "forced: "+markup)
	p.want("#builds .figure", "37% of the build is done")
	p.want("img, script")
	holds("failures are drawn in the last fifth of the plot, to under half of its height", `{
		const box = document.querySelector(".feed-flow path.bad").getBBox(); box.x == 48 && box.height > 40 && box.height < 50 }`)

	p.Do(chromedp.Navigate(base + "/ingester"))
	lookWideAndNarrow("ingester")
	p.want(".flow h2 > :first-child", "Events")
	p.want(".plot i", "events", "lag p99", "median", "backlog")
	p.want("form, #params")
}
