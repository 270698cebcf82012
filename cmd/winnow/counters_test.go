//go:build integration

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

// These are a config before and after it gains counters. No event feeds the similar lists,
// which keeps the copy to CQL short.
const (
	commonConfig = `
events: {similar: {actions: rare}}
timeout: 30s
`
	configBefore = commonConfig + "pipeline: [popular, top]\n"
	configAfter  = commonConfig + `
features:
  counters:
    - {name: likes_1d, actions: like, window: 1d, ranked: true}
    - {name: author_likes, entity: author, actions: like}
pipeline:
  - {stage: trending, counter: likes_1d}
  - popular
  - {stage: fetch, features: [likes_1d, author_likes, events_all]}
  - {stage: weighted_sum, terms: [{column: likes_1d, weight: 1}, {column: events_all, weight: 0.000001}]}
  - top
`
	likedItems, likedAuthors = 300, 7
)

// A likeTally generates events, and counts them by brute force.
type likeTally struct {
	rng        *rand.Rand
	sent       int
	likes, all [likedItems]float64
}

func (l *likeTally) next() (id, user string, item int, action string) {
	l.sent++
	item, action = l.rng.IntN(likedItems), "view"
	if l.all[item]++; l.rng.IntN(3) == 0 {
		action = "like"
		l.likes[item]++
	}
	return strconv.Itoa(l.sent), fmt.Sprint("u", l.rng.IntN(50)), item, action
}

// importLikes fills a data folder with a log that takes many steps to build from.
func importLikes(t *testing.T, config string, events int) (dir string, tally *likeTally) {
	dir, tally = t.TempDir(), &likeTally{rng: rand.New(rand.NewPCG(5, 5))}
	items, log := []string{"item,author"}, []string{"id,user,item,action,time"}
	for item := range likedItems {
		items = append(items, fmt.Sprintf("%d,a%d", item, item%likedAuthors))
	}
	for i := range events {
		id, user, item, action := tally.next()
		log = append(log, fmt.Sprintf("%s,%s,%d,%s,%d", id, user, item, action, time.Now().Unix()-int64(i%300)))
	}
	winnow.Run(t, "import", "--data", dir, "--config", config,
		"--items", writeFile(t, "items.csv", strings.Join(items, "\n")), "--events", writeFile(t, "events.csv", strings.Join(log, "\n")))
	return dir, tally
}

// check compares the counters, and the page that they rank, with the tally.
func (l *likeTally) check(api testproc.API) error {
	var items, authors []string
	authorLikes := make([]float64, likedAuthors)
	for item, likes := range l.likes {
		items = append(items, strconv.Itoa(item))
		authorLikes[item%likedAuthors] += likes
	}
	for author := range likedAuthors {
		authors = append(authors, fmt.Sprint("a", author))
	}
	compare := func(entity, name string, ids []string, want []float64) error {
		var got struct{ Columns map[string][]float64 }
		err := api.Post("/v1/features", object{"entity": entity, "ids": ids, "features": []string{name}}, &got)
		if err == nil && !slices.Equal(got.Columns[name], want) {
			return fmt.Errorf("%s is %v, want %v", name, got.Columns[name], want)
		}
		return err
	}
	page, err := askForPage(api)
	if err == nil && (len(page.Degraded) > 0 || l.likes[must(strconv.Atoi(page.Items[0].ID))] != slices.Max(l.likes[:])) {
		err = fmt.Errorf("the page is %v, and should be whole and start with the best liked", page)
	}
	return errors.Join(err, compare("item", "likes_1d", items, l.likes[:]), compare("item", "events_all", items, l.all[:]),
		compare("author", "author_likes", authors, authorLikes))
}

type markedPage struct {
	Items    []struct{ ID string }
	Degraded []string
}

func askForPage(api testproc.API) (page markedPage, err error) {
	if err = api.Post("/v1/feed", object{"user": "reader", "limit": 20}, &page); err == nil && len(page.Items) != 20 {
		err = fmt.Errorf("the page has %d items", len(page.Items))
	}
	return page, err
}

// repeat calls do until stop is called, and fails the test if it ever fails.
func repeat(t *testing.T, do func() error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			if err := do(); err != nil {
				t.Errorf("a request failed: %v", err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func keepWriting(t *testing.T, api testproc.API, tally *likeTally) (stop func()) {
	return repeat(t, func() error {
		var events []object
		for range 20 {
			id, user, item, action := tally.next()
			events = append(events, object{"id": id, "user": user, "item": strconv.Itoa(item), "action": action})
		}
		return api.Post("/v1/events", object{"events": events}, nil)
	})
}

func keepReading(t *testing.T, api testproc.API, degraded *atomic.Int64) (stop func()) {
	return repeat(t, func() error {
		page, err := askForPage(api)
		if len(page.Degraded) > 0 {
			degraded.Add(1)
		}
		return err
	})
}

func replaceFile(t *testing.T, path, text string) {
	if err := os.Rename(writeFile(t, "next.yaml", text), path); err != nil {
		t.Fatal(err)
	}
}

var progressLine = regexp.MustCompile(`(?m)^winnow_build_progress (\S+)$`)

// awaitProgress waits until the share of the build that is done satisfies ok, and returns it.
func awaitProgress(t *testing.T, admin string, ok func(share float64) bool) float64 {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(2 * time.Millisecond) {
		resp, err := http.Get("http://" + admin + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		metrics := must(io.ReadAll(resp.Body))
		resp.Body.Close()
		share := must(strconv.ParseFloat(string(progressLine.FindSubmatch(metrics)[1]), 64))
		if ok(share) {
			return share
		}
		if time.Now().After(deadline) {
			t.Fatalf("the build's progress stays at %v", share)
		}
	}
}

func underWay(share float64) bool { return share > 0 && share < 1 }
func finished(share float64) bool { return share == 1 }

func TestIntegrationCounterIsAddedUnderLoad(t *testing.T) {
	config, admin := writeFile(t, "feed.yaml", configBefore), testproc.FreeAddr(t)
	dir, tally := importLikes(t, config, 600_000)
	srv := winnow.Serve(t, "--data", dir, "--config", config, "--admin", admin)
	var degraded atomic.Int64
	stopWriting, stopReading := keepWriting(t, srv.API, tally), keepReading(t, srv.API, &degraded)

	replaceFile(t, config, configAfter)
	awaitProgress(t, admin, underWay)
	awaitProgress(t, admin, finished)
	stopWriting()
	stopReading()
	if err := tally.check(srv.API); err != nil || degraded.Load() == 0 {
		t.Errorf("%d pages were marked as degraded during the build, and after it: %v", degraded.Load(), err)
	}
}

func TestIntegrationBuildGoesOnAfterAKill(t *testing.T) {
	config, admin := writeFile(t, "feed.yaml", configBefore), testproc.FreeAddr(t)
	dir, tally := importLikes(t, config, 1_000_000)
	replaceFile(t, config, configAfter)

	// Each start listens while the build is under way.
	for _, killAt := range []float64{0.2, 0.6} {
		srv := winnow.Serve(t, "--data", dir, "--config", config, "--admin", admin)
		stopWriting := keepWriting(t, srv.API, tally)
		share := awaitProgress(t, admin, func(share float64) bool { return share >= killAt })
		stopWriting()
		if srv.Kill(); finished(share) {
			t.Fatalf("the build ended before the kill at %v", killAt)
		}
	}
	srv := winnow.Serve(t, "--data", dir, "--config", config, "--admin", admin)
	if share := awaitProgress(t, admin, func(share float64) bool { return share > 0 }); share < 0.2 {
		t.Errorf("the build began again: it is at %v", share)
	}
	awaitProgress(t, admin, finished)
	if err := tally.check(srv.API); err != nil {
		t.Error(err)
	}
}

// One replica hears of the counters before the writer does, and the other after the build.
// Events go through Kafka, so none is refused while the writer is down.
func TestIntegrationCounterIsAddedOnTwoReplicas(t *testing.T) {
	s := newStream(t, scyllaSection(t)+"feature_store: {staleness: 1s}\n")
	stores := string(must(os.ReadFile(s.config)))
	replaceFile(t, s.config, stores+configBefore)
	dir, tally := importLikes(t, s.config, 200_000)
	ingester := s.ingest(dir)
	earlyConfig, lateConfig := writeFile(t, "feed.yaml", stores+configBefore), writeFile(t, "feed.yaml", stores+configBefore)
	early, late := winnow.Serve(t, "--config", earlyConfig), winnow.Serve(t, "--config", lateConfig)
	var earlyDegraded, lateDegraded atomic.Int64
	stopWriting := keepWriting(t, late.API, tally)
	keepReading(t, early.API, &earlyDegraded)
	keepReading(t, late.API, &lateDegraded)

	replaceFile(t, earlyConfig, stores+configAfter)
	eventually(t, time.Minute, func() error {
		if earlyDegraded.Load() == 0 {
			return errors.New("no page is marked as degraded")
		}
		return nil
	})
	replaceFile(t, s.config, stores+configAfter)
	awaitProgress(t, ingester.Match[1], underWay)
	ingester.Kill()
	awaitProgress(t, s.ingest(dir).Match[1], finished)
	if n := lateDegraded.Load(); n > 0 {
		t.Errorf("%d pages that need no new counter were degraded", n)
	}
	replaceFile(t, lateConfig, stores+configAfter)

	stopWriting()
	s.drain()
	eventually(t, time.Minute, func() error { return errors.Join(tally.check(early.API), tally.check(late.API)) })
}
