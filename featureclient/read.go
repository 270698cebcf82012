package featureclient

import (
	"context"
	"fmt"
	"math"

	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

func (c *Client) read(ctx context.Context, source rowSource, entity string, ids []pipeline.ID, now int64, into []*pipeline.Data) error {
	var counters, attributes []*pipeline.Data
	for _, d := range into {
		f := feature{entity, d.Name}
		if err := c.checkColumn(ctx, f, d); err != nil {
			return err
		}
		d.Reset(len(ids))
		if c.counters[f] != nil {
			counters = append(counters, d)
		} else {
			attributes = append(attributes, d)
		}
	}
	if len(counters) > 0 {
		if err := c.readCounters(ctx, source, entity, ids, now, counters); err != nil {
			return fmt.Errorf("read counters: %w", err)
		}
	}
	if len(attributes) > 0 {
		if err := c.readAttributes(ctx, source, entity, ids, attributes); err != nil {
			return fmt.Errorf("read attributes: %w", err)
		}
	}
	return nil
}

func (c *Client) checkColumn(ctx context.Context, f feature, d *pipeline.Data) error {
	t, err := c.typeOf(ctx, f)
	if err != nil {
		return err
	}
	if d.Type == 0 {
		d.Type = t
	}
	fits := d.Type == t
	if n := c.counters[f]; n != nil {
		fits = fits || d.Type == pipeline.TypeInt && n.rate == nil && n.aggregate == Count && n.halfLife == 0
	} else if c.declaredType(f) != 0 {
		asText := t == pipeline.TypeList && d.Type == pipeline.TypeLabel && c.familyMembers[f] == nil
		fits = fits || asText || t == pipeline.TypeInt && d.Type == pipeline.TypeFloat
	} else {
		fits = true
	}
	if !fits {
		return fmt.Errorf("%w: %s feature %q is of type %s, not %s", pipeline.ErrInvalid, f.entity, f.name, t, d.Type)
	}
	return nil
}

func (c *Client) readCounters(ctx context.Context, source rowSource, entity string, ids []pipeline.ID, now int64, columns []*pipeline.Data) error {
	m, err := c.describe(ctx)
	if err != nil {
		return err
	}
	if !c.keyed(m, entity) {
		return nil
	}
	// Each counter is asked for once, however many columns and rates need it.
	var queries []tile.Query
	answers := make(map[*counter][]float64, len(columns))
	ask := func(n *counter, room []float64) {
		q := tile.Query{Filter: n.filter, Window: n.window, Aggregate: tile.Aggregate(n.aggregate), HalfLife: n.halfLife, Counts: room}
		if answers[n] != nil || !m.Tiles[entity].Hold(q, c.sizes, now) {
			return
		}
		if room == nil {
			q.Counts = make([]float64, len(ids))
		}
		queries, answers[n] = append(queries, q), q.Counts
	}
	for _, d := range columns {
		switch n := c.counters[feature{entity, d.Name}]; {
		case n.rate != nil:
			ask(n.numerator, nil)
			ask(n.denominator, nil)
		case d.Type == pipeline.TypeInt:
			ask(n, nil)
		default:
			ask(n, d.Floats)
		}
	}
	if err := c.count(ctx, source, entity, ids, now, queries); err != nil {
		return err
	}
	for _, d := range columns {
		c.counters[feature{entity, d.Name}].fill(d, answers)
	}
	return nil
}

// count answers queries from a live store, or else from tiles.
func (c *Client) count(ctx context.Context, source rowSource, entity string, ids []pipeline.ID, now int64, queries []tile.Query) error {
	if c.live != nil && len(queries) > 0 {
		asked := make([]CounterQuery, len(queries))
		for i, q := range queries {
			asked[i] = CounterQuery{Filter: q.Filter, Window: q.Window, Aggregate: Aggregate(q.Aggregate), Values: q.Counts}
		}
		if counted, err := c.live.ReadCounters(ctx, entity, ids, now, asked); counted || err != nil {
			return err
		}
	}
	return tile.Count(ctx, source, entity, ids, c.sizes, now, queries...)
}

// keyed reports whether the store's counts are by the ids that the schema means.
// Those by an attribute that no item has had yet are unknown, not 0.
func (c *Client) keyed(m *manifest.Manifest, entity string) bool {
	k := c.entities[entity]
	if k.Type == 0 {
		return true
	}
	_, seen := m.Kind(Item, k.By, c.declared[Item])
	return seen && m.Tiles[entity].Key == k.Type
}

// fill leaves d missing if an answer that it needs is absent.
func (n *counter) fill(d *pipeline.Data, answers map[*counter][]float64) {
	switch {
	case n.rate != nil:
		above, below := answers[n.numerator], answers[n.denominator]
		for i := range min(len(above), len(below)) {
			d.Floats[i] = n.rate.of(above[i], below[i])
		}
	case d.Type == pipeline.TypeInt:
		for i, count := range answers[n] {
			if !math.IsNaN(count) {
				d.Ints[i] = int64(count)
			}
		}
	default:
		copy(d.Floats, answers[n])
	}
}
