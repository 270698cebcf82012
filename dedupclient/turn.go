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

// ErrNotLocked is the error of [Turn.MarkSent] on a turn that does not hold the lock.
var ErrNotLocked = errors.New("the turn does not hold the user's lock")

var errTurnEnded = errors.New("the user's turn has ended")

// A queue is what the open turns of one user share. The store is read before the lock is
// taken and written after it is released, so a turn learns from the queue of the pages
// that its read may have missed. Client.mu guards all but lock.
type queue struct {
	lock    chan struct{} // full while a turn holds the lock
	members int
	// answering has a channel for each request with an open turn, which closes when that ends.
	answering map[RequestKey]chan struct{}
	// storing has one for each request whose page is being written, which closes after the write.
	storing map[RequestKey]chan struct{}

	// The pages form a list, oldest first, that ends in an empty one. Each turn points at
	// the first that it has yet to see, and the garbage collector frees the rest.
	unstored *sentPage // the oldest whose write has not returned
	last     *sentPage
}

// A sentPage is a page that a turn chose.
type sentPage struct {
	ids    []pipeline.ID
	at     time.Time
	stored bool
	next   *sentPage
}

// The states of a turn.
const (
	unlocked int32 = iota
	locked
	ended
)

type turn struct {
	client *Client
	user   string
	queue  *queue
	seen   *Seen
	unseen *sentPage // the first page of the queue that the turn has not been told of
	now    time.Time
	newest time.Time // the time of the latest page that the turn knows of
	state  atomic.Int32

	meanwhile []Row      // the pages that Lock has told of
	request   RequestKey // set once no other turn is answering it
	served    []byte
}

// Begin implements [History]. Its error wraps [pipeline.ErrOverloaded] if the
// user has too many requests under way for this one to be served in time.
func (c *Client) Begin(ctx context.Context, q Query) (Turn, error) {
	q.Now = orNow(q.Now)
	t := &turn{client: c, user: q.User, now: q.Now}
	if err := t.join(); err != nil {
		return nil, err
	}
	began := false
	defer func() {
		if !began { // After a store's panic too, or the retries of the request would wait for ever.
			t.End()
		}
	}()
	if err := t.read(ctx, q); err != nil {
		return nil, err
	}
	began = true
	if rows := t.seen.of(Sent).rows; len(rows) > 0 {
		t.newest = rows[0].Time
	}
	if missed := t.catchUp(); len(missed) > 0 {
		t.seen.claimed.Add(missed...)
		t.seen.claimedRows, t.meanwhile = t.meanwhile, nil
		slices.Reverse(t.seen.claimedRows)
	}
	return t, nil
}

// read does all that q asks of Begin.
func (t *turn) read(ctx context.Context, q Query) (err error) {
	if t.seen, err = t.client.Read(ctx, q); err != nil {
		return err
	}
	if q.Request != 0 {
		if err := t.claimRequest(ctx, q.Request); err != nil {
			return err
		}
		pages, err := t.client.served.Do(ctx, q.User, q)
		if err != nil {
			return err
		}
		t.served = pages[q.Request]
	}
	if q.LockLater {
		return nil
	}
	return t.acquire(ctx)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// join enters the queue, at the oldest page that a read begun from now on may miss.
func (t *turn) join() error {
	c := t.client
	c.mu.Lock()
	defer c.mu.Unlock()
	q := c.queues[t.user]
	if q == nil {
		end := &sentPage{}
		q = &queue{lock: make(chan struct{}, 1), unstored: end, last: end}
		c.queues[t.user] = q
	}
	if q.members == hotkey.MaxWaiting {
		return fmt.Errorf("%w: the user has %d requests under way", pipeline.ErrOverloaded, hotkey.MaxWaiting)
	}
	q.members++
	t.queue, t.unseen = q, q.unstored
	return nil
}

func (t *turn) leave() {
	c := t.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.request != 0 {
		close(t.queue.answering[t.request])
		delete(t.queue.answering, t.request)
	}
	if t.queue.members--; t.queue.members == 0 {
		delete(c.queues, t.user)
	}
}

// catchUp returns the items of the pages that other turns have chosen since the last call.
func (t *turn) catchUp() (ids []pipeline.ID) {
	t.client.mu.Lock()
	last := t.queue.last
	t.client.mu.Unlock()
	// The ids, time and successor of a page before the last never change.
	for ; t.unseen != last; t.unseen = t.unseen.next {
		ids = append(ids, t.unseen.ids...)
		t.newest = later(t.newest, t.unseen.at)
		t.meanwhile = append(t.meanwhile, NewRow("", Sent, t.unseen.at, t.unseen.ids))
	}
	return ids
}

// acquire takes the user's lock.
func (t *turn) acquire(ctx context.Context) error {
	if err := t.queue.wait(ctx); err != nil {
		return err
	}
	if !t.state.CompareAndSwap(unlocked, locked) { // End was called, perhaps during the wait
		<-t.queue.lock
		return errTurnEnded
	}
	return nil
}

func (q *queue) wait(ctx context.Context) error {
	select {
	case q.lock <- struct{}{}:
		return nil // the usual case, which needs no timer
	default:
	}
	select {
	case q.lock <- struct{}{}:
		return nil
	case <-time.After(hotkey.Patience(ctx)):
		return fmt.Errorf("%w: the user's earlier requests leave no time for this one", pipeline.ErrOverloaded)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *turn) Seen() *Seen                  { return t.seen }
func (t *turn) Served() []byte               { return t.served }
func (t *turn) SentMeanwhile() []Row         { return t.meanwhile }
func (t *turn) Contains(id pipeline.ID) bool { return t.seen.Contains(id) }
func (t *turn) Reason(id pipeline.ID) string { return t.seen.Reason(id) }

func (t *turn) Lock(ctx context.Context) ([]pipeline.ID, error) {
	if t.state.Load() == locked {
		return nil, nil
	}
	if err := t.acquire(ctx); err != nil {
		return nil, err
	}
	return t.catchUp(), nil
}

func (t *turn) Unlock() {
	if t.state.CompareAndSwap(locked, unlocked) {
		<-t.queue.lock
	}
}

func (t *turn) End() {
	was := t.state.Swap(ended)
	if was == locked {
		<-t.queue.lock
	}
	if was != ended {
		t.leave()
	}
}

func (t *turn) MarkSent(ctx context.Context, ids []pipeline.ID, served ...Row) error {
	served = slices.Clone(served)
	for i, row := range served {
		if err := checkServed(row); err != nil {
			return fmt.Errorf("%w: %w", pipeline.ErrInvalid, err)
		}
		served[i].User = t.user
	}
	if t.state.Load() == unlocked {
		return ErrNotLocked
	}
	if !t.state.CompareAndSwap(locked, ended) {
		return errTurnEnded
	}
	defer t.leave()
	// Pages are dated in the order that they were chosen, whatever the clocks say. One that
	// slipped back would leave the window of the last so many items too soon.
	at := later(t.now, t.newest.Add(time.Millisecond))
	c, q := t.client, t.queue
	c.mu.Lock()
	sent := q.last
	sent.ids, sent.at, sent.next = slices.Clone(ids), at, &sentPage{}
	q.last = sent.next
	written := q.beginStoring(served)
	c.mu.Unlock()
	<-q.lock

	err := c.markSent(ctx, page{t.user, sent.at, sent.ids, served})

	c.mu.Lock()
	defer c.mu.Unlock()
	written()
	sent.stored = true // or failed, and then the page is not delivered
	for q.unstored.stored {
		q.unstored = q.unstored.next
	}
	return err
}
