package ledger

import (
	"slices"

	"github.com/winnowfeed/winnow/internal/tile"
)

// A series with a half-life is a timeline whose minutes are the epochs of [tile.HalfLife], and
// whose sums are the weights of its events.

// weigh returns the epoch of a record in a decayed series, and the cell that it adds there.
func (s *series) weigh(r *record) (int32, cell) {
	value := 1.0
	if s.Filter.Valued {
		value = r.value
	}
	epoch, weight := s.Filter.HalfLife.Weigh(r.millis, value)
	return int32(epoch), cell{count: 1, values: values{sum: weight}}
}

// latestEpoch returns the last epoch that has events. If all have been taken back, it is the last
// that had any. The timeline must not be empty.
func (t *timeline) latestEpoch() int64 {
	for i, epoch := range slices.Backward(t.minutes) {
		if t.span(i, i+1, false).count > 0 {
			return int64(epoch)
		}
	}
	return int64(t.minutes[len(t.minutes)-1])
}

// firstEpochKept returns the index of the first epoch that still matters to the total.
func (t *timeline) firstEpochKept() int { return t.search(t.latestEpoch() - tile.EpochsKept) }

// decayed returns the total of a decayed series. The timeline may be nil.
func (t *timeline) decayed() tile.Decayed {
	if t == nil || len(t.minutes) == 0 {
		return tile.Decayed{}
	}
	total := tile.Decayed{Epoch: t.latestEpoch()}
	for i := t.firstEpochKept(); i < len(t.minutes); i++ {
		// A count is negative if an event was taken back after a sweep had dropped its epoch.
		if c := t.span(i, i+1, false); c.count > 0 {
			total.Add(int64(t.minutes[i]), c.sum)
		}
	}
	return total
}
