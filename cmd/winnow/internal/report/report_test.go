package report

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

// A world is a log and the events around it. Its times are in minutes.
type world struct {
	records    []*exposure.Record
	events     []ingest.Event
	uncut      bool
	wholeSince time.Time
	feed       string
}

func minute(n int) time.Time { return time.Date(2026, 1, 2, 0, n, 0, 0, time.UTC) }

func armOf(name string, weight float64) exposure.Arm {
	return exposure.Arm{Experiment: "short-memory", Name: name, Weight: weight, Control: name == "control"}
}

func (w *world) serve(at int, user string, arm exposure.Arm, items ...string) *exposure.Record {
	r := &exposure.Record{RequestID: fmt.Sprint(len(w.records)), Time: minute(at), User: user, Arms: []exposure.Arm{arm}}
	for _, id := range items {
		r.Items = append(r.Items, exposure.Item{ID: id})
	}
	w.records = append(w.records, r)
	return r
}

func (w *world) do(at int, user, action, item string) *ingest.Event {
	w.events = append(w.events, ingest.Event{Time: minute(at), User: user, Action: action, Item: item})
	return &w.events[len(w.events)-1]
}

func all[T any](values []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) { slices.Values(values)(func(v T) bool { return yield(v, nil) }) }
}

func (w *world) input() Input {
	return Input{Records: all(w.records), Events: all(w.events), Uncut: w.uncut, Feed: w.feed, WholeSince: w.wholeSince}
}

func (w *world) report(t *testing.T) *Report {
	t.Helper()
	r, err := Build(t.Context(), w.input())
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func find(e Experiment, name string) []Estimate {
	metrics := slices.Concat(e.Metrics, e.Cost)
	return metrics[slices.IndexFunc(metrics, func(m Metric) bool { return m.Name == name })].Arms
}

// generated gives the second arm 30% more likes and half the rows. It also returns
// each arm's likes and items, user by user.
func generated(users int, arms ...string) (w *world, truth [][][2]float64) {
	w, truth = &world{}, make([][][2]float64, len(arms))
	rng := rand.New(rand.NewPCG(3, 3))
	for i := range users {
		user, arm, taste := fmt.Sprint("u", i), rng.IntN(len(arms)), 0.1+0.3*rng.Float64()
		rows, likes, served := 40, 0.0, 0.0
		if arm == 1 {
			taste, rows = 1.3*taste, 20
		}
		for page := range int(math.Ceil(math.Exp(rng.NormFloat64()))) {
			var items []string
			for j := range 5 {
				items, served = append(items, fmt.Sprint(5*page+j)), served+1
				if rng.Float64() < taste {
					w.do(i+page+1, user, "like", items[j])
					likes++
				}
			}
			r := w.serve(i+page, user, armOf(arms[arm], 1/float64(len(arms))), items...)
			r.RowsRead, r.LatencyMS = rng.IntN(2*rows+1), float64(rows)/10*math.Exp(rng.NormFloat64()/2)
		}
		truth[arm] = append(truth[arm], [2]float64{likes, served})
	}
	return w, truth
}

// jackknife estimates Σx/Σy and its variance by leaving out each user in turn.
func jackknife(users [][2]float64) (value, variance float64) {
	var x, y float64
	for _, u := range users {
		x, y = x+u[0], y+u[1]
	}
	for _, u := range users {
		variance += square((x-u[0])/(y-u[1]) - x/y)
	}
	return x / y, variance * float64(len(users)-1) / float64(len(users))
}

func TestPlantedLiftIsFoundWithTheJackknifesInterval(t *testing.T) {
	w, truth := generated(1500, "control", "week")
	e := w.report(t).Experiments[0]
	got := find(e, "like per served item")[1]
	if !got.Significant || got.Lift.Low > 0.3 || got.Lift.High < 0.3 || e.SampleRatio.Mismatch || e.Notes != nil {
		t.Errorf("the lift is %+v, the sample ratio %+v, and the notes %q", got.Lift, e.SampleRatio, e.Notes)
	}
	c, vc := jackknife(truth[0])
	v, vv := jackknife(truth[1])
	// Howard, Ramdas, McAuliffe and Sekhon's two-sided normal mixture, for a sum with the variance 1/(vc+vv).
	information, rho := 1/(vc+vv), 1/square(liftSpread*(v+c)/2)
	margin := math.Sqrt((information+rho)*math.Log((information+rho)/rho/square(0.05))) / information
	if d := got.Difference; math.Abs(d.Estimate-(v-c)) > 1e-9 || math.Abs((d.High-d.Estimate)/margin-1) > 0.03 {
		t.Errorf("got %+v, want %v ± %v", d, v-c, margin)
	}
	if rows := find(e, "rows read per page")[1].Lift; rows.Low > -0.5 || rows.High < -0.5 {
		t.Errorf("the lift in rows is %+v", rows)
	}
	var latencies []float64
	for _, r := range w.records {
		if r.Arms[0].Control {
			latencies = append(latencies, r.LatencyMS)
		}
	}
	slices.Sort(latencies)
	if want := latencies[(95*len(latencies)-1)/100]; math.Abs(e.Arms[0].Latency.P95/want-1) > 0.01 {
		t.Errorf("latency is %+v, want a p95 of %v", e.Arms[0].Latency, want)
	}
}

func TestPlantedSampleRatioFaultIsFound(t *testing.T) {
	w, _ := generated(1500, "control", "week")
	w.records = slices.DeleteFunc(w.records, func(r *exposure.Record) bool {
		return !r.Arms[0].Control && strings.ContainsAny(r.User[len(r.User)-1:], "012")
	})
	var text strings.Builder
	if err := w.report(t).WriteText(&text); err != nil || !strings.Contains(text.String(), "SAMPLE RATIO MISMATCH") {
		t.Errorf("%v\n%s", err, &text)
	}
}

func TestOrderAndRepeatsChangeNothing(t *testing.T) {
	w, _ := generated(200, "control", "week")
	want := w.report(t)
	want.RepeatedRequests, want.RepeatedEvents = 100, 50
	w.records, w.events = append(w.records, w.records[:100]...), append(w.events, w.events[:50]...)
	slices.Reverse(w.records)
	slices.Reverse(w.events)
	if got := w.report(t); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWhatCounts(t *testing.T) {
	var w world
	control, week, forced := armOf("control", 0.5), armOf("week", 0.5), armOf("week", 0.5)
	forced.Forced = true
	w.serve(10, "ann", control, "a", "b").RowsRead = 6
	w.serve(20, "ann", control, "b", "c", "d").RowsRead = 2
	for _, at := range []int{21, 22} {
		r := w.serve(at, "ann", control)
		r.Failed, r.RequestID = true, ""
	}
	w.do(9, "ann", "rate", "a")       // before her first request
	w.do(11, "ann", "Rate", "b")      // served
	w.do(12, "ann", "rate", "b")      // the same item again
	w.do(13, "ann", "rate", "c")      // not served yet
	w.do(14, "ann", "rate", "z")      // never served
	w.do(15, "stranger", "rate", "a") // in no experiment
	for _, at := range []int{30, 31} {
		e := w.do(at, "ann", "rate", "d")
		e.ID, e.Value, e.HasValue = "retried", 4, true
	}
	w.serve(10, "idle", control, "a")
	w.serve(10, "tester", forced, "a")
	w.serve(11, "tester", week, "b")
	w.serve(10, "both", control, "a")
	w.serve(11, "both", week, "b")
	w.do(12, "tester", "rate", "a")
	w.do(12, "both", "rate", "a")

	e := w.report(t).Experiments[0]
	for name, want := range map[string]float64{
		"rate per user": 5.0 / 2, "rate per served item": 2.0 / 5, "rate value per user": 4.0 / 2, "rate mean value": 4,
		"requests per user": 5.0 / 2, "rows read per page": 8.0 / 3, "failures per request": 2.0 / 5,
	} {
		if got := *find(e, name)[0].Value; math.Abs(got-want) > 1e-12 {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	if want := (Join{Joined: 5, OnServedItems: 3, BeforeFirstRequest: 1, ByUsersLeftOut: 2, ByOtherUsers: 1}); e.Events != want {
		t.Errorf("the events are %+v, want %+v", e.Events, want)
	}
	if got, want := joined(e.Events), "5 of 9 events joined, 3 of them on served items. Of the rest, 1 came before their user's first request, "+
		"2 came from users who are left out and 1 came from users who took no part."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if e.LeftOut != (LeftOut{ForcedUsers: 1, UsersInTwoArms: 1}) || len(e.Notes) != 2 || e.Arms[0].Users != 2 || e.Arms[1].Users != 0 {
		t.Errorf("got %+v", e)
	}
}

func TestChangedWeightsAreReportedApart(t *testing.T) {
	var w world
	// The same users go through a ramp and its rollback. Pooled, the arms would differ.
	for i, share := range []int{10, 50, 10} {
		for u := range 100 {
			user, arm := fmt.Sprint(u), armOf("control", float64(100-share)/100)
			if u < share {
				arm = armOf("week", float64(share)/100)
			}
			w.serve(150*i+u, user, arm, "a")
			for j := range i + 1 {
				w.do(150*i+u+j, user, "like", "a")
			}
		}
	}
	w.serve(151, "99", armOf("week", 0.1)) // a replica that had yet to reload
	var got []string
	for _, e := range w.report(t).Experiments {
		likes := find(e, "like per user")
		got = append(got, fmt.Sprint(e.Arms[0].Users, e.Arms[1].Users, *likes[0].Value, *likes[1].Value, e.SampleRatio.Mismatch, e.LeftOut))
	}
	if want := []string{"90 10 1 1 false {0 0 0}", "50 50 2 2 false {0 0 1}", "90 10 3 3 false {0 0 0}"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestChangedParametersAreReportedApart(t *testing.T) {
	var w world
	serve := func(at int, user, arm, revision string) {
		w.serve(at, user, armOf(arm, 0.5)).Revisions = map[string]string{"short-memory": revision}
	}
	for i, revision := range []string{"", "first", "second"} { // An upgrade is no change.
		serve(100*i, fmt.Sprint("a", i), "control", revision)
		serve(100*i, fmt.Sprint("b", i), "week", revision)
	}
	serve(201, "late", "week", "first") // a replica that had yet to reload
	var got []string
	for _, e := range w.report(t).Experiments {
		got = append(got, fmt.Sprint(e.Arms[0].Users, e.Arms[1].Users, e.LeftOut.StaleRequests))
	}
	if want := []string{"2 2 0", "1 1 1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNamesCannotControlATerminal(t *testing.T) {
	const name = "a\x1b[2J\tb\r\u009b\x7f"
	var w world
	w.serve(1, "ann", exposure.Arm{Experiment: name, Name: name})
	w.serve(1, "bob", exposure.Arm{Experiment: name, Name: name + "2"})
	w.serve(1, "cy", exposure.Arm{Experiment: "only forced", Name: name, Forced: true})
	w.do(2, "ann", name, "a")
	var out strings.Builder
	r := w.report(t)
	for _, err := range []error{r.WriteText(&out), r.WriteJSON(&out), r.WriteHTML(&out)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if text := out.String(); strings.ContainsFunc(text, func(c rune) bool { return c != '\n' && unicode.IsControl(c) }) || !strings.Contains(text, `"a\x1b[2J\tb`) {
		t.Errorf("got %q", text)
	}
}

func TestRefusals(t *testing.T) {
	for want, spoil := range map[string]func(*world){
		"no request in the exposure log": func(w *world) { w.records[0].Arms = nil },
		"the limit is ±1e+18":            func(w *world) { w.events = []ingest.Event{{Action: "watch", Value: 1e300, HasValue: true}} },
		"over 200 actions": func(w *world) {
			for i := range maxActions + 1 {
				w.do(2, "ann", fmt.Sprint(i), "a")
			}
		},
	} {
		var w world
		w.serve(1, "ann", armOf("control", 1))
		spoil(&w)
		if _, err := Build(t.Context(), w.input()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
