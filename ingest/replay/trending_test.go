package replay

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

type eventList []ingest.Event

func (l eventList) Len() int { return len(l) }

func (l eventList) All() iter.Seq2[ingest.Event, error] {
	return func(yield func(ingest.Event, error) bool) {
		for _, e := range l {
			if !yield(e, nil) {
				return
			}
		}
	}
}

// generatedNews has an event at each step, on an item that goes stale within some hundred steps.
func generatedNews(n int, step time.Duration) (events eventList) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range n {
		events = append(events, ingest.Event{
			User: fmt.Sprint("u", random.IntN(n/10)), Item: fmt.Sprint(1000 + i/10 - int(15*random.ExpFloat64())), Action: "rate",
			Time: time.Unix(1e9, 0).Add(time.Duration(i) * step), Value: float64(random.IntN(3)), HasValue: true,
		})
	}
	return events
}

func TestTrendingEqualsBruteForce(t *testing.T) {
	events := generatedNews(800, 10*time.Minute)
	p, err := (&Replay{Events: events, Span: Span{0.5, 1}, Goal: Goal{MinValue: new(1.0)}}).newPlan(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	window := ViewWindow{MaxItems: 100, MaxAge: 20 * time.Hour}
	for _, trend := range []Trend{{HalfLife: 97 * time.Minute}, {HalfLife: 50 * time.Hour, RelevantOnly: true}} {
		for i, got := range p.trendingPages(trend, window, p.visits) {
			v, counts, hidden := p.visits[i], map[pipeline.ID]float64{}, idSet{}
			for _, e := range events {
				age := v.start.Sub(e.Time)
				if age > 0 && (e.Value >= 1 || !trend.RelevantOnly) {
					counts[pipeline.IDOf(e.Item)] += math.Pow(0.5, age.Seconds()/trend.HalfLife.Seconds())
				}
				if age > 0 && e.User == v.user && age <= window.MaxAge {
					hidden[pipeline.IDOf(e.Item)] = true
				}
			}
			want := slices.SortedFunc(maps.Keys(counts), func(a, b pipeline.ID) int { return cmp.Compare(counts[b], counts[a]) })
			if want = slices.DeleteFunc(want, func(id pipeline.ID) bool { return hidden[id] })[:PageSize]; !slices.Equal(got, want) {
				t.Fatalf("%+v, request %d: got %v, want %v", trend, i, got, want)
			}
		}
	}
}

func TestTheTrendFollowsThePaceAndIgnoresTheSpan(t *testing.T) {
	tuned := func(events eventList) Trend {
		trend, err := (&Replay{Events: events, Span: Span{0.8, 1}}).Trend(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return trend
	}
	for _, step := range []time.Duration{time.Minute, 100 * time.Minute} {
		events := generatedNews(4000, step)
		trend := tuned(events)
		if steps := trend.HalfLife / step; steps < 10 || steps > 300 || trend.TunedOn == 0 {
			t.Errorf("with an event each %v, the trend is %+v", step, trend)
		}
		for i := range events[3200:] {
			events[3200+i].Item = "1000"
		}
		if again := tuned(events); again != trend {
			t.Errorf("the events of the span changed the trend from %+v to %+v", trend, again)
		}
	}
}
