package experiment

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/winnowfeed/winnow/internal/yamlfile"
)

// Goals say what an experiment is judged by. Each is the name of a metric of the report, such as
// "like per user". They are written to the exposure log, where the report finds them.
type Goals struct {
	// Raise or Lower is the goal. At most one of them is set.
	Raise string `json:"raise,omitempty"`
	Lower string `json:"lower,omitempty"`
	// MustNotRise and MustNotFall are the guardrails.
	MustNotRise []string `json:"must_not_rise,omitempty"`
	MustNotFall []string `json:"must_not_fall,omitempty"`
}

// GoalsFrom returns the goals of the experiments that have any, by name, given the context of a
// request that has come through [Apply]. The result must not be changed.
func GoalsFrom(ctx context.Context) map[string]Goals {
	if set, ok := ctx.Value(setKey{}).(*Set); ok {
		return set.goals
	}
	return nil
}

// metricName matches the names that the report gives its metrics. Actions are not declared
// anywhere, so a name's action cannot be checked until there are events.
var metricName = regexp.MustCompile(`(?i)^(\S.* (per user|per served item|mean value)|mean latency in ms|rows read per page|failures per request)$`)

// addGoals adds the experiment's goal and guardrails to all, if it has any.
func (y experimentYAML) addGoals(all map[string]Goals) error {
	var goals Goals
	if y.Goal.Exists() {
		const form = "a goal is one metric to raise or to lower, as in {raise: like per user}"
		var goal struct{ Raise, Lower string }
		if err := y.Goal.Decode(&goal); err != nil {
			return fmt.Errorf("%w; %s", err, form)
		}
		if (goal.Raise == "") == (goal.Lower == "") {
			return y.Goal.Errorf("%s", form)
		}
		if err := checkMetrics(y.Goal, goal.Raise+goal.Lower); err != nil {
			return err
		}
		goals.Raise, goals.Lower = goal.Raise, goal.Lower
		all[y.Name] = goals
	}
	if y.Guardrails.Exists() {
		var rails struct {
			MustNotRise []string `yaml:"must_not_rise"`
			MustNotFall []string `yaml:"must_not_fall"`
		}
		if err := y.Guardrails.Decode(&rails); err != nil {
			return fmt.Errorf("%w; guardrails are as in {must_not_rise: [hide per user], must_not_fall: [requests per user]}", err)
		}
		if err := checkMetrics(y.Guardrails, slices.Concat(rails.MustNotRise, rails.MustNotFall)...); err != nil {
			return err
		}
		goals.MustNotRise, goals.MustNotFall = rails.MustNotRise, rails.MustNotFall
		all[y.Name] = goals
	}
	return nil
}

func checkMetrics(at yamlfile.Node, names ...string) error {
	for _, name := range names {
		if !metricName.MatchString(name) {
			return at.Errorf("there is no metric %q; the metrics are ACTION per user, ACTION per served item, ACTION value per user, ACTION mean value, "+
				"requests per user, served items per user, mean latency in ms, rows read per page and failures per request", name)
		}
	}
	return nil
}
