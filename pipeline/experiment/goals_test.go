package experiment_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

func TestGoalsReachTheExposureLog(t *testing.T) {
	set := parse(t, `experiments:
  - {name: judged, goal: {raise: like per user}, guardrails: {must_not_rise: [hide per user], must_not_fall: [requests per user]}, AB}
  - {name: plain, AB}
  - {name: elsewhere, goal: {lower: mean latency in ms}, coverage: 0, AB}`)
	dir := t.TempDir()
	sink, err := exposure.Files(dir)
	if err != nil {
		t.Fatal(err)
	}
	log := exposure.New(sink, exposure.Config{})
	if _, err := experiment.Apply(log.Wrap(sizedFeed()), set.For("home")).Run(t.Context(), pipeline.Request{User: "ann"}); err != nil {
		t.Fatal(err)
	}
	if err := log.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	var got map[string]experiment.Goals
	for record, err := range exposure.Read(dir) {
		if err != nil {
			t.Fatal(err)
		}
		got = record.Goals
	}
	want := map[string]experiment.Goals{"judged": {Raise: "like per user", MustNotRise: []string{"hide per user"}, MustNotFall: []string{"requests per user"}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBadGoalsAreRefused(t *testing.T) {
	for keys, want := range map[string]string{
		"goal: {raise: likes}":                         `no metric "likes"`,
		"goal: {raise: a per user, lower: b per user}": "one metric to raise or to lower",
		"goal: null":                             "one metric to raise or to lower",
		"goal: {}":                               "one metric to raise or to lower",
		"goal: like per user":                    "raise",
		"guardrails: [hide per user]":            "must_not_rise",
		"guardrails: {must_not_rise: [latency]}": `no metric "latency"`,
	} {
		_, err := experiment.Parse("x.yaml", []byte("experiments: [{name: e, arms: [{name: a}], "+keys+"}]"), sizedFeed())
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "x.yaml:1") {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
