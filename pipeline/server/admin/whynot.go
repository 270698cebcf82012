package admin

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/winnowfeed/winnow/pipeline"
)

// A verdict answers "why not this item?".
type verdict struct {
	// Outcome is on_page, excluded, not_offered, filtered or cut.
	Outcome string `json:"outcome"`
	// Stage dropped it. It is empty for an item that the request's limit cut.
	Stage string `json:"stage,omitempty"`
	// Rank is its place on the page, or among the Of candidates where it was cut.
	Rank   int    `json:"rank,omitempty"`
	Of     int    `json:"of,omitempty"`
	Answer string `json:"answer"`
	Trail  []step `json:"trail"`
	// Misses are the sources that did not offer it.
	Misses []step `json:"misses,omitempty"`
	// Item is as the last stage that saw it left it.
	Item *item `json:"item"`
}

type step struct {
	Stage   string `json:"stage"`
	Did     string `json:"did"`
	Dropped bool   `json:"dropped,omitempty"`
	// Score is the one that a scorer or a source gave it.
	Score *number `json:"score,omitempty"`
	evidence
}

func whyNot(id string, page *pipeline.Page, times timeSources) *verdict {
	v := &verdict{Trail: []step{}, Item: &item{id: pipeline.IDOf(id), ID: id, Score: number(math.NaN())}}
	var (
		sources         []string
		excluded, batch []pipeline.Sighting
	)
	for _, s := range page.Trail {
		switch s.Kind {
		case pipeline.KindSource:
			sources = append(sources, s.Stage)
		case pipeline.KindExcluder:
			excluded = append(excluded, s)
		case pipeline.KindEffect: // the page is settled by then
		default:
			batch = append(batch, s)
		}
		if st := stepOf(s, times); st.Did != "" {
			v.Trail = append(v.Trail, st)
		}
	}
	for _, s := range page.Misses {
		miss := step{Stage: s.Stage, Did: "offered nothing", evidence: evidenceOf(s, times)}
		if s.Of > 0 {
			miss.Did = fmt.Sprintf("offered %d without it", s.Of)
		}
		v.Misses = append(v.Misses, miss)
	}
	switch {
	case len(batch) > 0:
		last := batch[len(batch)-1]
		v.Item.Score = number(last.Score)
		v.Item.fill(sources, last.Columns, 0)
		v.judge(last, batch[:len(batch)-1], len(page.Items))
	case len(excluded) > 0:
		v.Outcome, v.Stage = "excluded", excluded[0].Stage
		if v.Answer = fmt.Sprintf("%s excludes it.", v.Stage); excluded[0].Reason != "" {
			v.Answer = fmt.Sprintf("It %s, so %s excludes it.", excluded[0].Reason, v.Stage)
		}
		if len(sources) == 0 {
			v.Answer += " No source offered it, either."
		}
	default:
		v.Outcome, v.Answer = "not_offered", "No source offered it."+idleSources(page)
	}
	return v
}

func stepOf(s pipeline.Sighting, times timeSources) step {
	st := step{
		Stage: cmp.Or(s.Stage, "page"), Did: describe(s), Dropped: s.After == 0 && s.Kind != pipeline.KindSource,
		evidence: evidenceOf(s, times),
	}
	if s.Kind == pipeline.KindScorer || s.Kind == pipeline.KindSource {
		st.Score = new(number(s.Score))
	}
	if at, ok := times.timeOf(s.Stage, number(s.Score)); ok {
		st.Did += ", dated " + format(at)
	}
	// A stage that decides nothing is in the trail only if it has something to say.
	if st.Did == "" && !st.IsEmpty() {
		var written []string
		for _, r := range readings(s, s.Writes, times) {
			written = append(written, fmt.Sprintf("set %s to %s", r.Name, format(r.Value)))
		}
		st.Did = cmp.Or(strings.Join(written, ", "), "saw it")
	}
	return st
}

// Result is what the link makes of the sum, if that is known.
func (s step) Result() any {
	if s.Score == nil {
		return nil
	}
	return *s.Score
}

// Grounds returns the steps whose evidence is to be shown: from the last back, so that
// the one which dropped the item comes first. The misses matter only if no source offered it.
func (v *verdict) Grounds() (steps []step) {
	for _, s := range slices.Backward(v.Trail) {
		if !s.IsEmpty() {
			steps = append(steps, s)
		}
	}
	if v.Outcome == "not_offered" {
		steps = append(steps, v.Misses...)
	}
	return steps
}

// items returns all that the verdict names.
func (v *verdict) items() []*item {
	items := []*item{v.Item}
	for _, s := range slices.Concat(v.Trail, v.Misses) {
		for _, t := range s.Terms {
			if t.Item != nil {
				items = append(items, t.Item)
			}
		}
	}
	return items
}

// judge gives the verdict on an item that was a candidate, from the last stage to see it.
func (v *verdict) judge(last pipeline.Sighting, earlier []pipeline.Sighting, pageSize int) {
	v.Stage = last.Stage
	switch {
	case last.After > 0:
		v.Outcome, v.Rank, v.Item.Rank = "on_page", last.After, last.After
		v.Answer = fmt.Sprintf("It is on the page, in %s place.", ordinal(last.After))
		return
	case last.Kind == pipeline.KindFilter:
		v.Outcome, v.Answer = "filtered", fmt.Sprintf("The filter %s dropped it.", last.Stage)
		return
	}
	v.Outcome, v.Rank, v.Of = "cut", last.Before, last.Of
	if v.Answer = fmt.Sprintf("It ranked %s of %d, and ", ordinal(v.Rank), v.Of); last.Stage == "" {
		v.Answer += fmt.Sprintf("the page ends at %d.", pageSize)
	} else {
		v.Answer += fmt.Sprintf("the selector %s cut it.", last.Stage)
	}
	for _, s := range slices.Backward(earlier) {
		if s.Kind == pipeline.KindScorer {
			break // which undid the order before it
		}
		if s.Kind == pipeline.KindSelector && s.After > s.Before {
			v.Answer += fmt.Sprintf(" It was %s until %s moved it down.", ordinal(s.Before), s.Stage)
			break
		}
	}
}

// describe returns "" for a stage that decides nothing.
func describe(s pipeline.Sighting) string {
	switch {
	case s.Kind == pipeline.KindSource:
		return fmt.Sprintf("offered it %s of %d", ordinal(s.Before), s.Of)
	case s.Kind == pipeline.KindExcluder:
		return "it " + cmp.Or(s.Reason, "is excluded")
	case s.Kind == pipeline.KindScorer:
		return "scored it " + format(number(s.Score))
	case s.Kind == pipeline.KindFilter && s.After == 0:
		return "dropped it"
	case s.Kind == pipeline.KindFilter:
		return "kept it"
	case s.Kind != pipeline.KindSelector:
		return ""
	case s.After == 0:
		return fmt.Sprintf("cut it at %s of %d", ordinal(s.Before), s.Of)
	case s.After != s.Before:
		return fmt.Sprintf("moved it from %s to %s", ordinal(s.Before), ordinal(s.After))
	}
	return fmt.Sprintf("has it %s", ordinal(s.After))
}

// idleSources names the sources that might have offered more.
func idleSources(page *pipeline.Page) string {
	var notes []string
	for _, span := range page.Trace {
		switch {
		case span.Kind != pipeline.KindSource:
		case span.Off:
			notes = append(notes, fmt.Sprintf(" The source %s is off.", span.Stage))
		case span.Err != nil:
			notes = append(notes, fmt.Sprintf(" The source %s was degraded.", span.Stage))
		}
	}
	slices.Sort(notes)
	return strings.Join(slices.Compact(notes), "")
}

func ordinal(n int) string {
	if last := n % 10; 1 <= last && last <= 3 && n%100/10 != 1 {
		return fmt.Sprint(n, [...]string{1: "st", 2: "nd", 3: "rd"}[last])
	}
	return fmt.Sprint(n, "th")
}
