package winnow_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
)

func TestAPlanAndAHandOverRefuseCountersThatTheJobCannotKeep(t *testing.T) {
	const servers = "scylla: {hosts: [localhost], keyspace: k}\nkafka: {brokers: [\"localhost:9092\"], topic: t}\n"
	const votes = `"mine", which counts once a user and is keyed by the attribute "author"`
	const extremes = `"mine", which is a minimum or a maximum keyed by the attribute "author"`
	for keys, want := range map[string]string{
		"entity: author, once_per_user: true":                       votes,
		"entity: user+author, actions: [like], undone_by: [unlike]": votes,
		"entity: author, aggregate: max":                            extremes,
		"entity: user+author, aggregate: min, window: 1d":           extremes,
	} {
		cfg, _ := configFile(t, servers+"features: {counters: [{name: mine, "+keys+"}]}")
		cfg.Data = t.TempDir()
		_, planErr := winnow.FlinkPlan(t.Context(), cfg)
		for _, err := range []error{planErr, winnow.HandOver(t.Context(), cfg, "flink")} {
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("with %s, got %v, want %q", keys, err, want)
			}
		}
		cfg.Flink.AcceptStaleExtremes = true
		if _, err := winnow.FlinkPlan(t.Context(), cfg); (err == nil) != (want == extremes) {
			t.Errorf("with %s and stale extremes accepted, got %v", keys, err)
		}
	}
}

func TestAConfigMakesCoVisitsFade(t *testing.T) {
	cfg, _ := configFile(t, "events: {similar: {half_life: 2d}}")
	var rules ingest.Rules
	for _, option := range cfg.Events.WriterOptions() {
		option(&rules)
	}
	if rules.SimilarHalfLife != 48*time.Hour {
		t.Errorf("the writer's half-life is %s, want two days", rules.SimilarHalfLife)
	}
}
