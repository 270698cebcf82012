package ledger

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
)

// attributeValues remembers, for an attribute that counters are keyed by, the ids that each
// item's value stands for. An item is read from the disk once, at its first event. Only the
// writer uses it.
type attributeValues struct {
	picker *attr.Picker
	typ    pipeline.Type

	// Items share a value as a rule, so each distinct one is kept once.
	byItem   []uint32 // 1 more than an index in distinct, or 0 for an item that has not been read
	distinct [][]pipeline.ID
	byText   map[string]uint32
}

func newAttributeValues(declared attr.Declared, name string, typ pipeline.Type) *attributeValues {
	return &attributeValues{picker: declared.Picker(name), typ: typ, distinct: [][]pipeline.ID{nil}, byText: map[string]uint32{"": 1}}
}

// valuesOf returns the values of the attribute that keys an entity.
func (s *state) valuesOf(e *entity) *attributeValues {
	v := s.values[e.By]
	if v == nil {
		v = newAttributeValues(s.declared, e.By, e.Type)
		s.values[e.By] = v
	}
	if missing := len(s.items.dates) - len(v.byItem); missing > 0 {
		v.byItem = append(v.byItem, make([]uint32, missing)...)
	}
	return v
}

// of returns the ids of an item that has been read, in order.
func (v *attributeValues) of(item uint32) []pipeline.ID { return v.distinct[v.byItem[item]-1] }

// parse returns the place in byItem's terms of the value in an attribute row.
func (v *attributeValues) parse(row []byte) (uint32, error) {
	texts, err := v.picker.Pick(row)
	if err != nil {
		return 0, err
	}
	place, ok := v.byText[string(texts[0])]
	if !ok {
		d := pipeline.Data{Type: v.typ}
		d.Reset(1)
		attr.Set(&d, 0, string(texts[0]))
		v.distinct = append(v.distinct, attr.AppendKeys(nil, &d, 0))
		place = uint32(len(v.distinct))
		v.byText[string(texts[0])] = place
	}
	return place, nil
}

// loadValues reads the values that counting the records will need.
func (s *state) loadValues(ctx context.Context, records []record) error {
	for _, e := range s.Entities {
		if e.Type == 0 || len(e.Series) == 0 {
			continue
		}
		v := s.valuesOf(e)
		var unread []uint32
		for i := range records {
			if item := records[i].item; v.byItem[item] == 0 {
				unread = append(unread, item)
			}
		}
		if err := s.readValues(ctx, v, unread); err != nil {
			return err
		}
	}
	return nil
}

func (s *state) readValues(ctx context.Context, v *attributeValues, items []uint32) error {
	if len(items) == 0 {
		return nil
	}
	ids, places := make([]pipeline.ID, len(items)), make([]uint32, len(items))
	for i, item := range items {
		ids[i], places[i] = s.items.id(item), 1
	}
	err := s.ReadAttributes(ctx, featureclient.Item, ids, func(i int, row []byte) (err error) {
		if places[i], err = v.parse(row); err != nil {
			return fmt.Errorf("attributes of item %d: %w", ids[i], err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, item := range items {
		v.byItem[item] = places[i]
	}
	return nil
}

// findMoves compares the new attribute rows of some items with the stored ones. It returns, by
// attribute, the items whose events must count for other values from now on.
func (s *state) findMoves(ctx context.Context, rows map[uint32][]byte) (map[string]map[uint32]move, error) {
	all := map[string]map[uint32]move{}
	for _, e := range s.Entities {
		if e.Type == 0 || all[e.By] != nil {
			continue
		}
		v := s.valuesOf(e)
		unread := slices.DeleteFunc(slices.Collect(maps.Keys(rows)), func(item uint32) bool { return v.byItem[item] != 0 })
		if err := s.readValues(ctx, v, unread); err != nil {
			return nil, err
		}
		moves := map[uint32]move{}
		for item, row := range rows {
			place, err := v.parse(row)
			if err != nil {
				return nil, err
			}
			if from, to := v.of(item), v.distinct[place-1]; !slices.Equal(from, to) {
				moves[item] = move{From: without(from, to), To: without(to, from)}
			}
		}
		if len(moves) > 0 {
			all[e.By] = moves
		}
	}
	return all, nil
}

func without(ids, unwanted []pipeline.ID) []pipeline.ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id pipeline.ID) bool {
		_, found := slices.BinarySearch(unwanted, id)
		return found
	})
}
