package dedupclient_test

import (
	"errors"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
)

func TestATimeLeftOutIsThePresent(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, c := t.Context(), dedupclient.New(newSlowStore(0))
	q := dedupclient.Query{User: "u", Sent: dedupclient.Window{MaxItems: 100, MaxAge: time.Hour}}
	turn, err := c.Begin(ctx, q)
	check(err)
	check(turn.MarkSent(ctx, []pipeline.ID{1}))
	check(c.MarkSent(ctx, "u", time.Time{}, []pipeline.ID{2}))
	check(c.MarkSent(ctx, "u", time.Now().Add(-2*time.Hour), []pipeline.ID{3}))
	for _, q.Now = range []time.Time{{}, time.Now()} {
		seen, err := c.Read(ctx, q)
		check(err)
		if !seen.Contains(1) || !seen.Contains(2) || seen.Contains(3) {
			t.Errorf("at %v, the three pages are seen: %t, %t, %t", q.Now, seen.Contains(1), seen.Contains(2), seen.Contains(3))
		}
	}
	undated := dedupclient.NewRow("u", dedupclient.Viewed, time.Time{}, []pipeline.ID{4})
	if err := c.Append(ctx, []dedupclient.Row{undated}); !errors.Is(err, pipeline.ErrInvalid) {
		t.Errorf("a row with no time gave %v", err)
	}
}
