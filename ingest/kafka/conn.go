package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow/pipeline"
)

// requestTimeout bounds a publish, and each question to the brokers.
const requestTimeout = 10 * time.Second

// A conn is a client, with the config that it was made from, defaults filled in.
type conn struct {
	Config
	client *kgo.Client
	admin  *kadm.Client
}

func dial(c Config, opts ...kgo.Opt) (conn, error) {
	c = c.WithDefaults()
	if err := c.Validate(); err != nil {
		return conn{}, fmt.Errorf("kafka: %w", err)
	}
	opts = append(opts,
		kgo.SeedBrokers(c.Brokers...), kgo.ClientID("winnow"), kgo.Rack(c.Rack), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(time.Second), // how soon a new leader or partition can be found
		// Without this a caller waits for as long as the broker is silent. What it
		// then sends again counts once by its id.
		kgo.AllowIdempotentProduceCancellation())
	if c.TLS != nil {
		opts = append(opts, kgo.DialTLSConfig(c.TLS))
	}
	if c.Username != "" {
		opts = append(opts, kgo.SASL(c.mechanism()))
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return conn{}, fmt.Errorf("kafka: %w", err)
	}
	return conn{c, client, kadm.NewClient(client)}, nil
}

// describe fails unless all the topics exist.
func (c conn) describe(ctx context.Context, topics ...string) (kadm.TopicDetails, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	details, err := c.admin.ListTopics(ctx, topics...)
	if err != nil {
		return nil, fmt.Errorf("%w: kafka at %s: %w", pipeline.ErrUnavailable, strings.Join(c.Brokers, ", "), err)
	}
	for _, topic := range details.Sorted() {
		if errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
			return nil, fmt.Errorf("kafka has no topic %s: create it, or run winnow migrate", topic.Topic)
		} else if topic.Err != nil {
			return nil, fmt.Errorf("kafka topic %s: %w", topic.Topic, topic.Err)
		}
	}
	return details, nil
}

// produce returns once the brokers have every record.
func (c conn) produce(ctx context.Context, records []*kgo.Record) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.Clock != nil {
		now := c.Clock()
		for _, r := range records {
			if r.Timestamp.IsZero() {
				r.Timestamp = now
			}
		}
	}
	// A record whose context ends fails all that wait with it for a partition, so one
	// caller's leaving must not reach the client.
	sending, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	done := make(chan error, 1)
	go func() {
		defer cancel()
		done <- c.send(sending, records)
	}()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		return fmt.Errorf("publish to kafka: %w", ctx.Err())
	case <-time.After(requestTimeout): // the client looks at the context only between requests
		err = fmt.Errorf("no answer in %v", requestTimeout)
	}
	if err == nil {
		return nil
	}
	if errors.Is(err, kerr.UnknownTopicID) { // the client would keep to the id of a deleted topic for ever
		c.client.PurgeTopicsFromProducing(records[0].Topic)
	}
	// As text: our own deadline must not pass for the caller's.
	return fmt.Errorf("%w: publish to kafka: %s", pipeline.ErrUnavailable, err.Error())
}

// send produces records, and again those that failed only because they waited behind an
// older one whose time ran out, as happens at the end of an outage.
func (c conn) send(ctx context.Context, records []*kgo.Record) error {
	for len(records) > 0 {
		var again []*kgo.Record
		for _, result := range c.client.ProduceSync(ctx, records...) {
			if errors.Is(result.Err, context.DeadlineExceeded) && ctx.Err() == nil {
				again = append(again, result.Record)
			} else if result.Err != nil {
				return result.Err
			}
		}
		records = again
	}
	return nil
}

// Migrate creates the topics that c names and the cluster lacks, with the brokers'
// default replication and retention. It returns their names.
func Migrate(ctx context.Context, c Config) (created []string, err error) {
	conn, err := dial(c)
	if err != nil {
		return nil, err
	}
	defer conn.client.Close()
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	// Kafka refuses a user who may not create a topic before it looks whether the topic exists.
	existing, err := conn.admin.ListTopics(ctx, conn.topics()...)
	if err != nil {
		return nil, fmt.Errorf("list the kafka topics at %s: %w", strings.Join(conn.Brokers, ", "), err)
	}
	for _, topic := range conn.topics() {
		if existing.Has(topic) {
			continue
		}
		switch _, err := conn.admin.CreateTopic(ctx, int32(conn.Partitions), -1, nil, topic); {
		case err == nil:
			created = append(created, topic)
		case !errors.Is(err, kerr.TopicAlreadyExists):
			return created, fmt.Errorf("create the kafka topic %s: %w", topic, err)
		}
	}
	// The brokers hear of a topic a moment after the controller has made it.
	for {
		conn.client.PurgeTopicsFromClient(conn.topics()...)
		if _, err := conn.describe(ctx, conn.topics()...); err == nil || !sleep(ctx, 100*time.Millisecond) {
			return created, err
		}
	}
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// offsets returns, by partition, the first offset that a topic holds, and the one after the last
// that can be read.
func (c conn) offsets(ctx context.Context, topic string) (starts, ends map[int32]int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	first, err := c.admin.ListStartOffsets(ctx, topic)
	last, endErr := c.admin.ListCommittedOffsets(ctx, topic)
	if err := errors.Join(err, endErr, first.Error(), last.Error()); err != nil {
		return nil, nil, fmt.Errorf("list the offsets of %s: %w", topic, err)
	}
	starts, ends = map[int32]int64{}, map[int32]int64{}
	for partition, end := range last[topic] {
		starts[partition], ends[partition] = first[topic][partition].Offset, end.Offset
	}
	return starts, ends, nil
}
