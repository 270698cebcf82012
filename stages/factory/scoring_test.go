package factory_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/factory"
)

var scoringNow = time.Now().Truncate(time.Second)

// scoringFeed builds the stages, written one a line, over items a, b and c, of which the list "all" has two.
func scoringFeed(t *testing.T, list ...string) (*pipeline.Pipeline, error) {
	t.Helper()
	return build(t, scoringEnv(t), strings.Split(strings.Join(list, "\n"), "\n"))
}

func scoringEnv(t *testing.T) factory.Env {
	t.Helper()
	embedding := featureclient.FamilyFeature{Name: "embedding", Type: pipeline.TypeVector, Dimension: 2}
	env := newEnv(t,
		featureclient.Family{Name: "content", Features: []featureclient.FamilyFeature{
			embedding, {Name: "at", Type: pipeline.TypeInt}, {Name: "lang", Type: pipeline.TypeLabel},
		}},
		featureclient.Family{Name: "profile", Kind: featureclient.EntityFamily, Features: []featureclient.FamilyFeature{
			embedding, {Name: "last", Type: pipeline.TypeList},
		}})
	check(t, env.Features.PutFamily(t.Context(), "content", scoringNow, []featureclient.FamilyRow{
		{ID: "a", Values: map[string]any{"embedding": []float32{10, 0}, "at": scoringNow.Unix() - 2*86400, "lang": "en"}},
		{ID: "b", Values: map[string]any{"embedding": []float32{0, 1}, "at": scoringNow.Unix(), "lang": "hi"}},
		{ID: "c", Values: map[string]any{"embedding": []float32{3, 4}}},
	}))
	check(t, env.Features.PutFamily(t.Context(), "profile", scoringNow, []featureclient.FamilyRow{
		{ID: "ann", Values: map[string]any{"embedding": []float32{3, 4}, "last": []string{"b"}}},
	}))
	check(t, env.Features.PutList(t.Context(), "all", []featureclient.Scored{{ID: "a"}, {ID: "b"}, {ID: "no-vector"}}))
	return env
}

func scoredPage(t *testing.T, feed *pipeline.Pipeline) (text string) {
	t.Helper()
	page, err := feed.Run(t.Context(), pipeline.Request{User: "ann", Now: scoringNow, Attributes: map[string]string{"lang": "hi"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, item := range page.Items {
		text += fmt.Sprintf("%s=%.3g ", item.ID, item.Score)
	}
	return text + fmt.Sprint(page.Degraded)
}

func TestScoringStages(t *testing.T) {
	head := "user_vector\n{stage: nearest, list: all}\n{stage: fetch, features: [embedding, at, lang]}"
	for want, list := range map[string][]string{
		"b=0.8 a=0.6 []": {head, "{stage: score, expr: source.nearest}"},
		"a=7.5 b=4 []":   {head, "dot", "{stage: decay, column: at, half_life: 1d}"},
		"b=0.8 []":       {head, "cosine", "{stage: filter, expr: lang == request.lang}"},
		"a=0.6 []":       {head, "cosine", "{stage: where, column: lang, in: [' en']}"},
		"a=-1 []": {
			head, fmt.Sprintf("{stage: where, column: at, not_in: [%d]}", scoringNow.Unix()),
			"{stage: weighted_sum, terms: [{column: at}]}", "{stage: score, expr: (score - now) / duration('2d')}",
		},
		"a=63 b=8 []": {
			head, "{stage: dot, into: d}",
			"{stage: compute, into: old, expr: 'float(now - at > params.age) * 3', params: {age: 1d}}",
			"{stage: score, expr: d * params.w + old, params: {w: 2}}",
		},
		"b=4 []":     {"user_vector", "{stage: nearest, list: all, metric: dot, exact: true, by: lang, from: [request.lang]}", "{stage: score, expr: source.nearest}"},
		"b=1 a=0 []": {"{stage: pool, list: last}", "{stage: nearest, name: near, list: all, metric: dot}", "{stage: score, expr: source.near}"},
		"b=1.6 a=1.2 [kserve]": {
			head, "{stage: kserve, address: '" + testproc.FreeAddr(t) + "', model: m, columns: [at], fallback: {stage: score, expr: 2 * source.nearest}}",
		},
	} {
		feed, err := scoringFeed(t, list...)
		if err != nil {
			t.Fatal(err)
		}
		if got := scoredPage(t, feed); got != want {
			t.Errorf("%q: got %s, want %s", list, got, want)
		}
	}
}

func TestNearestRefreshes(t *testing.T) {
	env := scoringEnv(t)
	env.Jobs = &factory.Jobs{Manual: true}
	feed, err := build(t, env, []string{"user_vector", "{stage: nearest, list: all, refresh: 1s}", "{stage: score, expr: source.nearest}"})
	check(t, err)
	env.Jobs.RunDue(scoringNow)
	check(t, env.Features.PutList(t.Context(), "all", []featureclient.Scored{{ID: "c"}}))
	for i, want := range []string{"b=0.8 a=0.6 []", "c=1 []"} {
		env.Jobs.RunDue(scoringNow.Add(time.Duration(i) * time.Second))
		if got := scoredPage(t, feed); got != want {
			t.Errorf("after %d s the page is %s, want %s", i, got, want)
		}
	}
}

func TestScoringMistakes(t *testing.T) {
	const remote = "{stage: kserve, address: '127.0.0.1:1', model: m, columns: [source.popular], "
	for stage, want := range map[string]string{
		"{stage: score, expr: likes}":                                 `it reads "likes"`,
		"{stage: score, expr: '1', params: {a: [1]}}":                 "parameter a: expected",
		"{stage: compute, expr: '1'}":                                 "needs into",
		"{stage: decay, column: at}":                                  "needs column and half_life",
		"{stage: nearest, feature: lang}":                             "declare it as a vector",
		"{stage: nearest, by: embedding, from: [request.x]}":          "declared as a label",
		"{stage: nearest, by: lang}":                                  "by needs from",
		"{stage: nearest, from: [request.lang]}":                      "from needs by",
		"{stage: nearest, metric: l2}":                                "not cosine or dot",
		"{stage: nearest, counter: events_1h}":                        "events_1h",
		remote + "fallback: top}":                                     "must be a scorer",
		remote + "fallback: {stage: score, expr: y}}":                 `it reads "y"`,
		remote + "fallback: {stage: score, expr: '1', when: 'true'}}": "nor when",
		remote + "tensors: [{name: x}]}":                              "either column",
		remote + "tensors: [{query: taste, dimension: 2}]}":           `it reads "taste"`,
		remote + "tensors: [{column: source.popular}]}":               "takes a vector or a label",
		"{stage: search, engine: {url: 'http://127.0.0.1:1'}, index: i, query: {knn: {v: {vector: {$vector: taste}}}}}": `it reads "taste"`,
		"{stage: similar, to: seed}":           "must be history",
		remote + "tls: {ca_file: absent.pem}}": "absent.pem",
	} {
		if _, err := scoringFeed(t, "popular", stage); err == nil || !strings.Contains(err.Error(), "feed.yaml:2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", stage, err, want)
		}
	}
}
