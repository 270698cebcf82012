package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline/experiment"
)

func goalsOf(goals experiment.Goals) map[string]experiment.Goals {
	return map[string]experiment.Goals{"short-memory": goals}
}

// doubled has 50 users in each arm, with 4 requests each. In the arm "week" they like twice as much, and
// half as many rows are read. failures says how many of a user's requests fail.
func doubled(goals experiment.Goals, failures func(arm string, user int) int) *world {
	w := &world{}
	for i := range 100 {
		user, arm := fmt.Sprint("u", i), armOf([]string{"control", "week"}[i%2], 0.5)
		for request := range 4 {
			r := w.serve(1+request, user, arm)
			if r.Goals, r.Failed = goalsOf(goals), failures != nil && request < failures(arm.Name, i/2); !r.Failed {
				r.RowsRead = 20 - 10*(i%2)
			}
		}
		for item := range 1 + i%2 {
			w.do(5, user, "Like", fmt.Sprint(item))
		}
	}
	return w
}

func failing(arm string, users, requests int) func(string, int) int {
	return func(name string, user int) int {
		if name == arm && user < users {
			return requests
		}
		return 0
	}
}

func TestVerdicts(t *testing.T) {
	type goals = experiment.Goals
	likes := goals{Raise: "LIKE per user"}
	for _, c := range []struct {
		goals    goals
		failures func(string, int) int
		outcome  Outcome
		headline string
	}{
		{likes, nil, Better, "is better than control on the goal: like per user rose 100.0%."},
		{goals{Lower: "rows read per page"}, nil, Better, "is better than control on the goal: rows read per page fell 50.0%."},
		{goals{Lower: "like per user"}, nil, Worse, "is worse than control on the goal: like per user rose 100.0%."},
		{goals{Raise: "requests per user"}, nil, Unclear, "is not clearly better or worse than control on the goal, requests per user."},
		{goals{Raise: "lkie per user"}, nil, Unclear, "has too little data on the goal, lkie per user."},
		{goals{}, nil, Changed, "differs from control, and the experiment names no goal"},
		{goals{Lower: "rows read per page", MustNotRise: []string{"like per user"}}, nil, Worse, "breaks a guardrail: like per user rose 100.0%."},
		{goals{Raise: "like per user", MustNotFall: []string{"rows read per page"}}, nil, Worse, "breaks a guardrail: rows read per page fell 50.0%."},
		{
			goals{Raise: "like per user", MustNotFall: []string{"like per user"}, MustNotRise: []string{"hide per user"}},
			nil, Better,
			"is better than control on the goal: like per user rose 100.0%, but there is too little data to check hide per user.",
		},
		{likes, failing("week", 50, 3), Failing, "is failing: 150 of its 200 requests got no page."},
		{likes, failing("week", 50, 1), Worse, "breaks a guardrail: failures per request rose by 0.25."},
		{likes, failing("week", 15, 4), Unclear, "gains on the goal, but 60 of its 200 requests got no page."},
		{likes, failing("control", 50, 3), Untrusted, "cannot be judged: 150 of the 200 requests of control got no page."},
	} {
		got := doubled(c.goals, c.failures).report(t).Experiments[0].Arms[1].Verdict
		if got.Outcome != c.outcome || !strings.HasPrefix(got.Headline, "week "+c.headline) {
			t.Errorf("got %s: %s\nwant %s: week %s", got.Outcome, got.Headline, c.outcome, c.headline)
		}
	}
}

func TestTheTextOpensWithWhatRoseAndFell(t *testing.T) {
	w := doubled(experiment.Goals{Raise: "rows read per page"}, nil)
	// The goals of the latest request stand.
	latest := w.serve(9, "u0", armOf("control", 0.5))
	latest.RowsRead, latest.Goals = 20, goalsOf(experiment.Goals{Raise: "like per user", MustNotFall: []string{"lkie per user"}})
	var text strings.Builder
	if err := w.report(t).WriteText(&text); err != nil {
		t.Fatal(err)
	}
	opening, _, _ := strings.Cut(text.String(), "ARM")
	for _, want := range []string{
		"\nweek is better than control",
		"\nIn this arm like per user rose 100.0%, while rows read per page fell 50.0%. Still unclear: requests per user.\n",
		"names the metric lkie per user, and no event bears on it",
	} {
		if !strings.Contains(opening, want) {
			t.Errorf("%q is not in\n%s", want, opening)
		}
	}
}

func TestNoArmWinsOnAnUnevenSplit(t *testing.T) {
	w := doubled(experiment.Goals{Raise: "like per user"}, nil)
	for i := range 100 {
		w.serve(1, fmt.Sprint("extra", i), armOf("control", 0.5))
	}
	if got := w.report(t).Experiments[0].Arms[1].Verdict; got.Outcome != Untrusted {
		t.Errorf("got %+v", got)
	}
}
