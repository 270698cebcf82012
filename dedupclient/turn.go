package dedupclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/internal/hotkey"
	"github.com/winnowfeed/winnow/pipeline"
)

var errTurnEnded = errors.New("the user's turn has ended")

// A queue lines up one user's requests. Only choosing a page is done in turn:
// each request reads the store before its turn and writes after it, and learns
// of the pages that its read may have missed from the claims.
type queue struct {
	token   chan struct{} // full during a turn
	members int

	// The claims form a list, oldest first, that ends in an empty one. A
	// member points at where it must start, and the collector frees the rest.
	unstored *claim // the oldest whose write has not returned
	last     *claim
}

// A claim is a page that a turn chose.
type claim struct {
	ids    []pipeline.ID
	at     time.Time
	stored bool
	next   *claim
}

type turn struct {
	client *Client
	user   string
	queue  *queue
	seen   *Seen
	at     time.Time
	ended  atomic.Bool
}

// Begin implements [History]. Its error wraps [pipeline.ErrOverloaded] if the
// user has too many requests under way for this one to be served in time.
func (c *Client) Begin(ctx context.Context, q Query) (Turn, error) {
	q.Now = orNow(q.Now)
	t := &turn{client: c, user: q.User}
	from, err := t.join()
	if err != nil {
		return nil, err
	}
	if t.seen, err = c.Read(ctx, q); err == nil {
		err = t.wait(ctx)
	}
	if err != nil {
		t.leave()
		return nil, err
	}
	// Pages are dated in the order of their turns, whatever the clocks say:
	// one that slipped back would leave "the last M items" too soon.
	var newest time.Time
	if rows := t.seen.of(Sent).rows; len(rows) > 0 {
		newest = rows[0].Time
	}
	for cl := from; cl.next != nil; cl = cl.next {
		t.seen.claimed.Add(cl.ids...)
		newest = later(newest, cl.at)
	}
	t.seen.claimedAt, t.at = newest, later(q.Now, newest.Add(time.Millisecond))
	return t, nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// join enters the queue, and returns the oldest claim that a read begun from
// now on may miss.
func (t *turn) join() (*claim, error) {
	c := t.client
	c.mu.Lock()
	defer c.mu.Unlock()
	q := c.queues[t.user]
	if q == nil {
		end := &claim{}
		q = &queue{token: make(chan struct{}, 1), unstored: end, last: end}
		c.queues[t.user] = q
	}
	if q.members == hotkey.MaxWaiting {
		return nil, fmt.Errorf("%w: the user has %d requests under way", pipeline.ErrOverloaded, hotkey.MaxWaiting)
	}
	q.members++
	t.queue = q
	return q.unstored, nil
}

func (t *turn) leave() {
	c := t.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.queue.members--; t.queue.members == 0 {
		delete(c.queues, t.user)
	}
}

func (t *turn) wait(ctx context.Context) error {
	select {
	case t.queue.token <- struct{}{}:
		return nil
	default:
	}
	select {
	case t.queue.token <- struct{}{}:
		return nil
	case <-time.After(hotkey.Patience(ctx)):
		return fmt.Errorf("%w: the user's earlier requests leave no time for this one", pipeline.ErrOverloaded)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *turn) Seen() *Seen { return t.seen }

func (t *turn) End() {
	if !t.ended.Swap(true) {
		<-t.queue.token
		t.leave()
	}
}

func (t *turn) MarkSent(ctx context.Context, ids []pipeline.ID) error {
	if t.ended.Swap(true) {
		return errTurnEnded
	}
	defer t.leave()
	c, q := t.client, t.queue
	c.mu.Lock()
	cl := q.last
	cl.ids, cl.at, cl.next = slices.Clone(ids), t.at, &claim{}
	q.last = cl.next
	c.mu.Unlock()
	<-q.token

	err := c.MarkSent(ctx, t.user, cl.at, cl.ids)

	c.mu.Lock()
	defer c.mu.Unlock()
	cl.stored = true // or failed, and then the page is not delivered
	for q.unstored.stored {
		q.unstored = q.unstored.next
	}
	return err
}
