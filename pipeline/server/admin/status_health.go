package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// These are the limits past which the process is not called healthy. The shares are of one
// feed's or one method's requests in the last minute.
const (
	failingShare  = 0.05 // of failed requests
	troubledShare = 0.01 // of failed requests
	degradedShare = 0.05
	invalidShare  = 0.10
	// fewInvalid is the most invalid requests that go unmentioned, since anyone may mistype one.
	fewInvalid = 9
	// stalled is how long Kafka or the store may keep the consumer waiting.
	stalled = 30 * time.Second
	// lagging is the median lag of events from which a backlog means that features are stale.
	lagging = 30 * time.Second
)

// A severity says how well a process, or a part of it, is doing.
type severity int

const (
	unwatched severity = iota // There is no telemetry to judge by.
	healthy
	troubled
	failing
)

var severities = [...]struct{ name, heading, tone string }{
	unwatched: {"unknown", "Health is unknown", "plain"},
	healthy:   {"healthy", "Healthy", "good"},
	troubled:  {"troubled", "Needs attention", "warn"},
	failing:   {"failing", "Failing", "bad"},
}

func (s severity) String() string               { return severities[s].name }
func (s severity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Tone is the class that gives the severity its colour.
func (s severity) Tone() string { return severities[s].tone }

// health is the answer to "is this process well?"
type health struct {
	State    severity  `json:"state"`
	Summary  string    `json:"summary"`
	Problems []trouble `json:"problems"` // the worst first
}

// A trouble's Text is a clause, and its Cause the text of an error.
type trouble struct {
	State severity `json:"state"`
	Text  string   `json:"text"`
	Cause string   `json:"cause,omitempty"`
}

func healthOf(s *status) health {
	problems := s.Process.problems()
	if s.Traffic != nil {
		problems = slices.Concat(s.Traffic.problems(), s.Events.problems(), problems)
	}
	for _, b := range s.Breakers {
		if b.State != "closed" {
			problems = append(problems, trouble{State: troubled, Text: fmt.Sprintf("the circuit breaker of %s is %s", b.Name, b.State)})
		}
	}
	slices.SortStableFunc(problems, func(a, b trouble) int { return cmp.Compare(b.State, a.State) })

	h := health{Problems: append([]trouble{}, problems...)}
	var clause string
	switch {
	case len(problems) > 0:
		h.State, clause = problems[0].State, problems[0].Text
	case s.Traffic == nil:
		h.State, clause = unwatched, "this page was given no telemetry, so it sees no requests"
	default:
		h.State, clause = healthy, activity(s)
	}
	h.Summary = severities[h.State].heading + ": " + clause + "."
	return h
}

// activity says what a healthy process has been doing, so that silence is not taken for health.
func activity(s *status) string {
	var requests, failed, failedEarlier int
	for _, f := range s.Traffic.Feeds {
		requests, failed = requests+f.Minute.Requests, failed+f.Minute.Failed
		failedEarlier += f.Quarter.Failed - f.Minute.Failed
	}
	clause := counted(s.Events.Minute.Events, "event") + " in the last minute"
	if len(s.Feeds) > 0 {
		clause = counted(requests, "request") + " and " + clause
	}
	if failed > 0 {
		clause += "; " + counted(failed, "request") + " failed"
	}
	if failedEarlier > 0 {
		clause += "; " + counted(failedEarlier, "request") + " failed earlier in the last 15 minutes"
	}
	return clause
}

func counted[N int | int64](n N, noun string) string {
	switch n {
	case 0:
		return "no " + noun + "s"
	case 1:
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (t *traffic) problems() (all []trouble) {
	for _, f := range t.Feeds {
		all = append(all, f.Minute.problems("requests for "+f.Name)...)
	}
	feedsAreWell := len(all) == 0
	for _, m := range t.Methods {
		// What is wrong with a feed is wrong with the methods that serve it, and is said once.
		if feedsAreWell || !strings.Contains(strings.ToLower(m.Name), "feed") {
			all = append(all, m.Minute.problems("calls to "+m.Name)...)
		}
	}
	return all
}

// problems judges the last minute of what, such as "requests for home".
func (f requestFigures) problems(what string) (all []trouble) {
	add := func(state severity, n int, happened, detail string) {
		all = append(all, trouble{State: state, Text: fmt.Sprintf("%s of %s %s in the last minute (%d of %d)%s",
			percent(f.Share(n)), what, happened, n, f.Requests, detail)})
	}
	switch failed := f.Share(f.Failed); {
	case failed >= failingShare:
		add(failing, f.Failed, "failed", f.whyFailed())
	case failed >= troubledShare:
		add(troubled, f.Failed, "failed", f.whyFailed())
	}
	if f.Share(f.Degraded) >= degradedShare {
		add(troubled, f.Degraded, "got a degraded page", ", the latest because of "+f.DegradedBy)
	}
	if f.Invalid > fewInvalid && f.Share(f.Invalid) >= invalidShare {
		add(troubled, f.Invalid, "were invalid or lacked credentials", "")
	}
	return all
}

func (f requestFigures) whyFailed() string {
	switch {
	case f.FailedIn != "":
		return fmt.Sprintf(", the latest with %s in the stage %s", f.FailedWith, f.FailedIn)
	case 2*f.Refused > f.Failed:
		return fmt.Sprintf(", and %d of those were refused for overload", f.Refused)
	}
	return ", the latest with " + f.FailedWith
}

// State is how well a feed or a method did in the last minute.
func (f flow) State() severity { return worst(f.Minute.problems(f.Name)) }

// State is how well events are being taken in.
func (e *eventFlow) State() severity { return worst(e.problems()) }

func worst(problems []trouble) severity {
	state := healthy
	for _, p := range problems {
		state = max(state, p.State)
	}
	return state
}

// problems finds none without a topic. Old events are then the sender's choice, and a write
// that fails is a call that fails.
func (e *eventFlow) problems() (all []trouble) {
	if e.Topic == nil {
		return nil
	}
	add := func(state severity, format string, args ...any) {
		all = append(all, trouble{State: state, Text: fmt.Sprintf(format, args...)})
	}
	if e.Topic.Storing >= elapsedOf(stalled) {
		add(failing, "events have been waiting %s for the store", e.Topic.Storing)
	}
	if e.Topic.MeasuredAgo >= elapsedOf(stalled) {
		add(failing, "Kafka has not answered for %s", e.Topic.MeasuredAgo)
	}
	if e.Quarter.Lost > 0 {
		add(failing, "Kafka deleted %s unread in the last 15 minutes", counted(e.Quarter.Lost, "record"))
	}
	if e.Topic.Backlog > 0 && e.Minute.Median >= elapsedOf(lagging) {
		add(troubled, "events are counted %s after they happen, behind a backlog of %s", e.Minute.Median, counted(e.Topic.Backlog, "record"))
	}
	if dead := e.Minute.Dead; dead > 0 && float64(dead) >= troubledShare*float64(dead+int64(e.Minute.Events)) {
		add(troubled, "%s in the last minute could not be understood", counted(dead, "record"))
	}
	return all
}

func (p processState) problems() (all []trouble) {
	for _, candidate := range []trouble{
		{failing, "the store cannot be written to", p.StoreFault},
		{troubled, "the config was refused, and the last good one goes on serving", p.ConfigRefused},
		{troubled, "the experiments were refused, and the last good ones go on serving", p.ExperimentsRefused},
		{troubled, "the feeds could not be built again, and the last good ones go on serving", p.RebuildFailed},
	} {
		if candidate.Cause != "" {
			all = append(all, candidate)
		}
	}
	return all
}
