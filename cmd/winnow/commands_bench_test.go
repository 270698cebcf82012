//go:build integration && linux

package main

import (
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// BenchmarkCommands times each command that works on files or a data folder, from its start to its
// exit, with the built-in config. The data is generated, with a Zipf exponent of 1.1. A command reads
// what an earlier one wrote, so run them all, with -benchtime 1x.
func BenchmarkCommands(b *testing.B) {
	defer keepConnections()()
	b.Run("small", func(b *testing.B) { newWorkload(b, 1_500, 400, 15_000, 1.1).measureCommands(b) })
	b.Run("large", func(b *testing.B) { newWorkload(b, 120_000, 30_000, 600_000, 1.1).measureCommands(b) })
}

func (w *workload) measureCommands(b *testing.B) {
	items, events := w.writeFiles(b)
	dir := b.TempDir()
	measure := func(name string, args ...string) {
		b.Run(name, func(b *testing.B) {
			cmd := exec.CommandContext(b.Context(), string(winnow), args...)
			cmd.Dir = dir
			if out, err := cmd.CombinedOutput(); err != nil {
				b.Fatalf("%v: %s", err, out)
			}
			b.ReportMetric((cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), "cpu-s")
			b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "peak-MiB")
		})
	}
	measure("import-csv", "import", "--data", "data", "--events", events, "--items", items)
	measure("export-csv", "export", "--data", "data", "--events", "events.csv", "--items", "items.csv")
	measure("export-parquet", "export", "--data", "data", "--events", "events.parquet", "--items", "items.parquet")
	measure("import-parquet", "import", "--data", "copy", "--events", "events.parquet", "--items", "items.parquet")
	measure("backup", "backup", "--data", "data", "--to", "backup")
	measure("check", "check", "--config", writeFile(b, "feed.yaml", "{}"), "--data", "data")
	measure("history", "history", "user-1", "--data", "data")
	measure("erase", "history", "user-1", "--data", "copy", "--erase")
	measure("replay", "replay", "--events", events, "--items", items)
	measure("replay-10000", "replay", "--events", events, "--items", items, "--requests", "10000")
	measure("tune", "tune", "--events", events, "--items", items, "--out", "tuned.yaml")

	w.serveExperiment(b, filepath.Join(dir, "data"))
	measure("report", "report", "--data", "data")
	winnow.Run(b, "export", "--data", filepath.Join(dir, "data"), "--events", filepath.Join(dir, "later.csv"))
	measure("rows", "rows", "--exposures", "data/exposures", "--events", "later.csv", "--out", "rows.parquet")
}

// serveExperiment serves a page for each user, on average, and sends events on its items.
func (w *workload) serveExperiment(b *testing.B, data string) {
	experiments := writeFile(b, "experiments.yaml", `
experiments:
  - {name: reach, arms: [{name: control, weight: 0.5}, {name: wide, weight: 0.5, params: {trending.limit: 400}}]}
`)
	srv := winnow.Serve(b, "--data", data, "--experiments", experiments)
	client := newJSONClient(b, srv)
	spread(b, 4, w.users, func(_ int, rng *rand.Rand) error {
		user := w.drawUser(rng)
		page, err := wholePage(client, user)
		if err != nil {
			return err
		}
		_, err = client.write([]liveEvent{drawEvent(rng, user, page[0], time.Now()), drawEvent(rng, user, page[1], time.Now())})
		return err
	})
	check(b, srv.Signal(syscall.SIGTERM))
	check(b, srv.Wait())
}
