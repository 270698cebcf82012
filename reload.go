package winnow

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// pollInterval is how often the config's file is read to see whether it has changed.
const pollInterval = 250 * time.Millisecond

// retryInterval is the wait before a reload that found a store unavailable is tried again.
const retryInterval = 2 * time.Second

// A feedSet is the feeds that were built from one version of the config.
type feedSet struct {
	pipelines   []*pipeline.Pipeline
	experiments experiment.Source // nil if there are none
	release     func()            // stops the feeds' background work
}

// observeReloads shows a refused reload in the metrics, since the service otherwise looks well.
func (s *Service) observeReloads() {
	s.telemetry.Gauge("winnow.config.refused", "1 if the last reload was refused, so that an older config serves.", func() float64 {
		if s.reloads.state().ConfigRefused != nil {
			return 1
		}
		return 0
	})
}

func (s *Service) openFeeds(ctx context.Context) error {
	s.outdated, s.tasks = make(chan struct{}, 1), append(s.tasks, s.rebuildFeeds)
	set, err := s.newFeedSet(ctx, s.stores.cfg, s.Features())
	s.current.Store(set)
	return err
}

// newFeedSet builds the feeds of cfg. They do not end with ctx, because stages must keep
// working while requests drain.
func (s *Service) newFeedSet(ctx context.Context, cfg Config, features *featureclient.Client) (*feedSet, error) {
	life, release := context.WithCancel(context.WithoutCancel(ctx))
	env := s.stores.env(life)
	env.Features, env.Jobs = features, &s.jobs
	env.Rebuild = func() {
		select {
		case s.outdated <- struct{}{}:
		default: // A rebuild is already due.
		}
	}
	pipelines, err := s.stores.buildFeeds(env, cfg)
	if err != nil {
		release()
		return nil, err
	}
	experiments, err := s.openExperiments(life, pipelines)
	if err != nil {
		release()
		return nil, err
	}
	return &feedSet{pipelines, experiments, release}, nil
}

// Reload reads the config's file again and replaces the feeds and the features. Requests that
// are under way finish on the old ones, and new counters are built in the background. If the
// file is bad, or has a change that needs a restart, Reload says so and nothing changes.
//
// A running service calls Reload by itself within a second of each change to the file, and
// logs the result. Only a config from [LoadConfig] has a file.
func (s *Service) Reload(ctx context.Context) error { return s.reload(ctx, nil) }

// reload is Reload, but if want is not nil it applies the file only if it still has that text.
func (s *Service) reload(ctx context.Context, want []byte) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.stores.latest.Load()
	switch {
	case s.closed:
		return errors.New("the service is closed")
	case old.path == "":
		return errors.New("the service has no config file, so there is nothing to reload")
	}
	defer func() { s.reloads.noteReload(err) }()
	file, err := LoadConfig(old.path)
	if err != nil {
		return err
	}
	if want != nil && !bytes.Equal(file.text, want) {
		return errors.New("the file changed while it was being read")
	}
	// An empty file is a good config, but at a reload it is far likelier a write cut short.
	if len(bytes.TrimSpace(file.text)) == 0 {
		return file.at.Errorf("the file is empty; to serve the built-in feed, write {}")
	}
	next, err := old.withChanges(file)
	if err != nil {
		return err
	}
	clients := s.clients.Load()
	if !reflect.DeepEqual(old.Schema(), next.Schema()) {
		if err := checkNothingLost(ctx, *old, next); err != nil {
			return err
		}
		if clients, err = clients.withSchema(next.Schema()); err != nil {
			return err
		}
	}
	if s.feeds == nil {
		return s.adopt(ctx, &next, clients)
	}
	return s.replaceFeeds(ctx, &next, clients)
}

// adopt makes cfg the service's config, in all but its feeds.
func (s *Service) adopt(ctx context.Context, cfg *Config, clients *featureClients) error {
	if s.writer != nil {
		if err := s.writer.follow(ctx, clients.direct); err != nil {
			return err
		}
	}
	if s.publisher != nil {
		s.publisher.SetSchema(cfg.Schema())
	}
	s.clients.Store(clients)
	s.stores.latest.Store(cfg)
	return nil
}

// replaceFeeds builds the feeds of cfg before it adopts it, so that a fault in one of them
// costs the store no counter.
func (s *Service) replaceFeeds(ctx context.Context, cfg *Config, clients *featureClients) error {
	set, err := s.newFeedSet(ctx, *cfg, clients.stages)
	if err != nil {
		return err
	}
	var drained <-chan struct{}
	if err = s.adopt(ctx, cfg, clients); err == nil {
		drained, err = s.feeds.Swap(s.runners(set)...)
	}
	if err != nil {
		set.release()
		return err
	}
	replaced := s.current.Swap(set)
	s.retiring.Go(func() {
		<-drained
		replaced.release()
	})
	return nil
}

// rebuildFeeds builds the feeds again, from the same config, whenever a stage asks for it.
func (s *Service) rebuildFeeds(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.outdated:
		}
		s.mu.Lock()
		err := s.replaceFeeds(ctx, s.stores.latest.Load(), s.clients.Load())
		s.reloads.noteRebuild(err)
		s.mu.Unlock()
		if err != nil && ctx.Err() == nil {
			s.log.Error("the feeds cannot be built again; the last good ones go on serving", "error", err)
		}
	}
}

// withChanges returns c with what has changed in its file, or refuses a change that needs
// a restart. It compares the two versions of the file rather than the Configs, so that
// what the program set after loading the file stands.
func (c Config) withChanges(file Config) (Config, error) {
	next := c
	next.at, next.text, next.stages = file.at, file.text, file.stages
	for _, key := range slices.Concat(file.at.Keys(), c.at.Keys()) {
		if c.at.Section(key).Equal(file.at.Section(key)) {
			continue
		}
		switch key {
		case "pipeline", "feeds": // These are taken even if unchanged, since their lines may have moved.
		case "features":
			if c.featuresSetInGo() {
				return Config{}, file.at.Key(key).Errorf("features has changed, which needs a restart since the program sets features of its own")
			}
			next.Features = file.Features
		case "name":
			next.Name = file.Name
		case "timeout":
			next.Timeout = file.Timeout
		case "params":
			next.Params = file.Params
		case "fields":
			next.Fields = file.Fields
		default:
			return Config{}, file.at.Key(key).Errorf("%s has changed, which needs a restart", key)
		}
	}

	before, after := c.at.Section("feeds"), file.at.Section("feeds")
	next.Feeds = map[string]FeedConfig{}
	maps.Copy(next.Feeds, c.Feeds)
	for _, name := range before.Keys() {
		if !after.Has(name) {
			delete(next.Feeds, name)
		}
	}
	for name, feed := range file.Feeds {
		if !before.Section(name).Equal(after.Section(name)) {
			next.Feeds[name] = feed
		} else if kept, ok := next.Feeds[name]; ok {
			kept.stages = feed.stages
			next.Feeds[name] = kept
		}
	}
	return next, nil
}

// watchConfig reloads whenever the config's file changes, until ctx ends. It
// compares contents, since times and sizes miss a swapped link or a quick edit.
func (s *Service) watchConfig(ctx context.Context) error {
	path := s.stores.cfg.path
	previous, tried := s.stores.cfg.text, s.stores.cfg.text
	pause := pollInterval
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
			pause = pollInterval
		}
		text, _ := yamlfile.ReadText(path) // If it cannot be read, reload reports why.
		// Half of a file can be a good config, so wait until it has stopped changing.
		settled := bytes.Equal(text, previous)
		previous = text
		if !settled || bytes.Equal(text, tried) {
			continue
		}
		tried = text
		switch err := s.reload(ctx, text); {
		case err == nil:
			s.log.Info("reloaded the config", "file", path)
		case ctx.Err() != nil:
		case errors.Is(err, pipeline.ErrUnavailable), errors.Is(err, pipeline.ErrOverloaded), errors.Is(err, context.DeadlineExceeded):
			s.log.Warn("the config cannot be applied yet; trying again", "error", err)
			tried, pause = nil, retryInterval
		default:
			s.log.Error("the config was refused; the last good one goes on serving", "error", err)
		}
	}
}
