package pagelog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// An Entry is a page that was served.
type Entry struct {
	User string
	// Time is when the request began, by the clock of the replica that served it.
	Time time.Time
	// Page has what the caller was told, except the items' fields.
	Page *pipeline.Page
}

// A Query asks for the pages of a user, of a request, or of both.
type Query struct {
	// User may be empty if there is a RequestID. The log then looks among the requests that it has
	// lately recorded itself, so it does not find those of another replica, or from before a restart.
	User      string
	RequestID string
	// Limit is the most pages to return, from 1 to [dedupclient.MaxLoggedPages].
	Limit int
	// Now ends the hour that is searched. The default is the time of the call.
	Now time.Time
}

// Find returns the latest pages that match q, newest first. It finds all that this log has
// recorded, and those of other replicas a moment after they were served.
func (l *Log) Find(ctx context.Context, q Query) ([]Entry, error) {
	if q.User == "" && q.RequestID == "" || q.Limit < 1 {
		return nil, fmt.Errorf("%w: a query needs a user or a request id, and a limit", pipeline.ErrInvalid)
	}
	if err := l.Flush(ctx); err != nil {
		return nil, err
	}
	users := []string{q.User}
	if q.User == "" {
		users = l.requests.users(q.RequestID, q.Limit)
	}
	var entries []Entry
	for _, user := range users {
		seen, err := l.history.Read(ctx, dedupclient.Query{
			User: user, Now: q.Now, Logged: dedupclient.LogQuery{Latest: q.Limit, RequestID: q.RequestID},
		})
		if err != nil {
			return nil, err
		}
		for _, row := range seen.Rows(dedupclient.Logged) {
			page, err := decode(row.Items)
			if err != nil {
				return nil, fmt.Errorf("the logged page of %s: %w", row.Time.Format(time.RFC3339Nano), err)
			}
			if q.RequestID == "" || page.RequestID == q.RequestID { // The history goes by a hash of it.
				entries = append(entries, Entry{user, row.Time, page})
			}
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return b.Time.Compare(a.Time) })
	return entries[:min(len(entries), q.Limit)], nil
}

// encode returns the page's binary form, and then a byte that says whether it answered a retry.
// Fields are left out, since they can be far larger than the rest.
func encode(page *pipeline.Page) ([]byte, error) {
	brief := pipeline.Page{
		RequestID: page.RequestID, Feed: page.Feed, Items: page.Items, Exhausted: page.Exhausted, Degraded: page.Degraded, Arms: page.Arms,
	}
	encoded, err := brief.MarshalBinary()
	if page.Retried {
		return append(encoded, 1), err
	}
	return append(encoded, 0), err
}

func decode(encoded []byte) (*pipeline.Page, error) {
	if len(encoded) == 0 {
		return nil, errors.New("it is empty")
	}
	page, last := &pipeline.Page{}, len(encoded)-1
	if err := page.UnmarshalBinary(encoded[:last]); err != nil {
		return nil, err
	}
	page.Retried = encoded[last] == 1
	return page, nil
}
