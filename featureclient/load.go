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

func (c *Client) run(ctx context.Context, l *load) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), loadTimeout)
	defer cancel()
	defer close(l.done)
	time.Sleep(l.due - c.age())
	var began time.Duration
	select {
	case c.loads <- struct{}{}:
		began = c.age()
		l.err = hooks.Client(ctx, "features", "read", func(ctx context.Context) error { return c.fill(ctx, l) })
		<-c.loads
	case <-ctx.Done():
		l.err = fmt.Errorf("%w: %d reads of the store are under way", pipeline.ErrOverloaded, maxLoads)
	}
	for i, id := range l.ids {
		key := keyOf(l.view.entityID, id)
		s := c.rows.shardOf(key)
		s.mu.Lock()
		if s.endLoad(key, l) && l.err == nil {
			s.put(c.stamp(l.rows[i], l, key, began), c.rows.limit>>shardBits)
		}
		s.mu.Unlock()
	}
}

// stamp dates a row. Its times are jittered so that rows which were loaded together
// do not all come due together.
func (c *Client) stamp(r *row, l *load, key uint64, began time.Duration) *row {
	r.view, r.key, r.asOf = l.view, key, l.asOf
	r.used.Store(true)
	r.refresh, r.expires = math.MaxInt64, math.MaxInt64
	if l.view.shared {
		life := time.Duration(float64(c.staleness) * (0.8 + 0.2*rand.Float64()))
		r.refresh, r.expires = began+life*3/4, began+life
	}
	return r
}

func (c *Client) fill(ctx context.Context, l *load) (err error) {
	defer pipeline.Recover(&err)
	metered(ctx, &c.stats).loaded.Add(int64(len(l.ids)))
	columns := l.view.blank(len(l.ids))
	if err := c.readStores(ctx, l.view, l.ids, l.at, columns); err != nil {
		return err
	}
	l.rows = make([]*row, len(l.ids))
	for i := range l.rows {
		l.rows[i] = newRow(columns, i)
	}
	return nil
}

func (c *Client) readStores(ctx context.Context, v *view, ids []pipeline.ID, at time.Time, columns []*pipeline.Data) error {
	var own, ofFamilies []*pipeline.Data
	for i, d := range columns {
		if v.family[i] {
			ofFamilies = append(ofFamilies, d)
		} else {
			own = append(own, d)
		}
	}
	if len(own) > 0 {
		if err := c.read(ctx, v.entity, ids, tile.Minute(at), own); err != nil {
			return err
		}
	}
	if len(ofFamilies) > 0 {
		return c.readFamilies(ctx, v.entity, ids, at, ofFamilies)
	}
	return nil
}
