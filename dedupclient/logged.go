package dedupclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/internal/hooks"
)

// MaxLoggedPages is the highest [LogQuery.Latest].
const MaxLoggedPages = 1000

// A LogQuery asks for a user's [Logged] rows of the last [ServedRetention].
type LogQuery struct {
	// Latest is the most rows to return, newest first. With 0 the log is not read.
	Latest int
	// RequestID, unless it is empty, leaves out the pages of other requests.
	RequestID string
}

// The tie of a logged row has three parts. The highest is the microsecond within the row's
// millisecond, which orders pages that were served that close together. The next is from the
// request's id. The lowest is from the page, and keeps apart those that several feeds give one id.
const (
	microsecondShift = 54
	pageBits         = 1<<16 - 1
	requestBits      = 1<<microsecondShift - 1 - pageBits
)

// NewLoggedRow returns the row that records an encoded page as served at a time. Package pagelog
// writes and reads such rows. They are kept apart from [Served] rows, so that a retry never has
// to look through them.
func NewLoggedRow(user, requestID string, at time.Time, page []byte) Row {
	millisecond := time.UnixMilli(at.UnixMilli()).UTC()
	tie := uint64(at.Sub(millisecond).Microseconds())<<microsecondShift | xxhash.Sum64String(requestID)&requestBits | xxhash.Sum64(page)&pageBits
	return Row{User: user, Kind: Logged, Time: millisecond, Tie: tie, Items: page}
}

func (c *Client) readLogged(ctx context.Context, user string, now time.Time, q LogQuery) ([]Row, error) {
	if q.Latest == 0 {
		return nil, nil
	}
	request, expected := xxhash.Sum64String(q.RequestID)&requestBits, q.Latest
	if q.RequestID != "" {
		expected = MaxLoggedPages // The request may be anywhere among the user's pages.
	}
	var rows []Row
	err := hooks.Client(ctx, "history", "read", func(ctx context.Context) error {
		return c.store.ScanHistory(ctx, user, Logged, now.Add(-ServedRetention), expected, func(row Row) bool {
			// A store gives the rows of one millisecond in any order, so the last millisecond is read whole.
			if len(rows) >= q.Latest && !row.Time.Equal(rows[len(rows)-1].Time) {
				return false
			}
			if q.RequestID == "" || row.Tie&requestBits == request {
				rows = append(rows, Row{Kind: Logged, Time: row.Time, Tie: row.Tie, Items: slices.Clone(row.Items)})
			}
			return true
		})
	})
	if err != nil {
		return nil, fmt.Errorf("read logged pages: %w", err)
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.Tie, a.Tie)) })
	return rows[:min(len(rows), q.Latest)], nil
}

func checkLogged(row Row) error {
	if len(row.Items) == 0 {
		return errors.New("a logged row needs a page; make it with NewLoggedRow")
	}
	return nil
}
