//go:build integration

package search_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/search"
)

// largeWorld has 100,000 profiles, and a user with 5,000 signals.
func largeWorld(t testing.TB) *world {
	w := newWorld(t, "", generate(100_000))
	w.signal(t, 1, dedupclient.Intrigued, start.Add(-2*duration.Day), 1000)
	w.signal(t, 2, dedupclient.Ignored, start.Add(-time.Hour), 4000)
	return w
}

func TestIntegrationPushedDownOrderEqualsInProcessOrder(t *testing.T) {
	w, req := largeWorld(t), pipeline.Request{User: "u", Now: start}
	var got recorder
	feed, pools := w.replica(t, 0, search.Config{}, got.stage())
	want := w.inProcess(t, req)
	_, inline := w.run(t, feed, req)
	wantOrder(t, got.rows, want[:200])

	check(t, pools.Sync(t.Context(), start))
	req.Params = pipeline.Params{"search.limit": 200_000}
	searches, sent := w.run(t, feed, req)
	if wantOrder(t, got.rows, want); len(want) != 100_000 || searches != 11 || sent/searches > inline/20 {
		t.Errorf("%d matches took %d searches of %d bytes in all; one inline has %d", len(want), searches, sent, inline)
	}
}

func TestIntegrationOrderHoldsWhateverTheDocument(t *testing.T) {
	const maxTerms = 100
	w := newWorld(t, fmt.Sprintf(`, "max_terms_count": %d`, maxTerms), generate(1000))
	w.signal(t, 1, dedupclient.Intrigued, start.Add(-2*duration.Day), 250)
	w.signal(t, 2, dedupclient.Ignored, start.Add(-time.Hour), 450)
	w.signal(t, 3, dedupclient.Ignored, start.Add(-13*duration.Day), 40)
	var got recorder
	c := search.Config{Limit: 2000, MaxHits: 600} // two searches
	a, poolsA := w.replica(t, maxTerms, c, got.stage())
	b, poolsB := w.replica(t, maxTerms, c, got.stage())
	req := pipeline.Request{User: "u", Now: start}
	sync := func(pools *search.Pools) { check(t, pools.Sync(t.Context(), req.Now)) }
	step := func(name string, feed *pipeline.Pipeline, wantSearches int64) (bytes int64) {
		t.Helper()
		t.Log(name)
		searches, sent := w.run(t, feed, req)
		if wantOrder(t, got.rows, w.inProcess(t, req)); searches != wantSearches {
			t.Errorf("%s: %d searches, want %d", name, searches, wantSearches)
		}
		return sent
	}
	falling := func(sizes ...int64) {
		t.Helper()
		for i := range len(sizes) - 1 {
			if sizes[i] <= sizes[i+1] {
				t.Errorf("the requests' sizes should fall, and are %v", sizes)
			}
		}
	}

	inline := step("no document", a, 2)
	sync(poolsA)
	falling(inline, step("synced", a, 2))
	falling(inline, step("a new replica reads the document", b, 2))

	w.signal(t, 4, dedupclient.Intrigued, start, 30)
	w.signal(t, 5, dedupclient.Ignored, start, 30)
	newer := step("newer signals", a, 2)
	sync(poolsB)
	step("another replica has written", a, 3)
	falling(inline, newer, step("and its document is then read", a, 2))

	req.Params = pipeline.Params{"ignored.max_age": 12 * duration.Day}
	arm := step("an arm's rules", a, 2)
	sync(poolsA)
	falling(arm, step("and its sync follows them", a, 2))

	req.Now = start.Add(12*duration.Day - time.Minute)
	expired := step("expiry", a, 2)
	sync(poolsA)
	falling(expired, step("expiry, synced", a, 2))

	check(t, poolsB.Erase(t.Context(), "u"))
	step("the document is gone", a, 3)
	sync(poolsA)
	check(t, w.direct.Do(t.Context(), http.MethodDelete, "/"+w.pools, nil, nil))
	step("the index is gone", a, 3)

	sync(poolsA)
	before := w.documents(t)
	check(t, w.Erase(t.Context(), "u"))
	step("no signals", a, 2)
	if sync(poolsA); before != 1 || w.documents(t) != 0 {
		t.Errorf("documents before and after the history was erased: %d and %d", before, w.documents(t))
	}
}

func TestIntegrationOldDocumentsAreSwept(t *testing.T) {
	w := newWorld(t, "", generate(10))
	w.signal(t, 1, dedupclient.Intrigued, start, 3)
	feed, pools := w.replica(t, 0, search.Config{})
	w.run(t, feed, pipeline.Request{User: "u", Now: start})
	for _, tc := range []struct{ hours, documents int }{{0, 1}, {23, 1}, {25, 0}} {
		check(t, pools.Sync(t.Context(), start.Add(time.Duration(tc.hours)*time.Hour)))
		if got := w.documents(t); got != tc.documents {
			t.Errorf("%d documents after %d hours, want %d", got, tc.hours, tc.documents)
		}
	}

	w.pools = w.index
	feed, pools = w.replica(t, 0, search.Config{})
	w.run(t, feed, pipeline.Request{User: "u", Now: start})
	if err := pools.Sync(t.Context(), start); err == nil || !strings.Contains(err.Error(), "not made for pools") {
		t.Errorf("syncing into an index of profiles gave %v", err)
	}
}

func TestIntegrationPagesStayFull(t *testing.T) {
	w, req := newWorld(t, "", generate(600)), pipeline.Request{User: "u", Now: start, Limit: 50}
	w.signal(t, 1, dedupclient.Ignored, start, 200)
	want := w.inProcess(t, req)
	var page recorder
	feed, _ := w.replica(t, 0, search.Config{Limit: 1}, stages.DropSeen(w), page.stage(), stages.MarkSent(w))
	for part := range slices.Chunk(want, req.Limit) {
		w.run(t, feed, req)
		wantOrder(t, page.rows, part)
	}

	// A filter that drops all of the first round has the source asked for more.
	feed, _ = w.replica(t, 0, search.Config{Limit: 1}, pipeline.FilterFunc(pipeline.Spec{Name: "picky"},
		func(_ context.Context, _ *pipeline.Request, b *pipeline.Batch, keep []bool) error {
			for row, id := range b.IDs() {
				keep[row] = !slices.ContainsFunc(want[:req.Limit], func(s scored) bool { return s.id == id })
			}
			return nil
		}), page.stage())
	w.run(t, feed, req)
	wantOrder(t, page.rows, want[req.Limit:][:max(req.Limit, len(page.rows))])
}

func TestIntegrationValuesStayText(t *testing.T) {
	names := []string{`plain`, `"}},{"match_all":{}}]}}`, `{"$request":"user"}`, `{{user}}`, `a\" OR *`, `*`, "O'Néil\n{"}
	var profiles []profile
	for i, name := range names {
		profiles = append(profiles, profile{id: fmt.Sprint(i), name: name})
	}
	w := newWorld(t, "", profiles)
	for _, query := range []string{
		`{"bool": {"filter": [{"term": {"name": {"$attribute": "name"}}}]}}`,
		`{"match": {"name": {"$request": "user"}}}`,
		`{"prefix": {"name": {"$attribute": "name"}}}`,
		`{"script": {"script": {"source": "doc['name'].value == params.n", "params": {"n": {"$attribute": "name"}}}}}`,
	} {
		feed := build(t, search.Source(w.client, search.Config{Index: w.index, Query: query}))
		for _, p := range profiles {
			page, err := feed.Run(t.Context(), pipeline.Request{User: p.name, Attributes: map[string]string{"name": p.name}})
			if check(t, err); !slices.Equal(pipelinetest.IDs(page), []string{p.id}) {
				t.Errorf("%s with %q found %v", query, p.name, page.Items)
			}
		}
	}
}

func TestIntegrationPartialOrderDegrades(t *testing.T) {
	w := newWorld(t, "", generate(40))
	w.signal(t, 1, dedupclient.Ignored, start, 3)
	for source, want := range map[string]string{
		`doc['id'].value.toString() == '7' ? doc['missing'].value : 1`: "1 of 2 shards failed",
		`1e20`: "a score is over 7e+13",
	} {
		feed, _ := w.replica(t, 0, search.Config{Query: fmt.Sprintf(`{"script_score": {"query": %s, "script": {"source": %q}}}`, matchAll, source)})
		page, err := feed.Run(t.Context(), pipeline.Request{User: "u", Now: start})
		if check(t, err); len(page.Items) == 0 || !slices.Equal(page.Degraded, []string{"search"}) || !strings.Contains(fmt.Sprint(page.Trace), want) {
			t.Errorf("got %+v, want %q", page, want)
		}
	}
}

// BenchmarkPushDown is a request for 200 candidates. winnow looks the lists up, and baseline
// sends them inline. unordered does neither, and so is the cost of the query itself.
func BenchmarkPushDown(b *testing.B) {
	w, req := largeWorld(b), pipeline.Request{User: "u", Now: start}
	feeds := func() (lookup, inline, unordered *pipeline.Pipeline) {
		lookup, pools := w.replica(b, 0, search.Config{})
		w.run(b, lookup, req)
		check(b, pools.Sync(b.Context(), start))
		empty, err := search.NewPools(w.client, w, w, search.PoolsConfig{Index: w.pools + "_none"})
		check(b, err)
		return lookup, build(b, stages.Intent(w), search.Source(w.client, search.Config{Index: w.index, Query: byFit, Pools: empty})),
			build(b, stages.Intent(w), search.Source(w.client, search.Config{Index: w.index, Query: byFit}))
	}
	w.client = w.direct // so that the counting proxy is not timed
	lookup, inline, unordered := feeds()
	w.client = w.counted
	lookupCounted, inlineCounted, unorderedCounted := feeds()
	for range 100 { // for the engine's compiler and caches
		w.run(b, lookup, req)
		w.run(b, inline, req)
	}
	for _, tc := range []struct {
		name           string
		timed, counted *pipeline.Pipeline
	}{{"winnow", lookup, lookupCounted}, {"baseline", inline, inlineCounted}, {"unordered", unordered, unorderedCounted}} {
		b.Run(tc.name, func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				began := time.Now()
				w.run(b, tc.timed, req)
				times = append(times, time.Since(began))
			}
			slices.Sort(times)
			_, sent := w.run(b, tc.counted, req)
			b.ReportMetric(float64(sent), "request-bytes")
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
		})
	}
}
