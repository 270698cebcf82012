package winnow

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

// openExperiments returns the source of the feeds' parameters, or nil if there is none. A
// file of experiments is followed until ctx ends.
func (s *Service) openExperiments(ctx context.Context, feeds []*pipeline.Pipeline) (experiment.Source, error) {
	path, openParams := s.stores.cfg.Experiments, s.stores.opts.openParams
	switch {
	case path != "" && openParams != nil:
		return nil, errors.New("this program takes its parameters from a provider, so it cannot take a file of experiments too")
	case openParams != nil:
		return openSources(feeds, openParams)
	case path == "":
		return nil, nil
	}
	if serving := s.current.Load(); serving != nil {
		if live, ok := serving.experiments.(*experiment.Live); ok {
			return live.Rebind(ctx, feeds)
		}
	}
	return experiment.WatchFeeds(ctx, path, feeds, s.log)
}

func openSources(feeds []*pipeline.Pipeline, open func(*pipeline.Pipeline) (experiment.Source, error)) (experiment.Source, error) {
	if len(feeds) == 1 {
		return open(feeds[0]) // Left unwrapped, so that the admin page can force its arms.
	}
	sources := sourceByFeed{}
	for _, feed := range feeds {
		source, err := open(feed)
		if err != nil {
			return nil, fmt.Errorf("feed %s: %w", feed.Name(), err)
		}
		sources[feed.Name()] = source
	}
	return sources, nil
}

// A sourceByFeed passes each request to the source of its own feed.
type sourceByFeed map[string]experiment.Source

func (m sourceByFeed) Assign(ctx context.Context, req *pipeline.Request) (pipeline.Params, []pipeline.Arm) {
	if source := m[req.Feed]; source != nil {
		return source.Assign(ctx, req)
	}
	return nil, nil
}

// runners wraps each feed of a set in the exposure log and then in its experiments, so that
// the log sees the arms that a request was given.
func (s *Service) runners(set *feedSet) []pipeline.Feed {
	feeds := make([]pipeline.Feed, len(set.pipelines))
	for i, feed := range set.pipelines {
		var runner pipeline.Runner = feed
		if s.stores.pageLog != nil {
			runner = s.stores.pageLog.Wrap(runner)
		}
		if s.exposures != nil {
			runner = s.exposures.Wrap(runner)
		}
		if set.experiments != nil {
			runner = experiment.Apply(runner, set.experiments)
		}
		feeds[i] = pipeline.Feed{Pipeline: feed, Runner: s.telemetry.Wrap(feed.Name(), runner)}
	}
	return feeds
}

func (s *Service) openExposures(ctx context.Context) error {
	sink, err := s.exposureSink()
	if err != nil || sink == nil {
		return err
	}
	log := exposure.New(sink, exposure.Config{Logger: s.log})
	s.exposures = log
	s.stores.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := log.Close(ctx); err != nil {
			s.log.Error("flushing the exposure log", "error", err)
		}
		written, dropped := log.Counts()
		s.log.Info("closed the exposure log", "written", written, "dropped", dropped)
		return nil
	})
	s.telemetry.Counter("winnow.exposures.written", "Exposures that were stored.", func() float64 {
		written, _ := log.Counts()
		return float64(written)
	})
	s.telemetry.Counter("winnow.exposures.dropped", "Exposures that found the buffer full.", func() float64 {
		_, dropped := log.Counts()
		return float64(dropped)
	})
	return nil
}

// exposureSink returns nil if there is to be no log. Experiments always have one, since
// their results could not be read without it, unless the service is to keep nothing at all.
func (s *Service) exposureSink() (exposure.Sink, error) {
	cfg := s.stores.cfg
	experimenting := cfg.Experiments != "" || s.stores.opts.openParams != nil
	switch {
	case cfg.Exposures != "":
		return exposure.Files(cfg.Exposures)
	case s.exposureTopic != nil:
		return s.exposureTopic, nil
	case !experimenting || cfg.InMemory:
		return nil, nil
	case cfg.Data == "":
		return nil, errors.New("experiments need an exposure log: give exposures (--exposures) a folder, or set kafka.exposure_topic")
	}
	return exposure.Files(filepath.Join(cfg.Data, "exposures"))
}
