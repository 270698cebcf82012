package stages

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// maxHalvings keeps very old items in the order of their scores, which would
// otherwise all round to 0.
const maxHalvings = 900

// Decay halves a positive score, and doubles a negative one, for each halfLife of
// the candidate's age, so that age never lifts an item. A time in the future
// counts as now. A missing time makes the score missing, which sorts last.
//
// The column is a float or an int of Unix seconds or a finer unit, which is told by its size,
// or a label such as 2026-01-02, 2026-01-02 15:04:05 (both UTC) or an RFC 3339 time.
func Decay(column pipeline.Key, halfLife experiment.Param[time.Duration]) pipeline.Scorer {
	halfLife = halfLife.Between(time.Second, 100*365*24*time.Hour)
	spec := pipeline.Spec{Name: "decay", Reads: keys(column), Params: params(halfLife), ReadsScores: true}
	if t := column.Type(); t != pipeline.TypeFloat && t != pipeline.TypeInt && t != pipeline.TypeLabel {
		spec.Err = fmt.Errorf("%q is of type %s, which cannot hold a time", column.Name(), t)
	}
	return pipeline.ScorerFunc(spec, func(_ context.Context, req *pipeline.Request, b *pipeline.Batch, scores []float64) error {
		times, now, half := b.Data(column), unixSeconds(req.Now), halfLife.Get(req).Seconds()
		if row, ok := b.Followed(); ok {
			explainDecay(req, scores[row], now-secondsAt(times, row), halfLife.Get(req))
		}
		for row, score := range scores {
			factor := math.Exp2(-min(max(now-secondsAt(times, row), 0)/half, maxHalvings))
			if score < 0 {
				scores[row] = max(score/factor, -math.MaxFloat64)
			} else {
				scores[row] = score * factor
			}
		}
		return nil
	})
}

func explainDecay(req *pipeline.Request, score, ageSeconds float64, halfLife time.Duration) {
	if math.IsNaN(ageSeconds) {
		req.Note("Its time is missing, and so is its score.")
		return
	}
	req.Note("Its score was %s, and its age is %s half-lives of %s.",
		numberText(score), numberText(max(ageSeconds, 0)/halfLife.Seconds()), experiment.Format(halfLife))
}

func secondsAt(times *pipeline.Data, row int) float64 {
	switch {
	case times.Type == pipeline.TypeFloat:
		return epochSeconds(times.Floats[row])
	case times.Type == pipeline.TypeInt && times.Ints[row] != pipeline.MissingInt:
		return epochSeconds(float64(times.Ints[row]))
	case times.Type == pipeline.TypeLabel && times.Labels[row] != "":
		text, layout := times.Labels[row], time.RFC3339
		if len(text) <= len(time.DateOnly) {
			layout = time.DateOnly
		} else if text[len(time.DateOnly)] == ' ' {
			layout = time.DateTime
		}
		if t, err := time.Parse(layout, text); err == nil {
			return unixSeconds(t)
		}
	}
	return math.NaN()
}

// epochSeconds reads a time in Unix seconds, milliseconds, microseconds or nanoseconds. As seconds,
// one in a finer unit would be after the year 5000, and no item would ever age.
func epochSeconds(epoch float64) float64 {
	for finer := 0; finer < 3 && epoch >= 1e11; finer++ {
		epoch /= 1000
	}
	return epoch
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
