package embedded_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
)

const (
	oneDay      = 24 * time.Hour
	dailyEvents = 600
)

// An ageingStore has a writer whose clock the test moves a day at a time.
type ageingStore struct {
	*embedded.Store
	t        *testing.T
	features *featureclient.Client
	writer   *ingest.Writer
	today    atomic.Int64
}

func (a *ageingStore) now() time.Time { return now.Add(time.Duration(a.today.Load()) * oneDay) }

func (a *ageingStore) open(dir string, opts ...embedded.Option) {
	var err error
	a.Store = open(a.t, dir, opts...)
	a.features, err = featureclient.New(a.Store, featureclient.Schema{Counters: []featureclient.Counter{{Name: "ever"}, {Name: "lately", Window: time.Hour}}})
	check(a.t, err)
	a.writer, err = ingest.NewWriter(a.t.Context(), a.Store, a.features, ingest.WithClock(a.now))
	check(a.t, err)
}

// send writes the events of a day, which are the same each time. Half of them have an id.
func (a *ageingStore) send(day int) ingest.Result {
	events := make([]ingest.Event, dailyEvents)
	for i := range events {
		events[i] = ingest.Event{
			User: []string{"u", "v", "w"}[i%3], Item: fmt.Sprint("item-", i%10), Action: "view",
			Time: now.Add(time.Duration(day)*oneDay - time.Duration(i+1)*time.Second),
		}
		if i%2 == 0 {
			events[i].ID = fmt.Sprint(day, "-", i)
		}
	}
	result, err := a.writer.Write(a.t.Context(), events)
	check(a.t, err)
	return result
}

// live sends the events of each day from one up to another, and sweeps after each.
func (a *ageingStore) live(from, to int) {
	for day := from; day < to; day++ {
		a.today.Store(int64(day))
		a.send(day)
		check(a.t, a.writer.Sweep(a.t.Context()))
	}
}

func (a *ageingStore) count(counter string) float64 {
	d := &pipeline.Data{Name: counter, Type: pipeline.TypeFloat}
	check(a.t, a.features.Read(a.t.Context(), featureclient.Item, []pipeline.ID{pipeline.IDOf("item-0")}, a.now(), d))
	return d.Floats[0]
}

func loggedEvents(t *testing.T, s *embedded.Store) (n int) {
	for _, err := range s.Events(t.Context()) {
		check(t, err)
		n++
	}
	return n
}

func TestRetentionBoundsTheStore(t *testing.T) {
	a, dir, week := &ageingStore{t: t}, t.TempDir(), embedded.WithEventRetention(7*oneDay)
	a.open(dir, week)
	a.live(0, 20)
	_, early := a.Usage(t)
	a.live(20, 60)
	check(t, a.Close())
	a.open(dir, week)

	held, late := a.Usage(t)
	if logged := loggedEvents(t, a.Store); logged != 7*dailyEvents || held[keys.Markers] != logged {
		t.Errorf("there are %d events and %d markers, want a week's, %d", logged, held[keys.Markers], 7*dailyEvents)
	}
	if views := rows(t, a.Store, dedupclient.Viewed); views != 7*dailyEvents/3 {
		t.Errorf("the user has %d views, want a week's, %d", views, 7*dailyEvents/3)
	}
	// A sweep spares itself rewrites that gain little, so sizes wander. Unbounded, they would triple.
	for _, kind := range []byte{keys.Log, keys.Markers, keys.ItemIndex, keys.UserIndex, keys.Views, keys.Counters} {
		if early[kind] == 0 || late[kind] > early[kind]*3/2 {
			t.Errorf("the keys of kind %c went from %d bytes to %d", kind, early[kind], late[kind])
		}
	}

	for day := range 60 {
		if result := a.send(day); result.Duplicates != dailyEvents {
			t.Errorf("day %d, sent again: %+v", day, result)
		}
	}
	if ever, lately := a.count("ever"), a.count("lately"); ever != 60*dailyEvents/10 || lately != dailyEvents/10 {
		t.Errorf("the item has %v events in all and %v in the last hour", ever, lately)
	}
	// The indexes still find what is left.
	check(t, a.writer.Erase(t.Context(), "u"))
	for e, err := range a.Events(t.Context()) {
		if check(t, err); e.User == "u" {
			t.Fatalf("the erasure missed %+v", e)
		}
	}
}

func TestEventsAreKeptByDefault(t *testing.T) {
	a := &ageingStore{t: t}
	a.open(t.TempDir())
	a.live(0, 40)
	if logged, views := loggedEvents(t, a.Store), rows(t, a.Store, dedupclient.Viewed); logged != 40*dailyEvents || views != logged/3 {
		t.Errorf("%d events are left of %d, and the user has %d views", logged, 40*dailyEvents, views)
	}
}

func TestRetentionMustCoverEveryWindow(t *testing.T) {
	store := open(t, t.TempDir(), embedded.WithEventRetention(oneDay))
	features, err := featureclient.New(store, featureclient.Schema{Counters: []featureclient.Counter{{Name: "week", Window: 7 * oneDay}}})
	check(t, err)
	if _, err := ingest.NewWriter(t.Context(), store, features); !errors.Is(err, pipeline.ErrInvalid) {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestPlainStoreSweepsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := open(t, "", embedded.InMemory())
		features, err := featureclient.New(store, featureclient.DefaultSchema())
		check(t, err)
		_, err = ingest.NewWriter(t.Context(), store, features)
		check(t, err)
		// The first row is past the default 30 days by the first sweep, and the second two hours on.
		for _, age := range []time.Duration{31 * oneDay, 30*oneDay - 2*time.Hour, oneDay} {
			check(t, dedupclient.New(store).MarkSent(t.Context(), "u", time.Now().Add(-age), []pipeline.ID{1}))
		}
		for _, step := range []struct {
			wait time.Duration
			rows int
		}{{0, 3}, {2 * time.Minute, 2}, {3 * time.Hour, 1}} {
			time.Sleep(step.wait)
			synctest.Wait()
			if held, _ := store.Usage(t); held[keys.History] != step.rows {
				t.Errorf("after %v more there are %d sent rows, want %d", step.wait, held[keys.History], step.rows)
			}
		}
	})
}
