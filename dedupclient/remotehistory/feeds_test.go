package remotehistory_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/store/embedded"
)

// eachHistory runs test on one client, and then on two clients of the service.
func eachHistory(t *testing.T, test func(t *testing.T, first, second dedupclient.History)) {
	t.Run("local", func(t *testing.T) {
		store := must(embedded.Open("", embedded.InMemory()))
		t.Cleanup(func() { check(store.Close()) })
		client := dedupclient.New(store)
		test(t, client, client)
	})
	t.Run("service", func(t *testing.T) {
		f := newFleet(t)
		test(t, f.dial(), f.dial())
	})
}

// limitedFeed offers the first 100 items that the user may see, and then calls wait.
func limitedFeed(history dedupclient.History, wait func()) *pipeline.Pipeline {
	source := pipeline.SourceFunc(pipeline.Spec{Name: "first"}, func(_ context.Context, _ *pipeline.Request, out *pipeline.Candidates) error {
		for i := 0; out.Len() < 100; i++ {
			out.AddText(fmt.Sprint("item-", i), 0)
		}
		wait()
		return nil
	})
	return must(pipeline.Config{Timeout: time.Minute}.New("feed", source, stages.DropSeen(history), stages.MarkSent(history)))
}

// The slow feed's source is stuck until every request to the fast feed has been answered.
// By then all of its candidates have been sent, so it must be asked again.
func TestStuckSourceHoldsUpNoOtherFeed(t *testing.T) {
	eachHistory(t, func(t *testing.T, first, second dedupclient.History) {
		entered, release := make(chan struct{}, 1000), make(chan struct{})
		slow := limitedFeed(first, func() { entered <- struct{}{}; <-release })
		fast := limitedFeed(second, func() {})
		pages := make([][]string, 48)
		start := func(feed *pipeline.Pipeline, into [][]string) *sync.WaitGroup {
			var wg sync.WaitGroup
			for i := range into {
				wg.Go(func() {
					page, err := feed.Run(t.Context(), pipeline.Request{User: "u"})
					if err != nil {
						t.Error(err)
						return
					}
					into[i] = pipelinetest.IDs(page)
				})
			}
			return &wg
		}
		stuck := start(slow, pages[:24])
		for range 24 {
			<-entered
		}
		start(fast, pages[24:]).Wait()
		close(release)
		stuck.Wait()
		if all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(pages...)))); len(all) != 48*20 {
			t.Errorf("48 pages of 20 held %d different items", len(all))
		}
	})
}

func TestLockLater(t *testing.T) {
	eachHistory(t, func(t *testing.T, first, second dedupclient.History) {
		ctx, q := t.Context(), query("u")
		send := func(id pipeline.ID) { check(must(second.Begin(ctx, query("u"))).MarkSent(ctx, []pipeline.ID{id})) }
		q.LockLater = true
		turn := must(first.Begin(ctx, q))
		defer turn.End()
		if err := turn.MarkSent(ctx, []pipeline.ID{9}); !errors.Is(err, dedupclient.ErrNotLocked) {
			t.Errorf("without the lock, got %v", err)
		}
		for id := range pipeline.ID(2) {
			send(id)
			if got := must(turn.Lock(ctx)); !slices.Equal(got, []pipeline.ID{id}) {
				t.Errorf("Lock returned %v, want only %d", got, id)
			}
			turn.Unlock()
		}
		turn.End()
		if _, err := turn.Lock(ctx); err == nil {
			t.Error("a turn that had ended took the lock")
		}
		send(3)
	})
}
