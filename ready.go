package winnow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/pipeline"
)

// shortPingTimeout leaves most of a probe's time for the dry run that follows a failed ping.
const shortPingTimeout = 500 * time.Millisecond

// A storePing asks whether a store answers.
type storePing struct {
	ping         func(context.Context) error
	keepsHistory bool
}

// pipelines returns the feeds that now serve. An ingester has none.
func (s *Service) pipelines() []*pipeline.Pipeline {
	if set := s.current.Load(); set != nil {
		return set.pipelines
	}
	return nil
}

func (s *Service) storesReady(ctx context.Context) error {
	return checkStores(ctx, s.stores.pings, s.pipelines())
}

// checkStores reports whether the stores that the feeds need answer.
//
// Only a stage knows which stores it reads. So when one is down, a dry run shows whether
// pages can do without it, as they can if only optional stages use it. A dry run skips
// the effects, so the store of the history must answer whenever an effect is required.
func checkStores(ctx context.Context, stores []storePing, feeds []*pipeline.Pipeline) error {
	var down error
	for _, store := range stores {
		if len(feeds) == 0 || store.keepsHistory && slices.ContainsFunc(feeds, hasRequiredEffect) {
			if err := store.ping(ctx); err != nil {
				return err
			}
			continue
		}
		short, cancel := context.WithTimeout(ctx, shortPingTimeout)
		down = errors.Join(down, store.ping(short))
		cancel()
	}
	if down == nil {
		return nil
	}
	// A stage may refuse the made-up request, which says nothing about the stores.
	if err := dryRun(ctx, feeds, func(err error) bool { return !errors.Is(err, pipeline.ErrInvalid) }); err != nil {
		return errors.Join(down, err)
	}
	return nil
}

func hasRequiredEffect(feed *pipeline.Pipeline) bool {
	return slices.ContainsFunc(feed.Stages(), func(s pipeline.StageInfo) bool {
		return s.Kind == pipeline.KindEffect && !s.Optional && feed.Setting(s.Name+".enabled") == true
	})
}

// warmUp passes once a dry run of each feed has filled the caches with what every request
// reads. Only a backend that is down or slow holds it up, since any other failure may be
// because the user is made up.
func (s *Service) warmUp(ctx context.Context) error {
	if s.warm.Load() {
		return nil
	}
	err := dryRun(ctx, s.pipelines(), func(err error) bool {
		return errors.Is(err, pipeline.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)
	})
	if err = errors.Join(err, ctx.Err()); err != nil {
		return fmt.Errorf("warming up: %w", err)
	}
	s.warm.Store(true)
	return nil
}

// dryRun asks all the feeds at once for a page of a made-up user, and returns the first
// error that matters.
func dryRun(ctx context.Context, feeds []*pipeline.Pipeline, matters func(error) bool) error {
	var group errgroup.Group
	for _, feed := range feeds {
		group.Go(func() error {
			if _, err := feed.Run(ctx, pipeline.Request{User: "winnow-warm-up", DryRun: true}); err != nil && matters(err) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}
