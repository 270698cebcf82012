package winnow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/factory"
)

// A feedPlan is all that is needed to build one feed.
type feedPlan struct {
	FeedConfig
	name     string
	goStages func(Env) []pipeline.Stage // nil for a feed from a file
	at       yamlfile.Node              // where its settings are written
}

// planFeeds joins the feeds of the config with those written in Go. The feeds in Go come
// first, sorted by name since fx gives them in no set order, and then those of the file.
func (c Config) planFeeds(o *options) ([]feedPlan, error) {
	var plans []feedPlan
	planned := func(name string) bool {
		return slices.ContainsFunc(plans, func(p feedPlan) bool { return p.name == name })
	}
	section := c.at.Section("feeds")
	byName := func(a, b goFeed) int { return cmp.Compare(a.name, b.name) }
	for _, feed := range slices.SortedFunc(slices.Values(o.feeds), byName) {
		settings, at := c.Feeds[feed.name], section.Section(feed.name)
		switch {
		case feed.name == "" || feed.stages == nil:
			return nil, errors.New("a feed needs a name and a function that returns its stages")
		case planned(feed.name):
			return nil, fmt.Errorf("there are two feeds named %q", feed.name)
		case settings.stages != nil:
			return nil, at.Key("pipeline").Errorf("feed %s has a pipeline here and another in Go; remove one", feed.name)
		}
		plans = append(plans, feedPlan{settings, feed.name, feed.stages, at})
	}
	for _, name := range append(section.Keys(), slices.Sorted(maps.Keys(c.Feeds))...) {
		settings, ok := c.Feeds[name]
		switch {
		case !ok || planned(name):
			continue
		case settings.stages == nil:
			return nil, section.Key(name).Errorf("feed %s has no pipeline, and the program has no feed of that name in Go", name)
		}
		plans = append(plans, feedPlan{FeedConfig: settings, name: name, at: section.Key(name)})
	}

	if c.stages != nil || len(plans) == 0 {
		plan := c.topLevelFeed()
		if planned(plan.name) {
			return nil, c.at.Key("pipeline").Errorf("feed %s has a pipeline here and another in Go; remove one", plan.name)
		}
		plans = append(plans, plan)
	} else if err := c.applyTopLevelSettings(plans); err != nil {
		return nil, err
	}
	for i := range plans {
		plans[i].Timeout = cmp.Or(plans[i].Timeout, c.Timeout)
	}
	return plans, nil
}

// topLevelFeed plans the one feed of a simple config. Without stages it gets the built-in ones.
func (c Config) topLevelFeed() feedPlan {
	builtIn := builtInConfig()
	settings := FeedConfig{Params: c.Params, Fields: c.Fields, stages: c.stages}
	if settings.stages == nil {
		settings.stages = builtIn.stages
	}
	return feedPlan{FeedConfig: settings, name: cmp.Or(c.Name, builtIn.Name), at: c.at}
}

// applyTopLevelSettings gives the config's Params and Fields to its only feed. It refuses
// them if it is unclear which feed, or which of two settings, is meant.
func (c Config) applyTopLevelSettings(plans []feedPlan) error {
	if len(c.Params) == 0 && len(c.Fields) == 0 {
		return nil
	}
	only := &plans[0]
	if len(plans) > 1 || len(only.Params) > 0 || len(only.Fields) > 0 {
		key := "params"
		if len(c.Params) == 0 {
			key = "fields"
		}
		return c.at.Key(key).Errorf("%s at the top level would be ignored: move it under the feed that it is for, in feeds", key)
	}
	only.Params, only.Fields, only.at = c.Params, c.Fields, c.at
	return nil
}

// env returns what stages are built from. Their background work lasts until ctx ends.
func (s *Stores) env(ctx context.Context) Env {
	return Env{Features: s.features, History: s.history, Logger: s.log, Context: ctx, Path: s.cfg.resolve}
}

// buildFeeds builds every feed of cfg.
func (s *Stores) buildFeeds(env Env, cfg Config) ([]*pipeline.Pipeline, error) {
	plans, err := cfg.planFeeds(s.opts)
	if err != nil {
		return nil, err
	}
	feeds := make([]*pipeline.Pipeline, len(plans))
	for i, plan := range plans {
		if feeds[i], err = s.buildFeed(env, plan); err != nil {
			return nil, err
		}
	}
	return feeds, nil
}

func (s *Stores) buildFeed(env Env, plan feedPlan) (feed *pipeline.Pipeline, err error) {
	// A constructor that panics at a reload must not take the serving feeds with it.
	defer pipeline.Recover(&err)

	settings := pipeline.Config{Timeout: plan.Timeout, Params: plan.Params, Fields: plan.Fields, Catalogue: env.Features, Clock: s.opts.clock}
	settings.Pages = stages.ServedPages(env.History)
	if plan.goStages != nil {
		feed, err = settings.New(plan.name, plan.goStages(env)...)
	} else {
		feed, err = factory.NewRegistry(s.opts.kinds...).Build(env, factory.Feed{Name: plan.name, Stages: plan.stages, Config: settings, At: plan.at})
	}
	if err != nil {
		return nil, plan.at.Errorf("%w", err)
	}
	return feed, checkResurfacing(s.cfg.Events, plan, feed)
}

// checkResurfacing refuses a feed that has the stage intent, whose purpose is to bring seen
// items back, if the config means that none ever could come back.
func checkResurfacing(events EventsConfig, plan feedPlan, feed *pipeline.Pipeline) error {
	if feed.Setting("intrigued.hold") == nil {
		return nil
	}
	at := plan.at.Key("pipeline")
	if len(events.Intrigued)+len(events.Ignored) == 0 {
		return at.Errorf("the stage intent has no signals: list actions under events.intrigued and events.ignored")
	}
	_, ageSet := plan.Params["viewed.max_age"]
	_, itemsSet := plan.Params["viewed.max_items"]
	if feed.Setting("viewed.max_age") != nil && !ageSet && !itemsSet && len(events.Viewed) == 0 {
		return at.Errorf("every action counts as viewing, so drop_seen would hide the items that intent brings back: " +
			"set viewed.max_age under params, to 0s to hide none, or list under events.viewed the actions that do hide an item")
	}
	return nil
}
