package remotehistory_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
)

func TestAttemptsInTwoProcessesGetOnePage(t *testing.T) {
	eachHistory(t, func(t *testing.T, first, second dedupclient.History) {
		feeds := []*pipeline.Pipeline{limitedFeed(first, func() {}), limitedFeed(second, func() {})}
		pages := make([]*pipeline.Page, 10)
		var wg sync.WaitGroup
		for i := range pages {
			wg.Go(func() { pages[i] = must(feeds[i%2].Run(t.Context(), pipeline.Request{ID: "r1", User: "u", Limit: 2})) })
		}
		wg.Wait()
		made := 0
		for _, page := range pages {
			if got := pipelinetest.IDs(page); !slices.Equal(got, []string{"item-0", "item-1"}) {
				t.Errorf("an attempt got %q", got)
			}
			if !page.Retried {
				made++
			}
		}
		if made != 1 {
			t.Errorf("%d pages were made", made)
		}
	})
}

// A page that is sent while another request runs must count toward its cap once, not twice or never.
func TestCapCountsAPageThatWasSentMeanwhile(t *testing.T) {
	eachHistory(t, func(t *testing.T, first, second dedupclient.History) {
		now := time.Now()
		feed := func(history dedupclient.History, meanwhile func()) []string {
			ads := pipeline.SourceFunc(pipeline.Spec{Name: "ads"}, func(_ context.Context, _ *pipeline.Request, out *pipeline.Candidates) error {
				out.AddText("ad", 2)
				out.AddText("other", 1)
				meanwhile()
				return nil
			})
			twice := stages.Cap(history, nil, stages.CapConfig{Source: "ads", Max: 2, Within: time.Hour, Repeat: true})
			p := must(pipeline.New("feed", ads, stages.DropSeen(history), twice, stages.MarkSent(history)))
			return pipelinetest.IDs(must(p.Run(t.Context(), pipeline.Request{User: "u", Limit: 1, Now: now})))
		}
		var inner []string
		outer := feed(first, sync.OnceFunc(func() { inner = feed(second, func() {}) }))
		pages := fmt.Sprint(inner, outer, feed(first, func() {}), feed(second, func() {}), feed(first, func() {}))
		if want := "[ad] [other] [ad] [other] []"; pages != want {
			t.Errorf("the pages are %s, want %s", pages, want)
		}
	})
}

func TestLoggedPagesAreReadInAnotherProcess(t *testing.T) {
	eachHistory(t, func(t *testing.T, first, second dedupclient.History) {
		now := time.Now()
		check(first.Append(t.Context(), []dedupclient.Row{
			dedupclient.NewLoggedRow("u", "r1", now.Add(-time.Second), []byte("earlier")),
			dedupclient.NewLoggedRow("u", "r2", now, []byte("later")),
		}))
		for q, want := range map[dedupclient.LogQuery]string{{Latest: 1}: "later", {Latest: 5, RequestID: "r1"}: "earlier"} {
			rows := must(second.Read(t.Context(), dedupclient.Query{User: "u", Now: now, Logged: q})).Rows(dedupclient.Logged)
			if len(rows) != 1 || string(rows[0].Items) != want {
				t.Errorf("%+v gives %v, want the page %q", q, rows, want)
			}
		}
	})
}
