package ledger

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

const (
	// windowLength is the most items in a top list that fades.
	windowLength = 4096
	// scoresPerKey is how many items' scores are stored together.
	scoresPerKey = 1024
	// never is a minute in which no score was exact.
	never = math.MinInt32
)

// A top ranks all items by a counter.
//
// An event raises an item's score at once, but nothing lowers it when the event leaves the
// window. So a score is an upper bound, and is exact only in the minute in which it was last
// checked against the item's row. Before a list is read, the items at its head are checked,
// and those that have faded sink, until the head holds only exact scores. No item further
// down can beat them, since its bound does not.
type top struct {
	Name   string      `json:"name"`
	Filter tile.Filter `json:"filter"`
	Hash   uint64      `json:"hash"`
	// Window is in minutes, and 0 for all time. The scores of all time are always exact.
	Window int64 `json:"window,omitempty"`
	// Minute is the latest in which the list was read or written.
	Minute int64 `json:"minute"`
	// Building says that the items from the number Next on have not been scored.
	Building bool   `json:"building,omitempty"`
	Next     uint32 `json:"next,omitempty"`

	ranking
	exactIn []int32 // by item number, for a window
	// checked says that the head is exact. An item must reach cutoff to enter it.
	checked bool
	cutoff  float64
	dirty   []bool // by key: its scores have changed since the checkpoint
}

func (p *plan) top(name string) *top {
	for _, t := range p.Tops {
		if t.Name == name {
			return t
		}
	}
	return nil
}

// fades reports whether the list is of what is recent, and so has only the best items above 0.
func (t *top) fades() bool { return t.Window > 0 || t.Filter.HalfLife > 0 }

// reset gives every item the score of one with no events.
func (t *top) reset(c *catalogue) {
	t.ranking, t.exactIn, t.dirty = ranking{}, nil, nil
	for range c.dates {
		t.addItem(c)
	}
}

func (t *top) addItem(c *catalogue) {
	if t.skipZero = t.Window > 0; t.Window > 0 {
		t.exactIn = append(t.exactIn, never)
	}
	if len(t.scores)%scoresPerKey == 0 {
		t.dirty = append(t.dirty, false)
	}
	if t.Filter.HalfLife > 0 { // Its scores are logarithms.
		t.add(c, unranked)
	} else {
		t.add(c, 0)
	}
}

func (t *top) setScore(c *catalogue, item uint32, score float64) {
	t.dirty[item/scoresPerKey] = t.dirty[item/scoresPerKey] || score != t.scores[item]
	t.set(c, item, score)
}

func (t *top) advance(minute int64) {
	if minute > t.Minute {
		t.Minute, t.checked = minute, false
	}
}

func (s *state) advanceTops(minute int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.Tops {
		t.advance(minute)
	}
}

// rank raises the scores that a new record adds to. The caller holds the mutex.
func (s *state) rank(r *record) {
	minute, c := r.minute(), &s.items
	c.lastMinutes[r.item], s.LatestMinute = max(c.lastMinutes[r.item], int32(minute)), max(s.LatestMinute, minute)
	for _, t := range s.Tops {
		if !r.matches(&t.Filter) || t.Window > 0 && minute < t.Minute-t.Window {
			continue
		}
		if t.fromRows() {
			if !t.Filter.Once { // Otherwise its swings mark the item.
				s.markUnscored(r.item)
			}
			continue
		}
		score := t.scores[r.item] + 1
		t.setScore(c, r.item, score)
		if t.Window > 0 && score == 1 { // A bound of 0 was exact.
			t.exactIn[r.item] = int32(t.Minute)
		}
		if t.checked && score >= t.cutoff && t.exactIn[r.item] != int32(t.Minute) {
			t.checked = false
		}
	}
}

// check makes the head of a window's list exact.
func (s *state) check(ctx context.Context, t *top) error {
	// When many items fade at once, each round looks twice as deep as the last.
	for depth := windowLength; t.Window > 0; depth *= 2 {
		var stale []uint32
		s.locked(func() { stale = t.staleItems(&s.items, depth) })
		if len(stale) == 0 {
			break
		}
		if err := s.rescore(ctx, t, stale); err != nil {
			return err
		}
	}
	return nil
}

// staleItems returns those of the best items whose scores are only bounds, or none if the
// head is exact.
func (t *top) staleItems(c *catalogue, depth int) (stale []uint32) {
	if t.checked {
		return nil
	}
	isStale := func(e ranked) bool { return t.exactIn[e.item] != int32(t.Minute) }
	if head := t.best(c, windowLength); !slices.ContainsFunc(head, isStale) {
		if t.checked, t.cutoff = true, 0; len(head) == windowLength {
			t.cutoff = head[windowLength-1].Score
		}
		return nil
	}
	for _, e := range t.best(c, min(depth, len(t.scores))) {
		if isStale(e) {
			stale = append(stale, e.item)
		}
	}
	return stale
}

// rescore sets the scores of some items from their rows.
func (s *state) rescore(ctx context.Context, t *top, items []uint32) error {
	var (
		e      *entity
		series *series
		toRead []uint32
		ids    []pipeline.ID
	)
	set := func(item uint32, score float64) {
		if t.setScore(&s.items, item, score); t.Window > 0 {
			t.exactIn[item], t.checked = int32(t.Minute), false
		}
	}
	s.locked(func() {
		if e = s.entity(featureclient.Item); e != nil {
			series = e.serving(t.Hash, t.Window > 0)
		}
		for _, item := range items {
			if t.Window > 0 && int64(s.items.lastMinutes[item]) < t.Minute-t.Window {
				set(item, 0)
			} else {
				toRead, ids = append(toRead, item), append(ids, s.items.id(item))
			}
		}
	})
	if series == nil {
		return fmt.Errorf("%w: the store has stopped keeping the list %s", featureclient.ErrNotBuilt, t.Name)
	}
	return s.readRows(ctx, e, ids, func(i int, r *row) { set(toRead[i], t.scoreOf(series, r)) })
}

// scoreOn scores the next items of a list that is being built.
func (s *state) scoreOn(ctx context.Context, t *top) error {
	var items []uint32
	for item := int(t.Next); item < len(s.items.dates) && len(items) < buildStep; item++ {
		items = append(items, uint32(item))
	}
	if err := s.rescore(ctx, t, items); err != nil {
		return err
	}
	s.locked(func() {
		t.Next += uint32(len(items))
		t.Building = int(t.Next) < len(s.items.dates)
	})
	return nil
}

// storeScores adds the scores that have changed to a checkpoint.
func (s *state) storeScores(b *kv.Batch) {
	var value []byte
	for _, t := range s.Tops {
		for n := range t.dirty {
			value = value[:0]
			s.locked(func() { // Readers lower scores.
				if t.dirty[n] {
					for _, score := range t.scores[n*scoresPerKey : min((n+1)*scoresPerKey, len(t.scores))] {
						value = t.appendScore(value, score)
					}
				}
				t.dirty[n] = false
			})
			if len(value) > 0 {
				b.Set(keys.Uint(keys.Text(b.Key, keys.Scores, t.Name), uint64(n)), value)
			}
		}
	}
}

func (t *top) appendScore(dst []byte, score float64) []byte {
	if t.fractional() {
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(score))
	}
	return binary.AppendUvarint(dst, uint64(score))
}

func (t *top) readScore(in *wire.Reader) float64 {
	if t.fractional() {
		return math.Float64frombits(in.Uint64())
	}
	return float64(in.Uvarint())
}

func (s *state) loadScores(ctx context.Context) error {
	for _, t := range s.Tops {
		err := s.db.Scan(ctx, keys.Text(nil, keys.Scores, t.Name), nil, func(key, value []byte) (bool, error) {
			in := wire.NewReader(value)
			for item := keys.Tail(key, 1) * scoresPerKey; in.More() && item < uint64(len(t.scores)); item++ {
				t.scores[item] = t.readScore(&in)
			}
			return true, in.End()
		})
		if err != nil {
			return fmt.Errorf("scores of %s: %w", t.Name, err)
		}
	}
	return nil
}
