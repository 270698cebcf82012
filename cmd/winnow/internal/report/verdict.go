package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/winnowfeed/winnow/internal/tile"
)

// An Outcome is the gist of a [Verdict].
type Outcome string

// The outcomes. An arm gets the first that applies.
const (
	Failing   Outcome = "failing"   // most of its requests failed
	Untrusted Outcome = "untrusted" // the sample ratio is off, or most of the control's requests failed
	Worse     Outcome = "worse"     // it broke a guardrail, or its goal moved the wrong way
	Better    Outcome = "better"    // its goal moved the right way
	Changed   Outcome = "changed"   // something moved, and there is no goal to judge it by
	Unclear   Outcome = "unclear"
)

// A Verdict says in plain words how an arm compares with the control.
type Verdict struct {
	Outcome Outcome `json:"outcome"`
	// Headline gives the outcome and its reason, and Detail what rose, what fell and what is unclear.
	Headline string `json:"headline"`
	Detail   string `json:"detail"`
}

const (
	// failureMetric is a guardrail of every experiment.
	failureMetric = "failures per request"
	// failureSlack is how far a winner's share of failures may be above the control's, even if too
	// few users bear them for the rise to be significant.
	failureSlack = 0.05
	// maxListed is how many metrics a sentence names in one list.
	maxListed = 6
)

// A finding is how one metric of an arm compares with the control's.
type finding struct {
	metric string
	Estimate
}

// counted reports whether the arm had anything to count.
func (e Estimate) counted() bool { return e.Value != nil && *e.Value != 0 }

// direction is 1 for a clear rise, -1 for a clear fall, and otherwise 0.
func (e Estimate) direction() float64 {
	if !e.Significant {
		return 0
	}
	return math.Copysign(1, e.Difference.Estimate)
}

// String is for a finding that is significant.
func (f finding) String() string {
	verb := " rose "
	if f.direction() < 0 {
		verb = " fell "
	}
	if f.Lift == nil {
		return printable(f.metric) + verb + "by " + number(math.Abs(f.Difference.Estimate))
	}
	return printable(f.metric) + verb + percent(math.Abs(f.Lift.Estimate))
}

// sameMetric compares names as actions are compared, in any letter case.
func sameMetric(a, b string) bool { return tile.FoldAction(a) == tile.FoldAction(b) }

func hasMetric(names []string, metric string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return sameMetric(name, metric) })
}

// goal returns the name of the goal's metric, or "", and the direction in which it should move.
func (e Experiment) goal() (metric string, direction float64) {
	if e.Goals.Lower != "" {
		return e.Goals.Lower, -1
	}
	return e.Goals.Raise, 1
}

// breaks reports whether a finding breaks a guardrail.
func (e Experiment) breaks(f finding) bool {
	return f.direction() > 0 && (f.metric == failureMetric || hasMetric(e.Goals.MustNotRise, f.metric)) ||
		f.direction() < 0 && hasMetric(e.Goals.MustNotFall, f.metric)
}

// findings returns those of an arm, but for metrics with nothing to count in it or in the control.
func (e Experiment) findings(arm int) (all []finding) {
	for _, m := range slices.Concat(e.Metrics, e.Cost) {
		if m.Arms[0].counted() || m.Arms[arm].counted() {
			all = append(all, finding{m.Name, m.Arms[arm]})
		}
	}
	return all
}

func (e Experiment) judge(arm int) *Verdict {
	findings := e.findings(arm)
	outcome, headline := e.outcome(e.Arms[arm], findings)
	return &Verdict{outcome, printable(e.Arms[arm].Name) + " " + headline + ".", describe(findings)}
}

func (a Arm) failureRate() float64 { return float64(a.Failed) / float64(max(a.Requests, 1)) }

func (a Arm) failsMostly() bool { return a.failureRate() > 0.5 }

// outcome also returns the headline, from after the arm's name.
func (e Experiment) outcome(arm Arm, findings []finding) (Outcome, string) {
	var (
		goal   finding
		broken []string
	)
	goalName, wanted := e.goal()
	for _, f := range findings {
		if sameMetric(f.metric, goalName) {
			goal = f
		}
		if e.breaks(f) {
			broken = append(broken, f.String())
		}
	}
	control := printable(e.Arms[0].Name)
	switch {
	case arm.failsMostly():
		return Failing, fmt.Sprintf("is failing: %d of its %d requests got no page", arm.Failed, arm.Requests)
	case e.Arms[0].failsMostly():
		return Untrusted, fmt.Sprintf("cannot be judged: %d of the %d requests of %s got no page", e.Arms[0].Failed, e.Arms[0].Requests, control)
	case e.SampleRatio != nil && e.SampleRatio.Mismatch:
		return Untrusted, "cannot be judged: users are not split as the weights say"
	case len(broken) > 0:
		return Worse, "breaks a guardrail: " + list(broken)
	case goal.direction() == -wanted:
		return Worse, fmt.Sprintf("is worse than %s on the goal: %s", control, goal)
	case goal.direction() == wanted && arm.failureRate() > e.Arms[0].failureRate()+failureSlack:
		return Unclear, fmt.Sprintf("gains on the goal, but %d of its %d requests got no page", arm.Failed, arm.Requests)
	case goal.direction() == wanted:
		return Better, fmt.Sprintf("is better than %s on the goal: %s%s", control, goal, e.uncheckedGuardrails(findings))
	case goalName != "" && goal.Difference == nil:
		return Unclear, "has too little data on the goal, " + printable(goalName)
	case goalName != "":
		return Unclear, fmt.Sprintf("is not clearly better or worse than %s on the goal, %s", control, printable(goalName))
	case slices.ContainsFunc(findings, func(f finding) bool { return f.Significant }):
		return Changed, fmt.Sprintf("differs from %s, and the experiment names no goal to judge it by", control)
	case !slices.ContainsFunc(findings, func(f finding) bool { return f.Difference != nil }):
		return Unclear, "has too little data to compare with " + control
	}
	return Unclear, "does not clearly differ from " + control
}

// uncheckedGuardrails is the end of a winner's headline, which must not pass over a guardrail that has no interval.
func (e Experiment) uncheckedGuardrails(findings []finding) string {
	var unchecked []string
	for _, name := range slices.Concat(e.Goals.MustNotRise, e.Goals.MustNotFall) {
		if !slices.ContainsFunc(findings, func(f finding) bool { return sameMetric(f.metric, name) && f.Difference != nil }) {
			unchecked = append(unchecked, printable(name))
		}
	}
	if len(unchecked) == 0 {
		return ""
	}
	return ", but there is too little data to check " + list(unchecked)
}

// describe says what rose, what fell and what is unclear.
func describe(findings []finding) string {
	var rose, fell, unclear []string
	for _, f := range findings {
		switch f.direction() {
		case 1:
			rose = append(rose, f.String())
		case -1:
			fell = append(fell, f.String())
		default:
			unclear = append(unclear, printable(f.metric))
		}
	}
	var sentences []string
	switch {
	case len(rose) > 0 && len(fell) > 0:
		sentences = append(sentences, "In this arm "+list(rose)+", while "+list(fell)+".")
	case len(rose)+len(fell) > 0:
		sentences = append(sentences, "In this arm "+list(slices.Concat(rose, fell))+".")
	default:
		sentences = append(sentences, "Nothing clearly rose or fell.")
	}
	if len(unclear) > 0 {
		sentences = append(sentences, "Still unclear: "+list(unclear)+".")
	}
	return strings.Join(sentences, " ")
}

// list joins one or more phrases as a sentence would.
func list(phrases []string) string {
	if len(phrases) > maxListed {
		phrases = append(slices.Clip(phrases[:maxListed-1]), fmt.Sprintf("%d more", len(phrases)-maxListed+1))
	}
	last := len(phrases) - 1
	if last == 0 {
		return phrases[0]
	}
	return strings.Join(phrases[:last], ", ") + " and " + phrases[last]
}
