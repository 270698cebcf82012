package report

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

const day = 24 * 60 // in minutes

func hasNote(e Experiment, text string) bool {
	return slices.ContainsFunc(e.Notes, func(note string) bool { return strings.Contains(note, text) })
}

// quickLikes has 400 users, at random times over two days. Each likes their page a moment later, and
// has liked another item two days before. The clock of the events gives their times.
func quickLikes(clock func(user int, t time.Time) time.Time) *world {
	w, rng := &world{}, rand.New(rand.NewPCG(5, 5))
	for i := range 400 {
		user, at := fmt.Sprint("u", i), minute(0).Add(time.Duration(rng.Int64N(int64(48*time.Hour))))
		w.serve(0, user, armOf([]string{"control", "week"}[i%2], 0.5), "a").Time = at
		w.do(0, user, "like", "a").Time = clock(i, at.Add(100*time.Microsecond))
		w.do(0, user, "like", "b").Time = clock(i, at.Add(-48*time.Hour))
	}
	return w
}

func TestRoundedTimesLoseNoEvents(t *testing.T) {
	for _, unit := range units {
		for _, every := range []int{1, 3} { // All clients round their times, or only some.
			e := quickLikes(func(user int, t time.Time) time.Time {
				if user%every == 0 {
					return t.Truncate(unit)
				}
				return t
			}).report(t).Experiments[0]
			j := e.Events
			if j.Joined != 400 || j.OnServedItems != 400 || j.BeforeFirstRequest != 400 || (j.Rounded > 390/every) != (unit >= time.Second) {
				t.Errorf("with 1 in %d times in whole %v, got %+v", every, unit, j)
			}
			if hasNote(e, "timed in whole "+unitName(unit)) != (unit > time.Second) {
				t.Errorf("in whole %v, the notes are %q", unit, e.Notes)
			}
		}
	}
}

func TestABurstAtMidnightIsNotTakenForDates(t *testing.T) {
	w := quickLikes(func(_ int, t time.Time) time.Time { return t.Truncate(time.Second) })
	w.serve(day+600, "owl", armOf("control", 0.5), "a")
	for item := range 3 {
		w.do(day, "owl", "like", fmt.Sprint(item))
	}
	if e := w.report(t).Experiments[0]; e.Events.Joined != 400 || hasNote(e, "timed in whole") {
		t.Errorf("got %+v and %q", e.Events, e.Notes)
	}
}

func TestAClockThatIsBehindIsPointedOut(t *testing.T) {
	// Some of these times are whole minutes by chance, and must not be taken for rounded ones.
	e := quickLikes(func(_ int, t time.Time) time.Time { return t.Add(-2 * time.Second).Truncate(time.Second) }).report(t).Experiments[0]
	if e.Events.Joined != 0 || !hasNote(e, "400 events did not join") {
		t.Errorf("got %+v and %q", e.Events, e.Notes)
	}
}

func TestAServicesEventsCountUntilADayAfterTheLastRequest(t *testing.T) {
	var w world
	w.serve(1, "ann", armOf("control", 1), "a")
	for _, at := range []int{-40*day + 7, 2, day - 1, 3*day + 5} {
		w.do(at, "ann", "like", "a")
	}
	if got, want := w.report(t).Experiments[0].Events, (Join{Joined: 3, OnServedItems: 3, BeforeFirstRequest: 1}); got != want {
		t.Errorf("from a file, got %+v, want %+v", got, want)
	}
	w.uncut = true
	if got, want := w.report(t).Experiments[0].Events, (Join{Joined: 2, OnServedItems: 2, BeforeFirstRequest: 1, AfterEnd: 1}); got != want {
		t.Errorf("from a store, got %+v, want %+v", got, want)
	}
}

// habitual has 600 users who each like a steady number of items on each of three days. The experiment
// runs on the last two, on a feed for each, and has its second arm like 3 more.
func habitual() *world {
	w, rng := &world{}, rand.New(rand.NewPCG(6, 6))
	for i := range 600 {
		user, habit := fmt.Sprint("u", i), rng.IntN(10)
		for d, feed := range []string{"", "related", "home"} {
			likes := habit + rng.IntN(3)
			if feed != "" {
				w.serve(d*day+1, user, armOf([]string{"control", "week"}[i%2], 0.5)).Feed = feed
				likes += 3 * (i % 2)
			}
			for item := range likes {
				w.do(d*day+2, user, "like", fmt.Sprint(item))
			}
		}
	}
	return w
}

func TestOnlyBehaviourFromBeforeTheExperimentNarrowsIntervals(t *testing.T) {
	w := habitual()
	w.feed = "home" // The day on the other feed already shows the effect.
	e := w.report(t).Experiments[0]
	if got := find(e, "like per user")[1]; got.Narrowed < 0.4 || got.Difference.Low > 3 || got.Difference.High < 3 || e.Notes != nil {
		t.Errorf("got %+v, narrowed by %v, and the notes %q", got.Difference, got.Narrowed, e.Notes)
	}

	// Records have expired, either well before the experiment or up to its first request.
	for since, doubted := range map[int]bool{1: false, day + 1: true} {
		w.wholeSince = minute(since)
		e = w.report(t).Experiments[0]
		if got := find(e, "like per user")[1]; (got.Narrowed == 0) != doubted || hasNote(e, "have expired") != doubted {
			t.Errorf("whole since minute %d: narrowed by %v, with the notes %q", since, got.Narrowed, e.Notes)
		}
	}
	w.wholeSince = time.Time{}

	// With the start of the log gone, that day looks like earlier behaviour, and would hide the effect.
	w.records = slices.DeleteFunc(w.records, func(r *exposure.Record) bool { return r.Feed != "home" })
	e = w.report(t).Experiments[0]
	if got := find(e, "like per user")[1]; got.Narrowed != 0 || got.Difference.Low > 3 || got.Difference.High < 3 || !hasNote(e, "log missing") {
		t.Errorf("got %+v, narrowed by %v, and the notes %q", got.Difference, got.Narrowed, e.Notes)
	}
}
