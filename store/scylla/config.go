package scylla

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/internal/credential"
	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
)

// What the zero fields of a [Config] stand for.
const (
	DefaultKeyspace    = "winnow"
	DefaultReplication = 3
	DefaultSentTTL     = 2 * duration.Day
	DefaultViewedTTL   = 45 * duration.Day
	DefaultSignalTTL   = 45 * duration.Day
	DefaultTimeout     = 5 * time.Second
)

const (
	maxTTL      = 5 * 365 * duration.Day
	defaultPort = 9042
)

// A Config says where the cluster is and how history is kept in it. Only Hosts
// is always required.
type Config struct {
	// Hosts are some nodes of the datacenter, as "host" or "host:port". The
	// rest are discovered. The first port given is that of every node that names
	// none, and the default is 9042.
	Hosts []string
	// AddressTranslator, if set, maps the addresses that nodes advertise to those at
	// which this process can reach them. A cluster of one node needs none: it is
	// reached at its host, as a node in a container must be.
	AddressTranslator gocql.AddressTranslator
	// Keyspace holds the tables. As in CQL, letter case does not matter.
	Keyspace string
	// Datacenter and Rack are where this process runs. Either may be empty if
	// there is just one to choose from. [Migrate] needs no rack.
	Datacenter, Rack string

	// Username and Password are for clusters that ask for them.
	Username string
	Password string `json:"-"`
	// TLS, if set, encrypts every connection.
	TLS *tls.Config

	// Replication is the number of copies in a keyspace that [Migrate] creates.
	Replication int
	// These are how long rows are kept, from one second to five years. [Migrate]
	// sets them on the tables; a [Store] follows the tables.
	SentTTL, ViewedTTL, SignalTTL time.Duration

	// ViewedFromLocalRack reads viewed history from one replica, not a quorum.
	// That saves traffic between racks, and may miss a view until it gets there.
	ViewedFromLocalRack bool
	// Timeout bounds one query, with its retries.
	Timeout time.Duration

	// Clock is this machine's clock, by default [time.Now]. The store uses it only to
	// measure the time between readings of the cluster's: see [Store.Now].
	Clock func() time.Time `json:"-"`
	// Logger is told of outages and, at debug level, what the driver logs. The
	// default is [slog.Default].
	Logger *slog.Logger
	// Observer, if set, sees every attempt at a query for history or features,
	// except batches.
	Observer gocql.QueryObserver
}

// Format prints c with its password hidden.
func (c Config) Format(f fmt.State, _ rune) {
	type config Config // which lacks this method
	c.Password = credential.Mask(c.Password)
	fmt.Fprintf(f, fmt.FormatString(f, 'v'), config(c))
}

var keyspaceName = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_]{0,47}$`)

// Validate says what [Open] and [Migrate] would refuse in c, without connecting.
func (c Config) Validate() error {
	_, err := c.resolveToConnect()
	return err
}

func (c Config) resolveToConnect() (Config, error) {
	c, err := c.resolve()
	if err == nil && len(c.Hosts) == 0 {
		err = invalid("hosts is empty")
	}
	return c, err
}

// resolve returns c with its defaults, or says what is wrong with it.
func (c Config) resolve() (Config, error) {
	c.Keyspace = cmp.Or(c.Keyspace, DefaultKeyspace)
	if !keyspaceName.MatchString(c.Keyspace) {
		return c, invalid("keyspace %q must be a letter and then up to 47 letters, digits or underscores", c.Keyspace)
	}
	c.Keyspace = strings.ToLower(c.Keyspace)
	if c.Keyspace == "system" || strings.HasPrefix(c.Keyspace, "system_") {
		return c, invalid("keyspace %q is reserved for the server", c.Keyspace)
	}
	for i, host := range c.Hosts {
		// The host is not quoted back, since a URL may hold a password.
		if host == "" || strings.ContainsAny(host, "@/, ") {
			return c, invalid("hosts[%d] must be one host or host:port, with no scheme or credentials", i)
		}
		if _, port, err := net.SplitHostPort(host); err == nil {
			if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
				return c, invalid("the port of hosts[%d] must be a number from 1 to 65535", i)
			}
		}
	}
	if c.Username == "" && c.Password != "" {
		return c, invalid("there is a password but no username")
	}
	if c.Replication < 0 || c.Timeout < 0 {
		return c, invalid("neither replication nor timeout may be negative")
	}
	c.Replication = cmp.Or(c.Replication, DefaultReplication)
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	c.SentTTL = cmp.Or(c.SentTTL, DefaultSentTTL)
	c.ViewedTTL = cmp.Or(c.ViewedTTL, DefaultViewedTTL)
	c.SignalTTL = cmp.Or(c.SignalTTL, DefaultSignalTTL)
	for name, ttl := range map[string]time.Duration{"sent": c.SentTTL, "viewed": c.ViewedTTL, "signal": c.SignalTTL} {
		if ttl < time.Second || ttl > maxTTL {
			return c, invalid("%s_ttl is %v; it must be from 1s to %s", name, ttl, duration.Format(maxTTL))
		}
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Clock == nil {
		c.Clock = time.Now
	}
	return c, nil
}

// port returns the port of the nodes that name none. ScyllaDB does not advertise its nodes' ports.
func (c Config) port() int {
	for _, host := range c.Hosts {
		if _, port, err := net.SplitHostPort(host); err == nil {
			n, _ := strconv.Atoi(port) // resolve has checked it
			return n
		}
	}
	return defaultPort
}

// qualify returns a table's full name. The quotes allow a keyspace that is
// spelt like a CQL keyword.
func (c Config) qualify(table string) string { return `"` + c.Keyspace + `".` + table }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: scylla: %s", pipeline.ErrInvalid, fmt.Sprintf(format, args...))
}
