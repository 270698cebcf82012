package featureclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// ErrNoAttributes marks the error for an unknown feature of items, or of users, if none of them
// has an attribute. The name may then be right, and only early.
var ErrNoAttributes = errors.New("the store has no attributes yet")

// A catalog is a schema's counters and attributes, arranged for reading.
type catalog struct {
	sizes    []int64
	counters map[feature]*counter
	declared map[string]attr.Declared // attributes, by entity
	// byKey holds every declared feature, under the attr.Key of its name.
	byKey map[feature]feature
	// entities holds every entity that can be read, and how its counters are keyed.
	entities map[string]Keying
}

type feature struct{ entity, name string }

type counter struct {
	filter    uint64
	window    int64
	halfLife  tile.HalfLife
	aggregate Aggregate
	// lastCheck remembers whether the store had the counter, since every request asks.
	lastCheck atomic.Pointer[builtCheck]

	// A rate has these in place of the above.
	rate                   *Rate
	numerator, denominator *counter

	// The rest is for a ranked counter.
	top       string
	shards    []string
	rescoring chan struct{} // a lock that a caller can stop waiting for
	// lastRanked is the time of the last read of its lists, in Unix milliseconds, and rankedBefore
	// that of the last read in another minute.
	lastRanked, rankedBefore atomic.Int64
}

func newCatalog(schema Schema) catalog {
	c := catalog{sizes: tile.Sizes(schema.Tiles), counters: map[feature]*counter{}, declared: map[string]attr.Declared{}}
	c.entities = map[string]Keying{Item: {By: Item}, User: {By: User}}
	for _, entity := range familyEntities(schema.Families) {
		c.entities[entity] = Keying{}
	}
	for _, def := range schema.Counters {
		c.entities[def.Entity], _ = schema.keying(def.Entity) // the schema is valid
		filter := def.filter()
		n := &counter{filter: filter.Hash(), window: tile.Length(def.Window), halfLife: filter.HalfLife, aggregate: def.Aggregate}
		if def.Ranked {
			n.top = ranking.TopName(n.filter, n.window)
			n.shards, n.rescoring = ranking.ShardNames(n.top), make(chan struct{}, 1)
		}
		c.counters[feature{def.Entity, def.Name}] = n
	}
	for _, def := range schema.Rates {
		c.counters[feature{def.Entity, def.Name}] = &counter{
			rate:        &def,
			numerator:   c.counters[feature{def.Entity, def.Numerator}],
			denominator: c.counters[feature{def.Entity, def.Denominator}],
		}
	}
	c.byKey = map[feature]feature{}
	for _, f := range schema.features() {
		c.byKey[feature{f.entity, attr.Key(f.name)}] = f
	}
	c.declared[Item], c.declared[User] = schema.declared(Item), schema.declared(User)
	return c
}

// TypeOf returns the type of a feature. A counter or rate is a float. An attribute
// that the schema does not declare has the type in which its values read back as they
// were sent: a float, an int if a float would round them, or else a label. An unknown
// feature is a [pipeline.ErrInvalid].
func (c *Client) TypeOf(entity, name string) (pipeline.Type, error) {
	ctx := context.Background()
	f, err := c.resolve(ctx, feature{entity, name})
	if err != nil {
		return 0, err
	}
	return c.typeOf(ctx, f)
}

// resolve respells the name of a counter or of a family's feature as it is declared.
// An attribute keeps the spelling that was asked for, which decides between several
// that an earlier release stored.
func (c *Client) resolve(ctx context.Context, f feature) (feature, error) {
	if c.declaredType(f) != 0 {
		return f, nil
	}
	respelt, ok := c.byKey[feature{f.entity, attr.Key(f.name)}]
	if !ok {
		return f, nil
	}
	m, err := c.describe(ctx)
	if err != nil {
		return f, err
	}
	if _, stored := m.Numeric[f.entity][f.name]; stored && c.counters[respelt] != nil {
		return f, nil // a counter hides only the attribute that is spelt like it
	}
	return respelt, nil
}

// declaredType returns the type that the schema gives a resolved feature, or 0.
func (c *Client) declaredType(f feature) pipeline.Type {
	if c.counters[f] != nil || f == (feature{Item, Catalogued}) {
		return pipeline.TypeFloat
	}
	if t, ok := c.familyType(f); ok {
		return t
	}
	return c.declared[f.entity].Type(f.name)
}

// typeOf is [Client.TypeOf] for a resolved feature.
func (c *Client) typeOf(ctx context.Context, f feature) (pipeline.Type, error) {
	if _, ok := c.entities[f.entity]; !ok {
		return 0, fmt.Errorf("%w: unknown entity %q (known: %s)", pipeline.ErrInvalid, f.entity, enumerate(slices.Collect(maps.Keys(c.entities))))
	}
	if t := c.declaredType(f); t != 0 {
		return t, nil
	}
	m, err := c.describe(ctx)
	if err != nil {
		return 0, err
	}
	if kind, ok := m.Kind(f.entity, f.name, c.declared[f.entity]); ok {
		return kind.Type(), nil
	}
	known := slices.Collect(maps.Keys(m.Numeric[f.entity]))
	for _, other := range c.schema.features() {
		if other.entity == f.entity {
			known = append(known, other.name)
		}
	}
	err = fmt.Errorf("%w: unknown %s feature %q (known: %s)", pipeline.ErrInvalid, f.entity, f.name, enumerate(known))
	if len(m.Numeric[f.entity]) == 0 && (f.entity == Item || f.entity == User) {
		err = fmt.Errorf("%w; %w, so declare any that will be sent later", err, ErrNoAttributes)
	}
	return 0, err
}

func enumerate(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}
