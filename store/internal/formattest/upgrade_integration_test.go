//go:build integration

package formattest

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/store/storetest"
)

// format1Release is the last commit that wrote format 1.
const format1Release = "32dd5c5"

// run returns what a program prints when it is run in a folder.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}

// releasedSource returns a new folder with the source of the release of format 1.
func releasedSource(t *testing.T) string {
	dir := t.TempDir()
	run(t, "../../..", "git", "archive", "--prefix", "source/", "--output", filepath.Join(dir, "source.tar"), format1Release)
	run(t, dir, "tar", "-xf", "source.tar")
	return filepath.Join(dir, "source")
}

// buildProbes builds testdata/probe with the release of format 1, and with today's code.
func buildProbes(t *testing.T) (released, current string) {
	dir, source := t.TempDir(), releasedSource(t)
	released, current = filepath.Join(dir, "released"), filepath.Join(dir, "current")
	check(os.CopyFS(filepath.Join(source, "probe"), os.DirFS("testdata/probe")))
	run(t, source, "go", "build", "-o", released, "./probe")
	run(t, ".", "go", "build", "-o", current, "./testdata/probe")
	return released, current
}

// killUntilDone runs a program again and again, and kills it ever longer after it has logged
// a cue, until one run ends by itself. It returns how many runs were killed.
func killUntilDone(t *testing.T, cue, program string, args ...string) (kills int) {
	t.Helper()
	for delay := time.Millisecond; ; delay *= 2 {
		cmd := exec.CommandContext(t.Context(), program, args...)
		lines := bufio.NewScanner(must(cmd.StderrPipe()))
		check(cmd.Start())
		var logged []string
		for lines.Scan() {
			if logged = append(logged, lines.Text()); strings.Contains(lines.Text(), cue) {
				time.AfterFunc(delay, func() { _ = cmd.Process.Kill() }) // It may have ended by then.
			}
		}
		switch err := cmd.Wait(); {
		case err == nil:
			return kills
		case cmd.ProcessState.Exited():
			t.Fatalf("after %d kills: %v\n%s", kills, err, strings.Join(logged, "\n"))
		}
		kills++
	}
}

func TestIntegrationUpgradeSurvivesKills(t *testing.T) {
	released, current := buildProbes(t)
	t.Run("embedded", func(t *testing.T) { testUpgrade(t, released, current, t.TempDir()) })
	t.Run("cql", func(t *testing.T) {
		testUpgrade(t, released, current, t.TempDir(), storetest.CQL(t).Addr, storetest.Name(t))
	})
}

func testUpgrade(t *testing.T, released, current string, store ...string) {
	args := func(command string) []string { return append([]string{command}, store...) }
	prints(t, "new events", run(t, ".", released, args("write")...), "70000\n")
	want := strings.Split(run(t, ".", released, args("read")...), "\n")
	compare := func(when string) {
		t.Helper()
		got, differences := strings.Split(run(t, ".", current, args("read")...), "\n"), 0
		if len(got) != len(want) {
			t.Fatalf("%s there are %d reads, want %d", when, len(got), len(want))
		}
		for i := range want {
			if got[i] == want[i] {
				continue
			}
			if differences++; differences <= 3 {
				t.Errorf("%s:\n got %.400s\nwant %.400s", when, got[i], want[i])
			}
		}
		t.Logf("%s, %d of %d reads differ", when, differences, len(want))
	}

	for _, phase := range []struct{ command, cue string }{{"open", "converting the store"}, {"build", "starting the writer"}} {
		// Only a conversion that is unfinished logs its cue again, so two kills show that one hit it.
		kills := killUntilDone(t, phase.cue, current, args(phase.command)...)
		if t.Logf("%s was killed %d times", phase.command, kills); kills < 2 {
			t.Errorf("%s was not interrupted", phase.command)
		}
		compare("after " + phase.command)
	}
	prints(t, "new events, when all are sent again", run(t, ".", current, args("write")...), "0\n")
	compare("after all were sent again")
}
