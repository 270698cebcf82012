package stages

import (
	"context"
	"iter"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// Trending offers the items with the highest value of a ranked counter, such as
// likes in the last day. Their source score is that value.
func Trending(features Rankings, counter string) Source {
	s := newSource("trending", features, func(ctx context.Context, req *pipeline.Request) (iter.Seq[featureclient.Entry], error) {
		return features.Top(ctx, counter, req.Now)
	})
	s.spec.Err = features.CheckTop(counter)
	if rest, ok := features.(rankingRest); ok {
		s.ended = afterTop(rest, counter)
	}
	return s
}

// rankingRest is the further ability of a [featureclient.Client] that Trending uses.
type rankingRest interface {
	AfterTop(ctx context.Context, counter string, listed int, yield func(featureclient.Entry) bool) (featureclient.Reach, error)
}

// afterTop offers the items that a top list had no room for, where they can be read.
func afterTop(features rankingRest, counter string) endedFunc {
	return func(ctx context.Context, listed int, offer func(featureclient.Entry) bool, out *pipeline.Candidates) error {
		reach, err := features.AfterTop(ctx, counter, listed, offer)
		switch reach {
		case featureclient.ReachedCatalogue:
			out.OfferedCatalogue()
		case featureclient.ReachedPart:
			out.Truncated()
		case featureclient.ReachedCounted: // The source has run out, and other items are not its concern.
		}
		return err
	}
}
