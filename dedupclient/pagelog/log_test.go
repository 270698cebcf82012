package pagelog_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/dedupclient/pagelog"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/store/embedded"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newStore(t *testing.T) *embedded.Store {
	store := must(embedded.Open("", embedded.InMemory()))
	t.Cleanup(func() { check(store.Close()) })
	return store
}

// A replica is a log of its own on a store that others may share.
type replica struct {
	*pagelog.Log
	t   *testing.T
	now time.Time
}

func newReplica(t *testing.T, store dedupclient.Store, bytesPerHour int64) *replica {
	log := pagelog.New(dedupclient.New(store), pagelog.Config{BytesPerHour: bytesPerHour, Logger: slog.New(slog.DiscardHandler)})
	t.Cleanup(func() { check(log.Close(context.WithoutCancel(t.Context()))) })
	return &replica{log, t, time.Now().Add(-time.Minute)}
}

// serve answers a request at the replica's time.
func (r *replica) serve(feed string, req pipeline.Request) *pipeline.Page {
	settings := pipeline.Config{Clock: func() time.Time { return r.now }}
	return must(r.Wrap(must(settings.New(feed, pipelinetest.Items("1", "two")))).Run(r.t.Context(), req))
}

// want checks the pages that a query finds, each as user/feed/request.
func (r *replica) want(q pagelog.Query, want ...string) {
	r.t.Helper()
	if q.Limit == 0 {
		q.Limit = 10
	}
	var got []string
	for _, e := range must(r.Find(r.t.Context(), q)) {
		got = append(got, e.User+"/"+e.Page.Feed+"/"+e.Page.RequestID)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("%+v finds %q, want %q", q, got, want)
	}
}

func TestAPageIsFoundAsItWasServed(t *testing.T) {
	r := newReplica(t, newStore(t), 0)
	served := r.serve("home", pipeline.Request{User: "ann", Arms: []pipeline.Arm{{Experiment: "look", Name: "b", Forced: true}}})
	r.serve("home", pipeline.Request{User: "ann", DryRun: true})
	describe := func(p *pipeline.Page) string {
		facts := []any{p.RequestID, p.Feed, p.Arms, p.Exhausted, p.Degraded}
		for _, it := range p.Items {
			facts = append(facts, it.ID, it.Score, it.Sources)
		}
		return fmt.Sprint(facts)
	}
	want := describe(served)
	served.Items[0].ID = "changed by the caller"
	for _, q := range []pagelog.Query{{User: "ann", Limit: 5}, {RequestID: served.RequestID, Limit: 5}} {
		found := must(r.Find(t.Context(), q))
		if len(found) != 1 || describe(found[0].Page) != want || found[0].Time.UnixMilli() != r.now.UnixMilli() {
			t.Errorf("%+v finds %+v, want only %s", q, found, want)
		}
	}
}

func TestPagesOfOneMillisecondKeepTheirOrder(t *testing.T) {
	r := newReplica(t, newStore(t), 0)
	r.now = r.now.Truncate(time.Millisecond)
	for id := range strings.FieldsSeq("a b c d e f") {
		r.serve("home", pipeline.Request{User: "ann", ID: id})
		r.now = r.now.Add(199 * time.Microsecond)
	}
	r.want(pagelog.Query{User: "ann"}, "ann/home/f", "ann/home/e", "ann/home/d", "ann/home/c", "ann/home/b", "ann/home/a")
	r.want(pagelog.Query{User: "ann", Limit: 2}, "ann/home/f", "ann/home/e")
}

func TestFindByUserOrRequest(t *testing.T) {
	store := newStore(t)
	r, other := newReplica(t, store, 0), newReplica(t, store, 0)
	for _, request := range [][2]string{{"ann", "a"}, {"bob", "a"}, {"ann", "b"}} {
		r.now = r.now.Add(time.Second)
		r.serve("home", pipeline.Request{User: request[0], ID: request[1]})
	}
	r.want(pagelog.Query{User: "ann"}, "ann/home/b", "ann/home/a")
	r.want(pagelog.Query{User: "ann", Limit: 1}, "ann/home/b")
	r.want(pagelog.Query{RequestID: "a"}, "bob/home/a", "ann/home/a")
	r.want(pagelog.Query{User: "ann", Now: r.now.Add(time.Hour - time.Second)}, "ann/home/b")
	other.want(pagelog.Query{RequestID: "a"})
	other.want(pagelog.Query{RequestID: "a", User: "ann", Limit: 1}, "ann/home/a")

	r.serve("related", pipeline.Request{User: "ann", ID: "b"})
	if found := must(r.Find(t.Context(), pagelog.Query{RequestID: "b", Limit: 5})); len(found) != 2 {
		t.Errorf("two feeds answered one id in one millisecond, and %d pages were kept", len(found))
	}
}

// A watchedStore lets a test act on each write, and counts the rows that reads pass on.
type watchedStore struct {
	dedupclient.Store
	beforeWrite func() error
	rowsRead    int
}

func (s *watchedStore) AppendHistory(ctx context.Context, rows []dedupclient.Row) error {
	if err := s.beforeWrite(); err != nil {
		return err
	}
	return s.Store.AppendHistory(ctx, rows)
}

func (s *watchedStore) ScanHistory(ctx context.Context, user string, kind dedupclient.Kind, since time.Time, limit int, yield func(dedupclient.Row) bool) error {
	return s.Store.ScanHistory(ctx, user, kind, since, limit, func(row dedupclient.Row) bool {
		s.rowsRead++
		return yield(row)
	})
}

func TestARemovalCoversPagesThatAreWrittenAfterIt(t *testing.T) {
	for _, removal := range []ingest.Removal{{Users: []string{"ann"}}, {Users: []string{"ann"}, Into: "heir"}} {
		store := newStore(t)
		watched := &watchedStore{Store: store, beforeWrite: func() error { return nil }}
		r := newReplica(t, watched, 0)
		r.serve("home", pipeline.Request{User: "ann", ID: "stored"})
		check(r.Flush(t.Context()))

		watched.beforeWrite = sync.OnceValue(func() error { return store.RemoveUsers(t.Context(), removal) })
		r.serve("home", pipeline.Request{User: "ann", ID: "waiting"})
		r.serve("home", pipeline.Request{User: "bob", ID: "waiting"})
		r.want(pagelog.Query{User: "ann"})
		r.want(pagelog.Query{User: "heir"})
		r.want(pagelog.Query{RequestID: "waiting"}, "bob/home/waiting")

		r.now = time.Now().Add(time.Second)
		r.serve("home", pipeline.Request{User: "ann", ID: "later"})
		r.want(pagelog.Query{User: "ann"}, "ann/home/later")
	}
}

func TestPagesAreWrittenUnaskedAndRetriesDoNotReadThem(t *testing.T) {
	written := make(chan struct{})
	store := &watchedStore{Store: newStore(t), beforeWrite: sync.OnceValue(func() error {
		close(written)
		return nil
	})}
	r := newReplica(t, store, 0)
	r.serve("home", pipeline.Request{User: "ann"})
	<-written
	check(r.Flush(t.Context()))
	must(dedupclient.New(store).Begin(t.Context(), dedupclient.Query{User: "ann", Request: dedupclient.KeyOf("home", "r")})).End()
	if store.rowsRead != 0 {
		t.Errorf("looking for a retry's page read %d logged rows", store.rowsRead)
	}
}

func TestPagesAreDroppedWithoutFailingRequests(t *testing.T) {
	for name, write := range map[string]func() error{
		"fails":  func() error { return errors.New("the disk is full") },
		"panics": func() error { panic("a bug") },
	} {
		r := newReplica(t, &watchedStore{Store: newStore(t), beforeWrite: write}, 0)
		r.serve("home", pipeline.Request{User: "ann"})
		if r.want(pagelog.Query{User: "ann"}); r.Dropped() != 1 {
			t.Errorf("with a store that %s, %d pages were dropped", name, r.Dropped())
		}
	}

	// A quarter of the budget is there at once, and has room for two of these pages.
	r := newReplica(t, newStore(t), 4*2500)
	for i := range 10 {
		r.serve("home", pipeline.Request{User: strings.Repeat("u", 1000), ID: fmt.Sprint(i)})
	}
	if r.Dropped() != 8 {
		t.Errorf("%d of 10 pages were over the budget, want 8", r.Dropped())
	}
}

func TestOldPagesAreSwept(t *testing.T) {
	store := newStore(t)
	r := newReplica(t, store, 0)
	r.serve("home", pipeline.Request{User: "ann", ID: "a"})
	r.want(pagelog.Query{User: "ann"}, "ann/home/a")
	check(store.SweepHistory(t.Context(), r.now.Add(time.Hour+time.Second)))
	r.want(pagelog.Query{User: "ann"})
}
