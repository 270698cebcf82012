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

const caution = "Intervals are 95%, taken by user. With no true effect, about one in 20 still excludes 0."

// WriteText writes r as tables for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	line := func(cells ...string) { fmt.Fprintln(table, strings.Join(cells, "\t")) }
	line(summary(r))
	for _, e := range r.Experiments {
		line()
		line(printable(e.Name) + ": " + period(e))
		line(verdict(e.SampleRatio))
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
		line("METRIC", "ARM", "VALUE", "LIFT", "95% INTERVAL")
		for _, m := range slices.Concat(e.Metrics, e.Cost) {
			line(printable(m.Name), printable(m.Arms[0].Arm), value(m.Arms[0]), "", "")
			for _, a := range m.Arms[1:] {
				c := changeOf(a)
				if a.Significant {
					c.Interval += " *"
				}
				line("", printable(a.Arm), value(a), c.Estimate, c.Interval)
			}
		}
	}
	line()
	line("* excludes 0. " + caution)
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
	text := fmt.Sprintf("%d requests and %d events.", r.Requests, r.Events)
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

func verdict(s *SampleRatio) string {
	switch {
	case s == nil:
		return "Sample ratio not checked: that takes two arms, their weights, and 5 expected users in each."
	case s.Mismatch:
		return fmt.Sprintf("SAMPLE RATIO MISMATCH (p = %.2g): users are not split as the weights say. Do not trust the lifts.", s.P)
	}
	return fmt.Sprintf("The sample ratio fits the weights (p = %.2g).", s.P)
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
