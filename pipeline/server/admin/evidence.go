package admin

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

// maxTermsShown is how many terms of a sum get a row of their own. The JSON has them all.
const maxTermsShown = 12

// evidence is what stands behind a step of the trail.
type evidence struct {
	// Values are those that the stage went by.
	Values []reading `json:"values,omitempty"`
	Notes  []string  `json:"notes,omitempty"`
	Terms  []term    `json:"terms,omitempty"`
	// Sum is that of the terms, and Link the function that stands between it and the result.
	Sum  *number `json:"sum,omitempty"`
	Link string  `json:"link,omitempty"`
}

// A reading is the item's value in one column.
type reading struct {
	Name  string `json:"name"`
	Value any    `json:"value"`
	// Unread says that the value is missing because it could not be read.
	Unread bool `json:"unread,omitempty"`
}

type term struct {
	Name  string `json:"name"`
	Basis string `json:"basis,omitempty"`
	Value number `json:"value"`
	// Item is set if the term is due to an item, whose id is the name.
	Item *item `json:"item,omitempty"`
}

// timeSources is the set of the sources whose scores are times.
type timeSources map[string]bool

func timeSourcesOf(feed *pipeline.Pipeline) timeSources {
	sources := timeSources{}
	for _, stage := range feed.Stages() {
		sources[stage.Name] = stage.ScoreIsTime
	}
	return sources
}

// timeOf returns the time that a source's score stands for, if it stands for one.
func (t timeSources) timeOf(source string, score number) (at time.Time, ok bool) {
	const year10000 = 253_402_300_800 // JSON has no later times.
	if seconds := float64(score); t[source] && 0 <= seconds && seconds < year10000 {
		return time.UnixMilli(int64(seconds * 1000)).UTC(), true
	}
	return at, false
}

// date gives an item the times that its sources' scores stand for.
func (t timeSources) date(it *item) {
	it.SourceTimes = map[string]time.Time{}
	for source, score := range it.Sources {
		if at, ok := t.timeOf(source, score); ok {
			it.SourceTimes[source] = at
		}
	}
}

func evidenceOf(s pipeline.Sighting, times timeSources) evidence {
	e := evidence{Notes: s.Notes, Link: s.Link}
	var sum number
	for _, given := range s.Terms {
		t := term{Name: given.Name, Basis: given.Basis, Value: number(given.Value)}
		if given.IsItem {
			t.Item = &item{id: pipeline.IDOf(t.Name), ID: t.Name, Score: number(math.NaN())}
		}
		sum += t.Value
		e.Terms, e.Sum = append(e.Terms, t), &sum
	}
	if valuesMatter(s) {
		e.Values = readings(s, s.Reads, times)
	}
	return e
}

// valuesMatter reports whether the values that a stage read help to explain what it did.
func valuesMatter(s pipeline.Sighting) bool {
	if slices.ContainsFunc(s.Terms, func(t pipeline.Term) bool { return t.Basis != "" }) {
		return false // The terms show them.
	}
	setBack := s.After == 0 || s.Kind == pipeline.KindSelector && s.After > s.Before
	return setBack || s.Kind == pipeline.KindScorer || len(s.Notes)+len(s.Terms) > 0
}

// readings returns the item's values in the named columns.
func readings(s pipeline.Sighting, names []string, times timeSources) (values []reading) {
	for _, d := range s.Columns {
		if !slices.Contains(names, d.Name) {
			continue
		}
		r := reading{Name: d.Name, Value: cell(d, 0), Unread: d.IsUnread(0) && d.IsMissing(0)}
		source, isSource := strings.CutPrefix(d.Name, sourcePrefix)
		if score, ok := r.Value.(number); ok && isSource {
			if at, isTime := times.timeOf(source, score); isTime {
				r.Value = at
			}
		}
		values = append(values, r)
	}
	return values
}

// IsEmpty reports whether there is nothing to show.
func (e evidence) IsEmpty() bool { return len(e.Values)+len(e.Notes)+len(e.Terms) == 0 }

// Text is more exact than [format], since a filter may have refused a value by a hair.
func (r reading) Text() string {
	switch value := r.Value.(type) {
	case nil:
		if r.Unread {
			return "could not be read"
		}
		return "missing"
	case number:
		return strconv.FormatFloat(float64(value), 'g', 12, 64)
	case []string:
		return format("[" + strings.Join(value, ", ") + "]")
	}
	return format(r.Value)
}

// A termRow is a term as the template draws it. Left and Width place its bar, which starts at 0.
type termRow struct {
	term
	Left, Width string
}

// IsNegative picks the bar's colour.
func (r termRow) IsNegative() bool { return r.Value < 0 }

// Rows returns the terms, the largest first, with the smallest of many taken together. A
// missing term comes before all, since it makes the sum missing.
func (e evidence) Rows() []termRow {
	size := func(t term) float64 {
		if math.IsNaN(float64(t.Value)) {
			return math.Inf(1)
		}
		return math.Abs(float64(t.Value))
	}
	terms := slices.Clone(e.Terms)
	slices.SortStableFunc(terms, func(a, b term) int { return cmp.Compare(size(b), size(a)) })
	if len(terms) > maxTermsShown+1 {
		others := term{Name: fmt.Sprint(len(terms)-maxTermsShown, " smaller terms")}
		for _, t := range terms[maxTermsShown:] {
			others.Value += t.Value
		}
		terms = append(terms[:maxTermsShown], others)
	}
	var lo, hi float64
	for _, t := range terms {
		if !math.IsInf(size(t), 0) {
			lo, hi = min(lo, float64(t.Value)), max(hi, float64(t.Value))
		}
	}
	rows := make([]termRow, len(terms))
	for i, t := range terms {
		rows[i] = termRow{t, share(min(float64(t.Value), 0)-lo, hi-lo), share(math.Abs(float64(t.Value)), hi-lo)}
	}
	return rows
}

// Total is the sum, for the template.
func (e evidence) Total() number { return *e.Sum }
