package config

import (
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/internal/yamlfile"
)

type kafkaSection struct {
	At              yamlfile.Node `yaml:"-"`
	Brokers         []string
	Topic           string
	DeadLetterTopic string `yaml:"dead_letter_topic"`
	ExposureTopic   string `yaml:"exposure_topic"`
	Partitions      int    `yaml:",nonzero"`
	Group           string
	Format          string
	Rack            string
	TLS             *TLS
	SASL            struct {
		Mechanism, Username string
		Password            yamlfile.Secret
		PasswordFile        string `yaml:"password_file"`
	}
}

// KafkaConfig returns the kafka section, which must exist, checked and with the files
// that it names read.
func (c *Config) KafkaConfig() (out kafka.Config, err error) {
	s := c.Kafka
	out = kafka.Config{
		Brokers: s.Brokers, Topic: s.Topic, DeadLetterTopic: s.DeadLetterTopic, ExposureTopic: s.ExposureTopic,
		Partitions: s.Partitions, Group: s.Group, ValueFormat: kafka.Format(s.Format), Rack: s.Rack,
		Mechanism: s.SASL.Mechanism, Username: s.SASL.Username,
	}
	if out.Rack == "" && c.Scylla != nil {
		out.Rack = c.Scylla.Rack
	}
	if out.Password, err = s.SASL.Password.Read(c.Path(s.SASL.PasswordFile)); err != nil {
		return out, s.At.Key("sasl").Errorf("%w", err)
	}
	out = out.WithDefaults()
	if err := out.Validate(); err != nil {
		return out, s.At.Errorf("%s", Plain(err))
	}
	out.TLS, err = s.TLS.Client(c.Path)
	return out, err
}
