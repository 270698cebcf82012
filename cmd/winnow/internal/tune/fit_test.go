package tune

import (
	"math"
	"math/rand/v2"
	"testing"
)

// Choices are drawn from a softmax of known weights, by adding Gumbel noise and taking the best.
func TestFitFindsTheWeightsBehindChoices(t *testing.T) {
	const users, candidates = 300, 30
	// The third term is noise, and the last never varies.
	truth, scales := []float64{1.5, -0.02, 0, 0}, []float64{1, 50, 1, 0}
	random := rand.New(rand.NewPCG(1, 2))
	kept := &keptColumns{terms: make([]term, len(truth)), users: users}
	for i := range 3000 {
		r := keptRequest{user: i % users, gains: make([]float32, candidates)}
		chosen, best := 0, math.Inf(-1)
		for candidate := range candidates {
			utility := -math.Log(random.ExpFloat64())
			for j, weight := range truth {
				x := scales[j] * random.NormFloat64()
				r.values, utility = append(r.values, float32(x)), utility+weight*x
			}
			if utility > best {
				chosen, best = candidate, utility
			}
		}
		r.gains[chosen] = 1
		kept.requests = append(kept.requests, r)
	}
	got, err := kept.fit(t.Context(), true)
	if err != nil {
		t.Fatal(err)
	}
	for j, want := range truth {
		if math.Abs(got[j]-want) > 0.1*math.Abs(want) {
			t.Fatalf("the weights are %v, want %v", got, truth)
		}
	}
}

func TestChanceSeldomLooksLikeAGain(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	byChance, found := 0, 0
	for range 1000 {
		var base, same, better scores
		for user := range 100 {
			base.add(user, random.Float64())
			same.add(user, random.Float64())
			better.add(user, random.Float64()+0.2)
		}
		if same.clearlyBeats(base) {
			byChance++
		}
		if better.clearlyBeats(base) {
			found++
		}
	}
	if byChance > 40 || found < 980 {
		t.Errorf("of 1000 trials, %d gains by chance and %d real ones were taken", byChance, found)
	}
}
