//go:build integration

package files

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

var pandasSchema = featureclient.Schema{
	Counters:   []featureclient.Counter{{Name: "events"}},
	Attributes: []featureclient.Attribute{{Name: "genres", Type: pipeline.TypeList}},
	Families: []featureclient.Family{{Name: "content", Features: []featureclient.FamilyFeature{
		{Name: "quality", Type: pipeline.TypeFloat}, {Name: "embedding", Type: pipeline.TypeVector, Dimension: 3},
	}}},
}

// stored imports the files, and returns the events and then each feature of every item.
func stored(t *testing.T, events, items io.Reader) []string {
	t.Helper()
	d, err := Load(t.Context(), Inputs{Events: File{Reader: events}, Items: File{Reader: items}, Schema: pandasSchema})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	store := must(embedded.Open("", embedded.InMemory()))
	defer store.Close()
	features := must(featureclient.New(store, pandasSchema))
	result := must(d.Import(t.Context(), must(ingest.NewWriter(t.Context(), store, features)), features, ImportOptions{}))
	if result.Accepted != 1500 || d.Items.IDs != 60 {
		t.Fatalf("imported %+v and %d items", result, d.Items.IDs)
	}
	var lines []string
	for e, err := range d.Events.All() {
		lines = append(lines, fmt.Sprint(e, err))
	}
	names := []string{"events", "published", "quality", "embedding"}
	for item := range d.AllItems() {
		for name := range item.Attributes {
			names = append(names, name)
		}
	}
	var ids []pipeline.ID
	for i := range 60 {
		ids = append(ids, pipeline.IDOf(strconv.Itoa(i+1)))
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		column := &pipeline.Data{Name: name}
		must(0, features.Read(t.Context(), featureclient.Item, ids, time.Now().Add(time.Second), column))
		lines = append(lines, fmt.Sprint(*column))
	}
	return lines
}

func TestIntegrationPandasFormsGiveTheSameStore(t *testing.T) {
	dir := t.TempDir()
	python := cmp.Or(os.Getenv("WINNOW_TEST_PYTHON"), "python3")
	if out, err := exec.CommandContext(t.Context(), python, "testdata/frames.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v; WINNOW_TEST_PYTHON names the interpreter, see docs/internals/testing.md\n%s", err, out)
	}
	open := func(name string) io.Reader { return bytes.NewReader(must(os.ReadFile(filepath.Join(dir, name)))) }
	want := stored(t, open("csv.events"), open("csv.items"))
	if len(want) != 1500+14 {
		t.Fatalf("the plain CSV gave %d features", len(want)-1500)
	}
	for _, form := range []string{"gz", "default", "s", "ms", "us", "ns", "int96"} {
		for how, wrap := range map[string]func(io.Reader) io.Reader{
			"file": func(r io.Reader) io.Reader { return r },
			"pipe": func(r io.Reader) io.Reader { return io.MultiReader(r) },
		} {
			t.Run(form+"/"+how, func(t *testing.T) {
				got := stored(t, wrap(open(form+".events")), wrap(open(form+".items")))
				if len(got) != len(want) {
					t.Fatalf("got %d events and features, want %d", len(got), len(want))
				}
				for i := range want {
					if got[i] != want[i] {
						t.Fatalf("got  %.400s\nwant %.400s", got[i], want[i])
					}
				}
			})
		}
	}
}
