package winnow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/ingest/files"
	"github.com/winnowfeed/winnow/ingest/replay"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// A ReplayInput says what [Replay] runs on. Only Data is required.
type ReplayInput struct {
	// Data holds the past events, items and users. Load it with [files.Load], under the
	// config's [Config.Schema]. One Data can be replayed many times.
	Data *files.Dataset
	// Updates are the vectors, attributes and lists that jobs wrote meanwhile, from [files.LoadUpdates].
	Updates []*files.Update
	// Feed names the feed to judge. With one feed it may be left out.
	Feed string
	// Span is the part of the events in which pages are asked for. The default is the last fifth.
	Span replay.Span
	// MaxRequests, if not 0, thins the requests evenly over the span to that many. Every event is
	// still stored.
	MaxRequests int
	// Goal says which events make their item relevant. By default all do.
	Goal replay.Goal
	// Rows, if set, gets a training row for each candidate. The caller commits it.
	Rows *replay.RowFile
	// Progress, if set, is told how many of the events have been passed.
	Progress func(done, total int)
}

// Replay runs one feed on past events, in time order, and judges its pages by what the
// users did next. It takes the config and options of [Open], so the feed that is judged
// is the one that would serve. Each arm of [Config.Experiments] is judged too.
//
// The stores are in memory and start empty. Replay touches neither the config's data
// folder and servers nor the stores that opts give. Its requests have no seeds or
// candidates, so it refuses a feed with a stage that needs them.
func Replay(ctx context.Context, cfg Config, in ReplayInput, opts ...Option) (*replay.Result, error) {
	var result *replay.Result
	err := withReplay(ctx, cfg, in, opts, func(ctx context.Context, r preparedReplay) error {
		baseline, err := r.world.mostPopular(r.feed)
		if err != nil {
			return err
		}
		r.Baseline = r.world.repeatable(baseline)
		if r.Arms, err = r.world.armsOf(ctx, r.feed, r.others); err != nil {
			return err
		}
		if result, err = r.Run(ctx); err != nil {
			return err
		}
		result.Feed = r.feed.Name()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

// ReplayTrials is [Replay] for a program that searches for good parameters. It builds the feed,
// asks choose what to try on it, and tries all of that in one pass over the events. It runs no
// baseline or experiment, and writes no rows.
func ReplayTrials(ctx context.Context, cfg Config, in ReplayInput, choose func(feed *pipeline.Pipeline) replay.Trials, opts ...Option) error {
	return withReplay(ctx, cfg, in, opts, func(ctx context.Context, r preparedReplay) error {
		return r.Try(ctx, choose(r.feed))
	})
}

// A preparedReplay has its feed built, on a world that has had no event yet.
type preparedReplay struct {
	*replay.Replay
	world  *replayWorld
	feed   *pipeline.Pipeline
	others []feedPlan // the service's other feeds
}

// withReplay prepares a replay, calls run with it, and then releases it.
func withReplay(ctx context.Context, cfg Config, in ReplayInput, opts []Option, run func(context.Context, preparedReplay) error) (err error) {
	if in.Data == nil {
		return errors.New("there is nothing to replay: set ReplayInput.Data")
	}
	span := cmp.Or(in.Span, replay.Span{From: 0.8, To: 1})
	if err := span.Validate(); err != nil {
		return err
	}
	o := newOptions(opts)
	plans, err := cfg.planFeeds(o)
	if err != nil {
		return err
	}
	plan, others, err := chooseFeed(plans, in.Feed)
	if err != nil {
		return err
	}

	world, err := openReplayWorld(ctx, cfg, o, in.Data)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, world.stores.Close()) }()
	updates, err := world.expect(ctx, in.Updates)
	if err != nil {
		return err
	}
	ctx, endFeeds := context.WithCancel(ctx)
	defer endFeeds()
	feed, err := world.buildFeed(ctx, plan, world.jobs)
	if err != nil {
		return err
	}
	if err := feed.CheckPlainRequests(); err != nil {
		return fmt.Errorf("feed %s cannot be replayed: %w, and past events do not say what they were", feed.Name(), err)
	}
	r := &replay.Replay{
		Events: in.Data.Events, Items: in.Data.AllItems(), Updates: updates, Attributes: in.Data.RequestAttributes,
		Span: span, MaxRequests: in.MaxRequests, Goal: in.Goal, ViewActions: cfg.Events.Viewed, ViewWindow: viewWindowOf(feed),
		World: world, Feed: world.repeatable(feed), Rows: in.Rows, Progress: in.Progress,
	}
	return world.Bulk(ctx, func() error { return run(ctx, preparedReplay{r, world, feed, others}) })
}

// viewWindowOf returns the views that the feed's drop_seen excludes, if it has that stage.
func viewWindowOf(feed *pipeline.Pipeline) (window replay.ViewWindow) {
	if feed.Setting("drop_seen.enabled") != false {
		window.MaxItems, _ = feed.Setting("viewed.max_items").(int)
		window.MaxAge, _ = feed.Setting("viewed.max_age").(time.Duration)
	}
	return window
}

// chooseFeed separates the named feed from the others.
func chooseFeed(plans []feedPlan, name string) (chosen feedPlan, others []feedPlan, _ error) {
	var names []string
	for i, plan := range plans {
		if plan.name == name || name == "" && len(plans) == 1 {
			return plan, slices.Concat(plans[:i], plans[i+1:]), nil
		}
		names = append(names, plan.name)
	}
	if name == "" {
		return chosen, nil, fmt.Errorf("name the feed to replay; the feeds are %s", strings.Join(names, ", "))
	}
	return chosen, nil, fmt.Errorf("unknown feed %q; the feeds are %s", name, strings.Join(names, ", "))
}

// armsOf returns the arms of the experiments that run on feed. One file serves all of a
// service's feeds, so the others are built too, only for the file to be checked against.
func (w *replayWorld) armsOf(ctx context.Context, feed *pipeline.Pipeline, others []feedPlan) ([]experiment.Variant, error) {
	path := w.stores.cfg.Experiments
	if path == "" {
		return nil, nil
	}
	feeds := []*pipeline.Pipeline{feed}
	for _, plan := range others {
		other, err := w.buildFeed(ctx, plan, newManualJobs()) // Nothing runs these jobs.
		if err != nil {
			return nil, err
		}
		feeds = append(feeds, other)
	}
	set, err := experiment.Load(path, feeds...)
	if err != nil {
		return nil, err
	}
	return set.For(feed.Name()).Variants(), nil
}
