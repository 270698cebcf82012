package trees_test

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/trees"
)

const lightGBM, xgboost = "testdata/lightgbm.txt", "testdata/xgboost.json"

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// edited returns a fixture with each old text replaced by the new one after it.
func edited(t *testing.T, path string, oldNew ...string) []byte {
	t.Helper()
	return []byte(strings.NewReplacer(oldNew...).Replace(string(read(t, path))))
}

func parse(t *testing.T, data []byte) *trees.Model {
	t.Helper()
	m, err := trees.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func predict(t *testing.T, m *trees.Model, rows int, columns ...trees.Column) []float64 {
	t.Helper()
	scores := make([]float64, rows)
	if err := m.Predict(columns, scores); err != nil {
		t.Fatal(err)
	}
	return scores
}

func ExampleModel_Predict() {
	model, err := trees.Load("testdata/lightgbm.txt")
	if err != nil {
		log.Fatal(err)
	}
	scores := make([]float64, 4)
	err = model.Predict([]trees.Column{
		{Floats: []float64{2.5, 3, 3, math.NaN()}},
		{Labels: []string{"in", "in", "never seen", "de"}},
	}, scores)
	fmt.Println(scores, err)
	// Output: [1.5 2.5 4.5 4.5] <nil>
}

func TestSavedAnotherWay(t *testing.T) {
	windows := parse(t, append([]byte("\ufeff"), edited(t, lightGBM, "\n", "\r\n")...))
	if got := predict(t, windows, 1, trees.Column{Ints: []int64{3}}, trees.Column{Labels: []string{"br"}}); got[0] != 2.5 {
		t.Errorf("with CRLF: got %v, want 2.5", got)
	}
	for _, base := range []string{"[5E-1]", "5E-1"} {
		m := parse(t, edited(t, xgboost, "[5E-1]", base))
		// 0.1 is below the float32 threshold, and rounds to it.
		likes := trees.Column{Floats: []float64{0.09, 0.1, 0.1, 0.1, math.NaN()}}
		for _, authors := range []trees.Column{
			{Ints: []int64{10, 10, 20, pipeline.MissingInt, 10}},
			{Floats: []float64{10, 10, 20, math.NaN(), 10}},
			{Labels: []string{"10", "10.0", "20", "", "10"}},
		} {
			if got, want := predict(t, m, 5, likes, authors), []float64{1.5, 2.5, 4.5, 4.5, 1.5}; !slices.Equal(got, want) {
				t.Errorf("base_score %s, authors %v: got %v, want %v", base, authors, got, want)
			}
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, c := range [][4]string{
		{lightGBM, "is_linear=0", "is_linear=1", "linear_tree"},
		{lightGBM, "num_class=1", "num_class=3", "multiclass"},
		{lightGBM, "=v4", "=v3", `version "v3"`},
		{lightGBM, "=regression", "=novel", `objective "novel"`},
		{lightGBM, "=1 2 4", "=1 2", "leaf_value has 2 values"},
		{lightGBM, "=1 2 4", "=1 nan 4", "NaN"},
		{lightGBM, "right_child=1", "right_child=0", "reached twice"},
		{lightGBM, "split_feature=0", "split_feature=7", "feature 7"},
		{lightGBM, "=2.5 0", "=2.5 1", "category set"},
		{lightGBM, "200 100", "200 100 100", "tree_sizes"},
		{lightGBM, "user.country", "likes_1d", "repeated"},
		{lightGBM, `"in"]`, `"in"], [1]`, "pandas_categorical"},
		{xgboost, `"gbtree"`, `"gblinear"`, "gblinear"},
		{xgboost, "[3,2,0]", "[1,7,0]", "XGBoost 1"},
		{xgboost, "[5E-1]", "[1,2]", "base_score"},
		{xgboost, `vector":"1"`, `vector":"2"`, "vector leaves"},
		{xgboost, `"categories":[1]`, `"categories":[2000000000]`, "categories"},
		{xgboost, `"num_feature":"2"`, `"num_feature":"2000000000"`, "num_feature"},
		{xgboost, `{"learner"`, `{"tree_info":[],"learner"`, "JSON dump"},
		{xgboost, `{"learner"`, "\x80\x04", "pickle"},
	} {
		if _, err := trees.Parse(edited(t, c[0], c[1], c[2])); err == nil || !strings.Contains(err.Error(), c[3]) {
			t.Errorf("%s with %s: got %v, want %q", c[0], c[2], err, c[3])
		}
	}
}

func TestUnknownPartsAreRefusedByName(t *testing.T) {
	cases := [][4]string{
		{lightGBM, "label_index=0", "label_index=0\noutput_scale=2", `"output_scale"`},
		{lightGBM, "label_index=0", "label_index=0\nmedian_output", `"median_output"`},
		{lightGBM, "leaf_value=0.5", "leaf_value=0.5\ntree_weight=2", `tree 1: the key "tree_weight"`},
		{lightGBM, "=regression", "=poisson offset:2", "poisson offset:2"},
		{lightGBM, "=regression", "=lambdarank sigmoid:2", "lambdarank sigmoid:2"},
		{lightGBM, "=regression", "=binary sigmoid:1 flip", "flip"},
		{lightGBM, "end of parameters", "end of parameters\n\nparser:\n{}\nend of parser", "custom parser"},
		{xgboost, `"float"`, `"embedding"`, `"embedding"`},
		{xgboost, `"split_type":[0`, `"split_type":[2`, "split_type 2"},
		{xgboost, `"trees":`, `"tree_info":[1],"trees":`, "tree_info"},
		{xgboost, `"num_trees"`, `"novel":1,"num_trees"`, "learner.gradient_booster.model.gbtree_model_param.novel"},
	}
	// One key from each object of the file, to put a new one beside.
	for key := range strings.FieldsSeq("learner attributes model cats enc offsets left_children size_leaf_vector base_score") {
		cases = append(cases, [4]string{xgboost, `"` + key + `"`, `"novel":[2],"` + key + `"`, `novel"`})
	}
	cases = append(cases, [4]string{xgboost, `error"`, `error","link":"log"`, "learner.objective.link"})
	for _, c := range cases {
		if _, err := trees.Parse(edited(t, c[0], c[1], c[2])); !errors.Is(err, trees.ErrUnsupported) || !strings.Contains(err.Error(), c[3]) {
			t.Errorf("%s with %s: got %v, want %q", c[0], c[2], err, c[3])
		}
	}
	parse(t, edited(t, xgboost, `"attributes":{}`, `"attributes":{"trained_by":"ann"}`))
	parse(t, edited(t, lightGBM, "parameters:\n", "parameters:\n[novel: 1]\n"))
}

func TestWeightsInsideTheModelScaleItsTrees(t *testing.T) {
	m := parse(t, edited(t, xgboost, `"trees":`, `"weight_drop":[2.5E-1],"trees":`))
	if got := predict(t, m, 1, trees.Column{Floats: []float64{0}}, trees.Column{Ints: []int64{10}}); got[0] != 0.75 {
		t.Errorf("got %v, want the base of 0.5 and a quarter of the leaf's 1", got)
	}
}

func TestTruncatedFilesAreRefused(t *testing.T) {
	for _, path := range []string{lightGBM, xgboost} {
		data := bytes.TrimSpace(read(t, path))
		for n := range data {
			// This is where a model that Python did not save ends.
			whole := bytes.HasSuffix(bytes.TrimSpace(data[:n]), []byte("end of parameters"))
			if _, err := trees.Parse(data[:n]); (err == nil) != whole {
				t.Errorf("%s cut to %d bytes: %v", path, n, err)
			}
		}
	}
}

func TestPredictRefusesWrongColumns(t *testing.T) {
	m := parse(t, read(t, lightGBM))
	number, label := trees.Column{Floats: []float64{1}}, trees.Column{Labels: []string{"in"}}
	for want, columns := range map[string][]trees.Column{
		"got 1 columns":                {number},
		`"user.country" needs a label`: {number, number},
		`"likes_1d" needs a float`:     {label, label},
		`"likes_1d" needs 1 values`:    {{}, label},
	} {
		if err := m.Predict(columns, make([]float64, 1)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzLightGBM(f *testing.F) { fuzz(f, lightGBM) }
func FuzzXGBoost(f *testing.F)  { fuzz(f, xgboost) }

// fuzz checks that whatever loads can score.
func fuzz(f *testing.F, seed string) {
	f.Add(read(f, seed), 2.5)
	f.Fuzz(func(t *testing.T, data []byte, x float64) {
		m, err := trees.Parse(data)
		if err != nil {
			return
		}
		var columns []trees.Column
		for _, feature := range m.Features() {
			c := trees.Column{Floats: []float64{x, math.NaN(), x}}
			if feature.Type() == pipeline.TypeLabel {
				c = trees.Column{Labels: []string{"in", "", "in"}}
			}
			columns = append(columns, c)
		}
		if got := predict(t, m, 3, columns...); math.Float64bits(got[0]) != math.Float64bits(got[2]) {
			t.Errorf("equal rows score %v", got)
		}
	})
}
