package cli

import (
	"testing"
	"time"

	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

func TestAConstructorsOptionalStandsUnlessTheConfigSaysOtherwise(t *testing.T) {
	a := &app{stages: map[string]factory{}}
	Stage("wary", func(Env, noArgs) (pipeline.Stage, error) {
		return pipeline.Optional(pipelinetest.Items(), time.Second), nil
	})(a)
	for text, want := range map[string]bool{"wary": true, "{stage: wary, timeout: 2s}": true, "{stage: wary, optional: false}": false} {
		node, err := yamlfile.Parse("feed.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		stage, err := a.buildStage(Env{}, node)
		if err != nil {
			t.Fatal(err)
		}
		feed, err := pipeline.New("home", stage)
		if err != nil {
			t.Fatal(err)
		}
		if got := feed.Stages(); len(got) != 1 || got[0].Optional != want {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}
