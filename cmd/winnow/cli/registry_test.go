package cli_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/cmd/winnow/cli"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// paramsOf returns the table that winnow params prints for a config, with single spaces.
func paramsOf(t *testing.T, config string) string {
	t.Helper()
	var out strings.Builder
	cmd := cli.Command(cli.Stage("wary", func(cli.Env, struct{}) (pipeline.Stage, error) {
		return pipeline.Optional(pipeline.Named("wary", stages.Top()), 20*time.Millisecond), nil
	}))
	cmd.SetArgs([]string{"params", "--config", writeFile(t, "feed.yaml", config)})
	cmd.SetOut(&out)
	if err := cmd.ExecuteContext(t.Context()); err != nil {
		t.Errorf("%q: %v", config, err)
	}
	return regexp.MustCompile(" +").ReplaceAllString(out.String(), " ")
}

func TestEachStageHasItsOwnParameters(t *testing.T) {
	t.Setenv("TEST_LANGUAGE", "hi")
	const sum = "{stage: weighted_sum, terms: [{column: source.popular}]}"
	for list, want := range map[string][]string{
		"{stage: keep, name: first, limit: 500}, {stage: keep, name: last, limit: 50}": {"keep.limit 500", "last.limit 50"},
		"{stage: keep, limit: 50}, {stage: keep, limit: 50}":                           {"keep.limit 50", "keep_2.limit 50"},
		"{stage: popular, limit: 5}":                                                   {"popular.limit 200", "popular_2.limit 5"},
		sum + ", " + sum:                                                               {"weight.source.popular 1", "weighted_sum_2.weight.source.popular 1"},
		"{stage: weighted_sum, terms: [{column: source.popular}, {column: source.popular, weight: 2}]}":          {"weight.source.popular 1", "weight.source.popular_2 2"},
		"{stage: score, expr: params.w, params: {w: 1}}, {stage: score, expr: score * params.w, params: {w: 2}}": {"w 1", "score_2.w 2"},
		"{stage: score, expr: params.w, params: {w: 3}}, {stage: score, expr: score * params.w}":                 {"w 3"},
		"{stage: filter, expr: request.language == params.l, params: {l: '${TEST_LANGUAGE}'}}":                   {`l "hi"`},
		"{stage: filter, expr: request.day >= params.since, params: {since: 2026-01-02}}":                        {`since "2026-01-02"`},
		"wary":                           {"wary.timeout 20ms"},
		"{stage: wary, optional: true}":  {"wary.timeout 20ms"},
		"{stage: wary, optional: false}": {"wary.timeout 20ms"},
		"{stage: wary, timeout: 5ms}":    {"wary.timeout 5ms"},
		"{stage: wary, timeout: 0s}":     {"wary.timeout 0s"},
	} {
		got := paramsOf(t, "pipeline: [popular, "+list+"]")
		for _, row := range want {
			if !strings.Contains(got, "\n"+row+" ") {
				t.Errorf("%s: there is no row %q", list, row)
			}
		}
	}
}

func TestCheckRefusesWhatWouldBeIgnored(t *testing.T) {
	const (
		head   = "pipeline:\n  - popular\n  - "
		remote = head + "{stage: kserve, address: 'localhost:1', model: m, columns: [source.popular], "
	)
	for text, want := range map[string]string{
		"pipeline:":                                                ":1: pipeline would be ignored",
		"timeout: 0s":                                              ":1: timeout cannot be 0",
		"timeout:":                                                 ":1: timeout has no value",
		"events: {viewed: []}":                                     ":1: viewed cannot be empty",
		"events: {similar: {actions: []}}":                         ":1: actions cannot be empty",
		"history: {tls: }":                                         ":1: tls would be ignored",
		"history: {remote: [a], rate_limit: 5}":                    ":1: rate_limit would be ignored",
		"feature_store: {tls: }":                                   ":1: tls would be ignored",
		"feature_store: {rate_limit: 5}":                           ":1: rate_limit would be ignored",
		"redis: {hosts: [a]}":                                      ":1: redis would be ignored",
		"scylla: {hosts: [a], viewed_ttl: 0s}":                     ":1: viewed_ttl cannot be 0",
		"kafka: {brokers: a, sasl: {mechanism: plain}}":            ":1: mechanism would be ignored",
		"params: {popular.timeout: 1m}":                            ":1: the timeout of stage popular would be ignored",
		head + "{stage: top, timeout: 20s}":                        ":3: the timeout of stage top would be ignored",
		head + "{stage: newest, limit: }":                          ":3: limit has no value",
		head + "{stage: block, items: [1, null]}":                  ":3: items has an empty entry",
		head + "{stage: list, list: 'a/{country}'}":                "only {user} is filled in",
		head + "{stage: score, expr: 1, params: {w: 1}}":           ":3: parameter w would be ignored",
		head + "{stage: score, expr: score * 2}":                   ":3: stage score: it uses the score so far",
		head + "{stage: where, column: source.popular, min: .nan}": ":3: min: expected a number",
		head + "{stage: arrange, rules: {rule: explore}}\n  - {stage: score, expr: 1}":   ":3: stage arrange: the scorer score would undo",
		head + "{stage: compute, into: score, expr: 1}\n  - {stage: score, expr: score}": ":4: stage score: score has two meanings",
		head + "intent\nevents: {ignored: [pass]}":                                       ":3: stage intent would be ignored",
		remote + "chunk: 0}": ":3: chunk cannot be 0",
		remote + "fallback: {stage: score, name: b, expr: 1}}": ":3: name would be ignored",
	} {
		if _, err := run(t, "", "check", "--config", writeFile(t, "feed.yaml", text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}
