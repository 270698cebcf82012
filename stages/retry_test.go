package stages_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/store/embedded"
)

// listing returns a source of the given items, best first.
func listing(name string, ids ...string) pipeline.Source {
	return pipeline.SourceFunc(pipeline.Spec{Name: name}, func(_ context.Context, _ *pipeline.Request, out *pipeline.Candidates) error {
		for i, id := range ids {
			out.AddText(id, float64(-i))
		}
		return nil
	})
}

// A watchedStore counts the writes of history, and can fail the reads of served pages.
type watchedStore struct {
	dedupclient.Store
	writes      atomic.Int64
	pagesAreOut atomic.Bool
	duringWrite func()
}

func newWatchedStore(t *testing.T) *watchedStore {
	store := must(embedded.Open("", embedded.InMemory()))
	t.Cleanup(func() { check(store.Close()) })
	return &watchedStore{Store: store}
}

func (s *watchedStore) AppendHistory(ctx context.Context, rows []dedupclient.Row) error {
	if s.writes.Add(1); s.duringWrite != nil {
		s.duringWrite()
		ctx = context.WithoutCancel(ctx)
	}
	return s.Store.AppendHistory(ctx, rows)
}

func (s *watchedStore) ScanHistory(ctx context.Context, user string, kind dedupclient.Kind, since time.Time, limit int, yield func(dedupclient.Row) bool) error {
	if kind == dedupclient.Served && s.pagesAreOut.Load() {
		return pipeline.ErrUnavailable
	}
	return s.Store.ScanHistory(ctx, user, kind, since, limit, yield)
}

func markingFeed(name string, history dedupclient.History, later ...pipeline.Stage) *pipeline.Pipeline {
	list := []pipeline.Stage{listing("all", span(0, 500)...), stages.DropSeen(history), stages.MarkSent(history)}
	return must(pipeline.Config{Timeout: time.Minute}.New(name, append(list, later...)...))
}

func TestRetryIsOfOneUserFeedAndID(t *testing.T) {
	store, start := newWatchedStore(t), time.Now()
	ask := func(feed, user, id string, after time.Duration) *pipeline.Page {
		// Each request has a new client, as if it reached another replica.
		req := pipeline.Request{ID: id, User: user, Limit: 2, Now: start.Add(after)}
		return must(markingFeed(feed, dedupclient.New(store)).Run(t.Context(), req))
	}
	wantIDs(t, ask("home", "ann", "r1", 0), "0", "1")
	wantIDs(t, ask("home", "ann", "r2", 0), "2", "3")
	retry := ask("home", "ann", "r1", 10*time.Minute)
	wantIDs(t, retry, "0", "1")
	if !retry.Retried || store.writes.Load() != 2 {
		t.Errorf("Retried is %v after %d writes, want true after one write a page", retry.Retried, store.writes.Load())
	}
	wantIDs(t, ask("home", "bob", "r2", 0), "0", "1")
	wantIDs(t, ask("other", "ann", "r1", 0), "4", "5")
	wantIDs(t, ask("home", "ann", "", 0), "6", "7")
	wantIDs(t, ask("home", "ann", "r1", 12*time.Minute), "8", "9")

	check(dedupclient.New(store).Erase(t.Context(), "ann"))
	wantIDs(t, ask("home", "ann", "r2", 0), "0", "1")
}

func TestConcurrentAttemptsShareOnePage(t *testing.T) {
	feed := markingFeed("home", dedupclient.New(newWatchedStore(t)))
	const requests, attempts = 8, 6
	var (
		pages [requests][attempts]*pipeline.Page
		wg    sync.WaitGroup
	)
	for i := range requests * attempts {
		wg.Go(func() {
			req := pipeline.Request{ID: fmt.Sprint(i % requests), User: "ann", Limit: 5}
			pages[i%requests][i/requests] = must(feed.Run(t.Context(), req))
		})
	}
	wg.Wait()
	var made []string
	for _, same := range pages {
		for _, page := range same {
			wantIDs(t, page, pipelinetest.IDs(same[0])...)
			if !page.Retried {
				made = append(made, pipelinetest.IDs(page)...)
			}
		}
	}
	if want := slices.Sorted(slices.Values(span(0, requests*5))); !slices.Equal(slices.Sorted(slices.Values(made)), want) {
		t.Errorf("the pages that were made hold %q, want each of the best %d once", made, len(want))
	}
}

func TestRetryWaitsForTheWriteThatItsCallerGaveUpOn(t *testing.T) {
	store := newWatchedStore(t)
	feed, req := markingFeed("home", dedupclient.New(store)), pipeline.Request{ID: "r1", User: "ann", Limit: 2}
	first, giveUp := context.WithCancel(t.Context())
	finishWrite := make(chan struct{})
	store.duringWrite = func() { giveUp(); <-finishWrite }
	if _, err := feed.Run(first, req); !errors.Is(err, context.Canceled) {
		t.Fatalf("the first attempt returned %v", err)
	}
	impatient, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := feed.Run(impatient, req); err == nil || store.writes.Load() != 1 {
		t.Errorf("a retry during the write returned %v, after %d writes in all", err, store.writes.Load())
	}
	close(finishWrite)
	wantIDs(t, must(feed.Run(t.Context(), req)), "0", "1")
}

func TestMarkedPageOutlivesALaterEffect(t *testing.T) {
	failures := map[string]func(ctx context.Context, hangUp func()) error{
		"error":   func(context.Context, func()) error { return errors.New("no broker") },
		"panic":   func(context.Context, func()) error { panic("oops") },
		"hang-up": func(ctx context.Context, hangUp func()) error { hangUp(); return ctx.Err() },
	}
	for name, fail := range failures {
		t.Run(name, func(t *testing.T) {
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			effect := func(name string) pipeline.Stage {
				return pipeline.EffectFunc(pipeline.Spec{Name: name}, func(ctx context.Context, _ *pipeline.Request, _ *pipeline.Batch, _ []pipeline.Item) error {
					return fail(ctx, hangUp)
				})
			}
			feed := markingFeed("home", dedupclient.New(newWatchedStore(t)), effect("publish"), effect("bill"))
			req := pipeline.Request{ID: "r1", User: "ann", Limit: 2}
			page := must(feed.Run(ctx, req))
			wantIDs(t, page, "0", "1")
			if !slices.Equal(page.Degraded, []string{"publish", "bill"}) {
				t.Errorf("degraded is %q", page.Degraded)
			}
			wantIDs(t, must(feed.Run(t.Context(), req)), "0", "1")
		})
	}
}

func TestRetryWhenPagesCannotBeRead(t *testing.T) {
	store := newWatchedStore(t)
	history, req := dedupclient.New(store), pipeline.Request{ID: "r1", User: "ann", Limit: 1}
	unmarked := must(pipeline.Config{Pages: stages.ServedPages(history)}.New("rerank", stages.Given()))
	req.Candidates = []string{"a"}
	wantIDs(t, must(unmarked.Run(t.Context(), req)), "a")
	req.Candidates = []string{"b"}
	wantIDs(t, must(unmarked.Run(t.Context(), req)), "a")

	store.pagesAreOut.Store(true)
	if page := must(unmarked.Run(t.Context(), req)); !slices.Equal(page.Degraded, []string{pipeline.Retries}) {
		t.Errorf("a feed that needs no history is degraded by %q", page.Degraded)
	}
	if _, err := markingFeed("home", history).Run(t.Context(), req); !errors.Is(err, pipeline.ErrUnavailable) {
		t.Errorf("a feed that marks pages returned %v, and may have lost one", err)
	}
}
