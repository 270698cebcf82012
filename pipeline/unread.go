package pipeline

import (
	"math"
	"slices"
)

// This file makes filters fail closed. A value that could not be read looks just like one that
// is absent, so a filter such as "not flagged" would pass it. The engine therefore tracks which
// values are unread, through the stages that compute from them, and drops their candidates at
// any filter that reads them.

// MarkUnread says that the value in row could not be read, as opposed to being absent. A filter
// that reads the column drops that candidate, and so does one that reads a column computed from it.
func (d *Data) MarkUnread(row int) {
	if d.Unread == nil {
		d.Unread = make([]bool, d.Len())
	}
	d.Unread[row] = true
}

// IsUnread reports whether the value in row could not be read.
func (d *Data) IsUnread(row int) bool { return d.Unbuilt || d.Unread != nil && d.Unread[row] }

// IsMissing reports whether row has no value, because it is absent or could not be read.
func (d *Data) IsMissing(row int) bool {
	switch d.Type {
	case TypeFloat:
		return math.IsNaN(d.Floats[row])
	case TypeInt:
		return d.Ints[row] == MissingInt
	case TypeLabel:
		return d.Labels[row] == ""
	case TypeList:
		return d.Lists[row] == nil
	default:
		return d.Vectors[row] == nil
	}
}

func (d *Data) hasUnread() bool { return d != nil && (d.Unbuilt || d.Unread != nil) }

// unreadInputs returns the rows for which something that the stage reads could not be read, or
// nil if there are none. It is called before the stage runs, which may overwrite its inputs.
func (t *task) unreadInputs() (unread []bool) {
	loaderFailed := slices.ContainsFunc(t.step.after, func(s *step) bool {
		return s.kind == KindLoader && t.run.latest[s.index].span.Err != nil
	})
	if loaderFailed {
		return filled(nil, t.batch.Len(), true)
	}
	for i, d := range t.batch.columns {
		if !t.step.uses[i].reads || !d.hasUnread() {
			continue
		}
		if unread == nil {
			unread = make([]bool, d.Len())
		}
		for row := range unread {
			unread[row] = unread[row] || d.IsUnread(row)
		}
	}
	return unread
}

// failClosed marks the unread values among the results of a stage that succeeded, and has a
// filter drop the candidates that it could not judge.
func (t *task) failClosed() {
	if t.unread == nil && t.partial == nil {
		return
	}
	var written []*Data
	for i, u := range t.step.uses {
		// A column of the wrong length is about to fail the request.
		if d := t.batch.columns[i]; u.writes && d.Len() == t.batch.Len() {
			written = append(written, d)
		}
	}
	// A stage that did part of its job, and does not say which, may have missed any missing value.
	suspectMissing := t.partial != nil && !slices.ContainsFunc(written, (*Data).hasUnread)
	for row := range t.batch.Len() {
		inputUnread := t.unread != nil && t.unread[row]
		if inputUnread && t.step.kind == KindFilter {
			t.keep[row] = false
		}
		for _, d := range written {
			if inputUnread || suspectMissing && d.IsMissing(row) {
				d.MarkUnread(row)
			}
		}
	}
}

// markWritesUnread marks all that a stage would have written, had it not failed.
func (t *table) markWritesUnread(s *step) {
	for _, u := range s.uses {
		if !u.writes {
			continue
		}
		d := t.newData(u.key) // A stage that was left behind may be reading the old one.
		d.gather(t.get(u.slot), t.identity(len(t.ids)))
		d.Unread = filled(nil, len(t.ids), true)
		t.columns[u.index] = column{d, len(t.origins)}
	}
}
