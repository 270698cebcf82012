package factory_test

import (
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages/factory"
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
