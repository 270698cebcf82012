package telemetry_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/pipeline/telemetry"
)

func total(steps []telemetry.Tally) (sum telemetry.Tally) {
	for i := range steps {
		sum.Merge(&steps[i])
	}
	return sum
}

func TestEachRequestIsInTheStepOfItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorded, rng := newRecorder(), rand.New(rand.NewPCG(1, 2))
		feed := recorded.Wrap("home", must(pipeline.New("home", pipelinetest.Items("1"))))
		var times []time.Time
		for range 300 {
			// Most gaps are within a step, and a few are longer than all that is kept.
			time.Sleep(time.Duration(math.Exp(8*rng.Float64()*rng.Float64()) * float64(time.Second)))
			if rng.IntN(4) > 0 {
				must(feed.Run(t.Context(), pipeline.Request{User: "u"}))
				times = append(times, time.Now())
			}
			want, got := make([]int, 60), make([]int, 60)
			for _, at := range times {
				if ago := int(time.Now().Truncate(telemetry.Step).Sub(at.Truncate(telemetry.Step)) / telemetry.Step); ago < 60 {
					want[59-ago]++
				}
			}
			steps, listed := recorded.Recent().Feeds["home"]
			for i := range steps {
				got[i] = steps[i].Requests
			}
			if !slices.Equal(got, want) || listed != (slices.Max(want) > 0) {
				t.Fatalf("the steps have %v (listed: %t), want %v", got, listed, want)
			}
		}
	})
}

func TestARequestCountsOnceAndADryRunNever(t *testing.T) {
	recorded := newRecorder()
	feed := recorded.Wrap("outer", recorded.Wrap("inner", must(pipeline.New("home", pipelinetest.Items("1")))))
	var callers sync.WaitGroup
	for i := range 100 {
		callers.Go(func() {
			must(feed.Run(context.Background(), pipeline.Request{User: "u", DryRun: i%4 == 0}))
			recorded.Recent()
		})
	}
	callers.Wait()
	if feeds := recorded.Recent().Feeds; len(feeds) != 1 || total(feeds["outer"]).Requests != 75 {
		t.Errorf("%d feeds are listed, and the outer has %d requests; want 1 and 75", len(feeds), total(feeds["outer"]).Requests)
	}
}

func TestQuantilesAreWithinATenth(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 50 {
		lags := make([]time.Duration, 1+rng.IntN(500))
		for i := range lags {
			lags[i] = time.Duration(50e3 * math.Exp2(31.5*rng.Float64())) // from 50 µs to nearly two days
		}
		recorded := newRecorder()
		recorded.NoteEvents(slices.Values(lags), 0)
		var sum telemetry.Intake
		for _, step := range recorded.Recent().Events {
			sum.Merge(&step)
		}
		slices.Sort(lags)
		for _, q := range []float64{0.5, 0.99, 1} {
			want := lags[int(math.Ceil(q*float64(len(lags))))-1]
			if got, _ := sum.Lag.Quantile(q); math.Abs(float64(got)/float64(want)-1) > 0.1 {
				t.Errorf("quantile %v of %d lags is %s, want about %s", q, len(lags), got, want)
			}
		}
	}
}

// answered is a feed that costs nothing.
type answered struct{ pipeline.Runner }

func (answered) Run(context.Context, pipeline.Request) (*pipeline.Page, error) { return nil, nil } //nolint:nilnil // No caller reads the page.

func BenchmarkWrap(b *testing.B) {
	feed := newRecorder().Wrap("home", answered{})
	for b.Loop() {
		must(feed.Run(b.Context(), pipeline.Request{}))
	}
}
