package report

import (
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// minActive is how many users with something to count each arm must be expected
	// to hold. With fewer, a small arm that by chance has none shows no variance,
	// and would pass for a certain loss.
	minActive = 10
	// mismatchP is strict because the check is made on every report, and a true
	// fault soon goes far below it.
	mismatchP = 0.001
)

// A ratio estimates Σx/Σy from one observation of each user.
type ratio struct {
	moments
	active    float64 // users whose x is not 0
	counted   float64 // users whose y is not 0
	magnitude float64 // the sum of |x|
	signed    bool    // whether any x is negative
}

func (r *ratio) add(o observation) {
	x, y := o[0], o[1]
	if x != 0 {
		r.active++
	}
	if y != 0 {
		r.counted++
	}
	r.magnitude += math.Abs(x)
	r.signed = r.signed || x < 0
	r.moments.add(o)
}

func (r ratio) value() float64 { return r.mean[0] / r.mean[1] }

// variance is that of the value, by the delta method.
func (r ratio) variance() float64 { return r.residual() / (r.n * (r.n - 1) * square(r.mean[1])) }

// userVariance is the variance of one user's value.
func (r ratio) userVariance() float64 { return r.variance() * (r.counted - 1) }

// constant reports whether all users have the same value, but for rounding.
func (r ratio) constant() bool { return r.userVariance() <= 1e-12*square(r.value()) }

// idle is the number of users who could have had something to count, and have nothing.
func (r ratio) idle() float64 { return r.counted - r.active }

// typicalActive is the root mean square of the active users' values, with the sign of their mean.
func (r ratio) typicalActive() float64 {
	if r.active == 0 {
		return 0
	}
	return math.Copysign(math.Sqrt((r.userVariance()+square(r.value()))*r.counted/r.active), r.value())
}

// varianceBeside is r's variance in a comparison with other. A small arm, such as a
// holdout, often lacks the rare heavy users, and then understates its mean and its
// variance at once. So the smaller arm makes up any shortfall from the pooled variance.
func (r ratio) varianceBeside(other ratio) float64 {
	own, theirs := r.variance(), other.variance()
	if r.n >= other.n {
		return own
	}
	pooled := (own*square(r.n) + theirs*square(other.n)) / (r.n * other.n)
	return max(own, pooled-theirs)
}

func (r ratio) estimate(arm string) Estimate {
	if r.counted == 0 {
		return Estimate{Arm: arm}
	}
	return Estimate{Arm: arm, Value: new(r.value())}
}

// against compares r with the control, allowing for earlier behaviour and for repeated looks.
func (r ratio) against(control ratio, arm string) Estimate {
	e := r.estimate(arm)
	if min(r.counted, control.counted) < minActive || min(r.n, control.n)*(r.active+control.active) < minActive*(r.n+control.n) {
		return e
	}
	e.Difference, e.Lift = r.compare(control, standardErrors(r, control))
	a, c := adjust(r, control)
	difference, lift := a.compare(c, standardErrors(a, c))
	if narrowed := 1 - (difference.High-difference.Low)/(e.Difference.High-e.Difference.Low); narrowed >= minNarrowed {
		e.Difference, e.Lift, e.Narrowed = difference, lift, narrowed
	}
	e.Significant = e.Difference.Low > 0 || e.Difference.High < 0
	return e
}

// compare returns intervals of q standard errors, by combining the margins of the two arms (Zou
// and Donner's MOVER). With equal margins that gives Welch's interval for the difference, and
// Fieller's for the lift. Either excludes 0 exactly when the other does.
func (r ratio) compare(control ratio, q float64) (difference, lift *Interval) {
	t, c := r.value(), control.value()
	if math.Abs(t-c) <= 1e-9*math.Abs(c) {
		t = c // or rounding would be significant in a metric that never varies
	}
	mt, mc := r.marginsBeside(control, q), control.marginsBeside(r, q)
	difference = &Interval{t - c, t - c - math.Hypot(mt.below, mc.above), t - c + math.Hypot(mt.above, mc.below)}
	if c > mc.below {
		lift = &Interval{t/c - 1, lowestRatio(t, mt.below, c, mc) - 1, -lowestRatio(-t, mt.above, c, mc) - 1}
	}
	return difference, lift
}

func square(x float64) float64 { return x * x }

// checkSampleRatio returns nil if the test cannot be made.
func checkSampleRatio(arms []Arm) *SampleRatio {
	var users, weight float64
	for _, a := range arms {
		users, weight = users+float64(a.Users), weight+a.Weight
	}
	if weight < 1-weightSlack { // an arm that logged nothing is the worst mismatch of all
		arms, weight = append(slices.Clip(arms), Arm{Weight: 1 - weight}), 1
	}
	if len(arms) < 2 {
		return nil
	}
	var chi2 float64
	for _, a := range arms {
		expected := users * a.Weight / weight
		if expected < 5 { // the usual floor for the chi-squared approximation
			return nil
		}
		chi2 += square(float64(a.Users)-expected) / expected
	}
	p := distuv.ChiSquared{K: float64(len(arms) - 1)}.Survival(chi2)
	return &SampleRatio{P: p, Mismatch: p < mismatchP}
}

// A histogram counts milliseconds in buckets that are 1% wide.
type histogram map[int]int

const bucketsPerE = 100

func (h histogram) add(ms float64) { h[int(math.Round(bucketsPerE*math.Log(max(ms, 0.001))))]++ }

// quantile returns the value at the share q of the n that h holds.
func (h histogram) quantile(q float64, n int) float64 {
	left := int(math.Ceil(q * float64(n)))
	for _, bucket := range slices.Sorted(maps.Keys(h)) {
		if left -= h[bucket]; left <= 0 {
			return math.Exp(float64(bucket) / bucketsPerE)
		}
	}
	return 0
}
