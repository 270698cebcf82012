package stages

import (
	"context"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline"
)

// Newest offers the latest items. Their source score is the time of publication,
// or else of their first event, in Unix seconds.
func Newest(features Lists) Source {
	s := List(features, featureclient.NewestList).As("newest")
	s.spec.ScoreIsTime, s.ended = true, truncatedAt(ranking.NewestLength)
	return s
}

// truncatedAt is for a source whose stored list keeps no more than length items.
func truncatedAt(length int) endedFunc {
	return func(_ context.Context, listed int, _ func(featureclient.Entry) bool, out *pipeline.Candidates) error {
		if listed >= length {
			out.Truncated()
		}
		return nil
	}
}
