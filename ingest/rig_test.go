package ingest_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

const day = 24 * time.Hour

var start = time.Date(2026, 1, 2, 15, 37, 20, 0, time.UTC)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a store, a client and a writer, on a clock that the test moves.
type rig struct {
	testing.TB
	now      time.Time
	store    *embedded.Store
	features *featureclient.Client
	writer   *ingest.Writer
}

func newRig(t testing.TB, schema featureclient.Schema, opts ...ingest.Option) *rig {
	r := &rig{TB: t, now: start, store: must(embedded.Open("", embedded.InMemory()))}
	t.Cleanup(func() { r.check(r.store.Close()) })
	r.check(r.restart(r.store, schema, opts...))
	return r
}

func (r *rig) restart(store ingest.Store, schema featureclient.Schema, opts ...ingest.Option) (err error) {
	r.features = must(featureclient.New(r.store, schema))
	r.writer, err = ingest.NewWriter(r.Context(), store, r.features, append(opts, ingest.WithClock(func() time.Time { return r.now }))...)
	return err
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("%s:\n got %.600s\nwant %.600s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (r *rig) write(events ...ingest.Event) ingest.Result {
	return must(r.writer.Write(r.Context(), events))
}

func view(user, item string, at time.Time) ingest.Event {
	return ingest.Event{User: user, Item: item, Action: "view", Time: at}
}

func idsOf(texts ...string) (ids []pipeline.ID) {
	for _, text := range texts {
		ids = append(ids, pipeline.IDOf(text))
	}
	return ids
}

func (r *rig) read(entity, feature string, texts ...string) []float64 {
	d := pipeline.Data{Name: feature}
	r.check(r.features.Read(r.Context(), entity, idsOf(texts...), r.now, &d))
	return d.Floats
}

func (r *rig) count(counter, item string) int {
	return int(r.read(featureclient.Item, counter, item)[0])
}

func (r *rig) top(counter string) []featureclient.Entry {
	return slices.Collect(must(r.features.Top(r.Context(), counter, r.now)))
}

func (r *rig) list(name string) []featureclient.Entry {
	return must(r.features.Lists(r.Context(), name))[0]
}

// viewed returns the user's distinct viewed items, sorted.
func (r *rig) viewed(user string) (ids []pipeline.ID) {
	r.check(r.store.ScanHistory(r.Context(), user, dedupclient.Viewed, time.Time{}, 1, func(row dedupclient.Row) bool {
		for _, v := range row.Views {
			ids = append(ids, v.ID)
		}
		if row.Views == nil {
			ids = must(dedupclient.Decode(ids, row.Items))
		}
		return true
	}))
	slices.Sort(ids)
	return slices.Compact(ids)
}

// ranked sorts scores as a list would.
func ranked(scores map[pipeline.ID]float64) (entries []featureclient.Entry) {
	for id, score := range scores {
		entries = append(entries, featureclient.Entry{ID: id, Score: score})
	}
	slices.SortFunc(entries, func(a, b featureclient.Entry) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.ID, b.ID))
	})
	return entries
}

// texts returns n ids, of which every other one is a number.
func texts(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		if ids[i] = strconv.Itoa(i); i%2 == 1 {
			ids[i] = prefix + ids[i]
		}
	}
	return ids
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

// randomEvent is a little or very late, on or beside a minute's edge, or in the future.
func randomEvent(rng *rand.Rand, now time.Time, users, items []string) ingest.Event {
	at := now.Add(-time.Duration(rng.Int64N(int64(pick(rng, time.Minute, 2*time.Hour, 2*day, 40*day)))))
	switch rng.IntN(10) {
	case 0:
		at = now.Add(time.Duration(rng.Int64N(int64(day))))
	case 1:
		at = now.Truncate(time.Minute).Add(-pick(rng, 0, time.Hour, day, 30*day) - pick[time.Duration](rng, 0, 1))
	}
	return ingest.Event{
		User: pick(rng, users...), Item: pick(rng, items...), Action: pick(rng, "view", "like", "share"), Time: at,
		Value: float64(rng.IntN(6)), HasValue: rng.IntN(4) > 0,
	}
}

func richSchema() featureclient.Schema {
	s := featureclient.DefaultSchema()
	s.Counters = append(s.Counters,
		featureclient.Counter{Name: "likes_6h", Actions: []string{"like"}, Window: 6 * time.Hour, Ranked: true},
		featureclient.Counter{Name: "likes_12h", Actions: []string{"like"}, Window: 12 * time.Hour},
		featureclient.Counter{Name: "good", Actions: []string{"share", "like"}, MinValue: new(4.0), Ranked: true},
		featureclient.Counter{Name: "valued_1m", MinValue: new(0.0), Window: time.Minute, Ranked: true},
		featureclient.Counter{Name: "active_97m", Entity: featureclient.User, Window: 97 * time.Minute},
	)
	return s
}
