package experiment_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

// feedsOf makes a feed of each text, which gives its name and then those of its sources.
func feedsOf(t *testing.T, texts ...string) (feeds []*pipeline.Pipeline) {
	t.Helper()
	for _, text := range texts {
		names := strings.Fields(text)
		var sources []pipeline.Stage
		for _, name := range names[1:] {
			sources = append(sources, pipeline.Named(name, pipelinetest.Items(name)))
		}
		feed, err := pipeline.New(names[0], sources...)
		if err != nil {
			t.Fatal(err)
		}
		feeds = append(feeds, feed)
	}
	return feeds
}

func experimentsOn(t *testing.T, source experiment.Source, feed string) string {
	_, arms := source.Assign(t.Context(), &pipeline.Request{Feed: feed, User: "u"})
	var names []string
	for _, arm := range arms {
		names = append(names, arm.Experiment)
	}
	return strings.Join(names, " ")
}

func TestOneFileServesSeveralFeeds(t *testing.T) {
	feeds := feedsOf(t, "home a b", "related a", "rerank c")
	set, err := experiment.Parse("x.yaml", []byte(`experiments:
  - {name: all, arms: [{name: x}]}
  - {name: has-a, arms: [{name: x, params: {a.timeout: 1s}}]}
  - {name: on-home, feeds: [home], arms: [{name: x, params: {a.enabled: false}}]}
  - {name: on-related, feeds: [related], arms: [{name: x, params: {a.enabled: true}}]}
`), feeds...)
	if err != nil {
		t.Fatal(err)
	}
	for feed, want := range map[string]string{"home": "all has-a on-home", "related": "all has-a on-related", "rerank": "all"} {
		if got, alone := experimentsOn(t, set, feed), experimentsOn(t, set.For(feed), ""); got != want || alone != want {
			t.Errorf("%s is in %q, and by For in %q; want %q", feed, got, alone, want)
		}
	}
	for text, want := range map[string]string{
		"{name: e, feeds: [hoem], arms: [{name: x}]}":                            `no feed "hoem"; the feeds are home, related, rerank`,
		"{name: e, feeds: [], arms: [{name: x}]}":                                "lists no feeds",
		"{name: e, arms: [{name: x, params: {z.timeout: 1s}}]}":                  "parameter z.timeout: no stage has it",
		"{name: e, arms: [{name: x, params: {a.timeout: 1s, b.timeout: 1s}}]}":   "in feed related, parameter b.timeout",
		"{name: e, feeds: [rerank], arms: [{name: x, params: {a.timeout: 1s}}]}": "in feed rerank, parameter a.timeout",
		"{name: e, arms: [{name: x, params: {a.timeout: 1s}}]}, " +
			"{name: f, feeds: [home], arms: [{name: x, params: {a.timeout: 2s}}]}": "can both set a.timeout",
	} {
		if _, err := experiment.Parse("x.yaml", []byte("experiments: ["+text+"]"), feeds...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestExperimentsSurviveASwapOfFeeds(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x.yaml")
	synctest.Test(t, func(t *testing.T) {
		write := func(name, feed string) {
			if err := os.WriteFile(path, []byte("experiments: [{name: "+name+", feeds: ["+feed+"], arms: [{name: x}]}]"), 0o600); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second)
		}
		want := func(live *experiment.Live, err error, feed, names string) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
			if got := experimentsOn(t, live, feed); got != names {
				t.Errorf("%s is in %q, want %q", feed, got, names)
			}
		}
		write("first", "home")
		old, err := experiment.WatchFeeds(t.Context(), path, feedsOf(t, "home a", "related a"), slog.New(slog.DiscardHandler))
		want(old, err, "home", "first")

		write("second", "later") // No such feed exists yet, so the file is bad.
		kept, err := old.Rebind(t.Context(), feedsOf(t, "home b"))
		want(kept, err, "home", "first")
		if _, err := old.Rebind(t.Context(), feedsOf(t, "related a")); err == nil {
			t.Error("feeds that suit no version were accepted")
		}
		next, err := old.Rebind(t.Context(), feedsOf(t, "home a", "later a"))
		want(next, err, "later", "second")
		want(old, nil, "home", "first")

		write("third", "later")
		want(next, nil, "later", "third")
	})
}
