package cli_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
)

func TestImportCountsIDsAndNamesStrayRows(t *testing.T) {
	items := writeFile(t, "items.csv", "item,title\na,1\nb,2\na,3\nb,4\n")
	var events strings.Builder
	events.WriteString("user,item,time\n")
	for _, ago := range []time.Duration{3, 2, -100_000, 1} {
		fmt.Fprintf(&events, "u,a,%s\n", time.Now().Add(-ago*time.Hour).Format(time.RFC3339))
	}
	out := mustRun(t, events.String(), "import", "--data", t.TempDir(), "--items", items, "--events", "-", "--action", "view", "--shift-to-now")
	want := "imported 4 events (0 more were repeats), 2 items and 0 users\n" +
		"2 rows of " + items + " repeat an id, the first on line 4; later values replaced earlier ones\n" +
		"1 events of standard input are dated in the future, the first on line 4; they count as happening now\n"
	if out != want {
		t.Errorf("got %q, want %q", out, want)
	}
}

func TestReplayReadsFamiliesFromAFileWithNoHeader(t *testing.T) {
	config := writeFile(t, "feed.yaml", `
features: {families: [{name: content, ttl: 1h, features: [{name: quality, type: float}]}]}
pipeline: [popular, {stage: fetch, features: [quality]}]`)
	var events strings.Builder
	for i := range 20 {
		fmt.Fprintf(&events, "%d::7::%d\n", i, 1_600_000_000+i*3600)
	}
	path := filepath.Join(t.TempDir(), "rows.parquet")
	mustRun(t, events.String(), "replay", "--config", config, "--rows", path, "--events", "-", "--action", "view", "--columns", "user=1,item=2,time=3",
		"--items", writeFile(t, "items.dat", "7\t0.5\n"), "--items-header", "item,quality")
	rows, err := parquet.ReadFile[struct {
		Quality float64 `parquet:"quality,optional"`
	}](path)
	if err != nil || len(rows) == 0 || rows[0].Quality != 0.5 {
		t.Errorf("got %v, %v", rows, err)
	}
}

func TestScoreReadsBooleansParquetAndFilesWithNoHeader(t *testing.T) {
	model := writeFile(t, "model.txt", strings.Replace(oneFeatureModel, "threshold=2.5", "threshold=0.1", 1))
	type row struct {
		X *float32 `parquet:"events_1d"`
	}
	var typed strings.Builder
	// As a float32, 0.1 is a little over the threshold.
	if err := parquet.Write(&typed, []row{{new(float32(0.1))}, {new(float32(0))}, {nil}}); err != nil {
		t.Fatal(err)
	}
	for rows, flags := range map[string][]string{
		"Events 1d,x\nTrue,1\nFalse,1\n,1\n": nil,
		typed.String():                       nil,
		"a~1\nb~0\nc~\n":                     {"--header", "id,events_1d", "--separator", "~"},
	} {
		if out := mustRun(t, rows, append([]string{"score", "--model", model, "--rows", "-"}, flags...)...); out != "2\n1\n2\n" {
			t.Errorf("%.40q: got %q", rows, out)
		}
	}
}
