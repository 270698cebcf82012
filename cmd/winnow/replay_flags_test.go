package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/cmd/winnow/cli"
)

const twoVisits = "user,item,action,value,time\nann,a,rate,5,1700000000\nbob,a,rate,3,1700009000\n"

// inProcess runs the command without starting a process, and returns all that it printed.
func inProcess(t *testing.T, stdin string, args ...string) (string, error) {
	var out strings.Builder
	cmd := cli.Command()
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func TestReplayNeedsNoConfig(t *testing.T) {
	out := must(inProcess(t, twoVisits, "replay", "--events", "-"))
	if !regexp.MustCompile(`(?sm)^1 requests by 1 users.*most-popular +1\.0000 +- .*trending +1\.0000 .*pipeline +1\.0000 +1\.00 `).MatchString(out) {
		t.Errorf("the table is\n%s", out)
	}
	out = must(inProcess(t, twoVisits, "replay", "--events", "-", "--json"))
	for _, want := range []string{`{"requests":1,`, `"pipeline":{"ndcg":1,`, `"most_popular":{"ndcg":1,`, `"feed":"default"`} {
		if !strings.Contains(out, want) {
			t.Errorf("%s lacks %s", out, want)
		}
	}
}

func TestReplayAndRowsNameWhatIsWrongAndKeepTheOldFile(t *testing.T) {
	events, out := writeFile(t, "events.csv", twoVisits), writeFile(t, "rows.parquet", "earlier")
	replay := func(args ...string) []string {
		return append([]string{"replay", "--events", events, "--rows", out}, args...)
	}
	rows := func(log string, args ...string) []string {
		return append([]string{"rows", "--events", events, "--out", out, "--exposures", writeFile(t, "log.jsonl", log)}, args...)
	}
	page := func(x string) string {
		return `{"v":1,"time":"2026-01-02T15:00:00Z","user":"ann","items":[{"id":"a","features":{"x":` + x + "}}]}\n"
	}
	const clash = "features: {counters: [{name: label}]}\npipeline: [popular, {stage: fetch, features: [label]}]"
	for want, args := range map[string][]string{
		"--events is missing":        {"replay"},
		"the feeds are default":      replay("--feed", "home"),
		"0 <= from < to <= 1":        replay("--to", "0.8"),
		"from NaN":                   replay("--from", "NaN"),
		"or 0 for all":               replay("--requests", "-1"),
		"a value of at least 4":      replay("--min-value", "4"),
		"there are no events":        replay("--events", writeFile(t, "none.csv", "user,item,action,time\n")),
		"no visit begins":            replay("--from", "0.6", "--to", "0.7"),
		"which is an input":          replay("--rows", events),
		"not a regular file":         replay("--rows", t.TempDir()),
		`the feature "label" has`:    replay("--config", writeFile(t, "feed.yaml", clash)),
		"arms.yaml:1:":               replay("--experiments", writeFile(t, "arms.yaml", "experiments: [{name: a, arms: [{name: b}, {name: c, params: {d: 1}}]}]")),
		"that earns a label":         replay("--labels", "like"),
		"a whole grade from 1":       replay("--labels", "rate=0.5"),
		`"rate>=4" is not ACTION`:    replay("--labels", "rate>=4"),
		"--attributes device=COLUMN": replay("--attributes", "device"),
		`"a=" is not a new NAME`:     replay("--attributes", "a="),
		`no column "score"`:          replay("--lists", writeFile(t, "lists.csv", "time,list,item\n1700000000,a,b\n")),
		"time is missing":            replay("--item-updates", writeFile(t, "new.csv", "time,item,x\n,a,1\n")),
		"only one file":              replay("--events", "-", "--lists", "-"),
		"holds no page":              rows(""),
		"not an exposure record":     rows("user,item\n"),
		`the feature "x" is of typ`:  rows(page("1") + page(`"one"`)),
		"--window":                   rows(page("1"), "--window", "-1h"),
	} {
		if _, err := inProcess(t, "", args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", args, err, want)
		}
	}
	text, _ := os.ReadFile(out)
	if left, _ := filepath.Glob(out + "*"); string(text) != "earlier" || len(left) != 1 {
		t.Errorf("the old file holds %q, among %v", text, left)
	}
}
