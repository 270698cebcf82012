package report

import "math"

const (
	// alpha is the chance that an interval ever misses the truth, however often it is looked at.
	alpha = 0.05
	// liftSpread is the standard deviation of the lifts that the intervals mix over. Any value gives
	// valid intervals. This one keeps them within 3 to 4 standard errors while that is from 30% to 0.2%.
	liftSpread = 0.3
)

// standardErrors returns how many of them a comparison's margins must span to be a confidence
// sequence. It is Robbins's normal mixture, as in the mixture sequential probability ratio test.
//
// Its clock is the precision of the lift and not the number of users, because evidence also
// grows while the same users go on acting.
func standardErrors(arm, control ratio) float64 {
	va, vc := arm.varianceBeside(control), control.varianceBeside(arm)
	// The metric's usual size. Unlike its value, this is not 0 where gains and losses cancel.
	size := (arm.magnitude + control.magnitude) / (arm.n*arm.mean[1] + control.n*control.mean[1])
	// Where all users are alike, the precision is that of one in each arm being different.
	variance := max((va+vc)/square(size), 1/square(arm.counted)+1/square(control.counted))
	evidence := square(liftSpread) / variance
	z := math.Sqrt((1 + 1/evidence) * (math.Log1p(evidence) - 2*math.Log(alpha)))
	if va+vc == 0 {
		return z
	}
	// The variances are estimates. This is the first term of the step from the normal distribution
	// to Student's, with Welch's degrees of freedom.
	freedom := 1 / (square(va/(va+vc))/(arm.n-1) + square(vc/(va+vc))/(control.n-1))
	return z * (1 + (z*z+1)/(4*freedom))
}
