package experiment

import (
	"errors"
	"slices"
	"strings"

	"github.com/winnowfeed/winnow/pipeline"
)

func (e *experiment) runsOn(feed string) bool {
	return e.feeds == nil || slices.Contains(e.feeds, feed)
}

// chooseFeeds returns the feeds that the experiment runs on: those that it names, or
// else those that have any of its parameters. Pages that it cannot change would only
// dilute its report.
func (y experimentYAML) chooseFeeds(all []*pipeline.Pipeline) ([]*pipeline.Pipeline, error) {
	if y.Feeds != nil && len(y.Feeds) == 0 {
		return nil, y.At.Key("feeds").Errorf("experiment %q lists no feeds, so no request would match", y.Name)
	}
	names := namesOf(all)
	for _, name := range y.Feeds {
		if !slices.Contains(names, name) {
			return nil, y.At.Key("feeds").Errorf("there is no feed %q; the feeds are %s", name, strings.Join(names, ", "))
		}
	}
	var chosen []*pipeline.Pipeline
	for _, feed := range all {
		if slices.Contains(y.Feeds, feed.Name()) || y.Feeds == nil && y.setsParamOf(feed) {
			chosen = append(chosen, feed)
		}
	}
	if len(chosen) == 0 {
		// Either it sets nothing, as an A/A test does, or checking its arms will fail.
		return all, nil
	}
	return chosen, nil
}

func (y experimentYAML) setsParamOf(feed *pipeline.Pipeline) bool {
	for _, param := range feed.Params() {
		for _, arm := range y.Arms {
			if _, sets := arm.Params[param.Name()]; sets {
				return true
			}
		}
	}
	return false
}

// checkParams refuses an arm unless each of feeds takes all of its parameters. several
// says that the file serves more than one feed, so that the error must say which.
func (a armYAML) checkParams(feeds []*pipeline.Pipeline, several bool) error {
	for _, feed := range feeds {
		bad, ok := errors.AsType[*pipeline.ParamError](feed.Check(a.Params))
		if !ok {
			continue
		}
		at := a.At.Key("params").Key(bad.Param)
		if several {
			return at.Errorf("in feed %s, %w (the key feeds says where an experiment runs)", feed.Name(), bad)
		}
		return at.Errorf("%w", bad)
	}
	return nil
}

func namesOf(feeds []*pipeline.Pipeline) []string {
	names := make([]string, len(feeds))
	for i, feed := range feeds {
		names[i] = feed.Name()
	}
	return names
}
