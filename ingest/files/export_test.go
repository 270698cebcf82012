package files_test

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/files"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

// awkward is text that a spreadsheet, a data frame or a careless reader would change.
var awkward = []string{
	"plain", "0042", "42", "-7", "-1.5", "12.0", "1,234", "1.23E+17", "#REF!", "NA", "None", `\N`, "été", "user", "id", "item",
	"=1+1", `="0042"`, "+44 20", "-2+3", "@SUM(A1)", " =x", "\t=x", "＝1", "'=1+1", "''=1+1", "'", "'80s", "' ", " ", " padded ",
	`say "hi"`, `"`, "a,b;c|d::e\tf", "two\nlines", "gap\n\n=below", "sep=;", "{}", "\ufeffmark",
}

// An exportRig is a store, with a family of items and one of users.
type exportRig struct {
	*testing.T
	store    *embedded.Store
	features *featureclient.Client
	writer   *ingest.Writer
}

func newExportRig(t *testing.T) *exportRig {
	r := &exportRig{T: t}
	var err error
	r.store, err = embedded.Open("", embedded.InMemory())
	r.ok(err)
	t.Cleanup(func() { r.ok(r.store.Close()) })
	r.features, err = featureclient.New(r.store, featureclient.Schema{
		Counters: []featureclient.Counter{{Name: "total", Aggregate: featureclient.Sum}, {Name: "count"}},
		Families: []featureclient.Family{
			{Name: "model", Features: []featureclient.FamilyFeature{
				{Name: "Quality", Type: pipeline.TypeFloat},
				{Name: "stock", Type: pipeline.TypeInt},
				{Name: "tags", Type: pipeline.TypeList},
				{Name: "vector", Type: pipeline.TypeVector, Dimension: 2},
			}},
			{Name: "profile", Kind: featureclient.EntityFamily, Layout: featureclient.Hash, Features: []featureclient.FamilyFeature{{Name: "segment", Type: pipeline.TypeLabel}}},
		},
	})
	r.ok(err)
	r.writer, err = ingest.NewWriter(t.Context(), r.store, r.features)
	r.ok(err)
	return r
}

func (r *exportRig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// fill uses each text as an id, an attribute and a value of a family.
func (r *exportRig) fill(texts []string) {
	ctx, start := r.Context(), time.Date(2024, 1, 2, 3, 4, 5, 0, time.UTC)
	values := []float64{0, math.Copysign(0, -1), 1.234, -1e18, 5e-324, 1234567.125}
	r.ok(r.writer.PutUsers(ctx, []ingest.User{{ID: "like a header", Attributes: map[string]string{"role": "user", "country": "id", "age": "7"}}}))
	for i, text := range texts {
		at := start.Add(time.Duration(i) * 1001 * time.Millisecond)
		r.ok(r.writer.PutItems(ctx, []ingest.Item{{ID: text, Published: at.AddDate(-2*i, 0, 0), Attributes: map[string]string{"title": text, "=name": "x"}}}))
		r.ok(r.writer.PutUsers(ctx, []ingest.User{{ID: text, Attributes: map[string]string{"role": text, "age": "30"}}}))
		_, err := r.writer.Write(ctx, []ingest.Event{
			{ID: text, User: text, Item: text, Action: "View", Time: at},
			{User: text, Item: "only in events", Action: "=rate", Time: at.Add(time.Millisecond), Value: values[i%len(values)], HasValue: true},
			{User: "only in events", Item: text, Action: "na", Time: at.Add(2*time.Millisecond + time.Nanosecond)},
		})
		r.ok(err)
		r.ok(r.features.PutFamily(ctx, "model", time.Now(), []featureclient.FamilyRow{{ID: text, Values: map[string]any{
			"Quality": values[i%len(values)], "stock": int64(math.MaxInt64 - i), "tags": []string{"a|b", "=c", "7"}[:i%4], "vector": []float32{-0.1, 3e20},
		}}}))
	}
	r.ok(r.writer.PutUsers(ctx, []ingest.User{{ID: "no attributes"}}))
	r.ok(r.writer.PutItems(ctx, []ingest.Item{{ID: "no attributes"}}))
	for _, user := range []string{"only in events", "no attributes"} {
		r.ok(r.features.PutFamily(ctx, "profile", time.Now(), []featureclient.FamilyRow{{ID: user, Values: map[string]any{"segment": "NA"}}}))
	}
}

func linesOf[T any](r *exportRig, all iter.Seq2[T, error]) (lines []string) {
	for value, err := range all {
		r.ok(err)
		lines = append(lines, fmt.Sprintf("%#v", value))
	}
	return lines
}

// contents lists all that an export is to keep.
func (r *exportRig) contents() []string {
	ctx := r.Context()
	lines := slices.Concat(linesOf(r, r.store.Events(ctx)), linesOf(r, r.store.Items(ctx)), linesOf(r, r.store.Users(ctx)))
	// A user who was known only from events is in the users file, and so in the copy's users.
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, `ingest.User{ID:"only in events"`) })
	for _, id := range append(slices.Clone(awkward), "only in events", "no attributes") {
		for entity, names := range map[string][]string{"item": {"count", "total", "Quality", "stock", "tags", "vector", featureclient.Catalogued}, "user": {"segment"}} {
			for _, name := range names {
				d := &pipeline.Data{Name: name}
				r.ok(r.features.Read(ctx, entity, []pipeline.ID{pipeline.IDOf(id)}, time.Now(), d))
				lines = append(lines, fmt.Sprintf("%s of %q: %v %v %q %#v %v", name, id, d.Floats, d.Ints, d.Labels, d.Lists, d.Vectors))
			}
		}
	}
	return lines
}

func (r *exportRig) outputs(format string) files.Outputs {
	dir := r.TempDir()
	return files.Outputs{Events: filepath.Join(dir, "e."+format), Items: filepath.Join(dir, "i."+format), Users: filepath.Join(dir, "u."+format)}
}

func (r *exportRig) importFrom(from files.Outputs, mapping string) ingest.Result {
	columns, err := files.ParseColumns(mapping)
	r.ok(err)
	open := func(path string) files.File {
		text, err := os.ReadFile(path)
		r.ok(err)
		return files.File{Reader: strings.NewReader(string(text)), Config: files.Config{Name: path, Columns: columns}}
	}
	data, err := files.Load(r.Context(), files.Inputs{Events: open(from.Events), Items: open(from.Items), Users: open(from.Users), Schema: r.features.Schema()})
	r.ok(err)
	defer data.Close()
	result, err := data.Import(r.Context(), r.writer, r.features, files.ImportOptions{})
	r.ok(err)
	return result
}

// roundTrip checks that the files make an equal store, and add nothing to the one they came from.
func (r *exportRig) roundTrip(format string) files.Exported {
	to := r.outputs(format)
	done, err := files.Export(r.Context(), r.store, r.features, to)
	r.ok(err)
	other := newExportRig(r.T)
	other.importFrom(to, done.Columns)
	want, got := r.contents(), other.contents()
	for _, line := range want {
		if !slices.Contains(got, line) {
			r.Errorf("the copy lacks %s", line)
		}
	}
	for _, line := range got {
		if !slices.Contains(want, line) {
			r.Errorf("the copy gained %s", line)
		}
	}
	if again := r.importFrom(to, done.Columns); again.Accepted != 0 || again.Duplicates != done.Events {
		r.Errorf("importing %d events into their own store: %+v", done.Events, again)
	}
	return done
}

func TestExportReadsBack(t *testing.T) {
	for format, texts := range map[string][]string{"csv": awkward, "parquet": append(slices.Clone(awkward), "a\r\nb", "nul\x00", "a\n\ufeffb")} {
		t.Run(format, func(t *testing.T) {
			r := newExportRig(t)
			if done := r.roundTrip(format); done != (files.Exported{}) {
				t.Errorf("an empty store gave %+v", done)
			}
			r.fill(texts)
			// The item that only events name has no row, or the copy would take it for one that was put.
			if got, want := r.roundTrip(format), (files.Exported{Events: 3 * len(texts), Items: len(texts) + 1, Users: len(texts) + 3}); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestExportKeepsAttributesNamedLikeFields(t *testing.T) {
	r := newExportRig(t)
	r.fill([]string{"plain"})
	r.ok(r.writer.PutItems(t.Context(), []ingest.Item{{ID: "2", Attributes: map[string]string{"item": "a", "item_": "b", "id": "c", "published": "1995"}}}))
	r.ok(r.writer.PutUsers(t.Context(), []ingest.User{{ID: "2", Attributes: map[string]string{"user": "Ann"}}}))
	if got := r.roundTrip("csv").Columns; got != "user=user_,item=item__,published=published_" {
		t.Errorf("the mapping is %s", got)
	}
}

func TestExportedCSVHasNoFormulaAndNoErasedUser(t *testing.T) {
	r := newExportRig(t)
	r.fill(awkward)
	_, err := r.writer.Write(t.Context(), []ingest.Event{{User: "eve", Item: "42", Action: "view", Time: time.Now()}})
	r.ok(errors.Join(err, r.writer.Erase(t.Context(), "eve")))
	to := r.outputs("csv")
	_, err = files.Export(t.Context(), r.store, r.features, to)
	r.ok(err)
	for _, path := range []string{to.Events, to.Items, to.Users} {
		text, err := os.ReadFile(path)
		r.ok(err)
		rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		r.ok(err)
		cells := slices.Concat(rows...)
		if !slices.Contains(cells, "'=1+1") || slices.Contains(cells, "eve") {
			t.Errorf("%s lacks the marked formula, or names the erased user", path)
		}
		for _, cell := range cells {
			_, notNumber := strconv.ParseFloat(cell, 64)
			if notNumber != nil && strings.IndexAny(strings.TrimSpace(cell), "=+-@＝") == 0 {
				t.Errorf("%s has the formula %q", path, cell)
			}
		}
	}
}

func TestFailedExportLeavesNothing(t *testing.T) {
	r := newExportRig(t)
	r.ok(r.writer.PutUsers(t.Context(), []ingest.User{{ID: "ann", Attributes: map[string]string{"bio": "a\r\nb"}}}))
	t.Chdir(t.TempDir())
	r.ok(os.WriteFile("mine.csv", []byte("mine"), 0o600))
	for want, to := range map[string]files.Outputs{
		`user "ann": column "bio" has a carriage return`: {Events: "e.csv", Users: "u.csv"},
		"must end in .csv or .parquet":                   {Events: "e.csv", Items: "i.xlsx"},
		"is given twice":                                 {Events: "e.csv", Items: "./e.csv"},
		fs.ErrExist.Error():                              {Events: "mine.csv"},
	} {
		if _, err := files.Export(t.Context(), r.store, r.features, to); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	left, err := filepath.Glob("*")
	r.ok(err)
	if text, _ := os.ReadFile("mine.csv"); len(left) != 1 || string(text) != "mine" {
		t.Errorf("the folder holds %v, and the file that was there %q", left, text)
	}
}
