package ledger

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

const (
	// cachedRowBytes is the stored size from which a row is worth caching. A smaller one is
	// decoded in less time than it takes to look it up.
	cachedRowBytes = 256
	// rowsAtOnce is how many rows are decoded each time that the mutex is taken.
	rowsAtOnce = 64
)

// count adds records to those of an entity's series that take them, and returns the ids
// that they counted for. The caller holds the mutex.
func (s *state) count(e *entity, records []record, takes func(cursor) bool) (changed []pipeline.ID) {
	var matched []*series
	for i := range records {
		r := &records[i]
		if matched = e.matching(matched[:0], r, takes); len(matched) == 0 {
			continue
		}
		first := len(changed)
		changed = s.appendIDs(changed, e, r)
		for _, id := range changed[first:] {
			s.addToRow(rowKey{e, id}, matched, r, add)
		}
	}
	return changed
}

// matching appends the series that count a record, of those that takes picks. It leaves out
// those that count once a user, which go by swings.
func (e *entity) matching(dst []*series, r *record, takes func(cursor) bool) []*series {
	if r.user == "" && e.personal() {
		return dst
	}
	minute := r.minute()
	for _, s := range e.Series {
		if s.Table == 0 && takes(s.Next) && r.matches(&s.Filter) && s.keeps(minute) {
			dst = append(dst, s)
		}
	}
	return dst
}

// appendIDs appends the ids of an entity that a record counts for.
func (s *state) appendIDs(dst []pipeline.ID, e *entity, r *record) []pipeline.ID {
	first := len(dst)
	switch e.By {
	case featureclient.Item:
		dst = append(dst, s.items.id(r.item))
	case featureclient.User:
		dst = append(dst, pipeline.IDOf(r.user))
	default:
		dst = append(dst, s.values[e.By].of(r.item)...)
	}
	for i := first; i < len(dst); i++ {
		dst[i] = e.idFor(r, dst[i])
	}
	return dst
}

// idFor returns the id of the row in which a record counts for an item or an attribute's value.
func (e *entity) idFor(r *record, id pipeline.ID) pipeline.ID {
	if e.Paired {
		return featureclient.PairID(pipeline.IDOf(r.user), id)
	}
	return id
}

// An effect is what a record does to a row.
type effect uint8

const (
	add effect = iota
	takeBack
	touch // It counts nothing, but the row gets its minute.
)

// on returns what to add to a row, given the cell of the record.
func (e effect) on(c cell) cell {
	switch e {
	case takeBack:
		return c.negated()
	case touch:
		return noEvents()
	default:
		return c
	}
}

// addToRow gives a record its effect on some series of a row. The caller holds the mutex.
func (s *state) addToRow(key rowKey, to []*series, r *record, effect effect) {
	minute, plain := r.minute(), r.cell()
	change, cached := s.pending.row(key), s.rows.get(key)
	before := cap(change.data)
	for _, series := range to {
		at, c, shape := series.place(minute), plain, series.shape()
		if series.Filter.HalfLife > 0 {
			at, c = series.weigh(r)
		}
		c = effect.on(c)
		change.data = appendCell(appendGroupHead(change.data, series.Number, shape, 1), int64(at), c, shape)
		if cached != nil {
			cached.timeline(series.Number, shape).add(at, c)
		}
		if series.Next.whole() {
			s.unsent.markMinute(key, minute)
		}
	}
	s.pending.bytes += cap(change.data) - before
	if cached != nil {
		s.rows.resize(key, cached.size())
	}
}

// readRows passes the row of each id to visit, with the id's index. The mutex is held
// meanwhile, and the row is valid only during the call.
func (s *state) readRows(ctx context.Context, e *entity, ids []pipeline.ID, visit func(i int, r *row)) error {
	var misses []int
	s.locked(func() {
		for i, id := range ids {
			if r := s.rows.get(rowKey{e, id}); r != nil {
				visit(i, r)
			} else {
				misses = append(misses, i)
			}
		}
	})
	slices.SortFunc(misses, func(a, b int) int { return cmp.Compare(ids[a], ids[b]) })

	var (
		scratch     = &row{}
		key, stored []byte
		ends        [rowsAtOnce + 1]int // Row n is stored[ends[n]:ends[n+1]].
	)
	for part := range slices.Chunk(misses, rowsAtOnce) {
		fetch := func(v kv.View) error {
			stored = stored[:0]
			for n, i := range part {
				key = keys.Entity(key[:0], keys.Counters, e.Name, ids[i])
				value, err := v.Get(key)
				if err != nil {
					return err
				}
				stored = append(stored, value...)
				ends[n+1] = len(stored)
			}
			return nil
		}
		combine := func(p *pending) error {
			for n, i := range part {
				key, value, added := rowKey{e, ids[i]}, stored[ends[n]:ends[n+1]], []byte(nil)
				if c := p.rows[key]; c != nil && c.replaces {
					value = c.data
				} else if c != nil {
					added = c.data
				}
				if err := scratch.decode(value, added); err != nil {
					return fmt.Errorf("counters of %s %d: %w", e.Name, ids[i], err)
				}
				if len(value)+len(added) >= cachedRowBytes && p == s.pending {
					kept := scratch.clone()
					s.rows.put(key, kept, kept.size())
				}
				visit(i, scratch)
			}
			return nil
		}
		if err := s.read(ctx, fetch, combine); err != nil {
			return err
		}
	}
	return nil
}

// counted returns the entity of a name, or nil if the ledger does not count it.
func (s *state) counted(name string) *entity {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.FromFormat1 {
		return nil
	}
	return s.entity(name)
}

// ReadCounters implements [featureclient.LiveStore].
func (l *Ledger) ReadCounters(ctx context.Context, entity string, ids []pipeline.ID, minute int64, queries []featureclient.CounterQuery) (bool, error) {
	s := l.current.Load()
	e := s.counted(entity)
	if e == nil {
		return false, nil
	}
	sources := make([]*series, len(queries))
	s.locked(func() {
		for i, q := range queries {
			if series := e.serving(q.Filter, q.Window > 0); series != nil && (!series.Loose || tile.Aggregate(q.Aggregate).Subtracts()) {
				sources[i] = series
			}
		}
	})
	return true, s.readRows(ctx, e, ids, func(i int, r *row) {
		for j, q := range queries {
			q.Values[i] = math.NaN()
			if series := sources[j]; series != nil && series.Filter.HalfLife > 0 {
				q.Values[i] = series.Filter.HalfLife.Value(r.find(series.Number).decayed(), minute)
			} else if series != nil {
				extremes := !tile.Aggregate(q.Aggregate).Subtracts()
				q.Values[i] = series.window(r, minute, q.Window, extremes).aggregate(q.Aggregate)
			}
		}
	})
}

// window sums up the series in a row, over a window that is read in a minute.
func (s *series) window(r *row, minute, window int64, extremes bool) cell {
	from := int64(math.MinInt64)
	if s.ByMinute {
		from = minute - window
	}
	return r.find(s.Number).between(from, math.MaxInt64, extremes)
}

func (c cell) aggregate(a featureclient.Aggregate) float64 {
	switch {
	case a == featureclient.Count:
		return float64(c.count)
	case a == featureclient.Sum:
		return c.sum.Float()
	case c.count == 0:
		return math.NaN()
	case a == featureclient.Min:
		return c.min
	case a == featureclient.Max:
		return c.max
	}
	return c.sum.Float() / float64(c.count)
}

// appendTile appends a row's tile in the form that a shared store keeps, unless the row has
// never had an event there. The caller holds the mutex.
func (e *entity) appendTile(dst []byte, r *row, key tile.Key) []byte {
	from, to := key.Start, key.Start+key.Size
	if key.Size == 0 {
		from, to = math.MinInt64, math.MaxInt64
	}
	var cells []tile.Cell
	for _, hash := range e.Wanted.Filters {
		series := e.serving(hash, key.Size > 0)
		if series == nil {
			continue
		}
		if t := r.find(series.Number); t != nil && series.Filter.HalfLife > 0 {
			cells = append(cells, t.decayed().Cell(hash))
		} else if t != nil && t.search(from) < t.search(to) {
			c := t.between(from, to, true)
			cells = append(cells, tile.Cell{Filter: hash, Count: uint64(c.count), Valued: t.valued(), Sum: c.sum, Min: c.min, Max: c.max})
		}
	}
	// A tile with no cells replaces what a series that is no longer kept has left there.
	if len(cells) == 0 && !slices.ContainsFunc(r.timelines, func(t timeline) bool { return t.search(from) < t.search(to) }) {
		return dst
	}
	return tile.AppendRow(dst, cells)
}
