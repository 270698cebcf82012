package dedupclient_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// panicsOnce is a store with no rows, whose first scan panics.
type panicsOnce struct {
	dedupclient.Store
	scanned bool
}

func (*panicsOnce) HistoryRetention(dedupclient.Kind) time.Duration { return 0 }

func (s *panicsOnce) ScanHistory(context.Context, string, dedupclient.Kind, time.Time, int, func(dedupclient.Row) bool) error {
	if !s.scanned {
		s.scanned = true
		panic("a fault in the store")
	}
	return nil
}

func TestAPanicDoesNotHoldUpTheRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := dedupclient.New(&panicsOnce{})
		attempt := func() (err error) {
			defer pipeline.Recover(&err)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			turn, err := client.Begin(ctx, dedupclient.Query{User: "u", Request: dedupclient.KeyOf("home", "r-1")})
			if err == nil {
				turn.End()
			}
			return err
		}
		if first, second := attempt(), attempt(); first == nil || second != nil {
			t.Errorf("the attempts gave %v and %v, want the panic and then a turn", first, second)
		}
	})
}
