package winnow_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
)

func TestTheFlinkPlanRefusesCountersThatTheJobCannotKeep(t *testing.T) {
	const servers = "scylla: {hosts: [localhost], keyspace: k}\nkafka: {brokers: [\"localhost:9092\"], topic: t}\n"
	for keys, want := range map[string]string{
		"half_life: 2d":                "has a half-life",
		"once_per_user: true":          "counts once a user",
		"undone_by: [unlike]":          "counts once a user",
		"aggregate: sum, ranked: true": "is a ranked sum",
	} {
		cfg, _ := configFile(t, servers+"features: {counters: [{name: mine, "+keys+"}]}")
		if _, err := winnow.FlinkPlan(t.Context(), cfg); !strings.Contains(fmt.Sprint(err), `"mine", which `+want) {
			t.Errorf("with %s, got %v, want %q", keys, err, want)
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
