package featureclient

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline"
)

// Knows reports whether the store has an attribute of an item or a user, or has counted an event
// of theirs. It reads every such feature, so it is for tools, not for the path of a request.
func (c *Client) Knows(ctx context.Context, entity string, id pipeline.ID, at time.Time) (bool, error) {
	m, err := c.describe(ctx)
	if err != nil {
		return false, err
	}
	var counts, attributes []*pipeline.Data
	for _, counter := range c.schema.Counters {
		if counter.Entity == entity && counter.Aggregate == Count {
			counts = append(counts, &pipeline.Data{Name: counter.Name, Type: pipeline.TypeFloat})
		}
	}
	for _, a := range c.schema.Attributes {
		if a.Entity == entity {
			attributes = append(attributes, &pipeline.Data{Name: a.Name, Type: a.Type})
		}
	}
	for canonical, spellings := range m.Spellings(entity, c.declared[entity]) {
		if c.declaredType(feature{entity, canonical}) == 0 {
			attributes = append(attributes, &pipeline.Data{Name: spellings[0], Type: pipeline.TypeLabel})
		}
	}
	if len(counts)+len(attributes) == 0 {
		return false, nil
	}
	if err := c.ReadOnce(ctx, entity, []pipeline.ID{id}, at, slices.Concat(counts, attributes)...); err != nil {
		return false, err
	}
	return slices.ContainsFunc(counts, func(d *pipeline.Data) bool { return d.Floats[0] > 0 }) || slices.ContainsFunc(attributes, hasValue), nil
}

// hasValue reports whether the first row of a column has a value.
func hasValue(d *pipeline.Data) bool {
	switch d.Type {
	case pipeline.TypeFloat:
		return !math.IsNaN(d.Floats[0])
	case pipeline.TypeInt:
		return d.Ints[0] != pipeline.MissingInt
	case pipeline.TypeLabel:
		return d.Labels[0] != ""
	case pipeline.TypeList:
		return d.Lists[0] != nil
	default:
		return d.Vectors[0] != nil
	}
}

// EachItem passes the items that the store has heard of to yield, until that returns false. They
// come in the order that it heard of them, and none is cached. A shared store lists its items only
// once it has 32,768; until then the result is [ReachedPart], and an all-time [Client.Top] has them all.
func (c *Client) EachItem(ctx context.Context, yield func(pipeline.ID) bool) (Reach, error) {
	return walkCatalogue(ctx, c.readUncached, yield)
}

// readUncached is [Client.loadEntries] without the cache.
func (c *Client) readUncached(ctx context.Context, names []string, into [][]Entry) error {
	blobs, err := c.store.ReadLists(ctx, names)
	if err != nil {
		return fmt.Errorf("read lists: %w", err)
	}
	for i, blob := range blobs {
		list, err := ranking.Decode(names[i], blob)
		if err != nil {
			return err
		}
		into[i] = list.Entries
	}
	return nil
}
