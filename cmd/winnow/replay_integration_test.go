//go:build integration

package main

import (
	"math"
	"testing"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

// The figures are those of a script that shares no code with the replay.
func TestIntegrationReplayOfMovieLens(t *testing.T) {
	r := replayed(t, "--columns", movieColumns, "--action", "rate", "--min-value", "4",
		"--events", testproc.Data(t, "movielens/ratings.csv"), "--items", testproc.Data(t, "movielens/movies.csv"),
		"--config", writeFile(t, "feed.yaml", "params: {viewed.max_age: 36500d}"))
	if r.Requests != 813 || math.Abs(r.MostPopular.NDCG-0.055) > 0.0005 {
		t.Errorf("%d requests gave most-popular %v, want 813 and 0.055", r.Requests, r.MostPopular.NDCG)
	}
	if r.MostPopular.Viewed+r.Pipeline.Viewed > 0 || r.Pipeline.NDCG <= r.MostPopular.NDCG {
		t.Errorf("the built-in pipeline has %+v, and most-popular %+v", r.Pipeline, r.MostPopular)
	}
}
