package ledger

import (
	"context"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// An event adds 1 to a plain count, so its list follows at once. Any other score is read from the
// item's row, since adding floats would make it depend on the order of events. An event only marks
// the item, and the next reader or checkpoint settles all the marked ones together.

// fromRows reports whether the list's scores are always read from rows.
func (t *top) fromRows() bool { return t.Filter.Once || t.fractional() }

// fractional reports whether the list's scores can be other than counts.
func (t *top) fractional() bool { return t.Filter.Valued || t.Filter.HalfLife > 0 }

// scoreOf returns the exact score of the item that has a row.
func (t *top) scoreOf(s *series, r *row) float64 {
	switch {
	case t.Filter.HalfLife > 0:
		if total := r.find(s.Number).decayed(); total.Total > 0 {
			return total.Rank()
		}
		return unranked
	case t.Filter.Valued:
		return s.window(r, t.Minute, t.Window, false).sum.Float()
	}
	return float64(s.window(r, t.Minute, t.Window, false).count)
}

// markUnscored notes that an item's row has changed. The caller holds the mutex.
func (s *state) markUnscored(item uint32) {
	if s.unscored == nil {
		s.unscored = map[uint32]bool{}
	}
	s.unscored[item] = true
}

// settle scores the marked items, in every list that is read from rows.
func (s *state) settle(ctx context.Context) error {
	var (
		e     *entity
		items []uint32
		ids   []pipeline.ID
	)
	s.locked(func() {
		if len(s.unscored) == 0 || !slices.ContainsFunc(s.Tops, (*top).fromRows) {
			s.unscored = nil // A map that was once large is slow to walk.
			return
		}
		e, items = s.entity(featureclient.Item), slices.Collect(maps.Keys(s.unscored))
		for _, item := range items {
			ids = append(ids, s.items.id(item))
		}
	})
	if len(items) == 0 {
		return nil
	}
	return s.readRows(ctx, e, ids, func(i int, r *row) {
		// If the plan has changed meanwhile, its checkpoint has settled the item, and the row may be stale.
		if item := items[i]; s.unscored[item] && e == s.entity(featureclient.Item) {
			delete(s.unscored, item)
			s.scoreFromRow(e, item, r)
		}
	})
}

// scoreFromRow is settle for one item. The caller holds the mutex.
func (s *state) scoreFromRow(e *entity, item uint32, r *row) {
	for _, t := range s.Tops {
		series := e.serving(t.Hash, t.Window > 0)
		if series == nil || !t.fromRows() { // A list is scored whole once its series is built.
			continue
		}
		score := t.scoreOf(series, r)
		if t.Window > 0 {
			// An item that falls may let one into the head whose score is only a bound.
			t.exactIn[item], t.checked = int32(t.Minute), t.checked && score >= t.scores[item]
		}
		t.setScore(&s.items, item, score)
	}
}
