package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

// The tests here drive the real binary, as a user would.
var winnow testproc.Program

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "winnow-test-")
	if err == nil {
		winnow, err = testproc.Build(dir, ".")
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func writeFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// catalogue returns a store with n items and no events.
func catalogue(t testing.TB, n int) string {
	t.Helper()
	rows := []string{"item,title"}
	for i := range n {
		rows = append(rows, fmt.Sprintf("item-%d,Title %d", i, i))
	}
	dir := t.TempDir()
	winnow.Run(t, "import", "--data", dir, "--items", writeFile(t, "items.csv", strings.Join(rows, "\n")))
	return dir
}

func distinct(ids []string) int { return len(slices.Compact(slices.Sorted(slices.Values(ids)))) }

func eventually(t testing.TB, patience time.Duration, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestDemo(t *testing.T) {
	demo := winnow.Start(t, `curl (\S+)/v1/feed -d '\{"user":"(\w+)"`, "demo", "--http", ":0", "--grpc", ":0", "--admin", ":0")
	third := must(testproc.API(demo.Match[1]).Feed(demo.Match[2], 5))
	if len(third) != 5 || strings.Count(demo.Output, ", part ") != 10 {
		t.Fatalf("the third page is %q, after\n%s", third, demo.Output)
	}
	for _, id := range third {
		if strings.Contains(demo.Output, "  "+id+"  ") {
			t.Errorf("item %s is on the third page, and also in\n%s", id, demo.Output)
		}
	}
	if err := demo.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := demo.Wait(); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
}

func TestSmallCatalogueRunsOutAcrossKills(t *testing.T) {
	dir := catalogue(t, 30)
	var all []string
	for _, want := range []int{20, 10, 0} {
		srv := winnow.Serve(t, "--data", dir)
		page := must(srv.Feed("stranger", 20))
		srv.Kill()
		if all = append(all, page...); len(page) != want || distinct(all) != len(all) {
			t.Fatalf("got %d items, want %d new ones; so far %q", len(page), want, all)
		}
	}
}

// wantDisjointPages sends 48 requests at once for one user, spread over apis.
func wantDisjointPages(t *testing.T, user string, apis ...testproc.API) {
	t.Helper()
	pages := make([][]string, 48)
	var g errgroup.Group
	for i := range pages {
		g.Go(func() (err error) {
			pages[i], err = apis[i%len(apis)].Feed(user, 20)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		t.Fatal(err)
	}
	if all := slices.Concat(pages...); len(all) != 960 || distinct(all) != 960 {
		t.Errorf("got %d items of which %d differ, want 960", len(all), distinct(all))
	}
}

func TestConcurrentRequestsGetDisjointFullPages(t *testing.T) {
	wantDisjointPages(t, "u1", winnow.Serve(t, "--data", catalogue(t, 960)).API)
}

func TestEventShowsInTheNextRequest(t *testing.T) {
	srv := winnow.Serve(t, "--data", catalogue(t, 3))
	for i := range 50 {
		item, viewer := fmt.Sprint("new-", i), fmt.Sprint("viewer-", i)
		event := object{"id": item, "user": viewer, "item": item, "action": "view"}
		var features struct{ Columns map[string][]float64 }
		if err := srv.Post("/v1/events", object{"events": []object{event, event}}, nil); err != nil {
			t.Fatal(err)
		}
		if err := srv.Post("/v1/features", object{"entity": "item", "ids": []string{item, "item-0"}, "features": []string{"events_1h"}}, &features); err != nil {
			t.Fatal(err)
		}
		if got := features.Columns["events_1h"]; !slices.Equal(got, []float64{1, 0}) {
			t.Fatalf("the counts are %v, want [1 0]", got)
		}
		if slices.Contains(must(srv.Feed(viewer, 100)), item) || !slices.Contains(must(srv.Feed("other", 100)), item) {
			t.Fatalf("%s should be hidden from its viewer and offered to others", item)
		}
	}
}

func TestConfigFindsAttributesImportedWithoutIt(t *testing.T) {
	dir := t.TempDir()
	winnow.Run(t, "import", "--data", dir, "--items", writeFile(t, "items.csv", "id,releaseYear\na,1999\nb,2005\nc,\n"))
	srv := winnow.Serve(t, "--data", dir, "--config", writeFile(t, "feed.yaml", `
features: {attributes: [{name: releaseYear, type: int}]}
pipeline: [popular, {stage: fetch, features: releaseYear}, {stage: where, column: releaseYear, max: 2000}]`))
	if page := must(srv.Feed("u", 5)); !slices.Equal(page, []string{"a"}) {
		t.Errorf("the page is %q", page)
	}
}

func TestHistoryIsPrintedAndErased(t *testing.T) {
	dir := t.TempDir()
	winnow.Run(t, "import", "--data", dir, "--shift-to-now", "--action", "view", "--events",
		writeFile(t, "events.csv", "user,item,time\nann,7,1600000000\nann,x y,1600000000\nbob,7,1600000000\nbob,8,1600000000\n"))
	if out := winnow.Run(t, "history", "ann", "--data", dir); !strings.Contains(out, "sent: 0 rows\nviewed: 1 rows\n") || !strings.HasSuffix(out, `Z  7 "x y"`+"\n") {
		t.Errorf("the history is\n%s", out)
	}
	srv := winnow.Serve(t, "--data", dir)
	winnow.Run(t, "history", "ann", "--grpc", srv.GRPC, "--erase")
	srv.Kill()
	// Other view actions make the store rebuild its viewed rows.
	srv = winnow.Serve(t, "--data", dir, "--config", writeFile(t, "feed.yaml", "events: {viewed: view}"))
	if ann, bob := must(srv.Feed("ann", 5)), must(srv.Feed("bob", 5)); len(ann) != 3 || len(bob) != 1 {
		t.Errorf("ann got %q and bob %q", ann, bob)
	}
	srv.Kill()
	srv = winnow.Serve(t, "--data", dir, "--config", writeFile(t, "feed.yaml", "pipeline: [similar]"))
	if page := must(srv.Feed("ann", 5)); len(page) > 0 {
		t.Errorf("what ann viewed still leads to %q", page)
	}
}

func TestCountersDeclaredInAConfig(t *testing.T) {
	dir := t.TempDir()
	winnow.Run(t, "import", "--data", dir, "--shift-to-now",
		"--items", writeFile(t, "items.csv", "item,author\na,x\nb,x\nc,y\n"),
		"--events", writeFile(t, "events.csv", "user,item,action,value,time\nu,a,view,,1600000000\nu,a,rate,4.5,1600000000\nv,b,rate,2,1600000000\n"))
	srv := winnow.Serve(t, "--data", dir, "--config", writeFile(t, "feed.yaml", `
features:
  counters:
    - {name: stars, entity: author, aggregate: mean, window: 1d}
    - {name: met, entity: user+author}
    - {name: ratings, actions: rate}
  rates:
    - {name: rated, numerator: ratings, denominator: events_all, prior: 0.25, weight: 4}
  families:
    - {name: batch, features: [{name: quality, type: float}]}
pipeline: [popular, {stage: fetch, features: [met, stars, rated, quality]}, {stage: where, column: met, min: 1}]`))
	read := func(entity, feature string, ids ...string) string {
		var out struct{ Columns map[string][]any }
		err := srv.Post("/v1/features", object{"entity": entity, "ids": ids, "features": []string{feature}}, &out)
		return fmt.Sprint(out.Columns[feature], err)
	}
	got := fmt.Sprintln(read("author", "stars", "x", "y"), read("item", "rated", "b", "c"), must(srv.Feed("v", 5)))
	if want := "[3.25 <nil>] <nil> [0.4 0.25] <nil> [a b]\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
