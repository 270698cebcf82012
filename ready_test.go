package winnow

import (
	"context"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

func TestReadyWhileTheHistoryIsDown(t *testing.T) {
	down := func(context.Context) error { return pipeline.ErrUnavailable }
	read := pipeline.LoaderFunc(pipeline.Spec{Name: "read"}, func(ctx context.Context, _ *pipeline.Request) error { return down(ctx) })
	write := pipeline.EffectFunc(pipeline.Spec{Name: "write"}, nil)
	for name, c := range map[string]struct {
		read, write pipeline.Stage
		ready       bool
	}{
		"both optional":    {pipeline.Optional(read, 0), pipeline.Optional(write, 0), true},
		"a required read":  {read, pipeline.Optional(write, 0), false},
		"a required write": {pipeline.Optional(read, 0), write, false},
	} {
		feed, err := pipeline.New("home", pipelinetest.Items("1"), c.read, c.write)
		if err != nil {
			t.Fatal(err)
		}
		stores := []storePing{{ping: down, keepsHistory: true}}
		if err := checkStores(t.Context(), stores, []*pipeline.Pipeline{feed}); (err == nil) != c.ready {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
