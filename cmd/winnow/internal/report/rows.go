package report

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/bytedance/sonic"
	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/files"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

const (
	maxActions = 200
	maxValue   = 1e18 // as for ingest.Event; its square is far from overflowing
)

// A row is what the join needs of a request or, if it has an action, of an event.
type row struct {
	User string    `json:"-"`
	ID   string    `json:"k"`
	Time time.Time `json:"t"`

	Feed    string         `json:"n,omitempty"`
	Arms    []exposure.Arm `json:"a,omitempty"`
	Items   []string       `json:"s,omitempty"`
	Latency float64        `json:"l,omitempty"`
	Rows    int            `json:"r,omitempty"`
	Failed  bool           `json:"f,omitempty"`

	Action string   `json:"d,omitempty"`
	Item   string   `json:"i,omitempty"`
	Value  *float64 `json:"v,omitempty"`
}

// A survey is what must be known of all rows before any user can be counted.
type survey struct {
	experiments map[string]sightings
	actions     map[string]bool // whether any of its events has a value
}

func newSurvey() *survey {
	return &survey{experiments: map[string]sightings{}, actions: map[string]bool{}}
}

// rows yields the records and then the events, surveying them as they pass.
func (s *survey) rows(records iter.Seq2[*exposure.Record, error], events iter.Seq2[ingest.Event, error]) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		for r, err := range records {
			if err != nil {
				yield(row{}, err)
				return
			}
			if !yield(s.request(r), nil) {
				return
			}
		}
		for e, err := range events {
			if err != nil {
				yield(row{}, err)
				return
			}
			if !yield(s.event(e)) {
				return
			}
		}
	}
}

func (s *survey) request(r *exposure.Record) row {
	for _, arm := range r.Arms {
		if s.experiments[arm.Experiment] == nil {
			s.experiments[arm.Experiment] = sightings{}
		}
		s.experiments[arm.Experiment].add(arm, r.Time.UTC())
	}
	items := make([]string, len(r.Items))
	for i, item := range r.Items {
		items[i] = item.ID
	}
	return row{
		User: r.User, ID: r.RequestID, Time: r.Time.UTC(), Feed: r.Feed, Arms: r.Arms,
		Items: items, Latency: r.LatencyMS, Rows: r.RowsRead, Failed: r.Failed,
	}
}

func (s *survey) event(e ingest.Event) (row, error) {
	r := row{User: e.User, ID: e.Key(), Time: e.Time.UTC(), Action: tile.FoldAction(e.Action), Item: e.Item}
	if e.HasValue {
		r.Value = &e.Value
	}
	s.actions[r.Action] = s.actions[r.Action] || e.HasValue
	switch {
	case len(s.actions) > maxActions:
		return r, fmt.Errorf("the events have over %d actions, such as %q; is the right column read as the action?", maxActions, e.Action)
	case math.Abs(e.Value) > maxValue:
		return r, fmt.Errorf("an event of user %q has the value %g, and the limit is ±%g", e.User, e.Value, maxValue)
	}
	return r, nil
}

// sortByUser brings each user's rows together. The project's external sort orders
// events by time, so a row travels in an event whose time is a hash of its user.
func sortByUser(ctx context.Context, rows iter.Seq2[row, error]) (*files.Sorted, error) {
	return files.Sort(ctx, func(yield func(ingest.Event, error) bool) {
		for r, err := range rows {
			carrier := ingest.Event{User: r.User, Time: time.Unix(int64(xxhash.Sum64String(r.User)>>2), 0)}
			if err == nil {
				carrier.Item, err = sonic.MarshalString(&r)
			}
			if !yield(carrier, err) {
				return
			}
		}
	}, "")
}

// eachUser passes each user's rows to visit, which must not keep the slice.
func eachUser(ctx context.Context, sorted *files.Sorted, visit func([]row)) error {
	var rows []row
	for carrier, err := range sorted.All() {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if len(rows) > 0 && rows[0].User != carrier.User {
			visit(rows)
			rows = rows[:0]
		}
		rows = append(rows, row{User: carrier.User})
		if err := sonic.UnmarshalString(carrier.Item, &rows[len(rows)-1]); err != nil {
			return fmt.Errorf("read sorted rows: %w", err)
		}
	}
	visit(rows)
	return nil
}
