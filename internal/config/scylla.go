package config

import (
	"time"

	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/store/scylla"
)

type scyllaSection struct {
	At                  yamlfile.Node `yaml:"-"`
	Hosts               []string
	Keyspace            string
	Datacenter, Rack    string
	Username            string
	Password            yamlfile.Secret
	PasswordFile        string `yaml:"password_file"`
	TLS                 *TLS
	Replication         int           `yaml:",nonzero"`
	SentTTL             time.Duration `yaml:"sent_ttl,nonzero"`
	ViewedTTL           time.Duration `yaml:"viewed_ttl,nonzero"`
	SignalTTL           time.Duration `yaml:"signal_ttl,nonzero"`
	ViewedFromLocalRack bool          `yaml:"viewed_from_local_rack"`
	Timeout             time.Duration `yaml:",nonzero"`
}

// ScyllaConfig returns the scylla section, which must exist, with the files that
// it names read.
func (c *Config) ScyllaConfig() (scylla.Config, error) {
	s := c.Scylla
	out := scylla.Config{
		Hosts: s.Hosts, Keyspace: s.Keyspace, Datacenter: s.Datacenter, Rack: s.Rack, Username: s.Username,
		Replication: s.Replication, SentTTL: s.SentTTL, ViewedTTL: s.ViewedTTL, SignalTTL: s.SignalTTL,
		ViewedFromLocalRack: s.ViewedFromLocalRack, Timeout: s.Timeout,
	}
	var err error
	if out.Password, err = s.Password.Read(c.Path(s.PasswordFile)); err != nil {
		return out, s.At.Key("password_file").Errorf("%w", err)
	}
	out.TLS, err = s.TLS.Client(c.Path)
	return out, err
}
