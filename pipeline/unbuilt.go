package pipeline

import (
	"math"
	"slices"
)

// doWithoutUnbuilt mends the results of a stage that could work nothing out because it read a
// column that is [Data.Unbuilt]. A column that it wrote is then unbuilt too. If it is a scorer,
// the earlier scores stand, or else the order in which the sources offered the candidates.
// Otherwise the page would be in the order of its ids for as long as the build lasts.
func (t *task) doWithoutUnbuilt() {
	b := &t.batch
	switch t.step.Stage.(type) {
	case Hydrator:
		if !t.readUnbuilt() {
			return
		}
		for i, use := range t.step.uses {
			if d := b.columns[i]; use.writes && use.typ == TypeFloat && allMissing(d.Floats) {
				d.Unbuilt = true
			}
		}
	case Scorer:
		if !t.readUnbuilt() || !allMissing(t.scores) {
			return
		}
		if copy(t.scores, b.scores); allMissing(t.scores) {
			for row := range t.scores {
				t.scores[row] = 1 / float64(row+1)
			}
		}
	}
}

func (t *task) readUnbuilt() bool {
	for i, d := range t.batch.columns {
		if d != nil && d.Unbuilt && t.step.uses[i].reads {
			return true
		}
	}
	return false
}

func allMissing(values []float64) bool {
	return !slices.ContainsFunc(values, func(x float64) bool { return !math.IsNaN(x) })
}
