package winnow

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// pollInterval is how often the config's file is read to see whether it has changed.
const pollInterval = 250 * time.Millisecond

// A feedSet is the feeds that were built from one version of the config.
type feedSet struct {
	pipelines   []*pipeline.Pipeline
	experiments experiment.Source // nil if there are none
	release     func()            // stops the feeds' background work
}

func (s *Service) openFeeds(ctx context.Context) error {
	set, err := s.newFeedSet(ctx, s.stores.cfg)
	s.current.Store(set)
	return err
}

// newFeedSet builds the feeds of cfg. They do not end with ctx, because stages must keep
// working while requests drain.
func (s *Service) newFeedSet(ctx context.Context, cfg Config) (*feedSet, error) {
	life, release := context.WithCancel(context.WithoutCancel(ctx))
	env := s.stores.env(life)
	env.Jobs = &s.jobs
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

// Reload reads the config's file again and replaces the feeds. Requests that are under way
// finish on the old ones. If the file is bad, or has a change that needs a restart, Reload
// says so and nothing changes.
//
// A running service calls Reload by itself within a second of each change to the file, and
// logs the result. Only a config from [LoadConfig] has a file.
func (s *Service) Reload(ctx context.Context) error { return s.reload(ctx, nil) }

// reload is Reload, but if want is not nil it applies the file only if it still has that text.
func (s *Service) reload(ctx context.Context, want []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.stores.latest.Load()
	switch {
	case s.closed:
		return errors.New("the service is closed")
	case old.path == "" || s.feeds == nil:
		return errors.New("the service has no feeds from a config file, so there is nothing to reload")
	}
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
	set, err := s.newFeedSet(ctx, next)
	if err != nil {
		return err
	}
	drained, err := s.feeds.Swap(s.runners(set)...)
	if err != nil {
		set.release()
		return err
	}
	s.stores.latest.Store(&next)
	replaced := s.current.Swap(set)
	s.retiring.Go(func() {
		<-drained
		replaced.release()
	})
	return nil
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

// watchConfig reloads the feeds whenever the config's file changes, until ctx ends. It
// compares contents, since times and sizes miss a swapped link or a quick edit.
func (s *Service) watchConfig(ctx context.Context) error {
	path := s.stores.cfg.path
	previous, tried := s.stores.cfg.text, s.stores.cfg.text
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pollInterval):
		}
		text, _ := yamlfile.ReadText(path) // If it cannot be read, reload reports why.
		// Half of a file can be a good config, so wait until it has stopped changing.
		settled := bytes.Equal(text, previous)
		previous = text
		if !settled || bytes.Equal(text, tried) {
			continue
		}
		tried = text
		if err := s.reload(ctx, text); err == nil {
			s.log.Info("reloaded the config", "file", path)
		} else if ctx.Err() == nil {
			s.log.Error("the config was refused; the last good one goes on serving", "error", err)
		}
	}
}
