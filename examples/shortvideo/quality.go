package main

import (
	"context"

	"go.uber.org/fx"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// qualityModule offers one scorer in two ways: to other modules as a value, and to the
// config's pipelines as the stage "quality".
var qualityModule = fx.Module("quality", fx.Provide(newQualityScorer), winnow.Provide(newQualityStage))

// A qualityScorer scores a video by its likes for each view. Every video starts with some
// views and no likes, so that one like from one viewer does not put it on top.
type qualityScorer struct{ priorViews experiment.Param[float64] }

var _ pipeline.Scorer = qualityScorer{}

func newQualityScorer() qualityScorer {
	return qualityScorer{experiment.Float("quality.prior_views", 20).Between(1, 10_000)}
}

func newQualityStage(quality qualityScorer) winnow.Option {
	return winnow.Stage("quality", func(winnow.Env, struct{}) (pipeline.Stage, error) { return quality, nil })
}

func (q qualityScorer) Spec() pipeline.Spec {
	return pipeline.Spec{Name: "quality", Reads: []pipeline.Key{views, likes}, Params: []pipeline.Param{q.priorViews}}
}

func (q qualityScorer) Score(_ context.Context, req *pipeline.Request, b *pipeline.Batch, scores []float64) error {
	prior, viewed, liked := q.priorViews.Get(req), views.In(b), likes.In(b)
	for row := range scores {
		scores[row] = liked[row] / (viewed[row] + prior)
	}
	return nil
}
