package report

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/bytedance/sonic"
	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/files"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

// A row is what the join needs of a request or, if it has an action, of an event.
type row struct {
	User string    `json:"-"`
	ID   string    `json:"k"`
	Time time.Time `json:"t"`

	Feed      string            `json:"n,omitempty"`
	Arms      []exposure.Arm    `json:"a,omitempty"`
	Revisions map[string]string `json:"x,omitempty"`
	Items     []string          `json:"s,omitempty"`
	Latency   float64           `json:"l,omitempty"`
	Rows      int               `json:"r,omitempty"`
	Failed    bool              `json:"f,omitempty"`
	Retried   bool              `json:"e,omitempty"`
	// OtherFeed marks a request that does not count, and only shows when its arms reached the user.
	OtherFeed bool `json:"o,omitempty"`

	Action string        `json:"d,omitempty"`
	Item   string        `json:"i,omitempty"`
	Value  *float64      `json:"v,omitempty"`
	span   time.Duration // from Time, within which the event happened
}

// sortByUser brings each user's rows together. The project's external sort orders
// events by time, so a row travels in an event whose time is a hash of its user.
func sortByUser(ctx context.Context, rows iter.Seq2[row, error]) (*files.Sorted, error) {
	return files.Sort(ctx, func(yield func(ingest.Event, error) bool) {
		for r, err := range rows {
			user := ranking.UserKey(r.User) // The store has no other id for a visitor who has been merged.
			carrier := ingest.Event{User: user, Time: time.Unix(int64(xxhash.Sum64String(user)>>2), 0)}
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
