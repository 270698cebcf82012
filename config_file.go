package winnow

import (
	"errors"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
)

// LoadConfig reads a config from a YAML file. An error gives the file and the line. Paths
// in the file are relative to its folder. An empty path gives the zero Config.
//
// A service that is opened with the result reloads its feeds when the file changes.
func LoadConfig(path string) (Config, error) {
	if path == "" {
		return Config{}, nil
	}
	text, err := yamlfile.ReadText(path)
	if err != nil {
		return Config{}, err
	}
	cfg, err := ParseConfig(path, text)
	if err != nil {
		return Config{}, err
	}
	cfg.path, cfg.text = path, text
	return cfg, nil
}

// ParseConfig is [LoadConfig] for text that is already in memory, such as an embedded
// file. Errors call the text name. Nothing is reloaded.
func ParseConfig(name string, text []byte) (Config, error) {
	file, err := yamlfile.Parse(name, text)
	if err != nil {
		return Config{}, err
	}
	cfg := Config{at: file}
	// These keys have another form in a file than in a Config.
	var rest struct {
		Pipeline []yamlfile.Node
		Feeds    map[string]yamlfile.Node
		Features featuresSection
	}
	if err := file.Decode(&cfg, &rest); err != nil {
		return Config{}, err
	}
	cfg.stages = rest.Pipeline
	if cfg.Feeds, err = parseFeeds(rest.Feeds); err != nil {
		return Config{}, err
	}
	if cfg.Features, err = rest.Features.schema(); err != nil {
		return Config{}, err
	}
	if err := cfg.validate(); err != nil {
		return Config{}, err
	}
	if err := cfg.refuseIgnoredKeys(); err != nil {
		return Config{}, err
	}
	// A program may replace these with paths of its own, which are not relative to the file.
	cfg.Data, cfg.Experiments, cfg.Exposures = cfg.resolve(cfg.Data), cfg.resolve(cfg.Experiments), cfg.resolve(cfg.Exposures)
	return cfg, nil
}

func parseFeeds(nodes map[string]yamlfile.Node) (map[string]FeedConfig, error) {
	feeds := map[string]FeedConfig{}
	for name, node := range nodes {
		var feed FeedConfig
		var rest struct{ Pipeline []yamlfile.Node }
		if err := node.Decode(&feed, &rest); err != nil {
			return nil, err
		}
		feed.stages = rest.Pipeline
		feeds[name] = feed
	}
	return feeds, nil
}

// validate checks all that can be checked without reading a file or building a stage.
func (c Config) validate() error {
	if c.InMemory && c.Data != "" {
		return errors.New("the config has both Data and InMemory; choose one")
	}
	if limit := c.History.RateLimit; limit != nil && *limit < 0 {
		return c.at.Key("history").Key("rate_limit").Errorf("rate_limit is negative; 0 lifts the limit")
	}
	if c.Events.Retention < 0 {
		return c.at.Key("events").Key("retention").Errorf("retention is negative; leave it out to keep events for ever")
	}
	if c.ExposureRetention < 0 {
		return c.at.Key("exposure_retention").Errorf("exposure_retention is negative; leave it out to keep exposures as long as events")
	}
	if h := c.Events.Similar.HalfLife; h != 0 && h < time.Minute {
		return c.at.Key("events").Key("similar").Key("half_life").Errorf("half_life is under a minute; leave it out for co-visits that never fade")
	}
	if err := ingest.CheckSignals(c.Events.Intrigued, c.Events.Ignored); err != nil {
		return invalidAt(c.at.Key("events").Key("ignored"), err)
	}
	if err := c.checkNegative(); err != nil {
		return err
	}
	if err := c.Overload.guardConfig().Validate(); err != nil {
		return invalidAt(c.at.Key("overload"), err)
	}
	switch backend, at := c.FeatureStore.Backend, c.at.Key("feature_store").Key("backend"); {
	case backend == "scylla" && c.Scylla == nil:
		return at.Errorf("the backend is scylla, but there is no scylla section")
	case backend != "" && backend != "scylla" && backend != "embedded":
		return at.Errorf("the backend is %q, and must be scylla or embedded", backend)
	}
	return nil
}

// refuseIgnoredKeys refuses a key of the file that would have no effect, since whoever
// wrote it expects one.
func (c Config) refuseIgnoredKeys() error {
	const noPeers = "it is for calls to the replicas under remote, and there are none"
	credentials, rateLimit := []string{"token", "token_file", "tls"}, []string{"rate_limit"}
	history, featureStore := c.at.Section("history"), c.at.Section("feature_store")
	for _, rule := range []struct {
		ignored bool
		section yamlfile.Node
		keys    []string
		why     string
	}{
		{c.at.Key("pipeline").Blank(), c.at, []string{"pipeline"}, "it has no stages, so the built-in ones would serve"},
		{len(c.Feeds) == 0, c.at, []string{"feeds"}, "it names no feed"},
		{len(c.Feeds) > 0, c.at, []string{"pipeline"}, "the config has feeds, so move it under one of them"},
		{len(c.History.Remote) == 0, history, credentials, noPeers},
		{len(c.FeatureStore.Remote) == 0, featureStore, credentials, noPeers},
		{len(c.History.Remote) > 0 && c.Scylla == nil, history, rateLimit, "this process keeps no history; set it on the replicas under remote"},
		{!c.sharesFeatures() && len(c.Features.Families) == 0, featureStore, rateLimit, "it limits reads of families and of shared stores, and there are none"},
		{c.Kafka != nil && !c.Kafka.Consume && !c.sharesFeatures(), c.at.Section("kafka"), []string{"consume"}, "no other process can count events into the embedded store"},
		{c.Kafka != nil && c.Kafka.SASL.Username == "", c.at.Section("kafka").Section("sasl"), []string{"mechanism"}, "there is no username"},
	} {
		for _, key := range rule.keys {
			if rule.ignored && rule.section.Has(key) {
				return rule.section.Key(key).Errorf("%s would be ignored: %s", key, rule.why)
			}
		}
	}
	return nil
}

// invalidAt places the error of a Validate method at a line of the config. It drops the
// prefix of [pipeline.ErrInvalid], which speaks of a request.
func invalidAt(at yamlfile.Node, err error) error {
	return at.Errorf("%s", strings.Replace(err.Error(), pipeline.ErrInvalid.Error()+": ", "", 1))
}
