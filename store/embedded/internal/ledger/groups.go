package ledger

import (
	"context"
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// A grouping knows which items have each value of an attribute that lists are divided by. It is
// not stored, but read from the items' attributes when the ledger opens.
type grouping struct {
	by string
	// parser is only for the writer. The mutex guards the rest.
	parser  *attributeValues
	byItem  []uint32        // an index in values
	values  [][]pipeline.ID // the distinct lists of values, of which the first is empty
	members map[pipeline.ID]itemSet
}

// An itemSet holds the numbers of items.
type itemSet map[uint32]struct{}

// of returns the values of an item, in order.
func (g *grouping) of(item uint32) []pipeline.ID {
	if int(item) >= len(g.byItem) {
		return nil
	}
	return g.values[g.byItem[item]]
}

// place returns what byItem is to hold for an item with an attribute row.
func (g *grouping) place(row []byte) (uint32, error) {
	place, err := g.parser.parse(row)
	return place - 1, err
}

// assign gives an item other values. It returns those that the item lost, and those that it gained.
func (g *grouping) assign(item, place uint32) (lost, gained []pipeline.ID) {
	before := g.of(item)
	if missing := int(item) + 1 - len(g.byItem); missing > 0 {
		g.byItem = append(g.byItem, make([]uint32, missing)...)
	}
	g.values, g.byItem[item] = g.parser.distinct, place
	lost, gained = without(before, g.of(item)), without(g.of(item), before)
	for _, value := range lost {
		delete(g.members[value], item)
	}
	for _, value := range gained {
		g.group(value)[item] = struct{}{}
	}
	return lost, gained
}

// group returns the items with a value, to add to.
func (g *grouping) group(value pipeline.ID) itemSet {
	if g.members[value] == nil {
		g.members[value] = itemSet{}
	}
	return g.members[value]
}

// loadGroupings returns the groupings that a plan needs, by attribute.
func (s *state) loadGroupings(ctx context.Context, p *plan) (map[string]*grouping, error) {
	all := map[string]*grouping{}
	for _, l := range p.ListsBy {
		if all[l.By] != nil {
			continue
		}
		if g := s.groupings[l.By]; g != nil && slices.Equal(p.Attributes, s.Attributes) {
			all[l.By] = g
			continue
		}
		g, err := s.loadGrouping(ctx, l.By, l.Type, p.declared)
		if err != nil {
			return nil, fmt.Errorf("group items by %s: %w", l.By, err)
		}
		all[l.By] = g
	}
	return all, nil
}

func (s *state) loadGrouping(ctx context.Context, by string, typ pipeline.Type, declared attr.Declared) (*grouping, error) {
	g := &grouping{by: by, parser: newAttributeValues(declared, by, typ), members: map[pipeline.ID]itemSet{}}
	err := s.db.Scan(ctx, keys.Text(nil, keys.Attributes, featureclient.Item), nil, func(key, row []byte) (bool, error) {
		place, err := g.place(row)
		if item, known := s.items.find(pipeline.ID(keys.Tail(key, 1))); known && err == nil {
			g.assign(item, place)
		}
		return true, err
	})
	if err != nil {
		return nil, err
	}
	// A value that no item has any more keeps an empty group, so that a shared store which was
	// left behind has its lists deleted.
	return g, s.db.Scan(ctx, keys.Text(nil, keys.FormerValues, by), nil, func(key, _ []byte) (bool, error) {
		g.group(pipeline.ID(keys.Tail(key, 1)))
		return true, nil
	})
}

// A regrouping is what one write of items does to the groupings.
type regrouping struct {
	moves []groupMove
	// touched has, by attribute, the values whose lists may change.
	touched map[string][]pipeline.ID
}

type groupMove struct {
	*grouping
	item, place uint32
}

// add notes that an item is written. Its attribute row is nil if that stays as it is.
func (r *regrouping) add(s *state, item uint32, row []byte) error {
	for by, g := range s.groupings {
		values := g.of(item)
		if row != nil {
			place, err := g.place(row)
			if err != nil {
				return err
			}
			r.moves = append(r.moves, groupMove{g, item, place})
			values = slices.Concat(values, without(g.parser.distinct[place], values))
		}
		if s.unsent != nil && len(values) > 0 {
			if r.touched == nil {
				r.touched = map[string][]pipeline.ID{}
			}
			r.touched[by] = append(r.touched[by], values...)
		}
	}
	return nil
}

// store records the values that lose an item.
func (r *regrouping) store(b *kv.Batch) {
	for _, m := range r.moves {
		for _, value := range without(m.of(m.item), m.parser.distinct[m.place]) {
			b.Set(keys.Entity(b.Key, keys.FormerValues, m.by, value), nil)
		}
	}
}

// regroup makes a regrouping that is on disk show in memory.
func (s *state) regroup(r *regrouping) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range r.moves {
		lost, gained := m.assign(m.item, m.place)
		for _, l := range s.ListsBy {
			if l.grouping == m.grouping {
				score := l.whole.scores[m.item]
				l.reorder(&s.items, lost, m.item, score, unranked)
				l.reorder(&s.items, gained, m.item, unranked, score)
			}
		}
	}
}
