package replay

import (
	"math"
	"math/rand/v2"
	"testing"
)

// Users differ in how often they ask and in how well they are served, so intervals
// taken by request would be far too narrow.
func TestIntervalsCoverTheTruth(t *testing.T) {
	const trials, users, truth, lift = 1000, 200, 0.1, 1.25
	random := rand.New(rand.NewPCG(1, 2))
	var means, ratios int
	for range trials {
		n, base, better := make([]float64, users), make([]float64, users), make([]float64, users)
		for u := range users {
			n[u] = math.Ceil(math.Exp(1 + random.NormFloat64()))
			rate := 2 * truth * random.Float64()
			for range int(n[u]) {
				base[u] += 2 * rate * random.Float64()
				better[u] += 2 * lift * rate * random.Float64()
			}
		}
		if _, in, _ := ratio(base, n); in[0] <= truth && truth <= in[1] {
			means++
		}
		if _, in, _ := ratio(better, base); in[0] <= lift && lift <= in[1] {
			ratios++
		}
	}
	if min(means, ratios) < 920 || max(means, ratios) > 975 {
		t.Errorf("of %d intervals, %d hold the mean and %d the ratio", trials, means, ratios)
	}
}
