package featureclient

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

const (
	loadSize = 256 // ids in one read of the store
	maxLoads = 32  // reads of the store under way, for the whole client
	// loadTimeout stands in for the callers' deadlines: a load belongs to no caller,
	// so that one's cancellation fails no other, and short deadlines still warm the cache.
	loadTimeout = 10 * time.Second
)

// A load is one read of the store, which any request may wait for.
type load struct {
	view *view
	at   time.Time
	asOf asOf
	due  time.Duration // it reads no sooner
	ids  []pipeline.ID
	// followed says that the log will tell of any later change to its rows.
	followed bool

	done chan struct{}
	rows []*row
	err  error
}

// A ticket is one id's place in a load.
type ticket struct {
	load  *load
	index int
}

// add needs the lock of id's shard.
func (l *load) add(s *shard, key uint64, id pipeline.ID) ticket {
	t := ticket{l, len(l.ids)}
	l.ids = append(l.ids, id)
	s.beginLoad(key, t)
	return t
}

// wait returns when the load has ended, or with the error of ctx.
func (t ticket) wait(ctx context.Context) error {
	select {
	case <-t.load.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Client) run(ctx context.Context, l *load) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), loadTimeout)
	defer cancel()
	defer close(l.done)

	time.Sleep(l.due - c.age())
	l.followed = c.follower.following()
	began := c.age()
	if l.view.inMemory(l.followed) {
		l.err = c.fill(ctx, l)
	} else {
		began, l.err = c.fillInTurn(ctx, l)
	}
	// A copy is of use only while the log keeps it current.
	keep := l.err == nil && (l.followed || l.view.holds == finishedRows)
	for i, id := range l.ids {
		key := keyOf(l.view.entityID, id)
		s := c.rows.shardOf(key)
		s.mu.Lock()
		if s.endLoad(key, l) && keep {
			s.put(c.stamp(l.rows[i], l, key, began), c.rows.limit>>shardBits)
		}
		s.mu.Unlock()
	}
}

// inMemory reports whether the view's rows are worked out from copies alone. It is then the loads
// of the copies that ask the store, and that its limits apply to.
func (v *view) inMemory(followed bool) bool { return followed && v.holds == finishedRows && !v.byTime }

// fillInTurn waits until the store has room for a load. It returns the client's age at the start.
func (c *Client) fillInTurn(ctx context.Context, l *load) (began time.Duration, err error) {
	slots := c.loads
	if l.view.holds != finishedRows {
		slots = c.copyLoads
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return 0, fmt.Errorf("%w: %d reads of the store are under way", pipeline.ErrOverloaded, maxLoads)
	}
	began = c.age()
	return began, hooks.Client(ctx, "features", "read", func(ctx context.Context) error { return c.fill(ctx, l) })
}

// stamp dates a row. Its times are jittered so that rows which were loaded together
// do not all come due together.
func (c *Client) stamp(r *row, l *load, key uint64, began time.Duration) *row {
	r.view, r.key, r.asOf = l.view, key, l.asOf
	r.used.Store(true)
	r.refresh, r.expires = l.asOf.span.refreshTime(began), math.MaxInt64
	if l.view.shared && (!l.followed || l.view.byTime) { // Families are not in the log.
		life := time.Duration(float64(c.staleness) * (0.8 + 0.2*rand.Float64()))
		r.refresh, r.expires = began+life*3/4, began+life
	}
	return r
}

func (c *Client) fill(ctx context.Context, l *load) (err error) {
	defer pipeline.Recover(&err)
	if !l.view.inMemory(l.followed) {
		metered(ctx, &c.stats).loaded.Add(int64(len(l.ids)))
	}
	if l.view.holds != finishedRows {
		return c.fillCopies(ctx, l)
	}
	var source rowSource = c.storedRows()
	if l.followed {
		source = copies{c, l.at}
	}
	columns := l.view.blank(len(l.ids))
	if err := c.readStores(ctx, source, l.view, l.ids, l.at, columns); err != nil {
		return err
	}
	l.rows = make([]*row, len(l.ids))
	for i := range l.rows {
		l.rows[i] = newRow(columns, i)
	}
	return nil
}

func (c *Client) readStores(ctx context.Context, source rowSource, v *view, ids []pipeline.ID, at time.Time, columns []*pipeline.Data) error {
	var own, ofFamilies []*pipeline.Data
	for i, d := range columns {
		if v.family[i] {
			ofFamilies = append(ofFamilies, d)
		} else {
			own = append(own, d)
		}
	}
	if len(own) > 0 {
		if err := c.read(ctx, source, v.entity, ids, tile.Minute(at), own); err != nil {
			return err
		}
	}
	if len(ofFamilies) > 0 {
		return c.readFamilies(ctx, v.entity, ids, at, ofFamilies)
	}
	return nil
}
