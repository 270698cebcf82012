package kafka

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/message"
	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// A Publisher stands in for an [ingest.Writer] in a process that does not count.
// It refuses what a writer would, before sending any of a batch. After any other
// error part of the batch may be in the topic, and it is safe to send it all again,
// provided that each event has an ID or a Time. It is safe for concurrent use.
type Publisher struct {
	conn    conn
	checker atomic.Pointer[ingest.Checker]
}

// NewPublisher connects, and checks that the topics exist. Items and users are
// checked against schema.
func NewPublisher(ctx context.Context, c Config, schema featureclient.Schema) (*Publisher, error) {
	conn, err := dial(c, kgo.MaxBufferedRecords(ingest.MaxBatch), kgo.MaxBufferedBytes(64<<20))
	if err != nil {
		return nil, err
	}
	if _, err := conn.describe(ctx, conn.topics()...); err != nil {
		conn.client.Close()
		return nil, err
	}
	p := &Publisher{conn: conn}
	p.SetSchema(schema)
	return p, nil
}

// SetSchema has items and users checked against another schema from now on.
func (p *Publisher) SetSchema(schema featureclient.Schema) {
	p.checker.Store(new(ingest.NewChecker(schema)))
}

// Close fails the calls that are still waiting, and disconnects.
func (p *Publisher) Close() { p.conn.client.Close() }

// Write publishes events, keyed by user. All count as accepted, since only the
// consumer can tell which are repeats.
func (p *Publisher) Write(ctx context.Context, events []ingest.Event) (ingest.Result, error) {
	err := publish(ctx, p.conn, "events", eventType, events, func(e ingest.Event) (string, proto.Message, error) {
		m := &winnowv1.Event{Id: e.ID, User: e.User, Item: e.Item, Action: e.Action, Time: timestamp(e.Time)}
		if e.HasValue {
			m.Value = &e.Value
		}
		_, unreadable := message.Event(m)
		return e.User, m, cmp.Or(e.Validate(), unreadable)
	})
	if err != nil {
		return ingest.Result{}, err
	}
	return ingest.Result{Accepted: len(events)}, nil
}

// PutItems publishes items, keyed by id so that the changes to one keep their order.
func (p *Publisher) PutItems(ctx context.Context, items []ingest.Item) error {
	return publish(ctx, p.conn, "items", itemType, items, func(item ingest.Item) (string, proto.Message, error) {
		m := &winnowv1.Item{Id: item.ID, Published: timestamp(item.Published), Expires: timestamp(item.Expires), Attributes: item.Attributes}
		_, unreadable := message.Item(m)
		return item.ID, m, cmp.Or(p.checker.Load().Item(item), unreadable)
	})
}

// PutUsers is [Publisher.PutItems] for users.
func (p *Publisher) PutUsers(ctx context.Context, users []ingest.User) error {
	return p.putUsers(ctx, userType, users)
}

// Erase asks the consumer to delete a user, once it has stored the user's events
// that were published before.
func (p *Publisher) Erase(ctx context.Context, user string) error {
	return p.putUsers(ctx, eraseType, []ingest.User{{ID: user}})
}

func (p *Publisher) putUsers(ctx context.Context, recordType string, users []ingest.User) error {
	return publish(ctx, p.conn, "users", recordType, users, func(u ingest.User) (string, proto.Message, error) {
		return u.ID, &winnowv1.User{Id: u.ID, Attributes: u.Attributes}, p.checker.Load().User(u)
	})
}

func publish[T any](ctx context.Context, c conn, noun, recordType string, batch []T, convert func(T) (key string, m proto.Message, err error)) error {
	if len(batch) > ingest.MaxBatch {
		return fmt.Errorf("%w: %d %s, over the limit of %d a call", pipeline.ErrInvalid, len(batch), noun, ingest.MaxBatch)
	}
	records := make([]*kgo.Record, len(batch))
	for i, v := range batch {
		key, m, err := convert(v)
		r := &kgo.Record{Topic: c.Topic, Key: []byte(key)}
		if err == nil {
			r.Value, err = c.ValueFormat.encode(m)
		}
		if err == nil && size(r) > maxRecord {
			err = fmt.Errorf("it takes %d bytes, over the limit of %d for a record", size(r), maxRecord)
		}
		if err != nil {
			return fmt.Errorf("%w: %s[%d]: %w", pipeline.ErrInvalid, noun, i, err)
		}
		if recordType != eventType {
			r.Headers = []kgo.RecordHeader{{Key: typeHeader, Value: []byte(typeFor(m, recordType))}}
		}
		records[i] = r
	}
	return hooks.Client(ctx, "kafka", "publish", func(ctx context.Context) error { return c.produce(ctx, records) })
}

// Exposures returns a sink that writes to the config's ExposureTopic, keyed by
// user, or nil if there is none. Close the log before the publisher.
func (p *Publisher) Exposures() exposure.Sink {
	if p.conn.ExposureTopic == "" {
		return nil
	}
	return exposures{p.conn}
}

type exposures struct{ conn }

func (e exposures) Write(ctx context.Context, lines []exposure.Line) error {
	records := make([]*kgo.Record, 0, len(lines))
	for _, line := range lines {
		if r := (&kgo.Record{Topic: e.ExposureTopic, Key: []byte(line.User), Value: line.JSON}); size(r) <= maxRecord {
			records = append(records, r)
		} else {
			e.Logger.Error("an exposure is too large for kafka, and is dropped", "bytes", size(r), "limit", maxRecord)
		}
	}
	if err := e.produce(ctx, records); err != nil || len(records) == len(lines) {
		return err
	}
	return exposure.Refused(len(lines) - len(records))
}

func (exposures) Close() error { return nil }
