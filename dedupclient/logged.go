package dedupclient

import (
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

// pageBits are the bits of a logged row's tie that come from its page. They keep apart the pages
// that several feeds give one request id in one millisecond. The other bits come from the id.
const pageBits = 1<<16 - 1

// NewLoggedRow returns the row that records an encoded page as served at a time. Package pagelog
// writes and reads such rows. They are kept apart from [Served] rows, so that a retry never has
// to look through them.
func NewLoggedRow(user, requestID string, at time.Time, page []byte) Row {
	tie := xxhash.Sum64String(requestID)&^pageBits | xxhash.Sum64(page)&pageBits
	return Row{User: user, Kind: Logged, Time: time.UnixMilli(at.UnixMilli()).UTC(), Tie: tie, Items: page}
}

func (c *Client) readLogged(ctx context.Context, user string, now time.Time, q LogQuery) ([]Row, error) {
	if q.Latest == 0 {
		return nil, nil
	}
	request, expected := xxhash.Sum64String(q.RequestID)&^pageBits, q.Latest
	if q.RequestID != "" {
		expected = MaxLoggedPages // The request may be anywhere among the user's pages.
	}
	var rows []Row
	err := hooks.Client(ctx, "history", "read", func(ctx context.Context) error {
		return c.store.ScanHistory(ctx, user, Logged, now.Add(-ServedRetention), expected, func(row Row) bool {
			if q.RequestID == "" || row.Tie&^pageBits == request {
				rows = append(rows, Row{Kind: Logged, Time: row.Time, Items: slices.Clone(row.Items)})
			}
			return len(rows) < q.Latest
		})
	})
	if err != nil {
		return nil, fmt.Errorf("read logged pages: %w", err)
	}
	return rows, nil
}

func checkLogged(row Row) error {
	if len(row.Items) == 0 {
		return errors.New("a logged row needs a page; make it with NewLoggedRow")
	}
	return nil
}
