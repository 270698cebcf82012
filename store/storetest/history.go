// Package storetest is the suite that every backend must pass, with an entry point
// for each interface. Each takes a function that returns an empty store and cleans
// it up when the test ends. Subtests run one at a time.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
)

// History tests a [dedupclient.Store], which must keep rows for at least an hour.
func History(t *testing.T, open func(*testing.T) dedupclient.Store) {
	// Backends expire rows by their own clocks, so the rows must be recent.
	h := history{base: time.Now().Add(-time.Minute).Truncate(time.Second)}
	for _, test := range []struct {
		name string
		run  func(*testing.T, dedupclient.Store)
	}{
		{"NewestFirstFromSince", h.order},
		{"KeyIsUserKindTimeAndTie", h.keys},
		{"StopsWhenToldAndNotAtTheLimit", h.stops},
		{"SentAndServedInOneCall", h.served},
		{"UsersAreApart", h.users},
		{"ConcurrentAppends", h.concurrent},
		{"Cancelled", h.cancelled},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, open(t)) })
	}
}

type history struct{ base time.Time }

func (h history) at(millis int) time.Time {
	return h.base.Add(time.Duration(millis) * time.Millisecond)
}

func (h history) row(user string, kind dedupclient.Kind, millis int, tie uint64, items string) dedupclient.Row {
	return dedupclient.Row{User: user, Kind: kind, Time: h.at(millis), Tie: tie, Items: []byte(items)}
}

func (h history) scan(t *testing.T, s dedupclient.Store, user string, kind dedupclient.Kind, since time.Time) (items []string) {
	t.Helper()
	check(t, s.ScanHistory(t.Context(), user, kind, since, 2, func(r dedupclient.Row) bool {
		items = append(items, string(r.Items))
		return true
	}))
	return items
}

func (h history) order(t *testing.T, s dedupclient.Store) {
	const sent = dedupclient.Sent
	check(t, s.AppendHistory(t.Context(), nil))
	check(t, s.AppendHistory(t.Context(), []dedupclient.Row{h.row("u", sent, 2, 0, "b"), h.row("u", sent, 300, 0, "c"), h.row("u", sent, 1, 9, "a")}))
	equal(t, "all rows", h.scan(t, s, "u", sent, time.Time{}), []string{"c", "b", "a"})
	equal(t, "since is inclusive", h.scan(t, s, "u", sent, h.at(2)), []string{"c", "b"})
	equal(t, "past the last row", h.scan(t, s, "u", sent, h.at(301)), nil)
	equal(t, "an unknown user", h.scan(t, s, "v", sent, time.Time{}), nil)
}

func (h history) keys(t *testing.T, s dedupclient.Store) {
	rows := []dedupclient.Row{
		h.row("u", dedupclient.Sent, 7, 1, "a"),
		h.row("u", dedupclient.Sent, 7, 1<<63+5, "b"),
		h.row("u", dedupclient.Viewed, 7, 1, "\x00\xff"),
	}
	check(t, s.AppendHistory(t.Context(), rows))
	check(t, s.AppendHistory(t.Context(), rows))
	equal(t, "viewed", h.scan(t, s, "u", dedupclient.Viewed, h.base), []string{"\x00\xff"})
	var got []string
	check(t, s.ScanHistory(t.Context(), "u", dedupclient.Sent, h.base, 10, func(r dedupclient.Row) bool {
		got = append(got, fmt.Sprintf("%s %s %s %d %s", r.User, r.Kind, r.Time.Sub(h.base), r.Tie, r.Items))
		return true
	}))
	slices.Sort(got)
	equal(t, "sent", got, []string{"u sent 7ms 1 a", "u sent 7ms 9223372036854775813 b"})
}

func (h history) served(t *testing.T, s dedupclient.Store) {
	rows := []dedupclient.Row{h.row("u", dedupclient.Served, 1, 7, "page"), h.row("u", dedupclient.Sent, 2, 0, "ids")}
	check(t, s.AppendHistory(t.Context(), rows))
	equal(t, "served", h.scan(t, s, "u", dedupclient.Served, h.base), []string{"page"})
	equal(t, "sent", h.scan(t, s, "u", dedupclient.Sent, h.base), []string{"ids"})

	large := strings.Repeat("page", 100_000)
	check(t, s.AppendHistory(t.Context(), []dedupclient.Row{h.row("v", dedupclient.Served, 1, 7, large), h.row("v", dedupclient.Sent, 2, 0, "ids")}))
	equal(t, "a large page is whole", slices.Equal(h.scan(t, s, "v", dedupclient.Served, h.base), []string{large}), true)
	equal(t, "its sent row", h.scan(t, s, "v", dedupclient.Sent, h.base), []string{"ids"})
}

func (h history) stops(t *testing.T, s dedupclient.Store) {
	rows := make([]dedupclient.Row, 300)
	for i := range rows {
		rows[i] = h.row("u", dedupclient.Viewed, i, 0, "x")
	}
	check(t, s.AppendHistory(t.Context(), rows))
	calls := 0
	check(t, s.ScanHistory(t.Context(), "u", dedupclient.Viewed, h.base, 5, func(dedupclient.Row) bool {
		calls++
		return calls < 250
	}))
	equal(t, "calls", calls, 250)
}

func (h history) users(t *testing.T, s dedupclient.Store) {
	users := []string{"u", "u1", "u\x00", "u/", "u:sent", "U", "ü", "{u}", "u*", "'; --"}
	kinds := dedupclient.StoredKinds()
	for _, user := range users {
		var rows []dedupclient.Row
		for _, kind := range kinds {
			rows = append(rows, h.row(user, kind, 1, 0, user+kind.String()))
		}
		check(t, s.AppendHistory(t.Context(), rows))
	}
	check(t, s.EraseHistory(t.Context(), "nobody"))
	for i, erased := range users {
		check(t, s.EraseHistory(t.Context(), erased))
		for _, kind := range kinds {
			equal(t, "erased "+erased, h.scan(t, s, erased, kind, h.base), nil)
			for _, user := range users[i+1:] {
				equal(t, "kept "+user, h.scan(t, s, user, kind, h.base), []string{user + kind.String()})
			}
		}
	}
	check(t, s.AppendHistory(t.Context(), []dedupclient.Row{h.row("u", kinds[0], 2, 0, "again")}))
	equal(t, "after erasure", h.scan(t, s, "u", kinds[0], h.base), []string{"again"})
}

func (h history) concurrent(t *testing.T, s dedupclient.Store) {
	var wg sync.WaitGroup
	for i := range uint64(32) {
		wg.Go(func() {
			if err := s.AppendHistory(t.Context(), []dedupclient.Row{h.row("u", dedupclient.Sent, 1, i, "x")}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	equal(t, "rows", len(h.scan(t, s, "u", dedupclient.Sent, h.base)), 32)
}

func (h history) cancelled(t *testing.T, s dedupclient.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, s.AppendHistory(ctx, []dedupclient.Row{h.row("u", dedupclient.Sent, 1, 0, "x")}), context.Canceled)
	wantError(t, s.ScanHistory(ctx, "u", dedupclient.Sent, h.base, 1, func(dedupclient.Row) bool { return true }), context.Canceled)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got error %v, want %v", got, want)
	}
}
