package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// generatedStories returns 1,500 visits, ten minutes apart, to stories that go stale within hours.
// From the event at spoiledFrom on, the items are random.
func generatedStories(t *testing.T, spoiledFrom int) string {
	random := rand.New(rand.NewPCG(1, 2))
	text := []byte("user,item,action,time\n")
	for i := range 3000 {
		visit := i / 2
		item := 100 + visit/2 - int(12*random.ExpFloat64())
		if i >= spoiledFrom {
			item = random.IntN(800)
		}
		text = fmt.Appendf(text, "u%d,%d,view,%d\n", visit*7%199, item, 1_700_000_000+600*visit+i%2)
	}
	return writeFile(t, "events.csv", string(text))
}

// tuned returns the path and the text of the config that tune wrote, and what it printed.
func tuned(t *testing.T, args ...string) (path, config, printed string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "tuned.yaml")
	// This runs the built program, since the race detector makes a search take minutes.
	printed = winnow.Run(t, append([]string{"tune", "--out", path}, args...)...)
	return path, string(must(os.ReadFile(path))), printed
}

func withoutHeader(config string) string {
	_, body, _ := strings.Cut(config, "\n\n")
	return body
}

func TestTuneDraftsAFeedFromTheFirstFourFifthsAlone(t *testing.T) {
	events := generatedStories(t, 3000)
	path, config, printed := tuned(t, "--events", events)
	r := replayed(t, "--events", events, "--config", path)
	if r.Pipeline.ToTrending.Value < 0.95 || strings.Count(config, "\n") > 50 {
		t.Errorf("this config reaches %v of trending:\n%s", r.Pipeline.ToTrending, config)
	}
	if figure := fmt.Sprintf("to %.4f.", r.Pipeline.NDCG); !strings.Contains(printed, figure) || !strings.Contains(config, figure) {
		t.Errorf("a replay of the file gives %q, which is not in\n%s\n%s", figure, printed, config)
	}
	if _, other, _ := tuned(t, "--events", generatedStories(t, 2400)); withoutHeader(other) != withoutHeader(config) || other == config {
		t.Errorf("other held-out events must change the header alone:\n%s\n%s", config, other)
	}

	dir := filepath.Join(t.TempDir(), "data")
	must(inProcess(t, "", "import", "--data", dir, "--events", events))
	if _, fromStore, _ := tuned(t, "--data", dir); fromStore != config {
		t.Errorf("the file gave\n%s\nand its store\n%s", config, fromStore)
	}
}

func TestTuneImprovesAGivenConfigAndKeepsItsRules(t *testing.T) {
	const given = `# Our own words.
features:
  counters:
    - {name: recent, window: 30d, ranked: true}
    - {name: guard, window: 20d}
feeds:
  other: {pipeline: [popular, top], params: &shared {popular.limit: 40}}
  home:
    params: *shared
    pipeline:
      - {stage: trending, counter: recent, limit: 20} # the main source
      - popular
      - drop_seen
      - {stage: fetch, features: [recent, guard, events_all]}
      - {stage: filter, expr: guard <= params.most, params: {most: 9}}
      - {stage: weighted_sum, terms: [{column: recent, weight: 0.01, log: true}, {column: events_all, log: true}]}
      - top
`
	events := generatedStories(t, 3000)
	path, config, printed := tuned(t, "--events", events, "--config", writeFile(t, "feed.yaml", given), "--feed", "home")
	for _, want := range []string{
		"# Our own words.", "# the main source", "# window was 30d", "{name: guard, window: 20d}", `weight.recent: \S+ # was 0.01`,
		`top], params: {popular.limit: 40}}`, "The gain is clear",
	} {
		if !regexp.MustCompile(want).MatchString(config) {
			t.Errorf("%s is not in\n%s", want, config)
		}
	}
	if strings.Count(config, "most:") != 1 || strings.Contains(config, "viewed.") {
		t.Errorf("a rule was changed:\n%s", config)
	}
	if r := replayed(t, "--events", events, "--config", path, "--feed", "home"); r.Pipeline.ToTrending.Value < 0.8 {
		t.Errorf("it reaches %v of trending:\n%s\n%s", r.Pipeline.ToTrending, printed, config)
	}
}

func TestTuneSearchesTheParametersOfAFormula(t *testing.T) {
	given := writeFile(t, "feed.yaml", `
features: {counters: [{name: recent, half_life: 1h, ranked: true}]}
pipeline:
  - {stage: trending, counter: recent, limit: 60}
  - {stage: fetch, features: [recent, events_all]}
  - {stage: score, expr: recent + params.fame * events_all, params: {fame: 1}}`)
	if _, config, _ := tuned(t, "--events", generatedStories(t, 3000), "--config", given); !strings.Contains(config, "fame: 0.") {
		t.Errorf("old fame still has its weight:\n%s", config)
	}
}

func TestTuneSaysWhenThereIsNoGain(t *testing.T) {
	given := writeFile(t, "feed.yaml", `
pipeline: [popular, {stage: fetch, features: [events_1d, events_all]}, {stage: weighted_sum, terms: [{column: events_1d}, {column: events_all}]}]`)
	for name, spoiledFrom := range map[string]int{"There is no gain: no change": 0, "No gain is shown|but a loss": 2400} {
		_, config, printed := tuned(t, "--events", generatedStories(t, spoiledFrom), "--config", given)
		if verdict := regexp.MustCompile(name); !verdict.MatchString(printed) || !verdict.MatchString(config) {
			t.Errorf("want %q in\n%s\n%s", name, printed, config)
		}
	}
}

func TestTuneNamesWhatIsWrongAndKeepsTheOldFile(t *testing.T) {
	events, out := writeFile(t, "events.csv", twoVisits), writeFile(t, "tuned.yaml", "name: earlier")
	tune := func(args ...string) []string {
		return append([]string{"tune", "--events", events, "--out", out}, args...)
	}
	for want, args := range map[string][]string{
		"give --events or --data":   {"tune", "--out", out},
		"--out is missing":          {"tune", "--events", events},
		"no store to export":        {"tune", "--data", t.TempDir(), "--out", out},
		"none of the others":        tune("--data", t.TempDir()),
		"which is an input":         tune("--config", out),
		"not a regular file":        tune("--out", t.TempDir()),
		"no such file":              tune("--out", filepath.Join(t.TempDir(), "no", "tuned.yaml")),
		"relative to its folder":    tune("--config", writeFile(t, "feed.yaml", "data: data")),
		"feed.yaml:3: unknown":      tune("--config", writeFile(t, "feed.yaml", "\n\npipeline: [populr]")),
		"a value of at least 9":     tune("--min-value", "9"),
		"too few visits to tune on": tune("--events", writeFile(t, "one.csv", "user,item,action,time\nann,a,view,1700000000\n")),
	} {
		if _, err := inProcess(t, "", args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", args, err, want)
		}
	}
	if text := must(os.ReadFile(out)); string(text) != "name: earlier" {
		t.Errorf("the old file holds %q", text)
	}
}
