package config

import "github.com/winnowfeed/winnow/internal/yamlfile"

// refuseIgnoredKeys refuses a key that has no effect without another that is absent.
func (c *Config) refuseIgnoredKeys() error {
	const noPeers = "it is for calls to the replicas under remote, and there are none"
	type condition struct {
		holds   bool
		section yamlfile.Node
		keys    []string
		why     string
	}
	credentials := []string{"token", "token_file", "tls"}
	conditions := []condition{
		{c.At.Key("pipeline").Blank(), c.At, []string{"pipeline"}, "it has no stages, so the built-in ones would serve"},
		{len(c.History.Remote) == 0, c.History.At, credentials, noPeers},
		{len(c.FeatureStore.Remote) == 0, c.FeatureStore.At, credentials, noPeers},
		{
			len(c.History.Remote) > 0 && c.Scylla == nil, c.History.At,
			[]string{"rate_limit"},
			"this process keeps no history; set it on the replicas under remote",
		},
		{
			!c.SharesFeatures() && len(c.Features.Families) == 0, c.FeatureStore.At,
			[]string{"rate_limit"},
			"it limits reads of families and of shared stores, and there are none",
		},
	}
	if c.Kafka != nil {
		conditions = append(conditions, condition{c.Kafka.SASL.Username == "", c.Kafka.At.Key("sasl"), []string{"mechanism"}, "there is no username"})
	}
	for _, cond := range conditions {
		for _, key := range cond.keys {
			if cond.holds && cond.section.Has(key) {
				return cond.section.Key(key).Errorf("%s would be ignored: %s", key, cond.why)
			}
		}
	}
	return nil
}
