package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

// trialPingTimeout leaves most of a probe's time for the dry run that follows a failed ping.
const trialPingTimeout = 500 * time.Millisecond

// A storePing asks whether a store answers.
type storePing struct {
	ping         func(context.Context) error
	keepsHistory bool
}

// ready reports whether the stores that a page needs answer.
//
// Only a stage knows which stores it reads. So when one is down, a dry run shows whether
// pages can do without it, as they can if only optional stages use it. A dry run skips
// the effects, so the store of the history must answer whenever an effect is required.
func (b *backend) ready(ctx context.Context) error {
	var down error
	for _, store := range b.pings {
		if b.feed == nil || store.keepsHistory && hasRequiredEffect(b.feed) {
			if err := store.ping(ctx); err != nil {
				return err
			}
			continue
		}
		brief, cancel := context.WithTimeout(ctx, trialPingTimeout)
		down = errors.Join(down, store.ping(brief))
		cancel()
	}
	if down == nil {
		return nil
	}
	// A stage may refuse the made-up request, which says nothing about the stores.
	if _, err := b.feed.Run(ctx, trialRequest()); err != nil && !errors.Is(err, pipeline.ErrInvalid) {
		return errors.Join(down, err)
	}
	return nil
}

func hasRequiredEffect(feed *pipeline.Pipeline) bool {
	return slices.ContainsFunc(feed.Stages(), func(s pipeline.StageInfo) bool {
		return s.Kind == pipeline.KindEffect && !s.Optional && feed.Setting(s.Name+".enabled") == true
	})
}

func trialRequest() pipeline.Request { return pipeline.Request{User: "winnow-warm-up", DryRun: true} }

// warmUp returns a check that passes once a dry run has filled the caches with what
// every request reads. Only a backend that is down or slow holds it up: any other
// failure may be down to the user being made up.
func warmUp(feed pipeline.Runner) func(context.Context) error {
	var warm atomic.Bool
	return func(ctx context.Context) error {
		if warm.Load() {
			return nil
		}
		_, err := feed.Run(ctx, trialRequest())
		if errors.Is(err, pipeline.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return fmt.Errorf("warming up: %w", errors.Join(err, ctx.Err()))
		}
		warm.Store(true)
		return nil
	}
}
