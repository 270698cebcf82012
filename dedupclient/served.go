package dedupclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/internal/wire"
)

const (
	// RetryWindow is how long a [Served] row answers the retries of its request. It is a minute
	// more than the ten that callers are promised, since the clocks of replicas differ.
	RetryWindow = 11 * time.Minute
	// ServedRetention is how long the stores of this module keep [Served] and [Logged] rows.
	ServedRetention = time.Hour
)

// A RequestKey tells one of a user's requests from the others. Zero is no request.
type RequestKey uint64

// KeyOf returns the key of the request to a feed that has the given id.
func KeyOf(feed, requestID string) RequestKey {
	return RequestKey(max(xxhash.Sum64(append(wire.AppendString(nil, feed), requestID...)), 1))
}

// NewServedRow returns the row that keeps an encoded page for the retries of its request.
func NewServedRow(user string, request RequestKey, at time.Time, page []byte) Row {
	return Row{User: user, Kind: Served, Time: time.UnixMilli(at.UnixMilli()).UTC(), Tie: uint64(request), Items: page}
}

// beginStoring notes that rows are being written, until written is called. Both calls need Client.mu.
func (q *queue) beginStoring(served []Row) (written func()) {
	if len(served) == 0 {
		return func() {}
	}
	if q.storing == nil {
		q.storing = map[RequestKey]chan struct{}{}
	}
	done := make(chan struct{})
	for _, row := range served {
		q.storing[RequestKey(row.Tie)] = done
	}
	return func() {
		close(done)
		maps.DeleteFunc(q.storing, func(_ RequestKey, c chan struct{}) bool { return c == done })
	}
}

// claimRequest waits until no other turn is answering the same request. It waits too for the
// write of an attempt whose caller gave up, since a slow write is a usual reason for a retry.
func (t *turn) claimRequest(ctx context.Context, request RequestKey) error {
	c, q := t.client, t.queue
	for {
		c.mu.Lock()
		earlier, busy := q.answering[request]
		if !busy {
			earlier, busy = q.storing[request]
		}
		if !busy {
			if q.answering == nil {
				q.answering = map[RequestKey]chan struct{}{}
			}
			q.answering[request], t.request = make(chan struct{}), request
		}
		c.mu.Unlock()
		if !busy {
			return nil
		}
		select {
		case <-earlier:
		case <-ctx.Done():
			return fmt.Errorf("wait for an earlier attempt at the request: %w", ctx.Err())
		}
	}
}

// findServed answers queries for one user with the latest page of each request that has one.
func (c *Client) findServed(ctx context.Context, queries []Query) (map[RequestKey][]byte, error) {
	pages, now := make(map[RequestKey][]byte, len(queries)), queries[0].Now
	for _, q := range queries {
		if pages[q.Request] = nil; q.Now.Before(now) {
			now = q.Now
		}
	}
	missing := len(pages)
	err := hooks.Client(ctx, "history", "read", func(ctx context.Context) error {
		const usualPages = 64
		return c.store.ScanHistory(ctx, queries[0].User, Served, now.Add(-RetryWindow), usualPages, func(row Row) bool {
			if page, wanted := pages[RequestKey(row.Tie)]; wanted && page == nil {
				pages[RequestKey(row.Tie)] = slices.Clone(row.Items)
				missing--
			}
			return missing > 0
		})
	})
	if err != nil {
		return nil, fmt.Errorf("read served pages: %w", err)
	}
	return pages, nil
}

func checkServed(row Row) error {
	if row.Kind != Served || row.Tie == 0 || row.Time.IsZero() || len(row.Items) == 0 {
		return errors.New("a served row needs a request, a time and a page; make it with NewServedRow")
	}
	return nil
}
