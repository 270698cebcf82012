package formattest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

const day = 24 * time.Hour

// now is far ahead, because servers expire rows by their own clocks.
var now = time.Date(2090, 3, 4, 12, 0, 30, 0, time.UTC)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// prints fails the test unless got prints as want.
func prints(t *testing.T, what string, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("%s:\n got %s\nwant %s", what, text, want)
	}
}

// eachVersion runs test on each folder of testdata.
func eachVersion(t *testing.T, test func(t *testing.T, dir string)) {
	dirs := must(filepath.Glob("testdata/v*"))
	if len(dirs) == 0 {
		t.Fatal("testdata has no version")
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) { test(t, dir) })
	}
}

func schema() featureclient.Schema {
	return featureclient.Schema{
		Counters: []featureclient.Counter{
			{Name: "today", Window: day, Ranked: true},
			{Name: "ever", Ranked: true},
			{Name: "stars", Aggregate: featureclient.Sum, Actions: []string{"rate"}},
			{Name: "best", Aggregate: featureclient.Max, MinValue: new(1.0)},
			{Name: "active", Entity: featureclient.User, Window: 7 * day},
			{Name: "in_genre", Entity: "genres"},
			{Name: "own", Entity: "user+item"},
		},
		Attributes: []featureclient.Attribute{{Name: "genres", Type: pipeline.TypeList}, {Name: "year", Type: pipeline.TypeInt}},
		Families:   []featureclient.Family{family("packed", featureclient.Packed), family("hash", featureclient.Hash)},
	}
}

// family has a feature of each type.
func family(name string, layout featureclient.Layout) featureclient.Family {
	f := featureclient.Family{Name: name, Layout: layout, TTL: day}
	for _, typ := range []pipeline.Type{pipeline.TypeFloat, pipeline.TypeInt, pipeline.TypeLabel, pipeline.TypeList, pipeline.TypeVector} {
		f.Features = append(f.Features, featureclient.FamilyFeature{Name: name + "_" + typ.String(), Type: typ})
	}
	f.Features[4].Dimension = 2
	return f
}

// events ends with one that the shared store has not been sent.
func events() []ingest.Event {
	return []ingest.Event{
		{ID: "e1", User: "ann", Item: "1", Action: "view", Time: now.Add(-10 * day)},
		{User: "ann", Item: "2", Action: "Rate", Time: now.Add(-3 * time.Hour), Value: 4.5, HasValue: true},
		{ID: "e3", User: "ann", Item: "sku-é", Action: "like", Time: now.Add(-10 * time.Minute)},
		{ID: "e4", User: "bob", Item: "2", Action: "rate", Time: now.Add(-2 * day), Value: -2, HasValue: true},
		{ID: "e5", User: "bob", Item: "1", Action: "skip", Time: now.Add(-5 * time.Minute)},
		{ID: "e6", User: "eve", Item: "1", Action: "view", Time: now.Add(-90 * time.Minute)}, // she is then erased
		{ID: "e7", User: "bob", Item: "sku-é", Action: "view", Time: now.Add(-time.Minute)},
	}
}

// openLedger opens a copy of a version's embedded store.
func openLedger(t *testing.T, dir string) *embedded.Store {
	scratch := t.TempDir()
	check(os.CopyFS(scratch, os.DirFS(filepath.Join(dir, "embedded"))))
	store := must(embedded.Open(scratch))
	t.Cleanup(func() { check(store.Close()) })
	return store
}

func newClient(store featureclient.Store, opts ...featureclient.Option) *featureclient.Client {
	return must(featureclient.New(store, schema(), opts...))
}

func newWriter(t *testing.T, store ingest.Store, features *featureclient.Client, opts ...ingest.Option) *ingest.Writer {
	opts = append(opts, ingest.WithClock(func() time.Time { return now }), ingest.WithSignals([]string{"like"}, []string{"skip"}))
	return must(ingest.NewWriter(t.Context(), store, features, opts...))
}

func idsOf(texts ...string) (ids []pipeline.ID) {
	for _, text := range texts {
		ids = append(ids, pipeline.IDOf(text))
	}
	return ids
}

// historyOf returns those of the sample's items that are in each of a user's histories.
func historyOf(t *testing.T, store dedupclient.Store, user string) map[string][]string {
	short, long := dedupclient.Window{MaxItems: 100, MaxAge: day}, dedupclient.Window{MaxItems: 100, MaxAge: 7 * day}
	seen := must(dedupclient.New(store).Read(t.Context(), dedupclient.Query{User: user, Now: now, Sent: short, Viewed: long, Intrigued: long, Ignored: long}))
	found := map[string][]string{}
	for _, kind := range dedupclient.Kinds() {
		for _, item := range []string{"1", "2", "3", "sku-é"} {
			if seen.Has(kind, pipeline.IDOf(item)) {
				found[kind.String()] = append(found[kind.String()], item)
			}
		}
	}
	return found
}
