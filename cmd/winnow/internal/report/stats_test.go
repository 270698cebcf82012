package report

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestEdgesOfAComparison(t *testing.T) {
	arm := func(users, active int, x, y float64) (r ratio) {
		for i := range users {
			if k := float64(1 + i%7); i < active {
				r.add(observation{k * x, k * y})
			} else {
				r.add(observation{0, k * y})
			}
		}
		return r
	}
	for name, c := range map[string]struct {
		control, arm                  ratio
		difference, lift, significant bool
	}{
		"a rare action that a small arm missed": {arm(1900, 20, 1, 1), arm(100, 0, 1, 1), false, false, false},
		"one user each":                         {arm(1, 1, 1, 1), arm(1, 1, 2, 1), false, false, false},
		"nothing to divide by":                  {arm(50, 50, 1, 1), arm(50, 0, 0, 0), false, false, false},
		"a control of zero":                     {arm(100, 0, 1, 1), arm(100, 50, 1, 1), true, false, true},
		"a negative control":                    {arm(100, 90, -1, 1), arm(100, 20, -1, 1), true, false, true},
		"equal constants":                       {arm(97, 97, 0.3, 1), arm(131, 131, 0.3, 1), true, true, false},
		"unequal constants":                     {arm(97, 97, 20, 1), arm(131, 131, 7, 1), true, true, true},
	} {
		e := c.arm.against(c.control, "b")
		if (e.Difference != nil) != c.difference || (e.Lift != nil) != c.lift || e.Significant != c.significant {
			t.Errorf("%s: got %+v", name, e)
		}
	}
}

// converting returns an arm of 200 users.
func converting(converted int) (r ratio) {
	for i := range 200 {
		if i < converted {
			r.add(observation{1, 1})
		} else {
			r.add(observation{0, 1})
		}
	}
	return r
}

func TestArmsWithNoVarianceHaveWidth(t *testing.T) {
	_, lift := converting(0).compare(converting(20), 1.96)
	if lift.Low != -1 || math.Abs(lift.High+0.8) > 0.02 {
		t.Errorf("0 of 200 against 20 of 200: got %+v, want -100%% to about -80%%", lift)
	}
	// Close to Newcombe's intervals, which combine Wilson's for each arm.
	for _, c := range []struct {
		arm, control int
		low, high    float64
	}{
		{0, 20, -0.149, -0.061},
		{20, 0, 0.061, 0.149},
		{200, 180, 0.061, 0.149},
		{180, 200, -0.149, -0.061},
		{200, 200, -0.019, 0.019},
		{200, 0, 0.973, 1},
		{0, 200, -1, -0.973},
		{200, 197, -0.006, 0.043},
	} {
		got, _ := converting(c.arm).compare(converting(c.control), 1.96)
		if !(math.Abs(got.Low-c.low) < 0.008 && math.Abs(got.High-c.high) < 0.008) {
			t.Errorf("%d against %d of 200: got %+v, want about %v to %v", c.arm, c.control, got, c.low, c.high)
		}
	}
}

func TestIntervalsCoverExtremeRates(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	draw := func(rate float64) ratio {
		converted := 0
		for range 200 {
			if rng.Float64() < rate {
				converted++
			}
		}
		return converting(converted)
	}
	for _, rates := range [][2]float64{{0.005, 0.2}, {0.015, 0.2}, {0.2, 0.01}, {0.995, 0.99}, {0.999, 0.98}, {0.99, 0.8}} {
		missed, difference, lift := 0, rates[0]-rates[1], rates[0]/rates[1]-1
		for range 1000 {
			e := draw(rates[0]).against(draw(rates[1]), "b")
			if e.Lift != nil && e.Lift.Low < -1-1e-9 {
				t.Fatalf("a count cannot fall by more than all of it: %+v", e.Lift)
			}
			if d, l := e.Difference, e.Lift; !(d.Low <= difference && difference <= d.High) || l != nil && !(l.Low <= lift && lift <= l.High) {
				missed++
			}
		}
		if missed > 50 {
			t.Errorf("at the rates %v, %d of 1,000 trials miss the truth", rates, missed)
		}
	}
}

func TestAMeanOfOneUsersValuesIsTooLittleData(t *testing.T) {
	var arm, control ratio
	for i := range 200 {
		control.add(observation{float64(1 + i%5), 1})
		arm.add(observation{0, 0})
	}
	arm.add(observation{1, 1})
	if e := arm.against(control, "b"); e.Difference != nil {
		t.Errorf("got %+v", e.Difference)
	}
}

func TestSampleRatio(t *testing.T) {
	// With three arms, p is exp(-χ²/2), and χ² here is 400/500 + 400/300.
	got := checkSampleRatio([]Arm{{Weight: 0.5, Users: 520}, {Weight: 0.3, Users: 280}, {Weight: 0.2, Users: 200}})
	if want := math.Exp(-(0.8 + 4.0/3) / 2); math.Abs(got.P-want) > 1e-9 || got.Mismatch {
		t.Errorf("got %+v, want p = %v", got, want)
	}
	if got := checkSampleRatio([]Arm{{Weight: 0.5, Users: 100}}); !got.Mismatch {
		t.Errorf("with an arm missing from the log, got %+v", got)
	}
	if got := checkSampleRatio([]Arm{{Users: 100}, {Users: 900}}); got != nil {
		t.Errorf("without weights, got %+v", got)
	}
}
