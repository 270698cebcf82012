package files

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fileOf(text string) File {
	return File{Reader: strings.NewReader(text), Config: Config{Name: "f.csv", Action: "view"}}
}

func TestShiftPassesOverFutureEvents(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	row := func(at time.Time) string { return "u,i," + at.Format(time.RFC3339) + "\n" }
	stray := row(now.AddDate(11, 0, 0))
	for text, want := range map[string]time.Duration{
		row(now.Add(-2*time.Hour)) + stray + row(now.Add(-time.Hour)): time.Hour,
		"\n" + stray: 0,
	} {
		d := must(Load(t.Context(), Inputs{Events: fileOf("user,item,time\n" + text)}))
		if got := d.ShiftTo(now); got != want || d.Future != (Rows{1, "f.csv", "line 3"}) {
			t.Errorf("%q: the shift is %v, and the future rows %+v", text, got, d.Future)
		}
		d.Close()
	}
}

func TestFamiliesGetTheirColumns(t *testing.T) {
	for _, layout := range []featureclient.Layout{featureclient.Packed, featureclient.Hash} {
		schema := featureclient.Schema{Families: []featureclient.Family{
			{Name: "content", Layout: layout, Features: []featureclient.FamilyFeature{
				{Name: "Quality", Type: pipeline.TypeFloat},
				{Name: "embedding", Type: pipeline.TypeVector, Dimension: 2},
				{Name: "related", Type: pipeline.TypeList},
			}},
			{Name: "taste", Kind: featureclient.EntityFamily, Features: []featureclient.FamilyFeature{{Name: "age", Type: pipeline.TypeInt}}},
		}}
		store := must(embedded.Open("", embedded.InMemory()))
		t.Cleanup(func() { must(0, store.Close()) })
		features := must(featureclient.New(store, schema))
		writer := must(ingest.NewWriter(t.Context(), store, features))
		// The second file has one feature, and gives item 1 again in a later batch.
		for _, items := range []string{
			"item,quality,embedding,related,age\n1,0.5,[1 2],a|7,old\n2,0.25,,,\n",
			"item,QUALITY\n" + strings.Repeat("1,9\n", familyBatch+1) + "1,0.75\n2,\n",
		} {
			d := must(Load(t.Context(), Inputs{Items: fileOf(items), Users: fileOf("user,age\n1,30\n"), Schema: schema}))
			must(d.Import(t.Context(), writer, features, ImportOptions{}))
			d.Close()
		}
		quality, embedding, related := &pipeline.Data{Name: "Quality"}, &pipeline.Data{Name: "embedding"}, &pipeline.Data{Name: "related"}
		itemAge, userAge := &pipeline.Data{Name: "age"}, &pipeline.Data{Name: "age"}
		ids := []pipeline.ID{pipeline.IDOf("1"), pipeline.IDOf("2")}
		must(0, features.Read(t.Context(), featureclient.Item, ids, time.Now().Add(time.Second), quality, embedding, related, itemAge))
		must(0, features.Read(t.Context(), featureclient.User, ids[:1], time.Now().Add(time.Second), userAge))
		got := fmt.Sprint(quality.Floats, embedding.Vectors, must(features.Names(t.Context(), related.Lists[0])), itemAge.Labels, userAge.Ints)
		if want := "[0.75 0.25] [[1 2] []] [a 7] [old ] [30]"; got != want {
			t.Errorf("layout %d: got %s, want %s", layout, got, want)
		}
		for text, want := range map[string]string{
			"item,embedding\n1,1|2|3\n":         `line 2, column "embedding": the value has 3 numbers`,
			"item,embedding\n1,x\n":             `"x" is not of type vector`,
			`{"item":1,"embedding":[1,null,2]}`: "a missing element",
		} {
			_, err := Load(t.Context(), Inputs{Items: fileOf(text), Schema: schema})
			wantError(t, text, err, want)
		}
	}
}

func TestTypesAreSettledOverTheWholeFile(t *testing.T) {
	text := "id,zip\n" + strings.Repeat("1,10001\n", catalogueBatch) + "2,T8H1N\n"
	store := must(embedded.Open("", embedded.InMemory()))
	defer store.Close()
	features := must(featureclient.New(store, featureclient.Schema{}))
	d := must(Load(t.Context(), Inputs{Items: fileOf(text), Users: fileOf(text)}))
	defer d.Close()
	must(d.Import(t.Context(), must(ingest.NewWriter(t.Context(), store, features)), features, ImportOptions{}))
	for _, entity := range []string{featureclient.Item, featureclient.User} {
		if got, _ := features.TypeOf(entity, "zip"); got != pipeline.TypeLabel {
			t.Errorf("the zip of each %s is a %s", entity, got)
		}
	}
}
