package breaker_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/breaker"
)

var errRefused = errors.New("connection refused")

func answer(err error) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(60 * time.Millisecond):
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestWhatOpensIt(t *testing.T) {
	for name, test := range map[string]struct {
		err              error
		deadline, cancel time.Duration
		want             breaker.State
	}{
		"failures":             {errRefused, time.Hour, time.Hour, breaker.Open},
		"a hung backend":       {nil, 20 * time.Millisecond, time.Hour, breaker.Open},
		"successes":            {nil, time.Hour, time.Hour, breaker.Closed},
		"cancellations":        {nil, time.Hour, 20 * time.Millisecond, breaker.Closed},
		"impossible deadlines": {nil, time.Millisecond, time.Hour, breaker.Closed},
		"rate limits":          {pipeline.ErrOverloaded, time.Hour, time.Hour, breaker.Closed},
		"bad input":            {pipeline.ErrInvalid, time.Hour, time.Hour, breaker.Closed},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := breaker.New("db")
			for range 500 {
				ctx, cancel := context.WithTimeout(t.Context(), test.deadline)
				timer := time.AfterFunc(test.cancel, cancel)
				_ = b.Do(ctx, answer(test.err))
				timer.Stop()
				cancel()
			}
			if got := b.State(); got != test.want {
				t.Errorf("after %s it is %v, want %v", name, got, test.want)
			}
		})
	}
}

func TestOneHiccupLeavesItClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := breaker.New("db")
		var g errgroup.Group
		for range 100 {
			g.Go(func() error { return b.Do(t.Context(), answer(errRefused)) })
		}
		if err := g.Wait(); !errors.Is(err, errRefused) || b.State() != breaker.Closed {
			t.Errorf("got %v, %v", err, b.State())
		}
	})
}

func TestFailsFastThenRecoversUnderParallelCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := breaker.New("db")
		for b.State() == breaker.Closed {
			_ = b.Do(t.Context(), answer(errRefused))
		}
		start := time.Now()
		err := b.Do(t.Context(), answer(nil))
		if !errors.Is(err, pipeline.ErrUnavailable) || time.Since(start) > 0 ||
			!strings.Contains(err.Error(), "of db is open (last failure: connection refused)") {
			t.Fatalf("got %v after %v", err, time.Since(start))
		}
		time.Sleep(1001 * time.Millisecond)
		g, ctx := errgroup.WithContext(t.Context())
		for range 2 {
			g.Go(func() error { return b.Do(ctx, answer(nil)) })
		}
		if err := g.Wait(); err != nil || b.State() != breaker.Closed {
			t.Errorf("got %v, %v", err, b.State())
		}
	})
}
