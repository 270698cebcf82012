package tune

import (
	"context"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/ingest/replay"
)

const polishRounds = 4

// polish moves one weight at a time while that clearly raises NDCG. The fit weighs all candidates
// alike, though only the first few make a page.
func (k *keptColumns) polish(ctx context.Context, weights []float64) ([]float64, error) {
	best := k.scoresOf(weights)
	for range polishRounds {
		moved := false
		for i, weight := range weights {
			before := best
			for _, factor := range []float64{0, 0.5, 0.8, 1.25, 2} {
				if weight == 0 || ctx.Err() != nil {
					break
				}
				trial := slices.Clone(weights)
				trial[i] = rounded(weight * factor)
				if scored := k.scoresOf(trial); scored.clearlyBeats(before) && scored.total() > best.total() && slices.ContainsFunc(trial, isOn) {
					weights, best, moved = trial, scored, true
				}
			}
		}
		if !moved {
			break
		}
	}
	return weights, ctx.Err()
}

func isOn(weight float64) bool { return weight != 0 }

// scoresOf returns the NDCG of the pages that weights would make of the kept candidates.
func (k *keptColumns) scoresOf(weights []float64) scores {
	type entry struct{ score, gain float64 }
	all, page := make(scores, k.users), make([]entry, 0, replay.PageSize+1)
	for _, r := range k.requests {
		page = page[:0]
		for row, gain := range r.gains {
			score := 0.0
			for i, x := range r.values[row*len(weights):][:len(weights)] {
				score += weights[i] * float64(x)
			}
			place := len(page)
			for place > 0 && page[place-1].score < score {
				place--
			}
			if place < replay.PageSize {
				page = slices.Insert(page, place, entry{score, float64(gain)})
				page = page[:min(len(page), replay.PageSize)]
			}
		}
		for place, e := range page {
			all[r.user] += e.gain / math.Log2(float64(place+2))
		}
	}
	return all
}
