package winnow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	// Feed names the feed to judge. With one feed it may be left out.
	Feed string
	// Span is the part of the events in which pages are asked for. The default is the last fifth.
	Span replay.Span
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
// folder and servers nor the stores that opts give. Its requests have no seeds,
// candidates or attributes, so it refuses a feed with a stage that needs the first two.
func Replay(ctx context.Context, cfg Config, in ReplayInput, opts ...Option) (_ *replay.Result, err error) {
	if in.Data == nil {
		return nil, errors.New("there is nothing to replay: set ReplayInput.Data")
	}
	span := cmp.Or(in.Span, replay.Span{From: 0.8, To: 1})
	if err := span.Validate(); err != nil {
		return nil, err
	}
	o := newOptions(opts)
	plans, err := cfg.planFeeds(o)
	if err != nil {
		return nil, err
	}
	plan, others, err := chooseFeed(plans, in.Feed)
	if err != nil {
		return nil, err
	}

	world, err := openReplayWorld(ctx, cfg, o, in.Data)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, world.stores.Close()) }()
	ctx, endFeeds := context.WithCancel(ctx)
	defer endFeeds()
	feed, err := world.buildFeed(ctx, plan, world.jobs)
	if err != nil {
		return nil, err
	}
	if err := feed.CheckPlainRequests(); err != nil {
		return nil, fmt.Errorf("feed %s cannot be replayed: %w, and past events do not say what they were", feed.Name(), err)
	}
	baseline, err := world.mostPopular(feed)
	if err != nil {
		return nil, err
	}
	arms, err := world.armsOf(ctx, feed, others)
	if err != nil {
		return nil, err
	}

	run := replay.Replay{
		Events: in.Data.Events, Items: in.Data.AllItems(), Span: span, Goal: in.Goal, ViewActions: cfg.Events.Viewed,
		World: world, Feed: world.repeatable(feed), Baseline: world.repeatable(baseline), Arms: arms,
		Rows: in.Rows, Progress: in.Progress,
	}
	var result *replay.Result
	err = world.Bulk(ctx, func() (err error) {
		result, err = run.Run(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	result.Feed = feed.Name()
	return result, nil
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
