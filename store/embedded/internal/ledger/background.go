package ledger

import (
	"context"
	"time"
)

const (
	// retryPause is the wait after a step of a build has failed.
	retryPause = time.Second
	// firstSweep is how soon after opening the ledger sweeps, at the latest. It is soon enough
	// for a process that never lives an hour, and spares one that only runs a command.
	firstSweep = time.Minute
)

// wakeUp has the background goroutine look for something to build.
func (l *Ledger) wakeUp() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// work is the ledger's one goroutine. It builds what the plan lacks, sweeps, and sends a
// shared store the top lists as they change with time. Without a writer it only sweeps pages.
func (l *Ledger) work(ctx context.Context) {
	sweep := time.NewTimer(min(firstSweep, l.SweepEvery))
	defer sweep.Stop()
	minute := time.NewTimer(untilNextMinute())
	defer minute.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
			l.runJob(ctx, "build counters or lists", (*claim).buildAll)
		case <-sweep.C:
			l.runJob(ctx, "delete expired data", (*claim).Sweep)
			l.sweepPagesWithoutWriter(ctx)
			sweep.Reset(l.SweepEvery)
		case <-minute.C:
			minute.Reset(untilNextMinute())
			l.runJob(ctx, "send the top lists to the shared store", func(c *claim, ctx context.Context) error {
				return c.change(ctx, func(ctx context.Context, s *state) error { return s.publishIfDue(ctx) })
			})
		}
	}
}

// untilNextMinute is the time until events next leave their windows.
func untilNextMinute() time.Duration {
	return time.Until(time.Now().Truncate(time.Minute).Add(time.Minute))
}

func (l *Ledger) runJob(ctx context.Context, what string, job func(*claim, context.Context) error) {
	if c := l.writer.Load(); c != nil {
		if err := job(c, ctx); err != nil && ctx.Err() == nil && l.writer.Load() == c {
			l.Logger.Error("the store could not "+what, "error", err)
		}
	}
}

// buildAll takes steps until the plan is whole. After a failure it has itself called again.
func (c *claim) buildAll(ctx context.Context) (err error) {
	for more := c.Building(); more && err == nil; {
		err = c.change(ctx, func(ctx context.Context, s *state) (err error) {
			more, err = s.build(ctx, c)
			return err
		})
	}
	if err != nil {
		time.AfterFunc(retryPause, c.ledger.wakeUp)
	}
	return err
}
