package featureclient

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/tile"
)

// CheckBuilt returns an [ErrNotBuilt] if name is a counter or a rate that the store cannot
// answer at that time, as while a writer builds it. [Client.Read] then finds it missing for
// every id. Any other error is the store's.
func (c *Client) CheckBuilt(ctx context.Context, entity, name string, at time.Time) error {
	f, err := c.resolve(ctx, feature{entity, name})
	n := c.counters[f]
	if err != nil || n == nil {
		return err
	}
	m, err := c.describe(ctx)
	if err != nil || c.built(m, entity, n, tile.Minute(at)) {
		return err
	}
	return fmt.Errorf("%w: the store does not have the %s counter %q yet: an ingest.Writer with this schema builds it", ErrNotBuilt, entity, name)
}

// A builtCheck is whether a store with some manifest has a counter in some minute.
type builtCheck struct {
	manifest *manifest.Manifest
	minute   int64
	built    bool
}

func (c *Client) built(m *manifest.Manifest, entity string, n *counter, minute int64) bool {
	if n.rate != nil {
		return c.built(m, entity, n.numerator, minute) && c.built(m, entity, n.denominator, minute)
	}
	if last := n.lastCheck.Load(); last != nil && last.manifest == m && last.minute == minute {
		return last.built
	}
	tiles, query := m.Tiles[entity], tile.Query{Filter: n.filter, Window: n.window, Aggregate: tile.Aggregate(n.aggregate)}
	built := tiles.Key == c.entities[entity].Type && tiles.Hold(query, c.sizes, minute)
	n.lastCheck.Store(&builtCheck{m, minute, built})
	return built
}

// sameCounters reports whether two manifests offer the same counters.
func sameCounters(a, b *manifest.Manifest) bool {
	return maps.EqualFunc(a.Tiles, b.Tiles, func(a, b manifest.Tiles) bool {
		return a.Key == b.Key && slices.Equal(a.Filters, b.Filters) && maps.Equal(a.Retention, b.Retention)
	})
}
