package config

import (
	"time"

	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/store/redis"
)

type redisSection struct {
	At           yamlfile.Node `yaml:"-"`
	Hosts        []string
	Database     int
	Prefix       string
	Username     string
	Password     yamlfile.Secret
	PasswordFile string `yaml:"password_file"`
	TLS          *TLS
	Timeout      time.Duration `yaml:",nonzero"`
}

// RedisConfig returns the redis section, which must exist, checked and with the files
// that it names read.
func (c *Config) RedisConfig() (redis.Config, error) {
	s := c.Redis
	out := redis.Config{Hosts: s.Hosts, Database: s.Database, Prefix: s.Prefix, Username: s.Username, Timeout: s.Timeout}
	err := out.Validate()
	if err != nil {
		return out, s.At.Errorf("%s", Plain(err))
	}
	if out.Password, err = s.Password.Read(c.Path(s.PasswordFile)); err != nil {
		return out, s.At.Key("password_file").Errorf("%w", err)
	}
	out.TLS, err = s.TLS.Client(c.Path)
	if err == nil && len(c.Schema.Families) == 0 {
		err = s.At.Errorf("redis would be ignored: it keeps only feature families, and features.families declares none")
	}
	return out, err
}
