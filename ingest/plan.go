package ingest

import (
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
)

// A plan is a schema, arranged for writing.
type plan struct {
	sizes    []int64
	longest  int64 // of all windows; 0 if there is none
	entities []*entityPlan
	tops     []topPlan
	checker  Checker
}

// An entityPlan is the cells in the rows of one entity.
type entityPlan struct {
	featureclient.Keying
	name      string
	declared  attr.Declared // the attributes of items
	filters   []tile.Filter
	hashes    []uint64 // of the filters, ascending, so that a row's bytes do not depend on the schema's order
	retention tile.Retention
}

// builtIn reports whether t holds all that e needs, in the minute now and from then on.
func (e *entityPlan) builtIn(t manifest.Tiles, now int64) bool {
	return t.Key == e.Type && t.Retention.Covers(e.retention) && (len(e.retention) == 0 || t.Horizon <= now) &&
		!slices.ContainsFunc(e.hashes, func(hash uint64) bool { return !slices.Contains(t.Filters, hash) })
}

// overlookedIn reports whether an earlier release may have left some items out of e's counters.
func (e *entityPlan) overlookedIn(m *manifest.Manifest) bool {
	return e.Type != 0 && m.Overlooked(featureclient.Item, e.By, e.declared)
}

// A topPlan is one top list, which counters that count alike share.
type topPlan struct {
	name   string
	shards []string
	filter tile.Filter
	window int64
}

func newPlan(schema featureclient.Schema) plan {
	p := plan{sizes: tile.Sizes(schema.Tiles), checker: NewChecker(schema)}
	for _, c := range schema.Counters {
		i := slices.IndexFunc(p.entities, func(e *entityPlan) bool { return e.name == c.Entity })
		if i < 0 {
			keying, _ := schema.Keying(c.Entity) // a client's schema is valid
			i, p.entities = len(p.entities), append(p.entities, &entityPlan{Keying: keying, name: c.Entity, declared: p.checker.rules[featureclient.Item].Declared, retention: tile.Retention{}})
		}
		e, window := p.entities[i], tile.Length(c.Window)
		filter := tile.Filter{Actions: c.Actions, MinValue: c.MinValue, Valued: c.Aggregate != featureclient.Count}
		if at, ok := slices.BinarySearch(e.hashes, filter.Hash()); !ok {
			e.filters, e.hashes = slices.Insert(e.filters, at, filter), slices.Insert(e.hashes, at, filter.Hash())
		}
		e.retention.Need(p.sizes, window, tile.Aggregate(c.Aggregate).Subtracts())
		p.longest = max(p.longest, window)
		name := ranking.TopName(filter.Hash(), window)
		if c.Ranked && !slices.ContainsFunc(p.tops, func(t topPlan) bool { return t.name == name }) {
			p.tops = append(p.tops, topPlan{name, ranking.ShardNames(name), filter, window})
		}
	}
	return p
}
