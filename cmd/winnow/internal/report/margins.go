package report

import "math"

// margins are how far an arm's true value may lie below and above its estimate.
type margins struct{ below, above float64 }

// marginsBeside returns r's margins in a comparison with other, at q standard errors.
//
// They are usually equal, and come from the variance. But an arm in which almost no
// user converts, or almost every user does, shows too little variance: it may have
// missed the other kind of user by chance. Its margins then allow for such users.
func (r ratio) marginsBeside(other ratio, q float64) margins {
	value, variance := r.value(), r.varianceBeside(other)
	m := margins{q * math.Sqrt(variance), q * math.Sqrt(variance)}
	allowFor := func(missed float64) {
		reach := scoreMargin(math.Abs(missed-value), variance, r.counted, q)
		if missed < value {
			m.below = max(m.below, reach)
		} else {
			m.above = max(m.above, reach)
		}
	}
	if r.active < minActive || r.constant() {
		allowFor(r.typicalActive())
		allowFor(other.typicalActive())
	}
	// Where every user of both arms has something to count, as with latency, 0 is not to be expected.
	if r.idle() < minActive && r.idle()+other.idle() > 0 || r.constant() {
		allowFor(0)
	}
	if !r.signed && !other.signed {
		m.below = min(m.below, value)
	}
	return m
}

// scoreMargin returns how far the mean of n users would move if the population also held
// users at the given distance from it, in as large a share as the sample could hide. That
// is the share at which the move is q standard errors of the mixed population. For a
// metric that is 0 or 1 for each user, this gives Wilson's interval.
func scoreMargin(distance, variance, n, q float64) float64 {
	if distance == 0 {
		return 0
	}
	// The share s solves s² = (1-s)(spread + s·k).
	k, spread := q*q/n, q*q*variance*(n-1)/n/square(distance)
	share := (k - spread + math.Sqrt(square(k-spread)+4*(1+k)*spread)) / (2 * (1 + k))
	return share * distance
}

// lowestRatio returns the lower limit of t/c, where t may be too high by tBelow, and c is
// clearly above 0. With equal margins it is Fieller's limit.
func lowestRatio(t, tBelow, c float64, cMargins margins) float64 {
	root := func(cMargin float64) float64 {
		return math.Sqrt(square(c*tBelow) + square(cMargin)*(t*t-tBelow*tBelow))
	}
	if t > tBelow { // A positive ratio is lowest where c is highest.
		return (t*t - tBelow*tBelow) / (t*c + root(cMargins.above))
	}
	return (t*c - root(cMargins.below)) / (c*c - square(cMargins.below))
}
