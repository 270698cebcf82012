package winnow

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/files"
	"github.com/winnowfeed/winnow/ingest/replay"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/factory"
)

const (
	// The baseline ranks by a counter of its own, so that it is the same under every config.
	baselineCounter = "replay_most_popular"
	// replayTimeout is long enough that it only ends a request that hangs.
	replayTimeout = time.Minute
)

// A replayWorld is a service's stores in memory, on a clock that the replay sets. It
// implements [replay.World].
type replayWorld struct {
	*ingest.Writer
	pipeline.Namer
	stores *Stores
	jobs   *factory.Jobs             // of the feed that is replayed
	clock  atomic.Pointer[time.Time] // The store reads it from a goroutine of its own.
}

func newManualJobs() *factory.Jobs { return &factory.Jobs{Manual: true} }

// openReplayWorld returns a world that knows the users and families of data, and has had no
// event yet. The caller closes its stores.
func openReplayWorld(ctx context.Context, cfg Config, o *options, data *files.Dataset) (*replayWorld, error) {
	cfg.Data = ""
	// The slices are copied first, because they belong to the caller.
	cfg.Features.Counters = append(slices.Clone(cfg.Features.Counters), featureclient.Counter{Name: baselineCounter, Ranked: true})
	cfg.Features.Families = slices.Clone(cfg.Features.Families)
	for i := range cfg.Features.Families {
		cfg.Features.Families[i].TTL = 0 // The files give each value once, for the whole replay.
	}
	stores, err := openOffline(cfg, o)
	if err != nil {
		return nil, err
	}
	w := &replayWorld{Namer: stores.features, stores: stores, jobs: newManualJobs()}
	w.SetClock(data.Events.Earliest())
	if err := w.fill(ctx, data); err != nil {
		return nil, errors.Join(err, stores.Close())
	}
	return w, nil
}

func (w *replayWorld) fill(ctx context.Context, data *files.Dataset) (err error) {
	opts := append(w.stores.cfg.Events.WriterOptions(), ingest.WithClock(w.now))
	if w.Writer, err = ingest.NewWriter(ctx, w.stores.local, w.stores.features, opts...); err != nil {
		return err
	}
	if err := data.StoreUsers(ctx, w.Writer); err != nil {
		return err
	}
	if err := data.StoreSets(ctx, w.Writer); err != nil {
		return err
	}
	if err := data.StoreLists(ctx, w.stores.features); err != nil {
		return err
	}
	if err := w.SettleItems(ctx, data.AllItems()); err != nil {
		return err
	}
	// No event is as early as this, so every request finds the values.
	return data.StoreFamilies(ctx, w.stores.features, time.Unix(0, 0))
}

// expect makes the attributes of updates known, so that a feed which fetches them can be built.
// It returns the updates in the form in which a replay stores them.
func (w *replayWorld) expect(ctx context.Context, updates []*files.Update) ([]replay.Update, error) {
	var due []replay.Update
	for _, u := range updates {
		if err := errors.Join(w.SettleItems(ctx, u.Items()), w.SettleUsers(ctx, u.Users())); err != nil {
			return nil, err
		}
		store := func(ctx context.Context) error { return u.Store(ctx, w.Writer, w.stores.features) }
		due = append(due, replay.Update{Time: u.Time, Store: store})
	}
	return due, nil
}

func (w *replayWorld) SetClock(now time.Time) { w.clock.Store(&now) }

func (w *replayWorld) EmptyCaches() { w.stores.features.Invalidate() }

func (w *replayWorld) now() time.Time { return *w.clock.Load() }

func (w *replayWorld) buildFeed(ctx context.Context, plan feedPlan, jobs *factory.Jobs) (*pipeline.Pipeline, error) {
	env := w.stores.env(ctx)
	env.Jobs = jobs
	plan.Timeout = max(plan.Timeout, replayTimeout)
	return w.stores.buildFeed(env, plan)
}

// mostPopular builds the baseline. It drops seen items just as feed does, so that the two
// differ only in how they choose and order the rest.
func (w *replayWorld) mostPopular(feed *pipeline.Pipeline) (*pipeline.Pipeline, error) {
	list := []pipeline.Stage{stages.Popular(w.stores.features, baselineCounter).Limit(replay.PageSize)}
	settings := pipeline.Params{}
	if feed.Setting("viewed.max_age") != nil && feed.Setting("drop_seen.enabled") != false {
		dropSeen := stages.DropSeen(w.stores.history)
		list = append(list, dropSeen)
		for _, param := range dropSeen.Spec().Params {
			settings[param.Name()] = feed.Setting(param.Name())
		}
	}
	list = append(list, stages.WeightedSum(stages.Weight(pipeline.SourceScore("popular"), 1)), stages.Top())
	return pipeline.Config{Timeout: replayTimeout, Params: settings}.New("most_popular", list...)
}

// repeatable returns feed in a form whose results do not depend on the machine's speed.
func (w *replayWorld) repeatable(feed *pipeline.Pipeline) pipeline.Runner {
	noTimeouts := pipeline.Params{}
	for _, param := range feed.Params() {
		// Only a stage has both a timeout and a switch.
		if stage, ok := strings.CutSuffix(param.Name(), ".timeout"); ok && feed.Setting(stage+".enabled") != nil {
			noTimeouts[param.Name()] = time.Duration(0)
		}
	}
	return repeatableFeed{w, feed, noTimeouts}
}

type repeatableFeed struct {
	world      *replayWorld
	feed       *pipeline.Pipeline
	noTimeouts pipeline.Params
}

func (r repeatableFeed) Now() time.Time { return r.world.now() }

func (r repeatableFeed) Run(ctx context.Context, req pipeline.Request) (*pipeline.Page, error) {
	r.world.jobs.RunDue(req.Now)
	params := pipeline.Params{}
	maps.Copy(params, req.Params)
	maps.Copy(params, r.noTimeouts)
	req.Params = params
	return r.feed.Run(ctx, req)
}
