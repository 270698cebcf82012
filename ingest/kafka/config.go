// Package kafka carries events through Kafka or Redpanda: any process publishes
// them, and one consumes them into an [ingest.Writer].
//
// [Migrate] creates the topics of a [Config]. Then call [NewPublisher] where events
// arrive, and [NewConsumer] where they are counted.
//
// # Guarantees
//
// A publish returns once every in-sync replica has the records. The consumer's place
// in the topic is stored in the same commit as the counts, so after a crash, or from
// a backup, it goes on with exactly the first record that they lack. A store that is
// slow or down holds it up and loses nothing. A record that cannot be read is in the
// dead-letter topic, with the reason, before the consumer moves past it.
package kafka

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/winnowfeed/winnow/internal/credential"
	"github.com/winnowfeed/winnow/pipeline"
)

// A Format is how the values of records are written.
type Format string

// JSON has the fields of the JSON API; Protobuf is the messages of winnow.v1.
const (
	JSON     Format = "json"
	Protobuf Format = "protobuf"
)

// A Config says which cluster and topics to use. Only Brokers is required.
type Config struct {
	Brokers []string
	// Topic holds the events. The default is winnow.events.
	Topic string
	// DeadLetterTopic gets the records that cannot be read. The default is Topic
	// with ".dead" added.
	DeadLetterTopic string
	// ExposureTopic is where [Publisher.Exposures] writes. By default there is none.
	ExposureTopic string
	// Partitions is the number that [Migrate] gives a new topic. The default is 12.
	Partitions int
	// Group is the consumer group under which the consumer shows its place, for tools
	// that watch lag. The default is winnow.
	Group string
	// ValueFormat is JSON by default.
	ValueFormat Format
	// Rack is this process's zone, so that it can fetch from a follower there.
	Rack string
	// TLS, if not nil, encrypts the connections.
	TLS *tls.Config
	// Mechanism is the SASL mechanism for Username and Password: plain,
	// scram-sha-256 or, by default, scram-sha-512.
	Mechanism, Username string
	Password            string `json:"-"`
	// Clock dates the records that are published, which decides whether an event is from
	// before the deletion of its user. The default is [time.Now].
	Clock func() time.Time `json:"-"`
	// Logger is [slog.Default] by default.
	Logger *slog.Logger
	// Meters, if not nil, gets the consumer's metrics.
	Meters metric.MeterProvider
}

var topicName = regexp.MustCompile(`^[\w.-]{1,249}$`)

// Format prints c with its password hidden.
func (c Config) Format(f fmt.State, _ rune) {
	type config Config // which lacks this method
	c.Password = credential.Mask(c.Password)
	fmt.Fprintf(f, fmt.FormatString(f, 'v'), config(c))
}

// WithDefaults returns c with its defaults filled in.
func (c Config) WithDefaults() Config {
	c.Topic, c.Group = cmp.Or(c.Topic, "winnow.events"), cmp.Or(c.Group, "winnow")
	c.DeadLetterTopic = cmp.Or(c.DeadLetterTopic, c.Topic+".dead")
	c.ValueFormat = Format(strings.ToLower(string(cmp.Or(c.ValueFormat, JSON))))
	c.Mechanism = strings.ToLower(cmp.Or(c.Mechanism, "scram-sha-512"))
	c.Partitions, c.Logger = cmp.Or(c.Partitions, 12), cmp.Or(c.Logger, slog.Default())
	if c.Meters == nil {
		c.Meters = noop.NewMeterProvider()
	}
	return c
}

// Validate returns the first fault in c, as a [pipeline.ErrInvalid], or nil.
func (c Config) Validate() error {
	c = c.WithDefaults()
	var fault string
	misnamed := slices.IndexFunc(c.topics(), func(name string) bool { return !topicName.MatchString(name) })
	switch {
	case len(c.Brokers) == 0:
		fault = "there are no brokers"
	case slices.ContainsFunc(c.Brokers, func(b string) bool { return strings.Contains(b, "@") }): // not quoted: it may hold a password
		fault = "a broker must be host:port, with no credentials"
	case slices.ContainsFunc(c.Brokers, func(addr string) bool { return addr == "" || strings.ContainsAny(addr, ", /") }):
		fault = fmt.Sprintf("the brokers are %q, and each must be one host or host:port", c.Brokers)
	case misnamed >= 0:
		fault = fmt.Sprintf("the topic %.300q must be 1 to 249 letters, digits, dots, dashes or underscores", c.topics()[misnamed])
	case c.ValueFormat != JSON && c.ValueFormat != Protobuf:
		fault = fmt.Sprintf("the format is %q, and must be json or protobuf", c.ValueFormat)
	case c.Topic == c.DeadLetterTopic || c.Topic == c.ExposureTopic || c.DeadLetterTopic == c.ExposureTopic:
		fault = "events, dead letters and exposures each need a topic of their own"
	case c.Partitions < 0 || c.Partitions > 10_000:
		fault = "partitions must be from 1 to 10000"
	case c.mechanism() == nil:
		fault = fmt.Sprintf("the SASL mechanism is %q, and must be plain, scram-sha-256 or scram-sha-512", c.Mechanism)
	case (c.Username == "") != (c.Password == ""):
		fault = "SASL needs both a username and a password"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", pipeline.ErrInvalid, fault)
}

func (c Config) mechanism() sasl.Mechanism {
	switch auth := (scram.Auth{User: c.Username, Pass: c.Password}); c.Mechanism {
	case "plain":
		return plain.Auth{User: c.Username, Pass: c.Password}.AsMechanism()
	case "scram-sha-256":
		return auth.AsSha256Mechanism()
	case "scram-sha-512":
		return auth.AsSha512Mechanism()
	}
	return nil
}

func (c Config) topics() []string {
	if c.ExposureTopic == "" {
		return []string{c.Topic, c.DeadLetterTopic}
	}
	return []string{c.Topic, c.DeadLetterTopic, c.ExposureTopic}
}
