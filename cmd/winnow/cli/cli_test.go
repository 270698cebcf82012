package cli_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/winnowfeed/winnow/cmd/winnow/cli"
)

func run(t *testing.T, stdin string, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	cmd := cli.Command()
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(t.Output())
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func mustRun(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	out, err := run(t, stdin, args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCheckNamesFileLineAndCause(t *testing.T) {
	const head = "pipeline:\n  - popular\n"
	for text, want := range map[string]string{
		"name: a\npipelin: []":                                               `:2: unknown key "pipelin"; the keys here are`,
		"name: a\nscylla: {keyspace: k}":                                     `:2: scylla: hosts is empty`,
		"name: a\nname: b":                                                   `:2: mapping key "name" already defined`,
		"name: a\n\tb: c":                                                    `:2: found a tab character`,
		"name: a\n---\nname: b":                                              `:2: a second document`,
		"\ntimeout: 5":                                                       `:2: timeout: "5" is not a duration`,
		"\npipeline: []":                                                     `:2: pipeline default: there is no source`,
		head + "  - stage: trendng":                                          `:3: unknown stage "trendng"; the stages are arrange,`,
		head + "  - counter: x":                                              `:3: the key stage is missing`,
		head + "  - stage: newest\n    limt: 5":                              `:4: unknown key "limt"`,
		head + "  - stage: newest\n    limit: many":                          `:4: limit: expected a whole number, found "many"`,
		head + "  - stage: newest\n    limit: 1.5":                           `:4: limit: expected a whole number`,
		head + "  - {stage: newest, limit: -1}":                              `:3: parameter newest.limit: -1 is not from 0`,
		head + "  - {stage: trending, counter: events_1h}":                   `:3: stage trending: `,
		head + "  - {stage: fetch, features: [likes]}":                       `"likes"`,
		head + "  - {stage: weighted_sum, terms: [{column: x}]}":             `:3: stage weighted_sum: it reads "x", which no earlier stage writes`,
		head + "  - stage: arrange\n    rules:\n    - {rule: pin, sorce: a}": `:5: unknown key "sorce"`,
		head + "  - {stage: arrange, rules: {rule: quota, source: ads}}":     `:3: stage arrange: it reads "source.ads"`,
		head + "  - mark_sent":                                               `:3: stage mark_sent: it reads "drop_seen.turn"`,
		head + "  - {stage: list, list: '{user}'}":                           `:3: stage list: a list's name must have a prefix`,
		"params:\n  sent.max_age: 1h\n  sent.maxitems: 5":                    `:3: parameter sent.maxitems: no stage has it`,
		"params:\n  sent.max_age: 90d":                                       `:2: parameter sent.max_age: 90d is not from 0s to 30d`,
		"features:\n  counters:\n  - name: a\n  - name: a":                   `:4: `,
		"features:\n  attributes:\n  - name: a\n    type: string":            `:4: the type is "string"`,
	} {
		path := writeFile(t, "feed.yaml", text)
		if _, err := run(t, "", "check", "--config", path); err == nil || !strings.HasPrefix(err.Error(), path+":") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}

// contents returns every key and value of the store in dir.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	db, err := pebble.Open(dir, &pebble.Options{ReadOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	it, err := db.NewIter(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer it.Close()
	all := map[string]string{}
	for it.First(); it.Valid(); it.Next() {
		if key := string(it.Key()); key != "K" && key != "k" { // Every writer takes checkpoints.
			all[key] = string(it.Value())
		}
	}
	return all
}

func TestImportAfterABadRowEqualsACleanRun(t *testing.T) {
	var good strings.Builder
	good.WriteString("user,item,action,time\n")
	for i := range 300 {
		fmt.Fprintf(&good, "u%d,i%d,view,%d\n", i%7, i%31, 1_600_000_000+i*977%5000)
	}
	clean, mended := t.TempDir(), t.TempDir()
	out := mustRun(t, good.String(), "import", "--data", clean, "--events", "-")
	if !strings.Contains(out, "300 events are too old") || !strings.Contains(out, "--shift-to-now") {
		t.Errorf("the import printed %q", out)
	}

	_, err := run(t, good.String()+"u1,i1,view,noon\n", "import", "--data", mended, "--events", "-")
	if err == nil || !strings.Contains(err.Error(), `line 302, column "time"`) {
		t.Errorf("the bad row gave %v", err)
	}
	mustRun(t, good.String(), "import", "--data", mended, "--events", "-")
	want := contents(t, clean)
	if got := contents(t, mended); len(got) < 300 || !maps.Equal(got, want) {
		t.Errorf("the stores differ: %d keys and %d", len(got), len(want))
	}

	for _, again := range [][]string{nil, {"--shift-to-now"}} {
		out = mustRun(t, strings.ReplaceAll(good.String(), "view", "View"), append([]string{"import", "--data", clean, "--events", "-"}, again...)...)
		if !strings.Contains(out, "imported 0 events (300 more were repeats)") || !maps.Equal(contents(t, clean), want) {
			t.Errorf("importing again with %q changed the store, and printed %q", again, out)
		}
	}
}
