package featureclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// ErrPartial marks a read that failed for only some of its ids. Their values are
// missing, and the rest are good.
var ErrPartial = errors.New("some features could not be read")

// Read fills each column with the feature of its Name, a slot for each id, as of
// at. For a user, the id is [pipeline.IDOf] the user's text.
//
// A column with no Type gets that of [Client.TypeOf]. A counter can be read as a
// float (a count with no half-life as an int too), a declared attribute as its type (an int as a float too, and a
// list as its text), and an undeclared one as any type.
// Letter case does not matter in a name. Text that does not fit the type is missing. So is
// a counter that the store does not keep, or whose window, at so early a time,
// needs tiles that have expired. After an error every value is missing,
// unless it wraps [ErrPartial]. [pipeline.Data.IsUnread] then tells those that failed from
// those that are absent, except through the feature service, where any missing one may have failed.
//
// The store holds no past states: at sets where windows start, and should not be
// earlier than the events that were written.
func (c *Client) Read(ctx context.Context, entity string, ids []pipeline.ID, at time.Time, into ...*pipeline.Data) error {
	for _, d := range into {
		d.Unread = nil
	}
	v, err := c.viewOf(ctx, entity, into)
	if remote, ok := c.store.(ColumnReader); ok && err == nil {
		err = remote.ReadColumns(ctx, entity, ids, at, into)
	} else if err == nil {
		err = c.readCached(ctx, v, ids, at, into)
	}
	if err != nil && !errors.Is(err, ErrPartial) {
		for _, d := range into {
			d.Reset(len(ids))
		}
	}
	return err
}

// A lookup is one call's pass over the cache.
type lookup struct {
	*Client
	ctx  context.Context
	view *view
	at   time.Time
	asOf asOf
	now  time.Duration

	rows  []*row // by id
	waits []wait
	// What the caller must wait for loads apart from what it only refreshes.
	needed, ahead *load
}

type wait struct {
	ticket
	slot int
}

// beginLookup takes each id's row from the cache, and starts to load the others.
func (c *Client) beginLookup(ctx context.Context, v *view, ids []pipeline.ID, at time.Time) *lookup {
	l, ok := c.lookups.Get().(*lookup)
	if !ok {
		l = &lookup{}
	}
	*l = lookup{
		Client: c, ctx: ctx, view: v, at: at, asOf: asOf{minute: tile.Minute(at), millis: at.UnixMilli()}, now: c.age(),
		rows: slices.Grow(l.rows[:0], len(ids))[:len(ids)], waits: l.waits[:0],
	}
	if v.holds == tileCopies {
		l.asOf.span = c.spanAt(v.entity, l.asOf.minute)
	}
	l.findAll(ids)
	l.launch(&l.needed)
	l.launch(&l.ahead)
	return l
}

// end gives the lookup's memory to a later one.
func (l *lookup) end() {
	pool := &l.lookups
	clear(l.rows)
	clear(l.waits)
	*l = lookup{rows: l.rows, waits: l.waits}
	pool.Put(l)
}

func (c *Client) readCached(ctx context.Context, v *view, ids []pipeline.ID, at time.Time, into []*pipeline.Data) error {
	if err := c.follower.keepUp(ctx); err != nil {
		return err
	}
	l := c.beginLookup(ctx, v, ids, at)
	defer l.end()

	stats := metered(ctx, &c.stats)
	stats.hits.Add(int64(len(ids) - len(l.waits)))
	stats.misses.Add(int64(len(l.waits)))
	pipeline.CountRows(ctx, len(l.waits))
	err := l.collect()
	if err == nil || errors.Is(err, ErrPartial) {
		scatter(l.rows, into)
	}
	if errors.Is(err, ErrPartial) {
		l.markUnread(into)
	}
	return err
}

// markUnread marks the values of the ids whose loads failed. All the loads have ended.
func (l *lookup) markUnread(into []*pipeline.Data) {
	for _, w := range l.waits {
		if w.load.err == nil {
			continue
		}
		for _, d := range into {
			d.MarkUnread(w.slot)
		}
	}
}

// findAll takes each id's row from the cache, or a ticket for it.
func (l *lookup) findAll(ids []pipeline.ID) {
	v, cache := l.view, l.Client.rows
	// Most of the time goes in waiting for memory. In loops as short as the first two, the processor
	// waits for many buckets at once, and then for many rows.
	for slot, id := range ids {
		l.rows[slot] = cache.first(keyOf(v.entityID, id))
	}
	for _, r := range l.rows {
		if r != nil {
			r.used.Load() // Go has no prefetch, but it never drops an atomic load.
		}
	}
	for slot, id := range ids {
		r := l.rows[slot].find(v, keyOf(v.entityID, id))
		if r == nil || l.now >= r.refresh || !v.serves(r.asOf, l.asOf, l.staleness) {
			l.findLocked(slot, id)
			continue
		}
		if l.rows[slot] = r; !r.used.Load() {
			r.used.Store(true)
		}
	}
}

// findLocked handles an id whose row seems to be absent, stale or due for a refresh.
func (l *lookup) findLocked(slot int, id pipeline.ID) {
	v, cache := l.view, l.Client.rows
	key := keyOf(v.entityID, id)
	s := cache.shardOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	r := cache.first(key).find(v, key)
	if r == nil || l.now >= r.expires || !v.serves(r.asOf, l.asOf, l.staleness) {
		l.waits = append(l.waits, wait{l.request(&l.needed, s, key, id), slot})
		return
	}
	l.rows[slot] = r
	if l.now >= r.refresh && !r.refreshing.Swap(true) {
		l.request(&l.ahead, s, key, id)
	}
}

// canJoin reports whether a load under way is fresh enough for this call. One that was due exactly
// the staleness ago is not: with a staleness of 0, it may have read the store earlier in this very
// tick of the clock, before a write that the caller has seen.
func (l *lookup) canJoin(other *load) bool {
	if other == l.needed { // It has yet to start.
		return true
	}
	return l.view.serves(other.asOf, l.asOf, l.staleness) && (!l.view.shared || l.now-other.due < l.staleness)
}

// request joins a load of id that is fresh enough, or else adds id to *batch.
func (l *lookup) request(batch **load, s *shard, key uint64, id pipeline.ID) ticket {
	v := l.view
	if t, ok := s.ticketOf(v, key); ok && l.canJoin(t.load) {
		return t
	}
	if v.shared && !v.inMemory(l.follower.following()) {
		// A partition over its limit waits in a load of its own, which gathers
		// every request for it meanwhile and holds up no other id.
		delay, ok := l.limiter.Reserve(key, loadTimeout/2)
		if !ok {
			refused := l.newLoad(0)
			refused.err = fmt.Errorf("%w: %s %d is far over its rate limit", pipeline.ErrOverloaded, v.entity, id)
			close(refused.done)
			return ticket{load: refused}
		}
		if delay > 0 {
			alone := l.newLoad(delay)
			defer l.launch(&alone)
			return alone.add(s, key, id)
		}
	}
	if *batch == nil {
		*batch = l.newLoad(0)
	}
	t := (*batch).add(s, key, id)
	if t.index+1 == loadSize {
		l.launch(batch)
	}
	return t
}

func (l *lookup) newLoad(delay time.Duration) *load {
	return &load{view: l.view, at: l.at, asOf: l.asOf, due: l.age() + delay, done: make(chan struct{})}
}

func (l *lookup) launch(batch **load) {
	if *batch != nil {
		go l.run(l.ctx, *batch)
		*batch = nil
	}
}

// collect waits for the tickets.
func (l *lookup) collect() error {
	var (
		cause   error
		failed  int
		missing *row
	)
	for _, w := range l.waits {
		if err := w.wait(l.ctx); err != nil {
			return err
		}
		if w.load.err == nil {
			l.rows[w.slot] = w.load.rows[w.index]
			continue
		}
		if _, bug := errors.AsType[*pipeline.PanicError](w.load.err); bug {
			return w.load.err
		}
		if failed++; failed == 1 {
			cause, missing = w.load.err, l.view.missingRow()
		}
		l.rows[w.slot] = missing
	}
	metered(l.ctx, &l.stats).failed.Add(int64(failed))
	if failed == 0 || failed == len(l.rows) {
		return cause
	}
	return fmt.Errorf("%w, for %d of %d ids: %w", ErrPartial, failed, len(l.rows), cause)
}
