//go:build integration && linux

package main

import (
	"bufio"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

var (
	liveItems   = flag.Int("live.items", 200_000, "items in the catalogue")
	liveUsers   = flag.Int("live.users", 50_000, "users")
	liveEarlier = flag.Int("live.earlier", 1_000_000, "events in the store before the run")
	liveSkew    = flag.Float64("live.skew", 0.8, "the Zipf exponent of the items' popularity")
	liveConfig  = flag.String("live.config", "", "a config file to use in place of the benchmark's own")
	liveExtra   = flag.String("live.extra", "", "lines to add to the config, such as a section that turns a feature off")
	liveCache   = flag.String("live.cache", "", "a folder that keeps the released build and the filled stores between runs")
)

// releasedCommit is the build that the current one is compared with.
const releasedCommit = "32dd5c5"

// A workload is generated traffic. Users are drawn evenly, and items by Zipf's law.
type workload struct {
	items, users, earlier int
	skew                  float64
	config                string

	// cumulative has, for each item, its own weight plus those of the items before it.
	cumulative []float64
	// folder holds what is slow to make.
	folder string
}

// flaggedWorkload returns the workload that the flags describe, at a multiple of its size.
func flaggedWorkload(b *testing.B, times int) *workload {
	w := newWorkload(b, *liveItems*times, *liveUsers*times, *liveEarlier*times, *liveSkew)
	w.folder = cmp.Or(*liveCache, w.folder)
	if *liveConfig != "" {
		w.config = string(must(os.ReadFile(*liveConfig)))
	}
	if *liveExtra != "" {
		w.config += "\n" + *liveExtra + "\n"
	}
	return w
}

func newWorkload(t testing.TB, items, users, earlier int, skew float64) *workload {
	w := &workload{items: items, users: users, earlier: earlier, skew: skew, config: loadFeed, folder: t.TempDir()}
	total := 0.0
	for rank := range items { // rand.Zipf takes no exponent below 1.
		total += math.Pow(float64(rank+1), -skew)
		w.cumulative = append(w.cumulative, total)
	}
	return w
}

// A liveEvent is an event in the form that the JSON API takes.
type liveEvent struct {
	ID     string    `json:"id"`
	User   string    `json:"user"`
	Item   string    `json:"item"`
	Action string    `json:"action"`
	Time   time.Time `json:"time"`
}

func uuidFrom(rng *rand.Rand) string {
	a, b := rng.Uint64(), rng.Uint64()
	return fmt.Sprintf("%08x-%04x-4%03x-a%03x-%012x", a>>32, a>>16&0xffff, a&0xfff, b>>52, b&(1<<48-1))
}

// itemAt returns the id of the item with a given rank in popularity.
func itemAt(rank int) string { return uuidFrom(rand.New(rand.NewPCG(uint64(rank), 1))) }

func (w *workload) drawItem(rng *rand.Rand) string {
	rank, _ := slices.BinarySearch(w.cumulative, rng.Float64()*w.cumulative[w.items-1])
	return itemAt(rank)
}

func (w *workload) drawUser(rng *rand.Rand) string { return fmt.Sprint("user-", rng.IntN(w.users)) }

// drawEvent picks an action. A fifth are likes and shares, which feed the similar lists.
func drawEvent(rng *rand.Rand, user, item string, at time.Time) liveEvent {
	actions := [...]string{"view", "view", "view", "view", "view", "view", "skip", "skip", "like", "share"}
	return liveEvent{uuidFrom(rng), user, item, actions[rng.IntN(len(actions))], at}
}

// drawEvents returns n events of the present. Each user has a page's worth in a row.
func (w *workload) drawEvents(rng *rand.Rand, n int) []liveEvent {
	var user string
	events := make([]liveEvent, n)
	for i := range events {
		if i%loadPage == 0 {
			user = w.drawUser(rng)
		}
		events[i] = drawEvent(rng, user, w.drawItem(rng), time.Now())
	}
	return events
}

// earlierEvents yields the events of the week before a time, in order.
func (w *workload) earlierEvents(end time.Time) iter.Seq[liveEvent] {
	return func(yield func(liveEvent) bool) {
		rng, step := rand.New(rand.NewPCG(14, 1)), 7*24*time.Hour/time.Duration(w.earlier)
		for left := w.earlier; left > 0; left-- {
			if !yield(drawEvent(rng, w.drawUser(rng), w.drawItem(rng), end.Add(-time.Duration(left)*step))) {
				return
			}
		}
	}
}

// cached returns the folder of a name, which fill makes if no earlier call has.
func (w *workload) cached(t testing.TB, name string, fill func(dir string)) string {
	dir := filepath.Join(w.folder, name)
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	partial := fmt.Sprint(dir, ".partial-", os.Getpid())
	check(t, os.MkdirAll(partial, 0o700))
	fill(partial)
	err := os.Rename(partial, dir)
	if errors.Is(err, fs.ErrExist) { // Another run has made it meanwhile.
		err = os.RemoveAll(partial)
	}
	check(t, err)
	return dir
}

// copyOfStore returns a copy of the store that fill makes for this workload.
func (w *workload) copyOfStore(t testing.TB, owner string, fill func(dir string)) string {
	name := fmt.Sprintf("%s-%d-%d-%d-%g-%x", owner, w.items, w.users, w.earlier, w.skew, xxhash.Sum64String(w.config))
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(w.cached(t, name, fill))))
	return dir
}

// released builds the released command from the repository's history.
func (w *workload) released(t testing.TB) testproc.Program {
	dir := w.cached(t, releasedCommit, func(dir string) {
		source := t.TempDir()
		run := func(in string, args ...string) {
			cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
			cmd.Dir, cmd.Env = in, append(os.Environ(), "CGO_ENABLED=0")
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v: %v\n%s", args, err, out)
			}
		}
		run("../..", "git", "archive", "--output", filepath.Join(source, "source.tar"), releasedCommit)
		run(source, "tar", "-xf", "source.tar")
		run(source, "go", "build", "-o", filepath.Join(must(filepath.Abs(dir)), "winnow"), "./cmd/winnow")
	})
	return testproc.Program(filepath.Join(dir, "winnow"))
}

// serveArgs returns the arguments that serve a store which the program has filled itself.
func (w *workload) serveArgs(t testing.TB, program testproc.Program) []string {
	config, owner := writeFile(t, "feed.yaml", w.config), "released"
	if program == winnow {
		owner = "current"
	}
	dir := w.copyOfStore(t, owner, func(dir string) {
		items, events := w.writeFiles(t)
		program.Run(t, "import", "--data", dir, "--config", config, "--items", items, "--events", events)
	})
	return []string{"--data", dir, "--config", config}
}

// writeFiles writes the catalogue and the earlier events as CSV.
func (w *workload) writeFiles(t testing.TB) (items, events string) {
	write := func(name string, rows func(out *bufio.Writer)) string {
		file := must(os.Create(filepath.Join(t.TempDir(), name)))
		out := bufio.NewWriter(file)
		rows(out)
		check(t, cmp.Or(out.Flush(), file.Close()))
		return file.Name()
	}
	items = write("items.csv", func(out *bufio.Writer) {
		rng := rand.New(rand.NewPCG(14, 2))
		fmt.Fprintln(out, "item,author")
		for _, rank := range rng.Perm(w.items) {
			fmt.Fprintf(out, "%s,author-%d\n", itemAt(rank), rng.IntN(w.items/10))
		}
	})
	events = write("events.csv", func(out *bufio.Writer) {
		fmt.Fprintln(out, "id,user,item,action,time")
		for e := range w.earlierEvents(time.Now()) {
			fmt.Fprintf(out, "%s,%s,%s,%s,%d\n", e.ID, e.User, e.Item, e.Action, e.Time.UnixMilli())
		}
	})
	return items, events
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
