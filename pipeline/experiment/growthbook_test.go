//go:build integration

package experiment

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

// GrowthBook's conformance cases are tuples; unpack reads one into the given places.
func unpack(t *testing.T, tuple json.RawMessage, into ...any) {
	t.Helper()
	if err := json.Unmarshal(tuple, &into); err != nil {
		t.Fatal(err)
	}
}

func intervals(pairs [][2]float64) (all []interval) {
	for _, p := range pairs {
		all = append(all, interval{p[0], p[1]})
	}
	return all
}

func TestIntegrationGrowthBookCases(t *testing.T) {
	var cases struct{ Hash, GetBucketRange, ChooseVariation, InNamespace []json.RawMessage }
	text, err := os.ReadFile(testproc.Data(t, "growthbook/cases.json"))
	if err == nil {
		err = json.Unmarshal(text, &cases)
	}
	if err != nil {
		t.Fatal(err)
	}
	var (
		name, seed, user string
		n                float64
		ranges           [][2]float64
		nested           json.RawMessage
		passed           int
	)
	verify := func(ok bool, c json.RawMessage) {
		if passed++; !ok {
			t.Errorf("failed %s", c)
		}
	}
	for _, c := range cases.Hash {
		var version int
		if unpack(t, c, &seed, &user, &version, &n); version == 2 {
			verify(hash(seed, user) == n, c)
		}
	}
	for _, c := range cases.GetBucketRange {
		var (
			arms    int
			weights []float64
		)
		unpack(t, c, &name, &nested, &ranges)
		unpack(t, nested, &arms, &n, &weights)
		// GrowthBook mends bad settings in silence, as here. Parse refuses them instead.
		sum := 0.0
		for _, w := range weights {
			sum += w
		}
		if len(weights) != arms || math.Abs(sum-1) > 0.01 {
			weights = slices.Repeat([]float64{1 / float64(arms)}, arms)
		}
		verify(slices.EqualFunc(bucketRanges(min(max(n, 0), 1), weights), intervals(ranges), func(a, b interval) bool {
			return math.Abs(a.start-b.start)+math.Abs(a.end-b.end) < 1e-12
		}), c)
	}
	for _, c := range cases.ChooseVariation {
		var want int
		unpack(t, c, &name, &n, &ranges, &want)
		verify(chooseArm(n, intervals(ranges)) == want, c)
	}
	for _, c := range cases.InNamespace {
		var (
			share interval
			want  bool
		)
		unpack(t, c, &name, &user, &nested, &want)
		unpack(t, nested, &seed, &share.start, &share.end)
		verify(inLayer(user, seed, share) == want, c)
	}
	if t.Logf("%d cases", passed); passed < 45 {
		t.Error("cases are missing")
	}
}
