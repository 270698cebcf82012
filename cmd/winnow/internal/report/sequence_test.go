package report

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

const looks = 20

// A generatedUser has a log-normal appetite for items and a rate of their own, so a few users make
// most of the events, and one user's events are far from independent.
type generatedUser struct {
	arm            int
	appetite, rate float64
	// These are totals, from before the experiment and during it.
	earlierHits, earlierServed, hits, served float64
}

func newUser(rng *rand.Rand, share float64) generatedUser {
	u := generatedUser{appetite: 10 * math.Exp(1.2*rng.NormFloat64()), rate: 0.2 * rng.Float64()}
	if rng.Float64() < share {
		u.arm = 1
	}
	if rng.IntN(4) > 0 { // The rest are new.
		u.visit(rng, 0)
		u.earlierHits, u.earlierServed, u.hits, u.served = u.hits, u.served, 0, 0
	}
	return u
}

func (u *generatedUser) visit(rng *rand.Rand, lift float64) {
	served := math.Ceil(u.appetite * (0.5 + rng.Float64()))
	u.served += served
	u.hits += math.Floor(served*u.rate*(1+lift*float64(u.arm))*(0.5+rng.Float64()) + rng.Float64())
}

// A trial holds a mean per user and a ratio, for each of two arms.
type trial struct{ mean, rate [2]ratio }

func (tr *trial) add(u *generatedUser) {
	tr.mean[u.arm].add(observation{u.hits, 1, u.earlierHits, u.earlierServed})
	tr.rate[u.arm].add(observation{u.hits, u.served, u.earlierHits, u.earlierServed})
}

func (tr *trial) look() [2]Estimate {
	if uneven(tr.mean[1].moments, tr.mean[0].moments) { // As a report does.
		plain := func(r [2]ratio) Estimate { return r[1].withoutPredictors().against(r[0].withoutPredictors(), "b") }
		return [2]Estimate{plain(tr.mean), plain(tr.rate)}
	}
	return [2]Estimate{tr.mean[1].against(tr.mean[0], "b"), tr.rate[1].against(tr.rate[0], "b")}
}

// arriving looks at an experiment each time that 40 more users have come.
func arriving(rng *rand.Rand, share float64, look func(*trial)) {
	var tr trial
	for range looks {
		for range 40 {
			u := newUser(rng, share)
			u.visit(rng, 0)
			tr.add(&u)
		}
		look(&tr)
	}
}

// returning looks at an experiment each time that the same 70 users have come again. They are alike
// and seldom act, so that each look brings as much new noise as it can.
func returning(rng *rand.Rand, share float64, look func(*trial)) {
	users := make([]generatedUser, 70)
	for i := range users {
		users[i] = generatedUser{arm: newUser(rng, share).arm, appetite: 3, rate: 0.1}
	}
	for range looks {
		var tr trial
		for i := range users {
			users[i].visit(rng, 0)
			tr.add(&users[i])
		}
		look(&tr)
	}
}

func TestFewAATrialsAreEverSignificant(t *testing.T) {
	for name, c := range map[string]struct {
		run   func(*rand.Rand, float64, func(*trial))
		share float64
	}{"arriving users": {arriving, 0.5}, "a holdout": {arriving, 0.1}, "returning users": {returning, 0.5}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rng, ever := rand.New(rand.NewPCG(1, 1)), map[string]int{}
			for range 1000 {
				called := map[string]bool{}
				c.run(rng, c.share, func(tr *trial) {
					for i, e := range tr.look() {
						if e.Significant {
							called[[]string{"mean", "ratio"}[i]] = true
						}
						if e.Lift != nil && e.Significant != (e.Lift.Low > 0 || e.Lift.High < 0) {
							t.Fatalf("the lift %v disagrees with the difference %v", e.Lift, e.Difference)
						}
					}
					if min(tr.rate[0].n, tr.rate[1].n) >= minAdjusted {
						if d, _ := tr.rate[1].compare(tr.rate[0], 1.96); d.Low > 0 || d.High < 0 {
							called["ratio at 1.96 standard errors"] = true
						}
					}
				})
				for what := range called {
					ever[what]++
				}
			}
			t.Log("ever significant, of 1,000:", ever)
			if ever["mean"] > 60 || ever["ratio"] > 60 || ever["ratio at 1.96 standard errors"] <= 60 {
				t.Error("want at most 60, in trials where intervals for a single look give more")
			}
		})
	}
}

func TestAPlantedLiftIsFoundAndEarlierBehaviourNarrowsIt(t *testing.T) {
	const trials, lift = 100, 0.3
	rng := rand.New(rand.NewPCG(2, 2))
	var (
		found, missed       [2]int
		width, widthWithout [2]float64
	)
	for range trials {
		var with, without trial
		for range 4000 {
			u := newUser(rng, 0.5)
			u.visit(rng, lift)
			with.add(&u)
			u.earlierHits, u.earlierServed = 0, 0
			without.add(&u)
		}
		for i, e := range with.look() {
			if e.Lift.Low > 0 {
				found[i]++
			}
			if e.Lift.Low > lift || e.Lift.High < lift {
				missed[i]++
			}
			plain := without.look()[i]
			if want := 1 - (e.Difference.High-e.Difference.Low)/(plain.Difference.High-plain.Difference.Low); math.Abs(e.Narrowed-want) > 1e-9 || plain.Narrowed != 0 {
				t.Fatalf("narrowed by %v, want %v; without earlier behaviour by %v", e.Narrowed, want, plain.Narrowed)
			}
			width[i] += (e.Lift.High - e.Lift.Low) / trials
			widthWithout[i] += (plain.Lift.High - plain.Lift.Low) / trials
		}
	}
	t.Logf("found %v, missed %v, widths %.3f against %.3f", found, missed, width, widthWithout)
	for i := range found {
		if found[i] < 80 || missed[i] > 5 || width[i] > 0.85*widthWithout[i] {
			t.Error("of 100, want 80 found and at most 5 missed, by intervals that are 15% narrower")
		}
	}
}

func TestAdjustmentEqualsLeastSquares(t *testing.T) {
	const users = 500
	rng := rand.New(rand.NewPCG(4, 4))
	var (
		arms         [2]ratio
		design, hits = mat.NewDense(users, 3, nil), mat.NewVecDense(users, nil)
	)
	for i := range users {
		first := 10 * rng.Float64()
		second := first + 5*rng.Float64()
		x := 1 + first + 2*second + rng.Float64() + float64(i%2)
		arms[i%2].add(observation{x, 1, first, second})
		design.SetRow(i, []float64{1, first, second})
		hits.SetVec(i, x)
	}
	var slopes, fitted mat.VecDense
	if err := slopes.SolveVec(design, hits); err != nil {
		t.Fatal(err)
	}
	fitted.MulVec(design, &slopes)
	var residuals [2][]float64
	for i := range users {
		residuals[i%2] = append(residuals[i%2], hits.AtVec(i)-fitted.AtVec(i))
	}
	arm, control := adjust(arms[1], arms[0])
	for i, got := range []ratio{control, arm} {
		mean, variance := stat.MeanVariance(residuals[i], nil)
		if mean += mat.Sum(hits) / users; math.Abs(got.value()-mean) > 1e-9 || math.Abs(got.variance()*got.n/variance-1) > 1e-6 {
			t.Errorf("arm %d has %v with the variance %v, want %v and %v", i, got.value(), got.variance()*got.n, mean, variance)
		}
	}
}
