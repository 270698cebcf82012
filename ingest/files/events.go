package files

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/table"
)

// Events yields the events of r in the order of its rows. Each needs a user, an
// item, an action and a time; a value and an id are optional, and other columns
// are ignored.
func Events(r io.Reader, config Config) iter.Seq2[ingest.Event, error] {
	return events(r, config, nil, nil)
}

// events passes each event to observe, if that is not nil, which may read the extra fields.
func events(r io.Reader, config Config, extra []*field, observe func(*table.Reader, ingest.Event) error) iter.Seq2[ingest.Event, error] {
	var (
		fallback = strings.TrimSpace(config.Action)
		user     = newField("user", config.Columns.User, true)
		item     = newField("item", config.Columns.Item, true)
		when     = newField("time", config.Columns.Time, true)
		action   = newField("action", config.Columns.Action, fallback == "")
		value    = newField("value", config.Columns.Value, false)
		id       = newField("id", config.Columns.ID, false)
		fields   = []*field{user, item, when, action, value, id}
	)
	// With item=id, the column "id" is not also the event's id: all the events
	// of an item would count as one.
	for _, f := range []*field{value, id} {
		if !f.mapped && slices.ContainsFunc(fields, func(g *field) bool { return g.mapped && table.Key(g.names[0]) == f.role }) {
			fields = slices.DeleteFunc(fields, func(g *field) bool { return g == f })
		}
	}
	source := source{in: r, config: config, kind: "events", fields: append(fields, extra...), byPosition: config.Columns.byPosition()}
	if _, err := parseTime(config.Columns.Time); err == nil {
		return func(yield func(ingest.Event, error) bool) {
			yield(ingest.Event{}, source.withHint(&table.Error{File: config.Name, Err: fmt.Errorf(
				"%s is a time, not the name of a column, so %w", table.Quote(config.Columns.Time), table.ErrNoHeader)}))
		}
	}
	first := true
	return rows(source, func(row *table.Reader) (e ingest.Event, err error) {
		if e.User, err = user.id(); err != nil {
			return e, err
		}
		if e.Item, err = item.id(); err != nil {
			return e, err
		}
		if e.Action = cmp.Or(action.keep(action.Text()), fallback); e.Action == "" {
			return e, action.Errorf("action is missing; fill it in, or give one with --action NAME")
		}
		if when.Missing() {
			return e, when.Errorf("time is missing")
		}
		if e.Time, err = parseTime(when.Text()); err != nil {
			if first && (source.byPosition || config.Header != nil) {
				err = fmt.Errorf("%w. If this row is a header, give the columns by its names", err)
			}
			return e, when.Errorf("%w", err)
		}
		if e.Time.IsZero() || isEarly(e.Time) && !config.EarlyTimes {
			return e, when.Errorf("%s is not after 1970-01-01, so it looks like a stand-in for a missing time; if it is meant, give --early-times", table.Quote(when.Text()))
		}
		if id.seen {
			if e.ID, err = id.id(); err != nil {
				return e, err
			}
		}
		if value.seen && (!value.Missing() || value.NaN()) {
			if e.Value, err = finite(value.Column); err != nil {
				return e, err
			}
			e.HasValue = true
		}
		// What a writer would refuse is refused here, where the line is known.
		if err := e.Validate(); err != nil {
			return e, row.Errorf("%w", err)
		}
		if first = false; observe != nil {
			return e, observe(row, e)
		}
		return e, nil
	})
}

// isEarly reports whether a time is one of those, such as 1970-01-01 and 1900-01-01, that
// programs write when they have none.
func isEarly(t time.Time) bool { return t.Unix() <= 0 }

func finite(c *table.Column) (float64, error) {
	v, err := c.Float()
	if err == nil && !isFinite(v) {
		return 0, c.Errorf("%v is not a finite number; leave the cell empty if it has no value", v)
	}
	return v, err
}

func isFinite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
