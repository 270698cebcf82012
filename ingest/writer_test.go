package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

func (r *rig) invalid(err error, want string) {
	r.Helper()
	if !errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(err.Error(), want) {
		r.Errorf("got %v, want invalid: %s", err, want)
	}
}

func TestBadInputIsNamedAndStoresNothing(t *testing.T) {
	schema := featureclient.DefaultSchema()
	schema.Attributes = []featureclient.Attribute{{Name: "year", Type: pipeline.TypeInt}}
	r := newRig(t, schema)
	for want, bad := range map[string]ingest.Event{
		"events[1]: user is missing":         {Item: "a", Action: "view"},
		"events[1]: item is not valid UTF-8": {User: "u", Item: "\xff", Action: "view"},
		"events[1]: action is missing":       {User: "u", Item: "a"},
		"events[1]: id is 1025 bytes long":   {ID: strings.Repeat("x", 1025), User: "u", Item: "a", Action: "view"},
		"events[1]: value NaN":               {User: "u", Item: "a", Action: "view", Value: math.NaN(), HasValue: true},
	} {
		_, err := r.writer.Write(t.Context(), []ingest.Event{view("u", "a", start), bad})
		r.invalid(err, want)
	}
	_, err := r.writer.Write(t.Context(), make([]ingest.Event, ingest.MaxBatch+1))
	r.invalid(err, "over the limit of 100000")
	r.invalid(r.writer.PutItems(t.Context(), []ingest.Item{{ID: "a"}, {ID: "b", Attributes: map[string]string{"year": "soon"}}}),
		`items[1]: attribute "year": "soon" is not of type int`)
	r.invalid(r.writer.PutUsers(t.Context(), []ingest.User{{}}), "users[0]: id is missing")
	wide := map[string]string{}
	for i := range ingest.MaxAttributes + 1 {
		wide[fmt.Sprint(i)] = "x"
	}
	r.invalid(r.writer.PutItems(t.Context(), []ingest.Item{{ID: "a", Attributes: wide}}), "4097 attribute names")
	r.equal("catalogue", len(r.top("events_all")), 0)

	long := func(name int) error {
		return r.writer.PutUsers(t.Context(), []ingest.User{{ID: "7", Attributes: map[string]string{fmt.Sprint(name): strings.Repeat("x", ingest.MaxAttributeLength)}}})
	}
	for name := range 7 {
		r.check(long(name))
	}
	r.invalid(long(7), "the attributes of user 7 would take")
}

func TestIdentity(t *testing.T) {
	r := newRig(t, featureclient.DefaultSchema())
	future, timeless := view("u", "a", start.Add(day)), view("u", "a", time.Time{})
	r.equal("first", r.write(future, timeless, timeless), ingest.Result{Accepted: 3})
	r.now = r.now.Add(2 * time.Hour)
	r.equal("the future event counted on arrival", r.count("events_1h", "a"), 0)
	shifted, zoned := future, future
	shifted.ID, shifted.Time = future.Key(), start
	zoned.Time = future.Time.In(time.FixedZone("", 3600))
	r.equal("again", r.write(future, shifted, zoned), ingest.Result{Duplicates: 3})
	valued := future
	valued.HasValue = true
	r.equal("others", r.write(valued, view("ua", "b", start), view("u", "ab", start)), ingest.Result{Accepted: 3})
}

func TestViewedRowForEachUserAndMinute(t *testing.T) {
	r := newRig(t, featureclient.Schema{}, ingest.WithViewActions("view"))
	r.write(view("u", "2", start), view("u", "1", start.Add(-time.Second)), view("u", "3", start.Add(-time.Minute)),
		view("v", "4", start), ingest.Event{User: "u", Item: "5", Action: "like"})
	var got []string
	seen := must(dedupclient.New(r.store).Read(t.Context(), dedupclient.Query{User: "u", Now: start, Viewed: dedupclient.Window{MaxItems: 9, MaxAge: day}}))
	for _, row := range seen.Rows(dedupclient.Viewed) {
		got = append(got, fmt.Sprint(start.Sub(row.Time), must(dedupclient.Decode(nil, row.Items))))
	}
	r.equal("rows", got, []string{"0s [1 2]", "1m0s [3]"})
}

func TestEarlierWriterIsRefused(t *testing.T) {
	r := newRig(t, featureclient.DefaultSchema())
	earlier := r.writer
	r.check(r.restart(r.store, featureclient.Schema{}))
	if _, err := earlier.Write(t.Context(), []ingest.Event{view("u", "a", start)}); err == nil || !strings.Contains(err.Error(), "newer ingest.Writer") {
		t.Error(err)
	}
	r.equal("the event is still new", r.write(view("u", "a", start)).Accepted, 1)
}

// A gatedStore holds each write of events until it is let through.
type gatedStore struct {
	ingest.Store
	ingest.Ledger
	gate    chan struct{}
	commits []int
}

func (s *gatedStore) Claim(ctx context.Context, rules ingest.Rules) (_ ingest.Ledger, err error) {
	s.Ledger, err = s.Store.Claim(ctx, rules)
	return s, err
}

func (s *gatedStore) Append(ctx context.Context, batches []*ingest.Batch) error {
	<-s.gate
	s.commits = append(s.commits, len(batches))
	return s.Ledger.Append(ctx, batches)
}

func TestWaitingCallsShareACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, featureclient.DefaultSchema())
		store := &gatedStore{Store: r.store, gate: make(chan struct{})}
		r.check(r.restart(store, featureclient.DefaultSchema()))
		doomed, cancel := context.WithCancel(t.Context())
		errs := make([]error, 12)
		for i := range errs {
			ctx := t.Context()
			if i < 2 { // the call that is committing, and one that waits
				ctx = doomed
			}
			go func() { _, errs[i] = r.writer.Write(ctx, []ingest.Event{view(fmt.Sprint(i), "a", start)}) }()
			synctest.Wait()
		}
		cancel()
		synctest.Wait()
		close(store.gate)
		synctest.Wait()
		r.equal("commits", store.commits, []int{1, 10})
		r.equal("errors", errs, append([]error{nil, context.Canceled}, make([]error, 10)...))
		r.equal("count", r.count("events_1h", "a"), 11)
	})
}

func TestConcurrentWritesShowAtOnce(t *testing.T) {
	r := newRig(t, featureclient.DefaultSchema())
	var wg sync.WaitGroup
	for id := range pipeline.ID(8) {
		wg.Go(func() {
			for n := 1; n <= 25; n++ {
				r.write(view(fmt.Sprint(n), fmt.Sprint(id), start), view(fmt.Sprint(n), "shared", start))
				score := 0.0
				for _, e := range r.top("events_1d") {
					if e.ID == id {
						score = e.Score
					}
				}
				if score != float64(n) {
					t.Errorf("item %d is ranked at %v after %d events", id, score, n)
				}
			}
		})
	}
	wg.Wait()
	r.equal("an event that all sent", r.count("events_1h", "shared"), 25)
}
