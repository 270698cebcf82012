package report

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/bytedance/sonic"
)

const caution = "Intervals are 95%, taken by user, and stay valid however often you look. With no true effect, at most one in 20 ever excludes 0."

const narrowing = "A narrowed interval, and its lift, allow for what each user did before the experiment. Values are as counted."

// WriteText writes r as tables for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	line := func(cells ...string) { fmt.Fprintln(table, strings.Join(cells, "\t")) }
	line(summary(r))
	for _, e := range r.Experiments {
		line()
		line(printable(e.Name) + ": " + period(e))
		for _, a := range e.Arms {
			if a.Verdict != nil {
				line()
				line(a.Verdict.Headline)
				line(a.Verdict.Detail)
			}
		}
		line()
		line(sampleRatio(e.SampleRatio))
		line(joined(e.Events))
		for _, note := range e.Notes {
			line(note)
		}
		line()
		line("ARM", "USERS", "SHARE", "WEIGHT", "REQUESTS", "FAILED", "P50 MS", "P95 MS", "P99 MS")
		for _, a := range e.Arms {
			line(printable(a.Name), strconv.Itoa(a.Users), percent(share(e, a)), weight(a), strconv.Itoa(a.Requests), strconv.Itoa(a.Failed),
				number(a.Latency.P50), number(a.Latency.P95), number(a.Latency.P99))
		}
		line()
		line("METRIC", "ARM", "VALUE", "LIFT", "95% INTERVAL", "NARROWED BY")
		for _, m := range slices.Concat(shown(e), e.Cost) {
			line(printable(m.Name)+roleSuffix(e, m.Name), printable(m.Arms[0].Arm), value(m.Arms[0]), "", "", "")
			for _, a := range m.Arms[1:] {
				c := changeOf(a)
				if a.Significant {
					c.Interval += " *"
				}
				line("", printable(a.Arm), value(a), c.Estimate, c.Interval, narrowed(a))
			}
		}
	}
	line()
	line("* excludes 0. " + caution)
	line(narrowing)
	_ = table.Flush() // into memory
	_, err := w.Write(regexp.MustCompile(`(?m) +$`).ReplaceAll(text.Bytes(), nil))
	return err
}

// WriteJSON writes r as one line of JSON.
func (r *Report) WriteJSON(w io.Writer) error {
	text, err := sonic.ConfigStd.MarshalToString(r)
	if err != nil {
		return err
	}
	// JSON allows these control characters bare, and a terminal would obey them.
	_, err = fmt.Fprintln(w, regexp.MustCompile(`[\x7f-\x9f]`).ReplaceAllStringFunc(text, func(c string) string {
		return fmt.Sprintf(`\u%04x`, []rune(c)[0])
	}))
	return err
}

// printable quotes a name that holds anything a terminal would act on or hide.
func printable(name string) string {
	if quoted := strconv.QuoteToGraphic(name); quoted != `"`+name+`"` {
		return quoted
	}
	return name
}

func summary(r *Report) string {
	from := func(place string) string {
		if place == "" {
			return ""
		}
		return " from " + printable(place)
	}
	text := fmt.Sprintf("%d requests%s and %d events%s.", r.Requests, from(r.RequestsFrom), r.Events, from(r.EventsFrom))
	if r.RepeatedRequests+r.RepeatedEvents > 0 {
		text += fmt.Sprintf(" Another %d requests and %d events were repeats.", r.RepeatedRequests, r.RepeatedEvents)
	}
	return text
}

func period(e Experiment) string {
	text := e.From.Format(time.DateTime) + " to " + e.To.Format(time.DateTime) + " UTC"
	if len(e.Feeds) > 0 {
		text += ", on " + printable(strings.Join(e.Feeds, ", "))
	}
	if e.Phases > 1 {
		return fmt.Sprintf("phase %d of %d, %s", e.Phase, e.Phases, text)
	}
	return text
}

func sampleRatio(s *SampleRatio) string {
	switch {
	case s == nil:
		return "Sample ratio not checked: that takes two arms, their weights, and 5 expected users in each."
	case s.Mismatch:
		return fmt.Sprintf("SAMPLE RATIO MISMATCH (p = %.2g): users are not split as the weights say. Do not trust the lifts.", s.P)
	}
	return fmt.Sprintf("The sample ratio fits the weights (p = %.2g).", s.P)
}

// joined says how many events joined, and why the rest did not.
func joined(j Join) string {
	rest, reasons := 0, []string(nil)
	for _, reason := range []struct {
		events int
		text   string
	}{
		{j.BeforeFirstRequest, "came before their user's first request"},
		{j.AfterEnd, "came after the end"},
		{j.ByUsersLeftOut, "came from users who are left out"},
		{j.ByOtherUsers, "came from users who took no part"},
	} {
		if rest += reason.events; reason.events > 0 {
			reasons = append(reasons, fmt.Sprintf("%d %s", reason.events, reason.text))
		}
	}
	text := fmt.Sprintf("%d of %d events joined, %d of them on served items.", j.Joined, j.Joined+rest, j.OnServedItems)
	if j.Rounded > 0 {
		text += fmt.Sprintf(" That includes %d whose rounded time may be just before or after their user's first request.", j.Rounded)
	}
	if rest > 0 {
		text += " Of the rest, " + list(reasons) + "."
	}
	return text
}

// shown returns the metrics but for those with nothing to count in any arm, such as those of an
// action that only imported history has.
func shown(e Experiment) []Metric {
	return slices.DeleteFunc(slices.Clone(e.Metrics), func(m Metric) bool { return !slices.ContainsFunc(m.Arms, Estimate.counted) })
}

// role is "goal", "guardrail" or "", as the experiment names a metric.
func role(e Experiment, metric string) string {
	switch goal, _ := e.goal(); {
	case sameMetric(goal, metric):
		return "goal"
	case hasMetric(e.Goals.MustNotRise, metric), hasMetric(e.Goals.MustNotFall, metric):
		return "guardrail"
	}
	return ""
}

func roleSuffix(e Experiment, metric string) string {
	if role := role(e, metric); role != "" {
		return " (" + role + ")"
	}
	return ""
}

// narrowed is empty where earlier behaviour was not used.
func narrowed(e Estimate) string {
	if e.Narrowed == 0 {
		return ""
	}
	return fmt.Sprintf("%d%%", int(math.Round(100*e.Narrowed)))
}

func share(e Experiment, arm Arm) float64 {
	users := 0
	for _, a := range e.Arms {
		users += a.Users
	}
	return float64(arm.Users) / float64(max(users, 1))
}

// A change is a comparison in words: the lift or, without one, the difference.
type change struct{ Estimate, Interval string }

func changeOf(e Estimate) change {
	switch l, d := e.Lift, e.Difference; {
	case l != nil:
		return change{fmt.Sprintf("%+.1f%%", 100*l.Estimate), fmt.Sprintf("%+.1f%% to %+.1f%%", 100*l.Low, 100*l.High)}
	case d != nil:
		return change{fmt.Sprintf("%+.3g", d.Estimate), fmt.Sprintf("%+.3g to %+.3g (difference)", d.Low, d.High)}
	}
	return change{"-", "too little data"}
}

func value(e Estimate) string {
	if e.Value == nil {
		return "-"
	}
	return number(*e.Value)
}

func weight(a Arm) string {
	if a.Weight == 0 {
		return "-"
	}
	return percent(a.Weight)
}

func percent(x float64) string { return fmt.Sprintf("%.1f%%", 100*x) }

func number(x float64) string {
	if math.Abs(x) >= 1000 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.4g", x)
}
