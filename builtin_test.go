package winnow_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/files"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

// previewFor returns the ids of a user's next page, which must not be degraded, and marks nothing sent.
func previewFor(t *testing.T, svc *winnow.Service, user string, limit int) []string {
	t.Helper()
	page, err := svc.Feeds().Run(t.Context(), pipeline.Request{User: user, Limit: limit, DryRun: true})
	noError(t, err)
	if len(page.Degraded) > 0 {
		t.Errorf("the page is degraded: %v", page.Degraded)
	}
	return pipelinetest.IDs(page)
}

// act has a user take an action on each item, a millisecond apart and some time ago.
func act(t *testing.T, svc *winnow.Service, ago time.Duration, user, action string, items ...string) {
	t.Helper()
	start, events := time.Now().Add(-ago), make([]ingest.Event, len(items))
	for i, item := range items {
		events[i] = ingest.Event{User: user, Item: item, Action: action, Time: start.Add(time.Duration(i) * time.Millisecond)}
	}
	_, err := svc.Events().Write(t.Context(), events)
	noError(t, err)
}

func TestBuiltInFeedLeadsWithTheNewestUntilUsersAgree(t *testing.T) {
	svc := startService(t, winnow.Config{InMemory: true})
	var items []ingest.Item
	for i := range 300 {
		items = append(items, ingest.Item{ID: fmt.Sprint(i), Published: time.Date(2020, 1, 1, 0, 0, i, 0, time.UTC)})
	}
	noError(t, svc.Events().PutItems(t.Context(), items))
	for _, step := range []struct{ viewer, want string }{{"", "[299 298 297]"}, {"bo", "[299 298 297]"}, {"cy", "[7 299 298]"}} {
		if step.viewer != "" {
			act(t, svc, time.Minute, step.viewer, "view", "7")
		}
		if got := fmt.Sprint(previewFor(t, svc, "ann", 3)); got != step.want {
			t.Errorf("after a view by %q the page is %s, want %s", step.viewer, got, step.want)
		}
	}
}

func TestOneUserCannotLiftAnItemInTheBuiltInFeed(t *testing.T) {
	const users = 200
	// Each of these gives the item of the nth event. Going round many items makes co-visits.
	for name, itemOf := range map[string]func(n int) string{
		"repeating":   func(int) string { return "pushed" },
		"going round": func(n int) string { return [2]string{"pushed", fmt.Sprint(n / 2 % 60)}[n%2] },
	} {
		for _, earlierUsers := range []int{0, 3} {
			t.Run(fmt.Sprintf("%s an item with %d users", name, earlierUsers), func(t *testing.T) {
				svc, rng := startService(t, winnow.Config{InMemory: true}), rand.New(rand.NewPCG(1, 2))
				popularity := rand.NewZipf(rng, 1.1, 5, 299)
				for user := range users {
					items := make([]string, 15)
					for i := range items {
						items[i] = fmt.Sprint(popularity.Uint64())
					}
					if user < earlierUsers {
						items[0] = "pushed"
					}
					act(t, svc, time.Duration(users-user)*time.Hour, fmt.Sprint("user", user), "view", items...)
				}
				items := make([]string, 10_000)
				for n := range items {
					items[n] = itemOf(n)
				}
				act(t, svc, 11*time.Second, "bot", "view", items...)

				reached := 0
				for user := range users {
					if slices.Contains(previewFor(t, svc, fmt.Sprint("user", user), 5), "pushed") {
						reached++
					}
				}
				if reached > users/20 {
					t.Errorf("the item is in the top five of %d of %d users", reached, users)
				}
			})
		}
	}
}

func TestNegativeActionsSeedNothingAndDoNotCount(t *testing.T) {
	cfg, _ := configFile(t, "events: {negative: [Dislike]}")
	svc := startService(t, cfg)
	for n := range 9 {
		act(t, svc, time.Hour, fmt.Sprint("reader", n), "view", "hit")
		act(t, svc, time.Hour, fmt.Sprint("critic", n), "view", "flop")
		act(t, svc, time.Minute, fmt.Sprint("critic", n), "dislike", "flop")
	}
	for n := range 5 {
		act(t, svc, time.Hour, fmt.Sprint("fan", n), "view", "film", "sequel")
	}
	act(t, svc, time.Minute, "ann", "view", "film")
	act(t, svc, 2*time.Minute, "bo", "dislike", "film")
	act(t, svc, time.Minute, "bo", "view", "film")

	for user, want := range map[string]string{"ann": "[sequel hit flop]", "bo": "[hit sequel flop]"} {
		if got := fmt.Sprint(previewFor(t, svc, user, 3)); got != want {
			t.Errorf("%s got %s, want %s", user, got, want)
		}
	}
}

func TestNegativeActionsAreChecked(t *testing.T) {
	for text, want := range map[string]string{
		"events: {negative: ['']}":                               "an action is empty",
		"events: {negative: [skip], similar: {actions: [Skip]}}": `"skip" is negative`,
	} {
		if _, err := winnow.ParseConfig("feed.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want an error with %q", text, err, want)
		}
	}
}

func TestOnlyTheBuiltInFeedPaysForItsCounters(t *testing.T) {
	hasThem := func(svc *winnow.Service) bool {
		return slices.ContainsFunc(svc.Features().Schema().Counters, func(c featureclient.Counter) bool { return c.Name == "users_all" })
	}
	cfg, path := configFile(t, "pipeline: [popular, top]")
	svc := startService(t, cfg)
	stock(t, svc)
	if hasThem(svc) {
		t.Error("a config with its own pipeline has the counters")
	}
	saveFile(t, path, "{}")
	noError(t, svc.Reload(t.Context()))
	if got := fmt.Sprint(previewFor(t, svc, "ann", 3)); !hasThem(svc) || got != "[1 2 3]" {
		t.Errorf("after a change to the built-in feed, the page is %s and the counters are there: %t", got, hasThem(svc))
	}

	// A program with a feed in Go takes over a store that the built-in config made.
	cfg = winnow.Config{Data: t.TempDir()}
	svc = startService(t, cfg)
	stock(t, svc)
	noError(t, svc.Close())
	if hasThem(startService(t, cfg, fixedFeed("own", "1"))) {
		t.Error("a service with a feed in Go has the counters")
	}
}

// generatedLog returns a CSV file in which one item is born at each tick, and loses half of its
// appeal in each life of so many ticks. Each tick has ten events, each by a new user.
func generatedLog(tick time.Duration, life float64) string {
	var (
		csv    strings.Builder
		appeal []float64
	)
	csv.WriteString("user,item,action,time\n")
	rng, start := rand.New(rand.NewPCG(3, 4)), time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)
	for n := range 4000 {
		if n%10 == 0 {
			appeal = append(appeal, math.Exp(rng.NormFloat64()))
		}
		var item int
		var total float64
		for i := range appeal {
			appeal[i] *= math.Exp2(-0.1 / life)
			if total += appeal[i]; rng.Float64()*total < appeal[i] {
				item = i
			}
		}
		fmt.Fprintf(&csv, "u%d,%d,view,%s\n", n, item, start.Add(tick/10*time.Duration(n)).Format(time.RFC3339Nano))
	}
	return csv.String()
}

func replayedNDCG(t *testing.T, config, events string) float64 {
	t.Helper()
	cfg, err := winnow.ParseConfig("feed.yaml", []byte(config))
	noError(t, err)
	data, err := files.Load(t.Context(), files.Inputs{Events: files.File{Reader: strings.NewReader(events)}, Schema: cfg.Schema()})
	noError(t, err)
	defer data.Close()
	result, err := winnow.Replay(t.Context(), cfg, winnow.ReplayInput{Data: data})
	noError(t, err)
	return result.Pipeline.NDCG
}

// The yardstick is a feed that has been told how long the items live.
func TestBuiltInFeedKeepsUpWithAnyPace(t *testing.T) {
	const life = 20
	informed := replayedNDCG(t, `
features: {counters: [{name: recent, half_life: 10h, ranked: true}]}
pipeline: [{stage: trending, counter: recent}, {stage: score, expr: source.trending}, top]`, generatedLog(time.Hour, life))
	for _, tick := range []time.Duration{36 * time.Second, time.Hour, 100 * time.Hour} {
		got := replayedNDCG(t, "{}", generatedLog(tick, life))
		if t.Logf("with a new item every %s, NDCG is %.3f against %.3f", tick, got, informed); got < 0.85*informed {
			t.Error("that is under 85%")
		}
	}
}
