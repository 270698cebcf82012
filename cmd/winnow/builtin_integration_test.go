//go:build integration

package main

import (
	"testing"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

// The peers' figures are the best NDCG of decayed trending, item-kNN, EASE, ALS and blends of
// those, each tuned on the same log by a script that shares no code with Winnow.
func TestIntegrationBuiltInFeedNearsTunedPeers(t *testing.T) {
	config := writeFile(t, "feed.yaml", "params: {viewed.max_age: 36500d}")
	var mean float64
	for _, log := range []struct {
		file, columns, minValue string
		bestPeer                float64
	}{
		{"idea/ratings.csv", "user=informfully_id,item=articleId,time=createdAt,value=articleAnswer", "1", 0.409},
		{"movielens/ratings.csv", movieColumns, "4", 0.081},
	} {
		r := replayed(t, "--events", testproc.Data(t, log.file), "--columns", log.columns, "--action", "rate",
			"--min-value", log.minValue, "--config", config)
		share := r.Pipeline.NDCG / log.bestPeer
		if t.Logf("%s: NDCG %.3f, which is %.0f%% of the best peer's", log.file, r.Pipeline.NDCG, 100*share); share < 0.8 {
			t.Error("that is under 80%")
		}
		mean += share / 2
	}
	if mean < 0.9 {
		t.Errorf("the mean is %.0f%% of the best peer's, want 90%%", 100*mean)
	}
}
