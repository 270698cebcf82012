package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestExportedFilesImport(t *testing.T) {
	const events = `"user","item","action","time","value","id"
"'=ann","0042","rate",2024-01-02T03:04:05.678Z,-2.5,"e1"
"NA","7","view",2024-01-03T00:00:00.000Z,,
`
	first, second, out := t.TempDir(), t.TempDir(), t.TempDir()
	parquet, csv := filepath.Join(out, "events.parquet"), filepath.Join(out, "events.csv")
	winnow.Run(t, "import", "--data", first, "--events", writeFile(t, "events.csv", events))
	winnow.Run(t, "export", "--data", first, "--events", parquet)
	winnow.Run(t, "import", "--data", second, "--events", parquet)
	winnow.Run(t, "export", "--data", second, "--events", csv)
	if got := string(must(os.ReadFile(csv))); got != events {
		t.Errorf("through two stores the events became\n%s", got)
	}
}
