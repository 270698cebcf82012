package tile

import (
	"context"
	"fmt"
	"math"

	"github.com/winnowfeed/winnow/pipeline"
)

// A Source is the part of a store that holds tiles.
type Source interface {
	ReadTiles(ctx context.Context, entity string, ids []pipeline.ID, tiles []Key, yield func(id, tile int, row []byte) error) error
}

// An Aggregate is what to make of the events in a window. All but OfCount need a
// [Filter] that is Valued.
type Aggregate uint8

// The aggregates.
const (
	OfCount Aggregate = iota
	OfSum
	OfMin
	OfMax
	OfMean
)

// Subtracts reports whether a tile can be taken out of the aggregate again.
func (a Aggregate) Subtracts() bool { return a != OfMin && a != OfMax }

// A Query asks for one counter.
type Query struct {
	Filter    uint64
	Window    int64
	Aggregate Aggregate
	HalfLife  HalfLife  // that of the filter
	Counts    []float64 // the answer, a slot for each id
}

// Count answers queries as of the minute now, in one read of the source that
// asks for each tile once.
func Count(ctx context.Context, src Source, entity string, ids []pipeline.ID, sizes []int64, now int64, queries ...Query) error {
	if len(ids) == 0 || len(queries) == 0 {
		return nil
	}
	type use struct {
		*tally
		minus bool
	}
	var (
		tallies = make([]tally, len(queries))
		tiles   []Key
		index   = map[Key]int{}
		uses    [][]use // by tile
		plan    []Term
		cells   []Cell
	)
	for i, q := range queries {
		tallies[i] = newTally(q, now)
		plan = Plan(plan[:0], sizes, q.Window, now, q.Aggregate.Subtracts())
		for _, term := range plan {
			t, ok := index[term.Key]
			if !ok {
				t, index[term.Key] = len(tiles), len(tiles)
				tiles, uses = append(tiles, term.Key), append(uses, nil)
			}
			uses[t] = append(uses[t], use{&tallies[i], term.Minus})
		}
	}
	err := src.ReadTiles(ctx, entity, ids, tiles, func(id, t int, row []byte) (err error) {
		if cells, err = decodeRow(cells[:0], row); err != nil {
			return rowError(entity, ids[id], tiles[t], err)
		}
		for _, u := range uses[t] {
			for i := range cells {
				if cells[i].Filter == u.Filter {
					u.add(id, &cells[i], u.minus)
					break
				}
			}
		}
		return nil
	})
	for i := range tallies {
		tallies[i].finish()
	}
	return err
}

// A tally is a query being answered. Until it is finished, Counts holds the
// extreme so far, or else the number of events.
type tally struct {
	Query
	now  int64
	sums []Sum
}

func newTally(q Query, now int64) tally {
	t := tally{Query: q, now: now}
	clear(q.Counts)
	if !q.Aggregate.Subtracts() {
		for i := range q.Counts {
			q.Counts[i] = math.NaN()
		}
	} else if q.Aggregate != OfCount {
		t.sums = make([]Sum, len(q.Counts))
	}
	return t
}

func (t *tally) add(id int, c *Cell, minus bool) {
	if t.HalfLife > 0 {
		t.Counts[id] = t.HalfLife.Value(c.decayed(), t.now)
		return
	}
	switch v := &t.Counts[id]; t.Aggregate {
	case OfMin:
		if math.IsNaN(*v) || c.Min < *v {
			*v = c.Min
		}
	case OfMax:
		if math.IsNaN(*v) || c.Max > *v {
			*v = c.Max
		}
	default:
		count, sum := float64(c.Count), c.Sum
		if minus {
			count, sum = -count, sum.Negated()
		}
		if *v += count; t.sums != nil {
			t.sums[id] = t.sums[id].Plus(sum)
		}
	}
}

func (t *tally) finish() {
	if !t.Aggregate.Subtracts() || t.HalfLife > 0 {
		return
	}
	for id, count := range t.Counts {
		switch {
		case count < 0: // the store has lost a tile, so the answer is unknown
			t.Counts[id] = math.NaN()
		case t.Aggregate == OfSum:
			t.Counts[id] = t.sums[id].Float()
		case t.Aggregate == OfMean:
			t.Counts[id] = t.sums[id].Float() / count // NaN with no events
		}
	}
}

// rowError names the row that err is about.
func rowError(entity string, id pipeline.ID, key Key, err error) error {
	return fmt.Errorf("tile of %s %d (size %d, start %d): %w", entity, id, key.Size, key.Start, err)
}
