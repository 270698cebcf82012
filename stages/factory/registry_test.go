package factory_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/factory"
	"github.com/winnowfeed/winnow/store/embedded"
)

func TestAConstructorsOptionalStandsUnlessTheConfigSaysOtherwise(t *testing.T) {
	wary := factory.Stage("wary", func(factory.Env, struct{}) (pipeline.Stage, error) {
		return pipeline.Optional(pipelinetest.Items(), time.Second), nil
	})
	for text, want := range map[string]bool{
		"wary": true, "{stage: wary, timeout: 2s}": true, "{stage: wary, when: true}": true, "{stage: wary, optional: false}": false,
	} {
		feed, err := build(t, factory.Env{}, []string{text}, wary)
		check(t, err)
		if got := feed.Stages(); len(got) != 1 || got[0].Optional != want {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}

func TestSourcesFromTheRequest(t *testing.T) {
	env := newEnv(t)
	check(t, env.Features.PutList(t.Context(), "picks", []featureclient.Scored{{ID: "9"}}))
	feed, err := build(t, env, []string{
		"{stage: given, name: mine}",
		"{stage: list, list: picks, when: len(request.candidates) == 0}",
		"{stage: score, expr: 'default(-source.mine, 0)'}",
	})
	check(t, err)
	if got := pageOf(t, feed, pipeline.Request{Candidates: []string{"1", "2", "x"}}); got != "x 2 1" {
		t.Errorf("with candidates the page is %q", got)
	}
	if got := pageOf(t, feed, pipeline.Request{}); got != "9" {
		t.Errorf("with no candidates the page is %q", got)
	}
}

func TestSimilarFollowsHistoryOrSeeds(t *testing.T) {
	store, err := embedded.Open("", embedded.InMemory())
	check(t, err)
	defer store.Close()
	features, err := featureclient.New(store, featureclient.DefaultSchema())
	check(t, err)
	writer, err := ingest.NewWriter(t.Context(), store, features)
	check(t, err)
	for i, visit := range [][2]string{{"bob", "1"}, {"bob", "2"}, {"cat", "3"}, {"cat", "4"}, {"ann", "1"}} {
		at := time.Now().Add(time.Duration(i-10) * time.Second)
		_, err := writer.Write(t.Context(), []ingest.Event{{User: visit[0], Item: visit[1], Action: "view", Time: at}})
		check(t, err)
	}
	for stage, want := range map[string]string{"similar": "2", "{stage: similar, to: history}": "2", "{stage: similar, to: seeds}": "4"} {
		feed, err := build(t, factory.Env{Features: features}, []string{stage})
		check(t, err)
		if got := pageOf(t, feed, pipeline.Request{Seeds: []string{"3"}}); got != want {
			t.Errorf("%s: the page is %q, want %q", stage, got, want)
		}
	}
}

func TestAConstructorSeesOnlyEarlierColumns(t *testing.T) {
	var seen []string
	spy := factory.Stage("spy", func(env factory.Env, _ struct{}) (pipeline.Stage, error) {
		for _, key := range env.Columns() {
			seen = append(seen, fmt.Sprint(key.Name(), " ", key.Type()))
		}
		return stages.Top(), nil
	})
	env, _ := postsEnv(t)
	_, err := build(t, env, []string{"given", "drop_seen", "{stage: fetch, features: [handle, author]}", "spy", "{stage: compute, into: x, expr: 1}"}, spy)
	check(t, err)
	if got := strings.Join(seen, ", "); got != "author int, handle label" {
		t.Errorf("the columns are %q", got)
	}
}

func TestAnUnknownFieldIsRefusedAtItsLine(t *testing.T) {
	at, err := factory.Parse("feed.yaml", []byte("pipeline: [given]\nfields: [title]"))
	check(t, err)
	_, err = factory.NewRegistry().Build(factory.Env{}, factory.Feed{
		Name: "home", Stages: parse(t, "[given]"), At: at, Config: pipeline.Config{Fields: []string{"title"}},
	})
	if err == nil || !strings.HasPrefix(err.Error(), "feed.yaml:2: ") || !strings.Contains(err.Error(), "title") {
		t.Errorf("got %v", err)
	}
}
