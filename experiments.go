package winnow

import (
	"context"
	"errors"
	"fmt"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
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
