package storetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// A familyRig is one family of one layout, used through clients as a program would.
type familyRig struct {
	*testing.T
	store  featureclient.FamilyStore
	names  *nameStore
	family featureclient.Family
	now    time.Time
}

type (
	familyRow = featureclient.FamilyRow
	values    = map[string]any
)

// throughClients makes a test that runs on each layout.
func throughClients(test func(*familyRig)) func(*testing.T, featureclient.FamilyStore) {
	return func(t *testing.T, s featureclient.FamilyStore) {
		for layout, name := range []string{featureclient.Packed: "packed", featureclient.Hash: "hash"} {
			t.Run(name, func(t *testing.T) {
				test(&familyRig{T: t, store: s, names: &nameStore{}, now: time.Now().Truncate(time.Microsecond), family: featureclient.Family{
					Name: "stats", Layout: featureclient.Layout(layout), Features: []featureclient.FamilyFeature{
						{Name: "f", Type: pipeline.TypeFloat},
						{Name: "i", Type: pipeline.TypeInt},
						{Name: "s", Type: pipeline.TypeLabel},
						{Name: "l", Type: pipeline.TypeList},
						{Name: "v", Type: pipeline.TypeVector, Dimension: 2},
					},
				}})
			})
		}
	}
}

// A nameStore is the part of a featureclient.Store that families need.
type nameStore struct {
	featureclient.Store
	texts sync.Map
}

func (s *nameStore) WriteFeatures(_ context.Context, u featureclient.Update) error {
	for id, text := range u.Names {
		s.texts.Store(id, text)
	}
	return nil
}

func (s *nameStore) ReadNames(_ context.Context, ids []pipeline.ID) ([]string, error) {
	names := make([]string, len(ids))
	for i, id := range ids {
		text, _ := s.texts.Load(id)
		names[i], _ = text.(string)
	}
	return names, nil
}

func (s *nameStore) ReadLists(_ context.Context, names []string) ([][]byte, error) {
	return make([][]byte, len(names)), nil
}

// client returns a new client each time, so that no cache stands in for the store.
func (r *familyRig) client() *featureclient.Client {
	c, err := featureclient.New(r.names, featureclient.Schema{Families: []featureclient.Family{r.family}}, featureclient.WithFamilyStore(r.store))
	if err != nil {
		panic(err)
	}
	return c
}

func (r *familyRig) put(rows ...familyRow) {
	r.Helper()
	if err := r.client().PutFamily(r.Context(), r.family.Name, r.now, rows); err != nil {
		r.Error(err)
	}
}

// read returns the named features of the ids as text, with - for a missing value.
func (r *familyRig) read(features string, ids ...pipeline.ID) (string, error) {
	var columns []*pipeline.Data
	for name := range strings.FieldsSeq(features) {
		columns = append(columns, &pipeline.Data{Name: name})
	}
	c := r.client()
	err := c.Read(r.Context(), item, ids, r.now, columns...)
	var text []string
	for i := range ids {
		for _, d := range columns {
			var v any = "-"
			switch {
			case d.Type == pipeline.TypeFloat && !math.IsNaN(d.Floats[i]):
				v = d.Floats[i]
			case d.Type == pipeline.TypeInt && d.Ints[i] != pipeline.MissingInt:
				v = d.Ints[i]
			case d.Type == pipeline.TypeLabel && d.Labels[i] != "":
				v = d.Labels[i]
			case d.Type == pipeline.TypeVector && d.Vectors[i] != nil:
				v = d.Vectors[i]
			case d.Type == pipeline.TypeList && d.Lists[i] != nil:
				names, failed := c.Names(r.Context(), d.Lists[i])
				v, err = names, errors.Join(err, failed)
			}
			text = append(text, fmt.Sprint(v))
		}
	}
	return strings.Join(text, " "), err
}

func (r *familyRig) want(want, features string, ids ...pipeline.ID) {
	r.Helper()
	if got, err := r.read(features, ids...); got != want || err != nil {
		r.Errorf("%s of %v: got %q, error %v; want %q", features, ids, got, err, want)
	}
}

func (r *familyRig) row(id string, age time.Duration, v values) familyRow {
	return familyRow{ID: id, Time: r.now.Add(-age), Values: v}
}

func everyType(r *familyRig) {
	long := strings.Fields(strings.Repeat("9 uuid-b 0042 8 ", 300))
	r.put(
		r.row("1", 0, values{"f": 0.1, "i": int64(math.MaxInt64), "s": "é", "l": long, "v": []float64{0.5, -1}}),
		r.row("3", 0, values{"f": 0, "i": 0, "l": []string{}}),
		r.row("4", 0, values{"f": math.NaN(), "s": "", "v": nil}))
	r.want(fmt.Sprint("0.1 9223372036854775807 é ", long, " [0.5 -1]"), "f i s l v", 1)
	r.want("0 0 - [] - - - - - -", "f i s l v", 3, 4)
	r.want("0.1 0.1 - - 0 0", "f f", 1, 2, 3)
}

func newestWins(r *familyRig) {
	r.put(r.row("1", time.Second, values{"f": 30}), r.row("1", 2*time.Second, values{"f": 20}), r.row("1", 3*time.Second, values{"f": 10}))
	r.want("30", "f", 1)

	// Two of the rows tie. Every order, in one call or in several, has one outcome.
	rng := rand.New(rand.NewPCG(3, 4))
	for id := pipeline.ID(10); id < 20; id++ {
		text := fmt.Sprint(id)
		rows := []familyRow{r.row(text, 0, values{"s": "a"}), r.row(text, 0, values{"s": "b"}), r.row(text, time.Microsecond, values{"s": "c"})}
		rng.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		for some := range slices.Chunk(rows, 1+rng.IntN(3)) {
			r.put(some...)
		}
		r.want("b", "s", id)
	}
}

func partialWrites(r *familyRig) {
	r.put(r.row("1", 2*time.Second, values{"f": 1, "s": "a"}))
	r.put(r.row("1", time.Second, values{"s": nil, "v": []int{1, 2}}))
	r.put(r.row("1", 3*time.Second, values{"f": 2, "i": 2, "s": "b"}))
	r.want([]string{featureclient.Packed: "- - - [1 2]", featureclient.Hash: "1 2 - [1 2]"}[r.family.Layout], "f i s v", 1)
}

func futureTimes(r *familyRig) {
	r.put(r.row("1", -2*time.Hour, values{"i": 1}), r.row("1", -time.Hour, values{"i": 2}))
	r.want("1", "i", 1)
	r.now = r.now.Add(time.Millisecond)
	r.put(familyRow{ID: "1", Values: values{"i": 0}})
	r.want("0", "i", 1)
}

func expiry(r *familyRig) {
	r.family.TTL = time.Hour
	r.put(r.row("1", time.Minute, values{"f": 1}), r.row("2", 2*time.Hour, values{"f": 2}))
	r.put(r.row("1", 2*time.Hour, values{"i": 1})) // must not take the newer value with it
	r.want("1 - - -", "f i", 1, 2)
	r.now = r.now.Add(59*time.Minute - time.Microsecond)
	r.want("1", "f", 1)
	r.now = r.now.Add(time.Microsecond)
	r.want("-", "f", 1)

	r.family.TTL = time.Second
	r.put(r.row("3", 0, values{"f": 3}))
	r.want("3", "f", 3)
	r.now = r.now.Add(5 * time.Minute)
	r.want("-", "f", 3)
}

func changedFamily(r *familyRig) {
	r.put(r.row("1", 0, values{"f": 1.5, "i": 2, "s": "a", "l": []int{3, 1}, "v": []int{1, 2}}))
	before := r.family
	r.family.Features = []featureclient.FamilyFeature{
		{Name: "v", Type: pipeline.TypeVector, Dimension: 3},
		{Name: "a", Type: pipeline.TypeFloat},
		{Name: "s", Type: pipeline.TypeLabel},
		{Name: "i", Type: pipeline.TypeFloat},
		{Name: "f", Type: pipeline.TypeFloat},
	}
	r.put(r.row("2", 0, values{"a": 7, "f": 8, "i": 0.5, "s": "b", "v": []int{1, 2, 3}}))
	r.want("- 1.5 - a - 7 8 0.5 b [1 2 3]", "a f i s v", 1, 2)
	r.family = before
	r.want("1.5 2 a [3 1] [1 2] 8 - b - -", "f i s l v", 1, 2)
}

func badRows(r *familyRig) {
	for fault, row := range map[string]familyRow{
		`feature "f" must be a finite number, not the text "1"`: r.row("2", 0, values{"f": "1"}),
		`feature "f" must be a finite number, not +Inf`:         r.row("2", 0, values{"f": math.Inf(1)}),
		`feature "i" must be an integer of 64 bits, not 1.5`:    r.row("2", 0, values{"i": 1.5}),
		`feature "s" is not valid UTF-8`:                        r.row("2", 0, values{"s": "\xff"}),
		`feature "l" has an element 1 that is missing`:          r.row("2", 0, values{"l": []string{"1", ""}}),
		`feature "v" has 3 numbers, but its dimension is 2`:     r.row("2", 0, values{"v": []int{1, 2, 3}}),
		`feature "v" has an element 1 that must be a finite`:    r.row("2", 0, values{"v": []float64{1, 1e39}}),
		`unknown feature "g" (known: f, i, l, s, v)`:            r.row("2", 0, values{"g": 1}),
		`the id is missing`:                                     r.row("", 0, nil),
		`is not after the start of 1970`:                        {ID: "2", Time: time.Unix(-5, 0)},
	} {
		err := r.client().PutFamily(r.Context(), r.family.Name, r.now, []familyRow{r.row("1", 0, values{"f": 1}), row})
		if !errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(err.Error(), "rows[1]") || !strings.Contains(err.Error(), fault) {
			r.Errorf("got %v, want rows[1] refused with: %s", err, fault)
		}
	}
	r.want("- -", "f", 1, 2)
}

// A faultyStore fails, or cuts the last byte off the last value.
type faultyStore struct {
	featureclient.FamilyStore
	err error
}

func (s faultyStore) ReadCells(ctx context.Context, table string, ids []pipeline.ID, fields []uint32) ([][]byte, error) {
	cells, err := s.FamilyStore.ReadCells(ctx, table, ids, fields)
	if err == nil {
		last := &cells[len(cells)-1]
		*last, err = (*last)[:len(*last)-1], s.err
	}
	return cells, err
}

func unreadable(r *familyRig) {
	r.put(r.row("1", 0, values{"f": 1}), r.row("2", 0, values{"f": 2}))
	sound := r.store
	for _, failure := range []error{nil, pipeline.ErrUnavailable} {
		r.store = faultyStore{sound, failure}
		if got, err := r.read("f", 1, 2); got != "- -" || err == nil || failure != nil && !errors.Is(err, failure) {
			r.Errorf("with failure %v: got %q, error %v; want missing values and an error", failure, got, err)
		}
	}
}
