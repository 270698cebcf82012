package report

import "math"

// This file narrows intervals by what users did before an experiment, which is known as CUPED.

const (
	// minAdjusted is how many users each arm needs before a regression is worth its noise.
	minAdjusted = 30
	// minNarrowed is the least gain for which a lift may differ from the ratio of the values shown.
	minNarrowed = 0.01
	// maxImbalance is by how many standard errors the arms' earlier behaviour may differ. Beyond
	// that it cannot be from before the experiment, as when the start of the log has been deleted.
	maxImbalance = 3.5
)

// An observation is one user's part in a metric: the x and y of a [ratio], and then two measures
// of their earlier behaviour that may predict it.
type observation [4]float64

const firstPredictor = 2

// moments are the means of observations, and the sums of the products of their deviations.
type moments struct {
	n    float64
	mean observation
	sums [4]observation
}

// add is Welford's update.
func (m *moments) add(o observation) {
	m.n++
	var deviation observation
	for i, value := range o {
		deviation[i] = value - m.mean[i]
		m.mean[i] += deviation[i] / m.n
	}
	share := (m.n - 1) / m.n
	for i, d := range deviation {
		if d == 0 {
			continue
		}
		for j, other := range deviation {
			m.sums[i][j] += d * other * share
		}
	}
}

// pool returns the moments of two groups together.
func pool(a, b moments) moments {
	all := moments{n: a.n + b.n}
	for i := range all.mean {
		all.mean[i] = (a.n*a.mean[i] + b.n*b.mean[i]) / all.n
		for j := range all.mean {
			all.sums[i][j] = a.sums[i][j] + b.sums[i][j] + (a.mean[i]-b.mean[i])*(a.mean[j]-b.mean[j])*a.n*b.n/all.n
		}
	}
	return all
}

// subtract changes m as if slope·(o[predictor] - centre) had been taken from o[from] in each observation.
func (m *moments) subtract(from, predictor int, slope, centre float64) {
	m.mean[from] -= slope * (m.mean[predictor] - centre)
	for j := range m.sums {
		m.sums[from][j] -= slope * m.sums[predictor][j]
	}
	for i := range m.sums {
		m.sums[i][from] -= slope * m.sums[i][predictor]
	}
}

// uneven reports whether two arms differ in earlier behaviour by more than chance allows.
func uneven(a, b moments) bool {
	if min(a.n, b.n) < minAdjusted {
		return false
	}
	all := pool(a, b)
	for p := firstPredictor; p < len(observation{}); p++ {
		variance := all.sums[p][p] / (all.n - 1) * (1/a.n + 1/b.n)
		if variance > 0 && math.Abs(a.mean[p]-b.mean[p]) > maxImbalance*math.Sqrt(variance) {
			return true
		}
	}
	return false
}

// withoutPredictors returns r as if its users had no earlier behaviour.
func (r ratio) withoutPredictors() ratio {
	for p := firstPredictor; p < len(observation{}); p++ {
		r.mean[p], r.sums[p] = 0, observation{}
		for i := range r.sums {
			r.sums[i][p] = 0
		}
	}
	return r
}

// adjust returns two arms without the part of x that earlier behaviour predicts.
//
// The regression does not see who is in which arm. So where the arms are alike, each user's adjusted
// value is the same however they were split, and even an extreme user cannot fake an effect.
func adjust(arm, control ratio) (adjustedArm, adjustedControl ratio) {
	if min(arm.n, control.n) < minAdjusted || min(arm.active, control.active) < minActive {
		return arm, control
	}
	a, c := arm, control
	unadjusted := pool(a.moments, c.moments)
	for p := firstPredictor; p < len(observation{}); p++ {
		all := pool(a.moments, c.moments)
		spread := all.sums[p][p]
		if spread <= 1e-9*unadjusted.sums[p][p] { // It is the same for all, or says only what the last one said.
			continue
		}
		value := all.mean[0] / all.mean[1]
		slope := (all.sums[0][p] - value*all.sums[1][p]) / spread
		if square(slope)*spread <= 4*all.residual()/all.n { // Noise could explain as much.
			continue
		}
		for _, m := range []*moments{&a.moments, &c.moments} {
			m.subtract(0, p, slope, all.mean[p])
			for next := p + 1; next < len(observation{}); next++ {
				m.subtract(next, p, all.sums[next][p]/spread, all.mean[p])
			}
		}
	}
	if !arm.signed && !control.signed && min(a.value(), c.value()) <= 0 { // The fit has gone beyond what the metric can be.
		return arm, control
	}
	return a, c
}

// residual is the sum of the squares of x - value·y, from which a ratio's variance comes.
func (m moments) residual() float64 {
	v := m.mean[0] / m.mean[1]
	return max(m.sums[0][0]-2*v*m.sums[0][1]+v*v*m.sums[1][1], 0)
}
