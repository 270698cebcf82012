//go:build integration

package trees_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/stages/trees"
)

func python() string { return cmp.Or(os.Getenv("WINNOW_TEST_PYTHON"), "python3") }

func required(t *testing.T, variable, what string) string {
	value := os.Getenv(variable)
	if value == "" {
		t.Fatalf("set %s to %s; see docs/internals/testing.md", variable, what)
	}
	return value
}

func TestIntegrationLightGBM(t *testing.T) { agreeWith(t, python(), "lightgbm", `^4\.`) }

func TestIntegrationXGBoost3(t *testing.T) { agreeWith(t, python(), "xgboost", `^3\.`) }

func TestIntegrationXGBoost2(t *testing.T) {
	t.Setenv("PYTHONPATH", required(t, "WINNOW_TEST_XGBOOST2", "a folder that holds XGBoost 2"))
	agreeWith(t, python(), "xgboost", `^2\.`)
}

func TestIntegrationNewestTrainers(t *testing.T) {
	newest := required(t, "WINNOW_TEST_NEWEST_PYTHON", "an interpreter that has the newest LightGBM and XGBoost")
	for trainer, version := range map[string]string{"lightgbm": `^(4\.([7-9]|\d\d)|[5-9])`, "xgboost": `^(3\.([4-9]|\d\d)|[4-9])`} {
		t.Run(trainer, func(t *testing.T) {
			t.Parallel()
			agreeWith(t, newest, trainer, version)
		})
	}
}

// agreeWith checks every model that testdata/train.py makes with a trainer, whose version
// must match a pattern.
func agreeWith(t *testing.T, python, trainer, wantVersion string) {
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), python, "testdata/train.py", trainer, dir)
	cmd.Env, cmd.Stderr = append(os.Environ(), "OMP_NUM_THREADS=1"), t.Output()
	version, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v; see docs/internals/testing.md", python, err)
	}
	if !regexp.MustCompile(wantVersion).Match(version) {
		t.Fatalf("%s is version %q, want %s", trainer, version, wantVersion)
	}
	t.Logf("%s %s", trainer, version)
	models, _ := filepath.Glob(filepath.Join(dir, "*.model"))
	if len(models) < 25 {
		t.Fatalf("only %d models were trained", len(models))
	}
	for _, path := range models {
		stem := strings.TrimSuffix(path, ".model")
		t.Run(filepath.Base(stem), func(t *testing.T) {
			model, err := trees.Load(path)
			if words, missing := os.ReadFile(stem + ".refused"); missing == nil {
				if !errors.Is(err, trees.ErrUnsupported) || !strings.Contains(strings.TrimPrefix(err.Error(), path), string(words)) {
					t.Fatalf("got %v, want a refusal that says %q", err, words)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			checkRecorded(t, model, stem+".want")
		})
	}
}

func checkRecorded(t *testing.T, model *trees.Model, path string) {
	var want struct {
		Columns       [][]any
		Scores        []float64
		Contributions [][]float64 // of the first rows, each with the base last
	}
	if err := json.Unmarshal(read(t, path), &want); err != nil || len(want.Scores) == 0 || len(want.Contributions) == 0 {
		t.Fatal("no scores:", err)
	}
	columns := make([]trees.Column, len(want.Columns))
	for i, values := range want.Columns {
		var c trees.Column
		text := false
		for _, v := range values {
			label, isText := v.(string)
			x, isNumber := v.(float64)
			if text = text || isText; !isNumber {
				x = math.NaN()
			}
			c.Floats, c.Labels = append(c.Floats, x), append(c.Labels, label)
		}
		if columns[i].Floats = c.Floats; text {
			columns[i] = trees.Column{Labels: c.Labels}
		}
	}
	for row, got := range predict(t, model, len(want.Scores), columns...) {
		if w := want.Scores[row]; !(math.Abs(got-w) <= 1e-5*max(1, math.Abs(w))) {
			var values []any
			for _, c := range want.Columns {
				values = append(values, c[row])
			}
			t.Fatalf("row %d %v: got %v, want %v", row, values, got, w)
		}
		if row < len(want.Contributions) {
			checkContributions(t, model, columns, row, got, want.Contributions[row])
		}
	}
}

// links works out each link that an explanation may name.
var links = map[string]func(sum float64) float64{
	"":                     func(sum float64) float64 { return sum },
	"exp(sum)":             math.Exp,
	"sigmoid(sum)":         func(sum float64) float64 { return 1 / (1 + math.Exp(-sum)) },
	"sigmoid(0.7 × sum)":   func(sum float64) float64 { return 1 / (1 + math.Exp(-0.7*sum)) },
	"ln(1 + exp(sum))":     func(sum float64) float64 { return math.Log1p(math.Exp(sum)) },
	"sum × abs(sum)":       func(sum float64) float64 { return sum * math.Abs(sum) },
	"1 if sum > 0, else 0": func(sum float64) float64 { return max(math.Copysign(1, sum), 0) },
}

// checkContributions compares a row's explanation with the trainer's, and with the row's score.
func checkContributions(t *testing.T, model *trees.Model, columns []trees.Column, row int, score float64, want []float64) {
	e, err := model.Explain(columns, row)
	if err != nil {
		t.Fatal(err)
	}
	got, sum := slices.Concat(e.Contributions, []float64{e.Base}), 0.0
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-5 }) {
		t.Fatalf("row %d: the contributions are %v, want %v", row, got, want)
	}
	for _, part := range got {
		sum += part
	}
	if linked := links[e.Link](sum); !(math.Abs(linked-score) <= 1e-9*max(1, math.Abs(score))) {
		t.Fatalf("row %d: the contributions give %v through %q, and the score is %v", row, linked, e.Link, score)
	}
}
