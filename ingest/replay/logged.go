package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

// A Join labels the pages of an exposure log with the events that followed.
type Join struct {
	// Log is read twice. Records that are new the second time are passed over, so a
	// server may be writing it.
	Log iter.Seq2[*exposure.Record, error]
	// Events may be in any order.
	Events iter.Seq2[ingest.Event, error]
	Goal   Goal
	// Window is how long after a page an event still counts for it.
	Window time.Duration
}

type (
	userItem struct{ user, item string }
	pageKey  struct {
		request, user string
		nanos         int64
	}
)

func keyOf(r *exposure.Record) pageKey { return pageKey{r.RequestID, r.User, r.Time.UnixNano()} }

type gradedEvent struct {
	at    time.Time
	grade int
}

// A survey is what a first reading of the log finds.
type survey struct {
	pages map[pageKey]bool
	met   map[userItem][]gradedEvent // for each item shown, when the goal was met
	types map[string]pipeline.Type   // 0 while no value has told
}

// Write writes a row for each item that was shown. It returns how many pages there
// were, and how many of them have a window that reaches past the last event.
func (j *Join) Write(ctx context.Context, rows *RowFile) (pages, open int, err error) {
	if err := j.Goal.validate(); err != nil {
		return 0, 0, err
	}
	s, err := j.survey(ctx)
	if err != nil {
		return 0, 0, err
	}
	var last time.Time
	for e, err := range j.Events {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return 0, 0, err
		}
		if earlier, shown := s.met[userItem{e.User, e.Item}]; shown && j.Goal.grade(e) > 0 {
			s.met[userItem{e.User, e.Item}] = append(earlier, gradedEvent{e.Time, j.Goal.grade(e)})
		}
		if e.Time.After(last) {
			last = e.Time
		}
	}
	for _, events := range s.met {
		slices.SortFunc(events, func(a, b gradedEvent) int { return a.at.Compare(b.at) })
	}
	var columns []column
	for _, name := range slices.Sorted(maps.Keys(s.types)) {
		columns = append(columns, column{name, s.types[name]})
	}
	if err := rows.start(columns); err != nil {
		return 0, 0, err
	}
	features := make([]any, len(columns))
	for r, err := range j.Log {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return 0, 0, err
		}
		if r.Retried || !s.pages[keyOf(r)] {
			continue
		}
		delete(s.pages, keyOf(r)) // a record that was delivered twice counts once
		if pages++; r.Time.Add(j.Window).After(last) {
			open++
		}
		for _, item := range r.Items {
			for i, c := range columns {
				if features[i] = item.Features[c.name]; c.typ == 0 {
					features[i] = nil
				}
			}
			grade := j.gradeAfter(s.met[userItem{r.User, item.ID}], r.Time)
			if err := rows.write(&row{r.RequestID, r.User, item.ID, r.Time, item.Position, grade, features}); err != nil {
				return 0, 0, err
			}
		}
	}
	return pages, open, nil
}

// gradeAfter returns the highest grade among the sorted events that are in the window of a page.
func (j *Join) gradeAfter(events []gradedEvent, page time.Time) (grade int) {
	// Many sources keep whole seconds, which puts a quick answer before its page.
	second := page.Truncate(time.Second)
	first, _ := slices.BinarySearchFunc(events, second, func(e gradedEvent, t time.Time) int { return e.at.Compare(t) })
	for _, e := range events[first:] {
		if e.at.Sub(page) > j.Window {
			break
		}
		if e.at.Equal(second) || !e.at.Before(page) {
			grade = max(grade, e.grade)
		}
	}
	return grade
}

func (j *Join) survey(ctx context.Context) (*survey, error) {
	s := &survey{map[pageKey]bool{}, map[userItem][]gradedEvent{}, map[string]pipeline.Type{}}
	for r, err := range j.Log {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		if r.Retried {
			continue // It has no features to learn from.
		}
		for _, item := range r.Items {
			s.pages[keyOf(r)], s.met[userItem{r.User, item.ID}] = true, nil
			for name, value := range item.Features {
				was, is := s.types[name], typeOf(value)
				if was != 0 && is != 0 && was != is {
					return nil, fmt.Errorf("the feature %q is of type %s in request %s, and %s in others: take the logs of each config apart", name, is, r.RequestID, was)
				}
				s.types[name] = cmp.Or(was, is)
			}
		}
	}
	if len(s.pages) == 0 {
		return nil, errors.New("the exposure log holds no page with items")
	}
	return s, nil
}

// typeOf returns the type of a value read from JSON, or 0 if it does not tell.
func typeOf(value any) pipeline.Type {
	switch v := value.(type) {
	case float64:
		return pipeline.TypeFloat
	case string:
		return pipeline.TypeLabel
	case []any:
		switch {
		case len(v) == 0:
		case slices.ContainsFunc(v, func(element any) bool { return typeOf(element) != pipeline.TypeFloat }):
			return pipeline.TypeList
		default:
			return pipeline.TypeVector
		}
	}
	return 0
}
