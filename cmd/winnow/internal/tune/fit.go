package tune

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

const (
	newtonSteps = 30
	// ridge pulls the weights toward 0, about as hard as one request pulls them elsewhere. It
	// settles terms that say the same, and those that separate the few relevant items perfectly.
	ridge = 1.0
)

// fit returns weights under which the relevant candidates come first, or nil if the requests say
// nothing. With prune, it gives 0 to each term that does not clearly help.
//
// It takes a candidate's chance of being chosen to be the softmax of the scores, and finds the
// weights that make the users' choices likeliest. Unlike NDCG, that measure is smooth, has one
// peak and learns from every relevant candidate, so it needs far fewer requests.
func (k *keptColumns) fit(ctx context.Context, prune bool) ([]float64, error) {
	model := &choiceModel{keptColumns: k, spreads: k.spreads()}
	for i, spread := range model.spreads {
		if spread > 0 && !math.IsInf(spread, 0) {
			model.active, model.weights = append(model.active, i), append(model.weights, 0)
		}
	}
	if len(model.active) == 0 {
		return nil, nil
	}
	for {
		peak, err := model.climb(ctx)
		if err != nil {
			return nil, err
		}
		margins := peak.margins(model.weights)
		weakest := floats.MinIdx(margins)
		if !prune || margins[weakest] >= clearMargin {
			return k.polish(ctx, model.asWritten(prune))
		}
		if len(model.active) == 1 {
			return nil, nil
		}
		model.active, model.weights = slices.Delete(model.active, weakest, weakest+1), slices.Delete(model.weights, weakest, weakest+1)
	}
}

// spreads returns the standard deviation of each term within a request.
func (k *keptColumns) spreads() []float64 {
	spreads := make([]float64, len(k.terms))
	for _, r := range k.requests {
		n := float64(len(r.gains))
		for i := range spreads {
			sum, squares := 0.0, 0.0
			for at := i; at < len(r.values); at += len(k.terms) {
				x := float64(r.values[at])
				sum, squares = sum+x, squares+x*x
			}
			spreads[i] += max(squares/n-sum*sum/n/n, 0) / float64(len(k.requests))
		}
	}
	for i := range spreads {
		spreads[i] = math.Sqrt(spreads[i])
	}
	return spreads
}

// A choiceModel is a fit under way. Its weights are for values that are divided by their spreads.
type choiceModel struct {
	*keptColumns
	spreads []float64 // by term
	active  []int     // the terms that are still in the model
	weights []float64 // one for each of active
}

// asWritten returns a weight for every term. The scores keep about the spread that they had, since
// a later stage may depend on it.
func (m *choiceModel) asWritten(prune bool) []float64 {
	written, oldSize := make([]float64, len(m.terms)), 0.0
	for i, t := range m.terms {
		oldSize += math.Abs(t.weight) * m.spreads[i]
		if !prune {
			written[i] = t.weight // It stands for a term of which the requests said nothing.
		}
	}
	scale := 1.0
	if size := floats.Norm(m.weights, 1); !prune && size > 0 {
		scale = oldSize / size
	}
	for j, i := range m.active {
		written[i] = rounded(scale * m.weights[j] / m.spreads[i])
	}
	return written
}

// A slope describes the log-likelihood around some weights.
type slope struct {
	height    float64
	gradient  []float64
	curvature *mat.SymDense // the Hessian, negated
	byUser    *mat.Dense    // each user's part of the gradient
}

// climb moves the weights to the peak by Newton's method, and describes the peak.
func (m *choiceModel) climb(ctx context.Context) (slope, error) {
	here := m.slopeAt(m.weights)
	step := here.solve(mat.NewVecDense(len(m.active), here.gradient)).RawMatrix().Data
	for range newtonSteps {
		if err := ctx.Err(); err != nil || floats.Dot(step, here.gradient) < 0.01 {
			return here, err
		}
		next := floats.AddTo(make([]float64, len(step)), m.weights, step)
		if there := m.slopeAt(next); there.height > here.height {
			m.weights, here = next, there
			step = here.solve(mat.NewVecDense(len(m.active), here.gradient)).RawMatrix().Data
		} else {
			floats.Scale(0.25, step) // It overshot.
		}
	}
	return here, nil
}

// solve returns the inverse of the curvature, times b.
func (s slope) solve(b mat.Matrix) *mat.Dense {
	rows, columns := b.Dims()
	x := mat.NewDense(rows, columns, nil)
	_ = x.Solve(s.curvature, b) // The ridge keeps the curvature invertible.
	return x
}

// margins returns how many standard errors each weight is from 0. The errors come from how much
// each user moves the weights, so a few busy users cannot make a term look certain.
func (s slope) margins(weights []float64) []float64 {
	moves := s.solve(s.byUser.T())
	margins := make([]float64, len(weights))
	for j, weight := range weights {
		margins[j] = math.Abs(weight) / (floats.Norm(moves.RawRowView(j), 2) + math.SmallestNonzeroFloat64)
	}
	return margins
}

func (m *choiceModel) slopeAt(weights []float64) slope {
	n := len(weights)
	s := slope{gradient: make([]float64, n), curvature: mat.NewSymDense(n, nil), byUser: mat.NewDense(m.users, n, nil)}
	var values, chances []float64
	mean, upper := make([]float64, n), s.curvature.RawSymmetric().Data
	for _, r := range m.requests {
		values, chances = values[:0], chances[:0]
		for all := range slices.Chunk(r.values, len(m.terms)) {
			for _, i := range m.active {
				values = append(values, float64(all[i])/m.spreads[i])
			}
			chances = append(chances, floats.Dot(values[len(values)-n:], weights))
		}
		logTotal, userGradient, totalGain := floats.LogSumExp(chances), s.byUser.RawRowView(r.user), 0.0
		clear(mean)
		for row, score := range chances {
			x := values[row*n:][:n]
			chances[row] = math.Exp(score - logTotal)
			floats.AddScaled(mean, chances[row], x)
			if gain := float64(r.gains[row]); gain > 0 {
				s.height, totalGain = s.height+gain*(score-logTotal), totalGain+gain
				floats.AddScaled(userGradient, gain, x)
			}
		}
		floats.AddScaled(userGradient, -totalGain, mean)
		for row, chance := range chances {
			x := values[row*n:][:n]
			floats.Sub(x, mean)
			for j := range x {
				floats.AddScaled(upper[j*n+j:(j+1)*n], totalGain*chance*x[j], x[j:])
			}
		}
	}
	for user := range m.users {
		floats.Add(s.gradient, s.byUser.RawRowView(user))
	}
	for j, weight := range weights {
		s.height -= ridge * weight * weight / 2
		s.gradient[j] -= ridge * weight
		upper[j*n+j] += ridge
	}
	return s
}
