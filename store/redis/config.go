package redis

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/winnowfeed/winnow/internal/credential"
	"github.com/winnowfeed/winnow/pipeline"
)

// What the zero fields of a [Config] stand for.
const (
	defaultPrefix  = "winnow"
	defaultTimeout = 5 * time.Second
)

// A Config says where Redis is. Only Hosts is required.
type Config struct {
	// Hosts are one server, or some nodes of a Cluster, as "host" or "host:port".
	// The rest of a Cluster is discovered.
	Hosts []string
	// Database is the number of a standalone server's database.
	Database int
	// Prefix begins every key, so that services can share a server. The default is "winnow".
	Prefix string
	// Username and Password are for servers that ask for them.
	Username string
	Password string `json:"-"`
	// TLS, if set, encrypts every connection.
	TLS *tls.Config
	// Timeout bounds connecting, and each round trip. The default is 5 seconds.
	Timeout time.Duration
	// AllowDown lets [Open] succeed while Redis is down. The store then connects in the
	// background, and calls fail at once until it has. A wrong password still fails Open.
	AllowDown bool
}

// Format prints c with its password hidden.
func (c Config) Format(f fmt.State, _ rune) {
	type config Config // which lacks this method
	c.Password = credential.Mask(c.Password)
	fmt.Fprintf(f, fmt.FormatString(f, 'v'), config(c))
}

// Validate returns the first fault in c, as a [pipeline.ErrInvalid], or nil.
func (c Config) Validate() error {
	invalid := func(fault string) error { return fmt.Errorf("%w: redis: %s", pipeline.ErrInvalid, fault) }
	for _, host := range c.Hosts {
		if host == "" || strings.ContainsAny(host, "/@, ") { // not quoted: a URL may hold a password
			return invalid(`each host must be "host" or "host:port", not a URL or a list`)
		}
	}
	switch {
	case len(c.Hosts) == 0:
		return invalid("hosts is missing")
	case strings.ContainsAny(c.Prefix, "{}"):
		return invalid("the prefix has a brace, which a Cluster would place keys by")
	case c.Database < 0:
		return invalid("the database is negative")
	case c.Timeout < 0:
		return invalid("the timeout is negative")
	}
	return nil
}

func (c Config) filled() Config {
	c.Prefix, c.Timeout = cmp.Or(c.Prefix, defaultPrefix), cmp.Or(c.Timeout, defaultTimeout)
	hosts := make([]string, len(c.Hosts))
	for i, host := range c.Hosts {
		if _, _, err := net.SplitHostPort(host); err != nil {
			host = net.JoinHostPort(strings.Trim(host, "[]"), "6379")
		}
		hosts[i] = host
	}
	c.Hosts = hosts
	return c
}

func (c Config) driver() rueidis.ClientOption {
	return rueidis.ClientOption{
		InitAddress:  c.Hosts,
		SelectDB:     c.Database,
		Username:     c.Username,
		Password:     c.Password,
		TLSConfig:    c.TLS,
		Dialer:       net.Dialer{Timeout: c.Timeout},
		DisableCache: true, // the feature client has its own
		// Otherwise a lone call ignores cancellation, and its deadline closes the connection.
		AlwaysPipelining: true,
		// By default a read of a dead server is tried until its deadline. Two more
		// tries replace a broken connection, or follow a slot that is moving.
		RetryDelay: func(attempts int, _ rueidis.Completed, _ error) time.Duration {
			if attempts > 2 {
				return -1
			}
			return time.Duration(attempts) * 2 * time.Millisecond
		},
	}
}
