package featureclient_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

var now = time.Date(2026, 1, 2, 15, 37, 20, 0, time.UTC)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A spyStore counts reads, and runs a hook between reading lists and returning them. It
// is no [featureclient.LiveStore], so a client reads its tiles and stored lists.
type spyStore struct {
	ingest.Store
	tileReads, listReads int
	afterLists           func()
}

func (*spyStore) Exclusive() bool { return true }

func (s *spyStore) ReadTiles(ctx context.Context, entity string, ids []pipeline.ID, tiles []featureclient.Tile, yield func(int, int, []byte) error) error {
	s.tileReads++
	return s.Store.ReadTiles(ctx, entity, ids, tiles, yield)
}

func (s *spyStore) ReadLists(ctx context.Context, names []string) ([][]byte, error) {
	s.listReads++
	lists, err := s.Store.ReadLists(ctx, names)
	if hook := s.afterLists; hook != nil {
		s.afterLists = nil
		hook()
	}
	return lists, err
}

func newSpyStore(t *testing.T) *spyStore {
	store := must(embedded.Open("", embedded.InMemory()))
	t.Cleanup(func() { check(store.Close()) })
	return &spyStore{Store: store}
}

func setUp(t *testing.T, attributes ...featureclient.Attribute) (*spyStore, *featureclient.Client, *ingest.Writer) {
	store := newSpyStore(t)
	schema := featureclient.DefaultSchema()
	schema.Attributes = attributes
	c := must(featureclient.New(store, schema))
	return store, c, must(ingest.NewWriter(t.Context(), store.Store, c, ingest.WithClock(func() time.Time { return now })))
}

func prints(t *testing.T, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func invalid(t *testing.T, err error, want string) {
	t.Helper()
	if !errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want invalid: %s", err, want)
	}
}

func TestSchemaFaultsAreNamed(t *testing.T) {
	type counters = []featureclient.Counter
	for want, s := range map[string]featureclient.Schema{
		"name is missing":          {Counters: counters{{}}},
		"declared twice":           {Counters: counters{{Name: "n"}}, Attributes: []featureclient.Attribute{{Name: "n", Entity: "item"}}},
		`unknown entity "a+user"`:  {Counters: counters{{Name: "n", Entity: "a+user"}}},
		"whole number of minutes":  {Counters: counters{{Name: "n", Window: 90 * time.Second}}},
		"only item counters":       {Counters: counters{{Name: "n", Entity: "user", Ranked: true}}},
		"an action is empty":       {Counters: counters{{Name: "n", Actions: []string{""}}}},
		"not a finite number":      {Counters: counters{{Name: "n", MinValue: new(math.NaN())}}},
		"add tile sizes":           {Counters: counters{{Name: "n", Window: 100 * time.Hour}}, Tiles: []time.Duration{time.Minute}},
		"the type must be":         {Attributes: []featureclient.Attribute{{Name: "n"}}},
		"must be 1m":               {Tiles: []time.Duration{time.Hour}},
		"is not a larger multiple": {Tiles: []time.Duration{time.Minute, 2 * time.Minute, 5 * time.Minute}},
	} {
		invalid(t, s.Validate(), want)
	}
}

func TestAttributes(t *testing.T) {
	store, c, w := setUp(t,
		featureclient.Attribute{Name: "zip", Type: pipeline.TypeLabel},
		featureclient.Attribute{Name: "year", Type: pipeline.TypeInt},
		featureclient.Attribute{Name: "tags", Type: pipeline.TypeList},
		featureclient.Attribute{Name: "taste", Entity: featureclient.User, Type: pipeline.TypeVector})
	type text = map[string]string
	check(w.PutItems(t.Context(), []ingest.Item{
		{ID: "1", Attributes: text{"title": "1917", "price": "2.50", "zip": "0042", "tags": "7|8"}},
		{ID: "3", Attributes: text{"title": "300", "price": "9", "year": "1995.0", "tags": `["9"]`}},
		{ID: "3", Attributes: text{"price": "4"}},
	}))
	prints(t, must(c.TypeOf("item", "title")), "float")
	check(w.PutItems(t.Context(), []ingest.Item{{ID: "3", Attributes: text{"title": "Heat"}}, {ID: "1", Attributes: text{"price": ""}}}))
	check(w.PutUsers(t.Context(), []ingest.User{{ID: "1", Attributes: text{"taste": "[0.5, -1]"}}}))

	for _, c := range []*featureclient.Client{c, must(featureclient.New(store, c.Schema()))} {
		d := []*pipeline.Data{{Name: "title"}, {Name: "price"}, {Name: "zip"}, {Name: "year", Type: pipeline.TypeFloat}, {Name: "tags"}, {Name: "events_1d", Type: pipeline.TypeInt}}
		check(c.Read(t.Context(), featureclient.Item, []pipeline.ID{3, 2, 1}, now, d...))
		prints(t, fmt.Sprintf("%q %v %q %v %v %v", d[0].Labels, d[1].Floats, d[2].Labels, d[3].Floats, d[4].Lists, d[5].Ints),
			`["Heat" "" "1917"] [4 NaN NaN] ["" "" "0042"] [1995 NaN NaN] [[9] [] [7 8]] [0 0 0]`)
		taste := pipeline.Data{Name: "taste"}
		check(c.Read(t.Context(), featureclient.User, []pipeline.ID{1}, now, &taste))
		prints(t, taste.Vectors, "[[0.5 -1]]")
	}
	_, err := c.TypeOf("user", "title")
	invalid(t, err, `unknown user feature "title" (known: taste)`)
	invalid(t, c.Read(t.Context(), "item", nil, now, &pipeline.Data{Name: "events_1d", Type: pipeline.TypeLabel}), "is of type float, not label")
	invalid(t, c.CheckTop("events_1h"), "not ranked (ranked: events_1d, events_7d, events_all)")
}

func TestCorruptValuesAreNamedAndMissing(t *testing.T) {
	store, schema := newSpyStore(t), featureclient.DefaultSchema()
	schema.Attributes = []featureclient.Attribute{{Name: "price", Type: pipeline.TypeFloat}}
	c := must(featureclient.New(store, schema))
	written, _, _ := setUp(t)
	check(store.WriteFeatures(t.Context(), featureclient.Update{
		Tiles:      []featureclient.TileRow{{Entity: "item", ID: 7, Row: []byte{1, 2, 3}}},
		Attributes: []featureclient.AttributeRow{{Entity: "item", ID: 7, Row: []byte{9}}},
		Lists:      map[string][]byte{"picks": {1, 0, 200}, "manifest": must(written.ReadLists(t.Context(), []string{"manifest"}))[0]},
	}))
	for name, want := range map[string]string{
		"events_all": "read counters: tile of item 7 (size 0, start 0): corrupt value",
		"price":      "read attributes: attributes of item 7: corrupt value: format version 9, where this build reads 1",
	} {
		d := pipeline.Data{Name: name}
		prints(t, c.Read(t.Context(), "item", []pipeline.ID{6, 7}, now, &d), want)
		prints(t, d.Floats, "[NaN NaN]")
	}
	_, err := c.Lists(t.Context(), "picks")
	prints(t, err, `list "picks": corrupt value`)
}

func TestPutList(t *testing.T) {
	_, c, _ := setUp(t)
	check(c.PutList(t.Context(), "picks", []featureclient.Scored{{"5", math.NaN()}, {"42", 0.8}, {"0042", 0.9}, {"7", 0.8}, {"42", 0.1}}))
	lists := must(c.Lists(t.Context(), "absent", "picks"))
	prints(t, lists[0] == nil, "true")
	prints(t, lists[1][1:], "[{7 0.8} {42 0.8} {5 NaN}]")
	prints(t, must(c.Names(t.Context(), []pipeline.ID{42, pipeline.IDOf("unknown"), lists[1][0].ID})), "[42  0042]")
	for _, name := range []string{featureclient.NewestList, featureclient.SimilarList(1), featureclient.RecentList("u"), "top/x", "manifest"} {
		invalid(t, c.PutList(t.Context(), name, nil), "reserved")
	}
	invalid(t, c.PutList(t.Context(), "picks", []featureclient.Scored{{}}), "items[0]: id is missing")
}

func TestListLoadedBeforeAWriteIsNotCached(t *testing.T) {
	store, c, _ := setUp(t)
	store.afterLists = func() { check(c.PutList(t.Context(), "picks", []featureclient.Scored{{"1", 1}})) }
	prints(t, must(c.Lists(t.Context(), "picks")), "[[]]")
	prints(t, must(c.Lists(t.Context(), "picks")), "[[{1 1}]]")
	prints(t, must(c.Lists(t.Context(), "picks")), "[[{1 1}]]")
	prints(t, store.listReads, "2")
}

func TestListCacheIsBounded(t *testing.T) {
	store, _, _ := setUp(t)
	c := must(featureclient.New(store, featureclient.Schema{}, featureclient.WithListCacheSize(500))) // room for two
	for _, name := range []string{"a", "b", "a", "c", "a", "b"} {
		must(c.Lists(t.Context(), name))
	}
	prints(t, store.listReads, "4")
}

func TestTopRescoresOnceAMinute(t *testing.T) {
	store, c, w := setUp(t)
	must(w.Write(t.Context(), []ingest.Event{{User: "u", Item: "1", Action: "view"}}))
	for _, later := range []time.Duration{0, time.Second, time.Minute, time.Minute + time.Second, 2 * time.Minute} {
		must(c.Top(t.Context(), "events_1d", now.Add(later)))
	}
	prints(t, store.tileReads, "2")
}

func Example() {
	ctx := context.Background()
	store := must(embedded.Open("", embedded.InMemory()))
	defer store.Close()
	features := must(featureclient.New(store, featureclient.Schema{Counters: []featureclient.Counter{
		{Name: "likes_1d", Actions: []string{"like"}, Window: 24 * time.Hour, Ranked: true},
	}}))
	writer := must(ingest.NewWriter(ctx, store, features))
	must(writer.Write(ctx, []ingest.Event{
		{User: "ann", Item: "318", Action: "like"},
		{User: "bob", Item: "318", Action: "like"},
		{User: "bob", Item: "7", Action: "view"},
	}))

	likes := pipeline.Data{Name: "likes_1d"}
	check(features.Read(ctx, featureclient.Item, []pipeline.ID{318, 7}, time.Now(), &likes))
	fmt.Println(likes.Floats)
	for entry := range must(features.Top(ctx, "likes_1d", time.Now())) {
		fmt.Println(entry.ID, entry.Score)
	}
	// Output:
	// [2 0]
	// 318 2
}
