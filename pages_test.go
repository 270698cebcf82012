package winnow_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

// narrowFeeds filter each kind of source down to the items in Tamil.
const narrowFeeds = `
timeout: 5m
features: {attributes: [{name: lang, type: label}]}
feeds:
  popular:
    params: {sent.max_items: 5000}
    pipeline: [popular, drop_seen, &fetch {stage: fetch, features: [lang]}, &tamil {stage: where, column: lang, in: [ta]}, top, mark_sent]
  newest: {pipeline: [newest, drop_seen, *fetch, *tamil, top, mark_sent]}
  both: {pipeline: [newest, popular, drop_seen, *fetch, *tamil, top, mark_sent]}
  endless:
    params: {seen.repeat_oldest: true}
    pipeline: [popular, drop_seen, *fetch, *tamil, top, mark_sent]
`

// stockLanguages adds n generated items, of which every hundredth is in Tamil, and returns those.
func stockLanguages(t *testing.T, svc *winnow.Service, n int) (tamil []string) {
	t.Helper()
	items := make([]ingest.Item, n)
	for i := range items {
		id, lang := strconv.Itoa(i+1), "hi"
		if i%100 == 99 {
			lang, tamil = "ta", append(tamil, id)
		}
		items[i] = ingest.Item{ID: id, Published: time.Unix(int64(1e9+i), 0), Attributes: map[string]string{"lang": lang}}
	}
	for batch := range slices.Chunk(items, 10_000) {
		noError(t, svc.Events().PutItems(t.Context(), batch))
	}
	return tamil
}

// readToTheEnd asks over JSON until a page is short, and returns the items with what that page said.
func readToTheEnd(t *testing.T, svc *winnow.Service, feed string, limit int) (ids []string, end string) {
	t.Helper()
	for len(ids) < 10_000 {
		status, reply, err := callHTTP("http://"+svc.HTTPAddr()+"/v1/feed", "", map[string]any{"feed": feed, "user": "reader of " + feed, "limit": limit})
		noError(t, err)
		var page struct {
			Items     []struct{ ID string }
			Exhausted bool
			Degraded  []string
		}
		noError(t, json.Unmarshal([]byte(reply), &page))
		for _, item := range page.Items {
			ids = append(ids, item.ID)
		}
		if status != 200 || len(page.Items) < limit || page.Exhausted {
			return ids, fmt.Sprintf("%d exhausted=%v degraded=%v", status, page.Exhausted, page.Degraded)
		}
	}
	return ids, "no end"
}

func wantAllThenExhausted(t *testing.T, svc *winnow.Service, feed string, limit int, want []string) {
	t.Helper()
	got, end := readToTheEnd(t, svc, feed, limit)
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) || end != "200 exhausted=true degraded=[]" {
		t.Errorf("%s gave %d items and then %s, want each of %d once and then exhausted", feed, len(got), end, len(want))
	}
}

func TestNarrowFeedsFillTheirPages(t *testing.T) {
	cfg, _ := configFile(t, narrowFeeds)
	svc := startService(t, cfg)
	tamil := stockLanguages(t, svc, 5000)
	wantAllThenExhausted(t, svc, "popular", 10, tamil)
	wantAllThenExhausted(t, svc, "both", 7, tamil)

	// The newest list has 2,048 items, so its end is not that of the catalogue.
	if got, end := readToTheEnd(t, svc, "newest", 10); len(got) != 21 || end != "200 exhausted=false degraded=[short_page]" {
		t.Errorf("newest gave %d items and then %s", len(got), end)
	}

	var pages []string
	for range 15 {
		page, err := svc.Feeds().Run(t.Context(), pipeline.Request{Feed: "endless", User: "ann", Limit: 10})
		noError(t, err)
		pages = append(pages, pipelinetest.IDs(page)...)
	}
	if want := slices.Repeat(tamil, 3); !slices.Equal(pages, want) {
		t.Errorf("a feed that repeats the oldest gave %q, want %q", pages, want)
	}
}
