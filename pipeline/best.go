package pipeline

import (
	"context"
	"math"

	"github.com/winnowfeed/winnow/internal/idset"
)

// few is the longest page that is chosen by insertion, whose worst case grows with the page.
const few = 64

// BestFunc makes a [Selector] that keeps the first n candidates. It costs less than the
// same done by [SelectorFunc], since the candidates that it drops need not be put in order.
func BestFunc(spec Spec, n func(req *Request) int) Selector { return bestFunc{declared(spec), n} }

// A bestFunc is the one selector that may be given a batch which is not in order.
type bestFunc struct {
	declared
	n func(*Request) int
}

func (s bestFunc) Select(_ context.Context, req *Request, b *Batch, rows []int) ([]int, error) {
	switch n := min(max(s.n(req), 0), len(rows)); {
	case b.ranked || n == 0:
		return rows[:n], nil
	case n <= few:
		return insertBest(rows[:0], n, b.scores, b.ids), nil
	default:
		return req.task.sorter.Order(rows, b.scores, b.ids)[:n], nil
	}
}

// insertBest appends the first n rows in the order of [idset.Sorter] to best, which is empty.
func insertBest(best []int, n int, scores []float64, ids []ID) []int {
	var keys [few + 1]uint64 // of best
	floor := math.Inf(-1)    // no lower score gets in
	for row, score := range scores {
		if score < floor {
			continue
		}
		key, at := idset.ScoreKey(score), len(best)
		for best = append(best, row); at > 0 && (key < keys[at-1] || key == keys[at-1] && ids[row] < ids[best[at-1]]); at-- {
			best[at], keys[at] = best[at-1], keys[at-1]
		}
		if best[at], keys[at] = row, key; len(best) > n {
			best, floor = best[:n], scores[best[n-1]]
		}
	}
	return best
}
