// Package config reads the file that describes a service.
package config

import (
	"cmp"
	_ "embed" // for the built-in config
	"path/filepath"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/overload"
)

//go:embed default.yaml
var builtIn []byte

const builtInName = "the built-in config"

// A Config is a config file, checked as far as it can be without its stages.
type Config struct {
	At           yamlfile.Node `yaml:"-"`
	Name         string
	Timeout      time.Duration `yaml:",nonzero"`
	Server       serverSection
	Overload     overloadSection
	Features     features
	Events       events
	Pipeline     []yamlfile.Node
	Params       pipeline.Params
	History      history
	Scylla       *scyllaSection
	Redis        *redisSection
	Kafka        *kafkaSection
	FeatureStore featureStore `yaml:"feature_store"`

	Schema featureclient.Schema `yaml:"-"`
}

type overloadSection struct {
	At        yamlfile.Node `yaml:"-"`
	Target    time.Duration
	MinBudget float64 `yaml:"min_budget"`
}

// Config returns the section as a guard takes it.
func (s overloadSection) Config() overload.Config {
	return overload.Config{Target: s.Target, MinBudget: s.MinBudget}
}

type history struct {
	At        yamlfile.Node `yaml:"-"`
	RateLimit *int          `yaml:"rate_limit"`
	Remote    []string
	Token     yamlfile.Secret
	TokenFile string `yaml:"token_file"`
	TLS       *TLS
}

type events struct {
	At                 yamlfile.Node `yaml:"-"`
	Viewed             []string      `yaml:",nonzero"`
	Intrigued, Ignored []string
	Similar            struct {
		Actions  []string `yaml:",nonzero"`
		MinValue *float64 `yaml:"min_value"`
	}
}

// Load reads the config at path. What it leaves out, or everything if path is
// empty, is as in the built-in one.
func Load(path string) (*Config, error) {
	if path == "" {
		return Parse(builtInName, builtIn)
	}
	text, err := yamlfile.ReadText(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse is [Load] for text that errors will call name.
func Parse(name string, text []byte) (*Config, error) {
	file, err := yamlfile.Parse(name, text)
	if err != nil {
		return nil, err
	}
	base, err := yamlfile.Parse(builtInName, builtIn)
	if err != nil {
		return nil, err
	}
	c := &Config{}
	if err := cmp.Or(base.Decode(c), file.Decode(c)); err != nil {
		return nil, err
	}
	if n := c.History.RateLimit; n != nil && *n < 0 {
		return nil, c.History.At.Key("rate_limit").Errorf("rate_limit is negative; 0 lifts the limit")
	}
	if err := ingest.CheckSignals(c.Events.Intrigued, c.Events.Ignored); err != nil {
		return nil, c.Events.At.Key("ignored").Errorf("%s", Plain(err))
	}
	if err := c.Overload.Config().Validate(); err != nil {
		return nil, c.Overload.At.Errorf("%s", Plain(err))
	}
	if err := c.FeatureStore.settle(c.Scylla != nil); err != nil {
		return nil, err
	}
	if err := c.refuseIgnoredKeys(); err != nil {
		return nil, err
	}
	if c.Schema, err = c.Features.schema(); err != nil {
		return nil, err
	}
	return c, nil
}

// Path resolves a path written in the config, from the config's own folder.
func (c *Config) Path(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(c.At.File()), path)
}

// WriterOptions says how events are to be taken in.
func (c *Config) WriterOptions() []ingest.Option {
	opts := []ingest.Option{
		ingest.WithViewActions(c.Events.Viewed...),
		ingest.WithSignals(c.Events.Intrigued, c.Events.Ignored),
		ingest.WithSimilarActions(c.Events.Similar.Actions...),
	}
	if least := c.Events.Similar.MinValue; least != nil {
		opts = append(opts, ingest.WithSimilarMinValue(*least))
	}
	return opts
}

// Plain returns the message of err without the prefix that only an API needs.
func Plain(err error) string {
	return strings.Replace(err.Error(), pipeline.ErrInvalid.Error()+": ", "", 1)
}
