package featureclient

import (
	"context"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline"
)

// A Reach says how much a walk through a ranking has covered.
type Reach int

// The reaches of a walk.
const (
	ReachedPart      Reach = iota // There are items that the walk did not come to.
	ReachedCounted                // It had every item with a count in the counter's window, or above 0 for a half-life.
	ReachedCatalogue              // It had every item.
)

// partsPerRead is how many parts of the catalogue are read at once.
const partsPerRead = 16

// AfterTop goes on where [Client.Top] ended, after it gave listed entries. For an all-time
// counter on a shared store, it passes the rest of the catalogue to yield, until that returns
// false. Those items come in no useful order, and their scores are NaN.
func (c *Client) AfterTop(ctx context.Context, counter string, listed int, yield func(Entry) bool) (Reach, error) {
	if err := c.CheckTop(counter); err != nil {
		return ReachedPart, err
	}
	n := c.counters[feature{Item, counter}]
	fades := n.window > 0 || n.halfLife > 0
	shardLength := ranking.ShardLength(fades)
	var shards [ranking.Shards]*cachedList
	full := fades && listed >= ranking.Shards*shardLength
	stored := c.live == nil
	if !stored {
		// A store that is being converted serves stored lists. Minute 0 moves no window on.
		top, err := c.live.ReadTop(ctx, n.top, 0)
		if err != nil {
			return ReachedPart, err
		}
		stored = top == nil
	}
	if stored {
		if err := c.load(ctx, n.shards, shards[:]); err != nil {
			return ReachedPart, err
		}
		full = slices.ContainsFunc(shards[:], func(l *cachedList) bool { return len(l.Entries) >= shardLength })
	}
	switch {
	case fades && full:
		return ReachedPart, nil
	case fades:
		return ReachedCounted, nil
	case !full:
		return ReachedCatalogue, nil
	}
	ids := make([]pipeline.ID, 0, listed)
	for _, shard := range shards {
		for _, e := range shard.Entries {
			ids = append(ids, e.ID)
		}
	}
	var ranked idset.Set[pipeline.ID]
	ranked.Add(ids...)
	return walkCatalogue(ctx, c.loadEntries, func(id pipeline.ID) bool {
		return ranked.Contains(id) || yield(Entry{ID: id, Score: math.NaN()})
	})
}

func walkCatalogue(ctx context.Context, read func(ctx context.Context, names []string, into [][]Entry) error, yield func(pipeline.ID) bool) (Reach, error) {
	for first := 0; ; first += partsPerRead {
		names, parts := make([]string, partsPerRead), make([][]Entry, partsPerRead)
		for i := range names {
			names[i] = ranking.CatalogueName(first + i)
		}
		if err := read(ctx, names, parts); err != nil {
			return ReachedPart, err
		}
		if first == 0 && len(parts[0]) == 0 {
			return ReachedPart, nil // The store's writer keeps no catalogue.
		}
		for _, part := range parts {
			for _, e := range part {
				if !yield(e.ID) {
					return ReachedPart, nil
				}
			}
			if len(part) < ranking.CataloguePart {
				return ReachedCatalogue, nil
			}
		}
	}
}
