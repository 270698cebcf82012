package winnow

import (
	_ "embed" // for the built-in config
	"slices"
	"sync"

	"github.com/winnowfeed/winnow/featureclient"
)

//go:embed default.yaml
var builtInText []byte

// builtInConfig returns the config whose pipeline serves when no other is given. Callers
// share it, and must not change it.
var builtInConfig = sync.OnceValue(func() Config {
	cfg, err := ParseConfig("the built-in config", builtInText)
	if err != nil {
		panic(err) // The text is part of the program.
	}
	return cfg
})

// servesBuiltInFeed reports whether the config describes no feed of its own.
func (c Config) servesBuiltInFeed() bool {
	return c.stages == nil && len(c.Feeds) == 0 && !c.withoutBuiltInCounters
}

// builtInFeedCounters returns the counters that only the built-in feed needs, less those whose
// names the config has taken. A negative action takes a user out of an item's count.
func (c Config) builtInFeedCounters() []featureclient.Counter {
	var counters []featureclient.Counter
	taken := slices.Concat(c.Features.Counters, featureclient.DefaultSchema().Counters)
	for _, counter := range builtInConfig().Features.Counters {
		if !hasItemCounter(taken, counter.Name) {
			counter.UndoneBy = c.Events.Negative
			counters = append(counters, counter)
		}
	}
	return counters
}

// checkNegative refuses negative actions that cannot be counted, or that the config also
// gives as a sign of interest.
func (c Config) checkNegative() error {
	at := c.at.Section("events").Key("negative")
	schema := featureclient.Schema{Counters: []featureclient.Counter{featureclient.NegativeCounter(c.Events.Negative...)}}
	if err := schema.Validate(); err != nil {
		return invalidAt(at, err)
	}
	liked := foldActions(slices.Concat(c.Events.Intrigued, c.Events.Similar.Actions))
	for _, action := range foldActions(c.Events.Negative) {
		if slices.Contains(liked, action) {
			return at.Errorf("the action %q is negative, so it cannot be under intrigued or similar too", action)
		}
	}
	return nil
}
