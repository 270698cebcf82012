package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/overload"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/pipeline/server/admin"
	"github.com/winnowfeed/winnow/stages"
)

// severalFeeds returns three feeds, of which the first has an experiment. The feed
// "related" offers its seeds.
func severalFeeds() ([]*pipeline.Pipeline, admin.Config) {
	seeds := pipeline.SourceFunc(pipeline.Spec{Name: "seeds"}, func(_ context.Context, req *pipeline.Request, out *pipeline.Candidates) error {
		for _, id := range req.Seeds {
			out.AddText(id, 1)
		}
		return nil
	})
	feeds := []*pipeline.Pipeline{
		must(pipeline.New("home", pipelinetest.Items("1", "2"))),
		must(pipeline.New("related", seeds)),
		must(pipeline.New("rerank", stages.Given())),
	}
	experiments := must(experiment.Parse("experiments.yaml", []byte(`
experiments: [{name: look, feeds: [home], arms: [{name: a, weight: 0.5}, {name: b, weight: 0.5}]}]`), feeds...))
	return feeds, admin.Config{Experiments: experiments, Guards: overload.NewGuards(overload.Config{})}
}

func TestSeveralFeeds(t *testing.T) {
	page := admin.NewLive(severalFeeds)
	for query, want := range map[string]string{
		"":                                       "[1 2] in 1 arms",
		"feed=home&arm=look/b":                   "[1 2] in 1 arms",
		"feed=related&seeds=a,b%0D%0A%0D%0A+318": "[a,b 318] in 0 arms",
		"feed=rerank&candidates=9&candidates=x":  "[9 x] in 0 arms",
	} {
		run := explain(t, page, "user=u&"+query).Runs[0]
		if got := fmt.Sprintf("%v in %d arms", ids(run.Items), len(run.Arms)); got != want {
			t.Errorf("%s gives %s, want %s", query, got, want)
		}
	}
	for target, want := range map[string]string{
		"/?feed=x":                                    "there are home, related, rerank",
		"/status.json?feed=x":                         "there are home, related, rerank",
		"/explain?user=u&feed=x":                      "there are home, related, rerank",
		"/explain.json?user=u&feed=x":                 "there are home, related, rerank",
		"/explain.json?user=u&feed=rerank&arm=look/b": "there are none",
		"/explain.json?user=u&feed=related" + strings.Repeat("&seeds=1", 51): "over the limit of 50",
	} {
		if w := get(page, target); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s: %d %.200s, want 400 and %q", target, w.Code, w.Body, want)
		}
	}
}

func TestFeedsThatChange(t *testing.T) {
	feeds, config := severalFeeds()
	page := admin.NewLive(func() ([]*pipeline.Pipeline, admin.Config) { return feeds, config })
	for _, want := range []string{"home of [home related rerank]", "related of [related rerank]", "rerank of [rerank]"} {
		var status struct {
			Feed     string
			Feeds    []string
			Overload *struct{}
		}
		check(json.Unmarshal(get(page, "/status.json").Body.Bytes(), &status))
		if got := fmt.Sprintf("%s of %v", status.Feed, status.Feeds); got != want || status.Overload == nil {
			t.Errorf("the status shows %s with the guard %v, want %s and a guard", got, status.Overload, want)
		}
		feeds = feeds[1:]
	}
	for path, want := range map[string]int{"/": http.StatusOK, "/status.json": http.StatusOK, "/explain?user=u": http.StatusNotFound} {
		if w := get(page, path); w.Code != want {
			t.Errorf("with no feed, %s has the status %d, want %d", path, w.Code, want)
		}
	}
}
