package winnow

import (
	"path/filepath"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/overload"
)

// A Config describes a service: where its data is, where it listens, and the settings of
// its feeds. Fill one in Go, read one with [LoadConfig], or read one and then change it.
// The key of each field in YAML is its name in snake case.
//
// Every field has a default but one: a service that keeps data of its own needs Data.
type Config struct {
	// Name is the name of the service, and of the feed that a file's top-level pipeline
	// describes. The default is "default".
	Name string
	// Data is the folder of the embedded store. A replica that only reads shared stores
	// needs none.
	Data string
	// InMemory keeps the embedded store in memory, in place of Data, so that all of it
	// is lost when the service closes. It is for tests, and a file cannot set it.
	InMemory bool `yaml:"-"`

	// Feeds holds the settings of each feed by name, whether its stages are in the file
	// or come from [Feed].
	Feeds map[string]FeedConfig `yaml:"-"`
	// Timeout bounds a request to any feed that has no timeout of its own. The default
	// is [pipeline.DefaultTimeout].
	Timeout time.Duration `yaml:",nonzero"`
	// Params and Fields are those of [FeedConfig], for a service with one feed.
	Params pipeline.Params
	Fields []string

	// Features declares counters, rates, attributes and families, beside those of
	// [featureclient.DefaultSchema].
	Features featureclient.Schema `yaml:"-"`
	// Events says what each action of a user means.
	Events EventsConfig

	// Experiments is the path of a file of experiments, which is reloaded when it changes.
	Experiments string
	// Exposures is a folder for the log of what each user was shown. Without it the log
	// goes to Kafka's exposure topic, if there is one, and otherwise experiments are
	// logged to the folder "exposures" in Data.
	Exposures string
	// ExposureRetention is the age past which files of exposures are deleted. The default is
	// the retention of Events, which keeps them for ever unless it is set.
	ExposureRetention time.Duration `yaml:"exposure_retention,nonzero"`

	// Server holds the addresses and the credentials of the listeners.
	Server ServerConfig
	// Overload tunes the guard that sheds load.
	Overload OverloadConfig

	// History and FeatureStore say how each kind of data is read.
	History      HistoryConfig
	FeatureStore FeatureStoreConfig `yaml:"feature_store"`
	// Scylla, if set, moves the history and the features to ScyllaDB.
	Scylla *ScyllaConfig
	// Redis, if set, moves the feature families to Redis.
	Redis *RedisConfig
	// Kafka, if set, has events go through a topic before they are counted.
	Kafka *KafkaConfig
	// Flink matters only if the Flink job counts the events.
	Flink FlinkConfig

	stages []yamlfile.Node // the file's top-level pipeline
	at     yamlfile.Node   // the whole file, which gives errors their lines; zero without one
	path   string          // the file to watch for changes, if there is one
	text   []byte          // what that file held

	// withoutBuiltInCounters leaves the counters of the built-in feed out of the schema, where
	// nothing would read them or nothing could count them.
	withoutBuiltInCounters bool
}

// A FeedConfig holds the settings of one feed.
type FeedConfig struct {
	// Timeout bounds each request. The default is the service's.
	Timeout time.Duration `yaml:",nonzero"`
	// Params replaces the defaults of the stages' parameters.
	Params pipeline.Params
	// Fields names the columns that each item of a page carries back to the caller.
	Fields []string

	stages []yamlfile.Node // nil for a feed that is written in Go
}

// An EventsConfig says what each action of a user means.
type EventsConfig struct {
	// Viewed lists the actions that count as viewing an item. By default all do.
	Viewed []string `yaml:",nonzero"`
	// Intrigued and Ignored list the actions that put an item in the pool of that name.
	Intrigued, Ignored []string
	// Negative lists the actions by which a user rejects an item, such as "dislike". Nothing is
	// recommended to the user because of such an item, and the built-in feed takes the user
	// out of its count.
	Negative []string
	// Similar chooses the events from which similar items are learned.
	Similar SimilarConfig
	// Retention is the age past which events leave the log in Data, with the views and signals
	// that came from them. The default keeps them for ever. See [embedded.WithEventRetention].
	Retention time.Duration `yaml:",nonzero"`
}

// A SimilarConfig chooses events. The zero value chooses all of them.
type SimilarConfig struct {
	Actions  []string `yaml:",nonzero"`
	MinValue *float64 `yaml:"min_value"`
	// HalfLife, if it is set, makes co-visits fade; see [ingest.WithSimilarHalfLife].
	HalfLife time.Duration `yaml:"half_life"`
}

// WriterOptions returns the options that have an [ingest.Writer] treat events as a
// service with this config does.
func (e EventsConfig) WriterOptions() []ingest.Option {
	opts := []ingest.Option{
		ingest.WithViewActions(e.Viewed...),
		ingest.WithSignals(e.Intrigued, e.Ignored),
		ingest.WithSimilarActions(e.Similar.Actions...),
		ingest.WithSimilarHalfLife(e.Similar.HalfLife),
	}
	if least := e.Similar.MinValue; least != nil {
		opts = append(opts, ingest.WithSimilarMinValue(*least))
	}
	return opts
}

// An OverloadConfig holds the fields of [overload.Config] that a service can set.
type OverloadConfig struct {
	Target    time.Duration
	MinBudget float64 `yaml:"min_budget"`
}

func (o OverloadConfig) guardConfig() overload.Config {
	return overload.Config{Target: o.Target, MinBudget: o.MinBudget}
}

// resolve returns a path that was written in the config, taken from the config's folder.
func (c Config) resolve(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(c.at.File()), path)
}
