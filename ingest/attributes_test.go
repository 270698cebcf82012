package ingest_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

// An attributeRig is a writer and its client, on a store that can outlast them.
type attributeRig struct {
	*testing.T
	*ingest.Writer
	store    *embedded.Store
	features *featureclient.Client
}

// openAttributes starts a writer on store, or on a new store if that is nil.
func openAttributes(t *testing.T, store *embedded.Store, schema featureclient.Schema) attributeRig {
	r := attributeRig{T: t, store: store}
	var err error
	if store == nil {
		r.store, err = embedded.Open("", embedded.InMemory())
		r.check(err)
		t.Cleanup(func() { r.check(r.store.Close()) })
	}
	r.features, err = featureclient.New(r.store, schema)
	r.check(err)
	r.Writer, err = ingest.NewWriter(t.Context(), r.store, r.features)
	r.check(err)
	return r
}

func (r attributeRig) check(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r attributeRig) put(id string, attributes map[string]string) error {
	return r.PutItems(r.Context(), []ingest.Item{{ID: id, Attributes: attributes}})
}

func (r attributeRig) want(entity, name, want string, ids ...pipeline.ID) {
	r.Helper()
	d := pipeline.Data{Name: name}
	r.check(r.features.Read(r.Context(), entity, ids, time.Now(), &d))
	got := fmt.Sprintf("%q", d.Labels)
	if d.Type == pipeline.TypeFloat {
		got = fmt.Sprint(d.Floats)
	}
	if got != want {
		r.Errorf("%s reads %s, want %s", name, got, want)
	}
}

// storeAsReleased writes the rows of items 1, 2 and so on as the first release did: each
// spelling apart, with no kinds, and with no change to counters.
func (r attributeRig) storeAsReleased(rows ...map[string]string) {
	m, err := manifest.Load(r.Context(), r.store)
	r.check(err)
	m.Numeric = map[string]map[string]bool{featureclient.Item: {}}
	var update featureclient.Update
	for i, row := range rows {
		for name, text := range row {
			_, err := strconv.ParseFloat(text, 64)
			m.Numeric[featureclient.Item][name] = err == nil
		}
		update.Attributes = append(update.Attributes, featureclient.AttributeRow{Entity: featureclient.Item, ID: pipeline.ID(i + 1), Row: attr.Encode(row)})
	}
	update.Lists = map[string][]byte{manifest.Name: m.Encode()}
	r.check(r.store.WriteFeatures(r.Context(), update))
}

func TestAStoreWithTwoSpellingsIsReadByBoth(t *testing.T) {
	old := openAttributes(t, nil, featureclient.Schema{})
	old.storeAsReleased(map[string]string{"IsHidden": "true", "ishidden": "False"}, map[string]string{"IsHidden": "true", "zip": "02134"})
	r := openAttributes(t, old.store, featureclient.Schema{})
	r.want("item", "IsHidden", `["true" "true"]`, 1, 2)
	r.want("item", "ishidden", `["False" "true"]`, 1, 2)

	r.check(r.put("1", map[string]string{"ISHIDDEN": "soon", "zip": "00501"}))
	r.want("item", "IsHidden", `["soon" "true"]`, 1, 2)
	r.want("item", "ishidden", `["soon" "true"]`, 1, 2)
	r.want("item", "zip", "[501 2134]", 1, 2)
}

func TestCountersTakeInASpellingThatWasOverlooked(t *testing.T) {
	schema := featureclient.Schema{Counters: []featureclient.Counter{{Name: "n", Entity: "author"}}}
	old := openAttributes(t, nil, schema)
	_, err := old.Write(t.Context(), []ingest.Event{{User: "u", Item: "1", Action: "view"}})
	old.check(err)
	old.storeAsReleased(map[string]string{"Author": "ann"})
	openAttributes(t, old.store, schema).want("author", "n", "[1]", pipeline.IDOf("ann"))
}

func TestTwoSpellingsInOneWriteMustBeDeclared(t *testing.T) {
	both := map[string]string{"Size": "XL", "size": "42"}
	if err := openAttributes(t, nil, featureclient.Schema{}).put("1", both); !errors.Is(err, pipeline.ErrInvalid) {
		t.Errorf("undeclared, they got %v", err)
	}
	r := openAttributes(t, nil, featureclient.Schema{Attributes: []featureclient.Attribute{
		{Name: "Size", Type: pipeline.TypeLabel}, {Name: "size", Type: pipeline.TypeFloat},
	}})
	r.check(r.put("1", both))
	r.check(r.put("1", map[string]string{"size": "43"}))
	r.want("item", "Size", `["XL"]`, 1)
	r.want("item", "size", "[43]", 1)
}

func TestTrueAmongWordsIsAWord(t *testing.T) {
	r := openAttributes(t, nil, featureclient.Schema{})
	r.check(r.put("1", map[string]string{"title": "Heat", "new": "FALSE"}))
	r.check(r.put("2", map[string]string{"title": "True", "new": "True"}))
	r.want("item", "title", `["Heat" "True"]`, 1, 2)
	r.want("item", "new", `["false" "true"]`, 1, 2)
}

// A client that has not itself read a list, as behind a feature service, has no texts at hand.
func TestElementNamesComeFromTheStoredText(t *testing.T) {
	r := openAttributes(t, nil, featureclient.Schema{Attributes: []featureclient.Attribute{{Name: "genres", Type: pipeline.TypeList}}})
	r.check(r.put("1", map[string]string{"genres": "['Noir' 'a, b']"}))
	texts, err := r.features.ElementNames(t.Context(), "item", "genres", []pipeline.ID{1}, time.Now(), []pipeline.ID{pipeline.IDOf("a, b"), pipeline.IDOf("Noir")})
	if r.check(err); strings.Join(texts, "/") != "a, b/Noir" {
		t.Errorf("the texts are %q", texts)
	}
}
