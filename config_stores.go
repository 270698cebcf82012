package winnow

import (
	"errors"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/store/redis"
	"github.com/winnowfeed/winnow/store/scylla"
)

// A HistoryConfig says how the history of what users were sent and have viewed is read.
type HistoryConfig struct {
	// RateLimit is the most reads a second for one user, and 0 lifts the limit. By
	// default only a shared store has one.
	RateLimit *int `yaml:"rate_limit"`
	// PageLogMiB is the most that this process writes in an hour to the log of served pages,
	// which the admin page shows. The default is 4,096, and 0 keeps no log.
	PageLogMiB *uint32 `yaml:"page_log_mib"`
	// Remote lists the gRPC addresses of the replicas that serve the history.
	Remote []string
	// Token, TokenFile and TLS are the credentials for those replicas.
	Token     Secret
	TokenFile string `yaml:"token_file"`
	TLS       *TLS
}

// A FeatureStoreConfig says where features are kept, and how they are read.
type FeatureStoreConfig struct {
	// Backend is "scylla" or "embedded". The default is ScyllaDB if the config has it.
	Backend string
	// Remote lists the gRPC addresses of the replicas that serve the features.
	Remote []string
	// Token, TokenFile and TLS are the credentials for those replicas.
	Token     Secret
	TokenFile string `yaml:"token_file"`
	TLS       *TLS
	// Staleness, CacheMiB and RateLimit replace the defaults of package featureclient.
	Staleness *time.Duration
	CacheMiB  *uint32 `yaml:"cache_mib"`
	RateLimit *uint32 `yaml:"rate_limit"`
}

func (f FeatureStoreConfig) clientOptions() []featureclient.Option {
	var opts []featureclient.Option
	if f.Staleness != nil {
		opts = append(opts, featureclient.WithStaleness(*f.Staleness))
	}
	if f.CacheMiB != nil {
		opts = append(opts, featureclient.WithCacheSize(int(*f.CacheMiB)<<20))
	}
	if f.RateLimit != nil {
		opts = append(opts, featureclient.WithRateLimit(int(*f.RateLimit)))
	}
	return opts
}

func (c Config) featuresOnScylla() bool {
	return c.Scylla != nil && c.FeatureStore.Backend != "embedded"
}

// sharesFeatures reports whether the features are kept outside the process.
func (c Config) sharesFeatures() bool { return c.featuresOnScylla() || len(c.FeatureStore.Remote) > 0 }

// A ScyllaConfig names a ScyllaDB or Cassandra cluster. [scylla.Config] explains the fields.
type ScyllaConfig struct {
	Hosts               []string
	Keyspace            string
	Datacenter, Rack    string
	Username            string
	Password            Secret
	PasswordFile        string `yaml:"password_file"`
	TLS                 *TLS
	Replication         int           `yaml:",nonzero"`
	SentTTL             time.Duration `yaml:"sent_ttl,nonzero"`
	ViewedTTL           time.Duration `yaml:"viewed_ttl,nonzero"`
	SignalTTL           time.Duration `yaml:"signal_ttl,nonzero"`
	ViewedFromLocalRack bool          `yaml:"viewed_from_local_rack"`
	Timeout             time.Duration `yaml:",nonzero"`
}

// ScyllaConfig returns c.Scylla as [scylla.Open] takes it, with its secrets read.
func (c Config) ScyllaConfig() (scylla.Config, error) {
	s := c.Scylla
	if s == nil {
		return scylla.Config{}, errors.New("the config has no scylla section")
	}
	out := scylla.Config{
		Hosts: s.Hosts, Keyspace: s.Keyspace, Datacenter: s.Datacenter, Rack: s.Rack, Username: s.Username,
		Replication: s.Replication, SentTTL: s.SentTTL, ViewedTTL: s.ViewedTTL, SignalTTL: s.SignalTTL,
		ViewedFromLocalRack: s.ViewedFromLocalRack, Timeout: s.Timeout,
	}
	var err error
	if out.Password, err = s.Password.Read(c.resolve(s.PasswordFile)); err != nil {
		return out, c.at.Key("scylla").Key("password_file").Errorf("%w", err)
	}
	out.TLS, err = c.clientTLS(s.TLS)
	return out, err
}

// A RedisConfig names a Redis server or cluster. [redis.Config] explains the fields.
type RedisConfig struct {
	Hosts        []string
	Database     int
	Prefix       string
	Username     string
	Password     Secret
	PasswordFile string `yaml:"password_file"`
	TLS          *TLS
	Timeout      time.Duration `yaml:",nonzero"`
}

// redisConfig returns c.Redis, which must be set, checked and with its secrets read.
func (c Config) redisConfig() (redis.Config, error) {
	s, at := c.Redis, c.at.Key("redis")
	out := redis.Config{Hosts: s.Hosts, Database: s.Database, Prefix: s.Prefix, Username: s.Username, Timeout: s.Timeout}
	err := out.Validate()
	if err != nil {
		return out, invalidAt(at, err)
	}
	if out.Password, err = s.Password.Read(c.resolve(s.PasswordFile)); err != nil {
		return out, at.Key("password_file").Errorf("%w", err)
	}
	if out.TLS, err = c.clientTLS(s.TLS); err != nil {
		return out, err
	}
	if len(c.Features.Families) == 0 {
		return out, at.Errorf("redis would be ignored: it keeps only feature families, and features.families declares none")
	}
	return out, nil
}

// A KafkaConfig names a Kafka cluster and its topics. [kafka.Config] explains the fields.
type KafkaConfig struct {
	Brokers         []string
	Topic           string
	DeadLetterTopic string `yaml:"dead_letter_topic"`
	ExposureTopic   string `yaml:"exposure_topic"`
	Partitions      int    `yaml:",nonzero"`
	Group           string
	Format          kafka.Format
	Rack            string
	TLS             *TLS
	SASL            SASLConfig

	// Consume has the service count the topic's events into ScyllaDB itself, so that no
	// separate ingester is needed. Set it on one process, which needs [Config.Data]. A
	// service whose features are in the embedded store always counts them.
	Consume bool
}

// A SASLConfig is a login to Kafka.
type SASLConfig struct {
	Mechanism, Username string
	Password            Secret
	PasswordFile        string `yaml:"password_file"`
}

// KafkaConfig returns c.Kafka as package kafka takes it, checked and with its secrets read.
// Another program can publish events to the service with it and [Config.Schema].
func (c Config) KafkaConfig() (kafka.Config, error) {
	s, at := c.Kafka, c.at.Key("kafka")
	if s == nil {
		return kafka.Config{}, errors.New("the config has no kafka section")
	}
	out := kafka.Config{
		Brokers: s.Brokers, Topic: s.Topic, DeadLetterTopic: s.DeadLetterTopic, ExposureTopic: s.ExposureTopic,
		Partitions: s.Partitions, Group: s.Group, ValueFormat: s.Format, Rack: s.Rack,
		Mechanism: s.SASL.Mechanism, Username: s.SASL.Username,
	}
	if out.Rack == "" && c.Scylla != nil {
		out.Rack = c.Scylla.Rack
	}
	var err error
	if out.Password, err = s.SASL.Password.Read(c.resolve(s.SASL.PasswordFile)); err != nil {
		return out, at.Key("sasl").Errorf("%w", err)
	}
	out = out.WithDefaults()
	if err := out.Validate(); err != nil {
		return out, invalidAt(at, err)
	}
	out.TLS, err = c.clientTLS(s.TLS)
	return out, err
}
