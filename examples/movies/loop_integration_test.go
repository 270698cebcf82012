//go:build integration

package main

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/winnowfeed/winnow/ingest/replay"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

// The README's loop, on MovieLens.
func TestIntegrationTrainAndServeAModel(t *testing.T) {
	dir := t.TempDir()
	winnow, err := testproc.Build(dir, "../../cmd/winnow")
	if err != nil {
		t.Fatal(err)
	}
	// The model goes beside its config, so that is a copy.
	config, rows := filepath.Join(dir, "ranked.yaml"), filepath.Join(dir, "rows.parquet")
	if err := os.WriteFile(config, []byte(read(t, "ranked.yaml")), 0o600); err != nil {
		t.Fatal(err)
	}
	onMovies := func(args ...string) string {
		return winnow.Run(t, append(args,
			"--events", testproc.Data(t, "movielens/ratings.csv"), "--items", testproc.Data(t, "movielens/movies.csv"),
			"--action", "rate", "--columns", "user=userId,item=movieId,time=timestamp,value=rating")...)
	}

	onMovies("replay", "--min-value", "4", "--config", "feed.yaml", "--from", "0.6", "--to", "0.8", "--rows", rows)
	python := testproc.Program(cmp.Or(os.Getenv("WINNOW_TEST_PYTHON"), "python3"))
	python.Run(t, "train.py", rows, filepath.Join(dir, "ranker.txt"))

	out := onMovies("replay", "--min-value", "4", "--config", config, "--experiments", "experiments.yaml", "--json")
	t.Log(out)
	var result replay.Result
	if err := json.Unmarshal([]byte(out), &result); err != nil {
		t.Fatal(err)
	}
	if result.Requests != 813 || len(result.Arms) != 2 {
		t.Fatalf("%d requests in %d arms, want 813 in 2", result.Requests, len(result.Arms))
	}
	least := map[string]float64{"control": 1.25, "model": 1.5}
	for _, arm := range result.Arms {
		if ratio := arm.NDCG / result.MostPopular.NDCG; ratio < least[arm.Name] {
			t.Errorf("%s has %.2f times the NDCG of most-popular, want at least %v", arm.Name, ratio, least[arm.Name])
		}
		if arm.Viewed > 0 || len(arm.Degraded) > 0 {
			t.Errorf("%s showed a share of %v already viewed, and degraded %v", arm.Name, arm.Viewed, arm.Degraded)
		}
	}

	data := filepath.Join(dir, "data")
	onMovies("import", "--data", data, "--config", config, "--shift-to-now")
	checkArmsDiffer(t, winnow.Serve(t, "--data", data, "--config", config, "--experiments", "experiments.yaml").API)
}

// checkArmsDiffer asks for newcomers' pages, which only their arms can tell apart.
func checkArmsDiffer(t *testing.T, api testproc.API) {
	t.Helper()
	type item struct{ ID string }
	pages := map[string][]item{}
	for i := range 20 {
		var page struct {
			Items       []item
			Experiments map[string]string
		}
		if err := api.Post("/v1/feed", map[string]string{"user": "newcomer" + strconv.Itoa(i)}, &page); err != nil {
			t.Fatal(err)
		}
		pages[page.Experiments["ranker"]] = page.Items
	}
	if control, model := pages["control"], pages["model"]; len(control) != 20 || len(model) != 20 || slices.Equal(control, model) {
		t.Errorf("want a full page of its own from each arm, got %v", pages)
	}
}
