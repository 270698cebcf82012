package winnow

import (
	"cmp"
	"errors"
	"net"
	"strings"

	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/store/scylla"
)

type flinkKafka struct {
	Brokers         []string     `json:"brokers"`
	Topic           string       `json:"topic"`
	DeadLetterTopic string       `json:"deadLetterTopic"`
	Group           string       `json:"group"`
	Format          kafka.Format `json:"format"`
	Rack            string       `json:"rack"`
	Mechanism       string       `json:"mechanism"`
	Access          flinkAccess  `json:"access"`
}

type flinkScylla struct {
	Hosts      []string    `json:"hosts"`
	Keyspace   string      `json:"keyspace"`
	Datacenter string      `json:"datacenter"`
	Access     flinkAccess `json:"access"`
}

// A flinkAccess names the files that hold secrets, which the job reads when it is submitted.
type flinkAccess struct {
	Username     string `json:"username"`
	PasswordFile string `json:"passwordFile"`
	TLS          bool   `json:"tls"`
	CAFile       string `json:"caFile"`
	CertFile     string `json:"certFile"`
	KeyFile      string `json:"keyFile"`
}

func (p *flinkPlan) connect(cfg Config) error {
	k, s := cfg.Kafka, cfg.Scylla
	if k.SASL.Password.Exists() || s.Password.Exists() {
		return errors.New("a plan holds no secrets: use password_file in place of password")
	}
	if err := (scylla.Config{Hosts: s.Hosts, Keyspace: s.Keyspace}).Validate(); err != nil {
		return invalidAt(cfg.at.Key("scylla"), err)
	}
	filled := kafka.Config{
		Brokers: k.Brokers, Topic: k.Topic, DeadLetterTopic: k.DeadLetterTopic, Group: k.Group, ValueFormat: k.Format,
		Mechanism: k.SASL.Mechanism, Username: k.SASL.Username, Password: k.SASL.PasswordFile, // only checked for being set
	}.WithDefaults()
	if err := filled.Validate(); err != nil {
		return invalidAt(cfg.at.Key("kafka"), err)
	}
	p.Kafka = flinkKafka{
		Brokers: withPort(k.Brokers, "9092"), Topic: filled.Topic, DeadLetterTopic: filled.DeadLetterTopic,
		Group: filled.Group, Format: filled.ValueFormat, Rack: cmp.Or(k.Rack, s.Rack), Mechanism: filled.Mechanism,
		Access: flinkAccess{Username: k.SASL.Username, PasswordFile: cfg.resolve(k.SASL.PasswordFile)},
	}
	p.Scylla = flinkScylla{
		Hosts: withPort(s.Hosts, "9042"), Keyspace: strings.ToLower(cmp.Or(s.Keyspace, scylla.DefaultKeyspace)), Datacenter: s.Datacenter,
		Access: flinkAccess{Username: s.Username, PasswordFile: cfg.resolve(s.PasswordFile)},
	}
	if t := k.TLS; t != nil {
		p.Kafka.Access.encrypt(cfg, t.CAFile, t.CertFile, t.KeyFile)
	}
	if t := s.TLS; t != nil {
		p.Scylla.Access.encrypt(cfg, t.CAFile, t.CertFile, t.KeyFile)
	}
	return nil
}

func (a *flinkAccess) encrypt(cfg Config, ca, cert, key string) {
	a.TLS, a.CAFile, a.CertFile, a.KeyFile = true, cfg.resolve(ca), cfg.resolve(cert), cfg.resolve(key)
}

func withPort(hosts []string, port string) []string {
	addrs := make([]string, len(hosts))
	for i, host := range hosts {
		if _, _, err := net.SplitHostPort(host); err != nil {
			host = net.JoinHostPort(strings.Trim(host, "[]"), port)
		}
		addrs[i] = host
	}
	return addrs
}
