package winnow_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest/files"
	"github.com/winnowfeed/winnow/ingest/replay"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// blendInGo is the feed "in_yaml" of replayedFeeds, written in Go.
func blendInGo(env winnow.Env) []pipeline.Stage {
	all := pipeline.Float("events_all")
	return []pipeline.Stage{
		stages.Similar(env.Features),
		stages.Popular(env.Features, "events_all"),
		stages.DropSeen(env.History),
		stages.Fetch(env.Features, all),
		stages.WeightedSum(stages.Weight(pipeline.SourceScore("similar"), 3).Or(0), stages.Weight(all, 0.1).Log()),
		stages.Top(),
		stages.MarkSent(env.History),
	}
}

const replayedFeeds = `
feeds:
  in_yaml:
    pipeline:
      - similar
      - popular
      - drop_seen
      - {stage: fetch, features: [events_all]}
      - stage: weighted_sum
        terms: [{column: source.similar, weight: 3, missing: 0}, {column: events_all, weight: 0.1, log: true}]
      - top
      - mark_sent
  latest: {pipeline: [newest, top]}
`

// generatedVisits returns 200 visits, an hour apart, by users who each keep to one of four topics.
func generatedVisits() string {
	rng := rand.New(rand.NewPCG(1, 2))
	var csv strings.Builder
	csv.WriteString("user,item,action,time\n")
	for visit := range 200 {
		user := rng.IntN(60)
		for second := range 3 {
			fmt.Fprintf(&csv, "u%d,item-%d-%d,view,%d\n", user, user%4, rng.IntN(25), 1_700_000_000+3600*visit+second)
		}
	}
	return csv.String()
}

func loadVisits(t *testing.T) *files.Dataset {
	data, err := files.Load(t.Context(), files.Inputs{Events: files.File{Reader: strings.NewReader(generatedVisits())}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(data.Close)
	return data
}

func TestAFeedInGoAndInYAMLGiveTheSameReplay(t *testing.T) {
	cfg, err := winnow.ParseConfig("feed.yaml", []byte(replayedFeeds))
	if err != nil {
		t.Fatal(err)
	}
	cfg.Data, cfg.Experiments = filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "experiments.yaml")
	const experiments = `experiments:
  - {name: blend, feeds: [in_go, in_yaml], arms: [{name: control}, {name: plain, params: {similar.enabled: false}}]}
  - {name: fewer, feeds: [latest], arms: [{name: control}, {name: few, params: {newest.limit: 30}}]}`
	if err := os.WriteFile(cfg.Experiments, []byte(experiments), 0o600); err != nil {
		t.Fatal(err)
	}
	data := loadVisits(t)
	judge := func(feed string) *replay.Result {
		result, err := winnow.Replay(t.Context(), cfg, winnow.ReplayInput{Data: data, Feed: feed}, winnow.Feed("in_go", blendInGo))
		if err != nil {
			t.Fatal(err)
		}
		if result.Feed != feed {
			t.Errorf("the result of %s is named %q", feed, result.Feed)
		}
		result.Feed = ""
		return result
	}

	inGo, inYAML := judge("in_go"), judge("in_yaml")
	if !reflect.DeepEqual(inGo, inYAML) {
		t.Errorf("in Go:\n%+v\nin YAML:\n%+v", inGo, inYAML)
	}
	if inGo.Requests != 40 || inGo.Pipeline.NDCG <= inGo.MostPopular.NDCG {
		t.Errorf("want 40 requests, in which similar items beat popular ones; got %+v", inGo)
	}
	if arms := inGo.Arms; len(arms) != 2 || arms[1].Name != "plain" || arms[1].NDCG >= inGo.Pipeline.NDCG {
		t.Errorf("want only the arms of blend, of which plain is the worse; got %+v", arms)
	}
	if latest := judge("latest"); latest.Pipeline.NDCG == inGo.Pipeline.NDCG {
		t.Error("another feed has the same score")
	}
	if _, err := os.Stat(cfg.Data); err == nil {
		t.Error("the replay made the service's data folder")
	}
}

func TestAThinnedReplayGivesThePagesOfAWholeOne(t *testing.T) {
	data := loadVisits(t)
	pagesOf := func(requests int) (pages [][]pipeline.Item) {
		noError(t, winnow.ReplayTrials(t.Context(), winnow.Config{}, winnow.ReplayInput{Data: data, MaxRequests: requests}, func(*pipeline.Pipeline) replay.Trials {
			return replay.Trials{Params: []pipeline.Params{nil}, Observe: func(o replay.Outcome) { pages = append(pages, o.Page.Items) }}
		}))
		return pages
	}
	whole, thinned := pagesOf(0), pagesOf(10)
	if len(whole) != 40 || len(thinned) != 10 {
		t.Fatalf("there were %d and %d requests, want 40 and 10", len(whole), len(thinned))
	}
	for i, page := range thinned {
		if want := whole[4*i]; len(page) == 0 || !reflect.DeepEqual(page, want) {
			t.Errorf("page %d is %v, want %v", i, page, want)
		}
	}
}

func TestReplayNamesTheFeedsThatExist(t *testing.T) {
	cfg, err := winnow.ParseConfig("feed.yaml", []byte(replayedFeeds))
	if err != nil {
		t.Fatal(err)
	}
	for _, feed := range []string{"", "hom"} {
		_, err := winnow.Replay(t.Context(), cfg, winnow.ReplayInput{Data: loadVisits(t), Feed: feed})
		if err == nil || !strings.Contains(err.Error(), "in_yaml, latest") {
			t.Errorf("the feed %q: %v", feed, err)
		}
	}
}

func TestReplayRefusesAFeedThatNeedsMoreThanAUser(t *testing.T) {
	for list, want := range map[string]string{
		"[given]":                                "stage given needs the request's candidates",
		"[popular, {stage: similar, to: seeds}]": "stage similar needs the request's seeds",
		"[popular, {stage: similar, to: seeds, when: len(request.seeds) > 0}]": "<nil>",
	} {
		cfg, _ := configFile(t, "pipeline: "+list)
		if _, err := winnow.Replay(t.Context(), cfg, winnow.ReplayInput{Data: loadVisits(t)}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", list, err, want)
		}
	}
}

func TestReplayRunsAGoFeedsJobsOnItsOwnClock(t *testing.T) {
	var runs []time.Time
	feed := winnow.Feed("home", func(env winnow.Env) []pipeline.Stage {
		env.Every("daily", 24*time.Hour, func(_ context.Context, now time.Time) error {
			runs = append(runs, now)
			return nil
		})
		return blendInGo(env)
	})
	result, err := winnow.Replay(t.Context(), winnow.Config{}, winnow.ReplayInput{Data: loadVisits(t)}, feed)
	if err != nil {
		t.Fatal(err)
	}
	// The requests span 39 hours.
	if want := []time.Time{result.First, result.First.Add(24 * time.Hour)}; !slices.EqualFunc(runs, want, time.Time.Equal) {
		t.Errorf("the job ran at %v, want %v", runs, want)
	}
}

func ExampleReplay() {
	ctx, cfg, home := context.Background(), winnow.Config{}, blendInGo
	events := strings.NewReader(generatedVisits()) // or a file of CSV, JSON Lines or Parquet

	data, err := files.Load(ctx, files.Inputs{Events: files.File{Reader: events}, Schema: cfg.Schema()})
	if err != nil {
		log.Fatal(err)
	}
	result, err := winnow.Replay(ctx, cfg, winnow.ReplayInput{Data: data}, winnow.Feed("home", home))
	data.Close()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Feed, result.Requests, result.Pipeline.NDCG > result.MostPopular.NDCG)
	// Output: home 40 true
}
