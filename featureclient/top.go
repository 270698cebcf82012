package featureclient

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// ErrNotBuilt marks the read of a counter or a top list that the store does not have yet. It is a
// [pipeline.ErrUnavailable]. The stages that offer top lists degrade the page and go on.
var ErrNotBuilt = fmt.Errorf("%w", pipeline.ErrUnavailable)

// CheckTop returns a [pipeline.ErrInvalid] unless name is a ranked counter.
func (c *Client) CheckTop(name string) error {
	n := c.counters[feature{Item, name}]
	if n != nil && n.shards != nil {
		return nil
	}
	var ranked []string
	for _, def := range c.schema.Counters {
		if def.Ranked {
			ranked = append(ranked, def.Name)
		}
	}
	if n == nil {
		return fmt.Errorf("%w: unknown item counter %q (ranked: %s)", pipeline.ErrInvalid, name, enumerate(ranked))
	}
	return fmt.Errorf("%w: counter %q is not ranked (ranked: %s)", pipeline.ErrInvalid, name, enumerate(ranked))
}

// Top returns the items with the highest values as of at, best first with ties by
// id. The sequence does no I/O, costs only as much as is taken from it, and can be
// walked more than once.
//
// For all time it holds every item, those with no events included, or on a shared store
// the best 65,536. For a window or a half-life it holds the best 4,096 that are above 0.
func (c *Client) Top(ctx context.Context, counter string, at time.Time) (iter.Seq[Entry], error) {
	if err := c.CheckTop(counter); err != nil {
		return nil, err
	}
	n, now := c.counters[feature{Item, counter}], tile.Minute(at)
	m, err := c.describe(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(m.Tops, n.top) || !m.Tiles[Item].Answer(n.filter, c.sizes, n.window, now) {
		return nil, fmt.Errorf("%w: the store has no ranking by %q at %s: an ingest.Writer with this schema builds it",
			ErrNotBuilt, counter, at.UTC().Format(time.RFC3339))
	}
	if c.live != nil {
		top, err := c.live.ReadTop(ctx, n.top, now)
		if err != nil {
			return nil, err
		}
		if top != nil {
			return n.withValues(top, now), nil
		}
	}
	var stored [ranking.Shards]*cachedList
	if err := c.load(ctx, n.shards, stored[:]); err != nil {
		return nil, err
	}
	shards := new([ranking.Shards][]Entry)
	if err := c.rescore(ctx, counter, stored[:], at, shards[:]); err != nil {
		return nil, fmt.Errorf("rank by %q: %w", counter, err)
	}
	return n.withValues(func(yield func(Entry) bool) { merge(*shards, yield) }, now), nil
}

// withValues gives each entry of a list the counter's value in the minute now. A store ranks a
// decayed counter by scores that time does not change.
func (n *counter) withValues(list iter.Seq[Entry], now int64) iter.Seq[Entry] {
	if n.halfLife == 0 {
		return list
	}
	return func(yield func(Entry) bool) {
		list(func(e Entry) bool { return yield(Entry{ID: e.ID, Score: n.halfLife.ValueOfRank(e.Score, now)}) })
	}
}

// current fills in the lists that have scores of a minute from first to now, and returns the
// numbers of the rest.
func (n *counter) current(stored []*cachedList, first, now int64, into [][]Entry) (stale []int) {
	for i, l := range stored {
		memo := l.rescored.Load()
		switch {
		case n.window == 0 || l.Minute >= now || len(l.Entries) == 0:
			into[i] = l.Entries
		case memo != nil && first <= memo.Minute && memo.Minute <= now:
			into[i] = memo.Entries
		case l.Minute >= first:
			into[i] = l.Entries
		default:
			stale = append(stale, i)
		}
	}
	return stale
}

// rescore fills in the entries of stored lists as of at. Those whose scores are of an earlier
// minute are scored again from tiles, and one caller does that work for all.
//
// When a new minute begins under steady reading, the scores of the last are within the staleness
// for a little longer. They serve while the work is done in the background. That work starts late,
// since the store's writer as a rule sends the new minute's lists first, and then there is none.
func (c *Client) rescore(ctx context.Context, name string, stored []*cachedList, at time.Time, into [][]Entry) error {
	n, now := c.counters[feature{Item, name}], tile.Minute(at)
	if last := n.lastRanked.Swap(at.UnixMilli()); tile.Minute(time.UnixMilli(last)) != now {
		n.rankedBefore.Store(last)
	}
	if len(n.current(stored, now, now, into)) == 0 {
		return nil
	}
	steady := !c.exclusive && at.Sub(time.UnixMilli(n.rankedBefore.Load())).Abs() < c.staleness
	within := func(age time.Duration) bool { return len(n.current(stored, tile.Minute(at.Add(-age)), now, into)) == 0 }
	if steady && within(c.staleness/3) {
		return nil
	}
	if steady && within(c.staleness) {
		c.rescoreBehind(ctx, name, at)
		return nil
	}
	select {
	case n.rescoring <- struct{}{}:
		defer func() { <-n.rescoring }()
		return c.scoreAgain(ctx, name, stored, at, into)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// rescoreBehind reads a counter's lists again in the background, and scores those that are still
// of an earlier minute.
func (c *Client) rescoreBehind(ctx context.Context, name string, at time.Time) {
	n := c.counters[feature{Item, name}]
	select {
	case n.rescoring <- struct{}{}:
		behind(ctx, func(ctx context.Context) error {
			defer func() { <-n.rescoring }()
			stored, err := c.readLists(ctx, n.shards, c.lists.missAll(n.shards))
			if err != nil {
				return err
			}
			return c.scoreAgain(ctx, name, stored, at, make([][]Entry, len(stored)))
		})
	default: // Another caller has begun.
	}
}

// scoreAgain does the work of [Client.rescore]. The caller holds the counter's lock.
func (c *Client) scoreAgain(ctx context.Context, name string, stored []*cachedList, at time.Time, into [][]Entry) error {
	n, now := c.counters[feature{Item, name}], tile.Minute(at)
	stale := n.current(stored, now, now, into)
	var ids []pipeline.ID
	for _, i := range stale {
		for _, e := range stored[i].Entries {
			ids = append(ids, e.ID)
		}
	}
	column := pipeline.Data{Name: name, Type: pipeline.TypeFloat}
	// The scores serve for the whole minute, so they must not come from rows of the last one,
	// which the cache would allow early in this one.
	endOfMinute := time.UnixMilli((now+1)*60_000 - 1)
	if err := c.Read(ctx, Item, ids, endOfMinute, &column); err != nil {
		return err
	}
	counts := column.Floats
	for _, i := range stale {
		old := stored[i].Entries
		entries := make([]Entry, 0, len(old))
		for j, e := range old {
			if counts[j] > 0 {
				entries = append(entries, Entry{ID: e.ID, Score: counts[j]})
			}
		}
		counts = counts[len(old):]
		slices.SortFunc(entries, ranking.Compare)
		stored[i].rescored.Store(&ranking.List{Minute: now, Entries: entries})
		into[i] = entries
	}
	return nil
}

// merge yields the entries of sorted shards in order, from a heap of their heads.
func merge(shards [ranking.Shards][]Entry, yield func(Entry) bool) {
	heap := slices.DeleteFunc(shards[:], func(s []Entry) bool { return len(s) == 0 })
	for i := len(heap)/2 - 1; i >= 0; i-- {
		sink(heap, i)
	}
	for len(heap) > 0 && yield(heap[0][0]) {
		if heap[0] = heap[0][1:]; len(heap[0]) == 0 {
			heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
		}
		sink(heap, 0)
	}
}

func sink(heap [][]Entry, i int) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && ranking.Compare(heap[child+1][0], heap[child][0]) < 0 {
			child++
		}
		if ranking.Compare(heap[i][0], heap[child][0]) <= 0 {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}
