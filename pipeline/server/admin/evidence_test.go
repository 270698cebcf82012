package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
)

// fragile fails, with the given words, if the parameter fail is true.
func fragile(words string) pipeline.Stage {
	fail := experiment.Bool("fail", false)
	return pipeline.HydratorFunc(pipeline.Spec{Name: "fragile", Params: []pipeline.Param{fail}},
		func(_ context.Context, req *pipeline.Request, _ *pipeline.Batch) error {
			if fail.Get(req) {
				return fmt.Errorf("%w: %s", pipeline.ErrUnavailable, words)
			}
			return nil
		})
}

func TestFailedRunsKeepTheirTimelines(t *testing.T) {
	page := pageOf(pipelinetest.Items("1"), fragile("no luck"))
	const failed, whole = "{stage fragile: unavailable: no luck [] [{items } {fragile unavailable: no luck}]}", "{ [{1}] [{items } {fragile }]}"
	for query, want := range map[string]string{
		"params=fail=true":                      "503 {{stage fragile: unavailable: no luck} [" + failed + "]}",
		"vs_params=fail=true":                   "200 {{} [" + whole + " " + failed + "]}",
		"params=fail=true&vs_params=fail=false": "200 {{} [" + failed + " " + whole + "]}",
	} {
		var answer struct {
			Error struct{ Message string }
			Runs  []struct {
				Error    string
				Items    []struct{ ID string }
				Timeline []struct{ Stage, Error string }
			}
		}
		w := get(page, "/explain.json?user=u&item=1&"+query)
		check(json.Unmarshal(w.Body.Bytes(), &answer))
		if got := fmt.Sprint(w.Code, answer); got != want {
			t.Errorf("%s:\ngot  %s\nwant %s", query, got, want)
		}
		if html := get(page, "/explain?user=u&item=1&"+query); html.Code != w.Code || !strings.Contains(html.Body.String(), "Timeline") {
			t.Errorf("%s: the page is %d %s", query, html.Code, html.Body)
		}
	}
}

func TestEvidenceInJSON(t *testing.T) {
	x, flag := pipeline.Float("x"), pipeline.Label("flag")
	dated := pipeline.SourceFunc(pipeline.Spec{Name: "dated", ScoreIsTime: true}, func(_ context.Context, _ *pipeline.Request, out *pipeline.Candidates) error {
		out.Add(1, 86400)
		out.Add(2, 1e300)
		return nil
	})
	down := pipeline.Optional(pipeline.HydratorFunc(pipeline.Spec{Name: "down", Writes: []pipeline.Key{flag}},
		func(context.Context, *pipeline.Request, *pipeline.Batch) error { return errors.New("no luck") }), 0)
	for _, tc := range []struct {
		last pipeline.Stage
		want []string
	}{
		{stages.WeightedSum(stages.Weight(x, 2)), []string{
			`"score":6,"terms":[{"name":"x","basis":"2×3","value":6}],"sum":6`, `"sources":{"dated":86400}`, `"source_times":{"dated":"1970-01-02T00:00:00Z"}`,
		}},
		{stages.Where(x, func(x float64) bool { return x > 3 }), []string{`"dropped":true,"values":[{"name":"x","value":3}]`}},
		{stages.Where(flag, func(string) bool { return true }), []string{`"values":[{"name":"flag","value":null,"unread":true}]`, "couldnotberead"}},
	} {
		w := get(pageOf(dated, pipelinetest.Fill(x, 3, 4), down, tc.last), "/explain.json?user=u&item=1")
		text := strings.Join(strings.Fields(w.Body.String()), "")
		for _, want := range tc.want {
			if w.Code != http.StatusOK || !strings.Contains(text, want) {
				t.Errorf("the answer lacks %s: %d %s", want, w.Code, text)
			}
		}
	}
}
