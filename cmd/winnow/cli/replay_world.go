package cli

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/files"
	"github.com/winnowfeed/winnow/ingest/replay"
	"github.com/winnowfeed/winnow/internal/config"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/factory"
)

const (
	// popularCounter is the baseline's own, so that it is the same under every config.
	popularCounter = "replay_most_popular"
	// replayTimeout only ends a request that hangs.
	replayTimeout = time.Minute
)

// A world is a config's service in memory, on a clock of its own.
type world struct {
	*backend
	*ingest.Writer
	pipeline.Namer
	now            time.Time
	feed, baseline *pipeline.Pipeline
}

func (a *app) openWorld(ctx context.Context, cfg *config.Config, in *files.Dataset, log *slog.Logger) (*world, error) {
	cfg.Timeout = max(cfg.Timeout, replayTimeout)
	cfg.Schema.Counters = append(slices.Clip(cfg.Schema.Counters), featureclient.Counter{Name: popularCounter, Ranked: true})
	cfg.Schema.Families = slices.Clone(cfg.Schema.Families)
	for i := range cfg.Schema.Families {
		cfg.Schema.Families[i].TTL = 0 // the files give each value once, for the whole replay
	}
	b, err := openOffline(cfg, "", log)
	if err != nil {
		return nil, err
	}
	ctx, end := context.WithCancel(ctx)
	b.closers = append(b.closers, end)
	w := &world{backend: b, Namer: b.Features, now: in.Events.Earliest()}
	if err := a.populate(ctx, w, in); err != nil {
		b.close()
		return nil, err
	}
	return w, nil
}

func (a *app) populate(ctx context.Context, w *world, in *files.Dataset) (err error) {
	opts := append(w.cfg.WriterOptions(), ingest.WithClock(func() time.Time { return w.now }))
	if w.Writer, err = ingest.NewWriter(ctx, w.local, w.Features, opts...); err != nil {
		return err
	}
	if err := in.StoreUsers(ctx, w.Writer); err != nil {
		return err
	}
	if err := w.SettleItems(ctx, in.AllItems()); err != nil {
		return err
	}
	// No event is as early as this, so every request finds the values.
	if err := in.StoreFamilies(ctx, w.Features, time.Unix(0, 0)); err != nil {
		return err
	}
	w.Jobs = &factory.Jobs{Manual: true}
	if w.feed, err = a.buildPipeline(ctx, w.backend); err != nil {
		return err
	}
	w.baseline, err = w.mostPopular()
	return err
}

// mostPopular builds the baseline, with the dedup of the feed.
func (w *world) mostPopular() (*pipeline.Pipeline, error) {
	list := []pipeline.Stage{stages.Popular(w.Features, popularCounter).Limit(replay.PageSize)}
	settings := pipeline.Params{}
	if dedup := stages.DropSeen(w.History); w.feed.Setting("viewed.max_age") != nil && w.feed.Setting("drop_seen.enabled") != false {
		list = append(list, dedup)
		for _, param := range dedup.Spec().Params {
			settings[param.Name()] = w.feed.Setting(param.Name())
		}
	}
	list = append(list, stages.WeightedSum(stages.Weight(pipeline.SourceScore("popular"), 1)), stages.Top())
	return pipeline.Config{Timeout: replayTimeout, Params: settings}.New("most_popular", list...)
}

// SetClock implements [replay.World].
func (w *world) SetClock(now time.Time) { w.now = now }

// runner returns feed in a form whose results hang on neither the machine's speed
// nor the requests that ran before.
func (w *world) runner(feed *pipeline.Pipeline) pipeline.Runner {
	untimed := pipeline.Params{}
	for _, param := range feed.Params() {
		if stage, ok := strings.CutSuffix(param.Name(), ".timeout"); ok && feed.Setting(stage+".enabled") != nil {
			untimed[param.Name()] = time.Duration(0)
		}
	}
	return replayed{w, feed, untimed}
}

type replayed struct {
	world   *world
	feed    *pipeline.Pipeline
	untimed pipeline.Params
}

func (r replayed) Now() time.Time { return r.world.now }

func (r replayed) Run(ctx context.Context, req pipeline.Request) (*pipeline.Page, error) {
	r.world.Jobs.RunDue(req.Now)
	params := pipeline.Params{}
	maps.Copy(params, req.Params)
	maps.Copy(params, r.untimed)
	req.Params = params
	r.world.Features.Invalidate() // or one arm would read for the next
	return r.feed.Run(ctx, req)
}
