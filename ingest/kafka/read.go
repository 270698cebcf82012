package kafka

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/message"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

// readPatience is how long a read of a whole topic waits for its next record.
const readPatience = 30 * time.Second

// ReadEvents yields the events that the topic holds when the reading begins, as they were published:
// repeats are included, and deletions and merges of users are not applied. It commits nothing, so it
// can run beside a [Consumer]. Records that cannot be read are passed over, and their number is logged.
func ReadEvents(ctx context.Context, config Config) iter.Seq2[ingest.Event, error] {
	config = config.WithDefaults()
	d := decoder{config.ValueFormat, message.JSON()}
	return readTopic(ctx, config, config.Topic, func(r *kgo.Record) (e ingest.Event, wanted bool, err error) {
		if typeOf(r) != eventType {
			return e, false, nil
		}
		e, err = d.event(r)
		return e, true, err
	})
}

// ReadExposures is [ReadEvents] for the config's ExposureTopic.
func ReadExposures(ctx context.Context, config Config) iter.Seq2[*exposure.Record, error] {
	config = config.WithDefaults()
	return readTopic(ctx, config, config.ExposureTopic, func(r *kgo.Record) (*exposure.Record, bool, error) {
		record, err := exposure.ParseRecord(r.Value)
		return record, true, err
	})
}

// ExposuresWholeSince returns the time from which the config's ExposureTopic still has every record,
// or the zero time if none has expired.
func ExposuresWholeSince(ctx context.Context, config Config) (since time.Time, err error) {
	c, err := dial(config)
	if err != nil {
		return since, err
	}
	defer c.client.Close()
	if _, err := c.describe(ctx, c.ExposureTopic); err != nil {
		return since, err
	}
	oldest, err := c.admin.ListOffsetsAfterMilli(ctx, 0, c.ExposureTopic)
	if err := errors.Join(err, oldest.Error()); err != nil {
		return since, fmt.Errorf("list the offsets of %s: %w", c.ExposureTopic, err)
	}
	for _, first := range oldest[c.ExposureTopic] {
		if at := time.UnixMilli(first.Timestamp); first.Offset > 0 && first.Timestamp > 0 && at.After(since) {
			since = at
		}
	}
	return since, nil
}

// readTopic yields what decode makes of each record of a topic.
func readTopic[T any](ctx context.Context, config Config, topic string, decode func(*kgo.Record) (value T, wanted bool, err error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var (
			unreadable int
			first      error
		)
		err := scanTopic(ctx, config, topic, func(r *kgo.Record) bool {
			value, wanted, err := decode(r)
			if err == nil {
				return !wanted || yield(value, nil)
			}
			if unreadable++; first == nil {
				first = fmt.Errorf("%s: %w", source(r), err)
			}
			return true
		})
		if unreadable > 0 {
			config.Logger.Warn("passed over records that cannot be read", "topic", topic, "records", unreadable, "first", first)
		}
		if err != nil {
			yield(*new(T), err)
		}
	}
}

// scanTopic passes the committed records that a topic holds now to visit, until it returns false.
func scanTopic(ctx context.Context, config Config, topic string, visit func(*kgo.Record) bool) error {
	if topic == "" {
		return fmt.Errorf("%w: the kafka config names no such topic", pipeline.ErrInvalid)
	}
	c, err := dial(config,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // A partition's last offset may be the end of a transaction.
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxBytes(batchBytes/4),
		kgo.FetchMaxWait(time.Second))
	if err != nil {
		return err
	}
	defer c.client.Close()
	if _, err := c.describe(ctx, topic); err != nil {
		return err
	}
	starts, ends, err := c.offsets(ctx, topic)
	if err != nil {
		return err
	}
	unread := map[int32]kgo.Offset{}
	for partition, end := range ends {
		if start := starts[partition]; start < end {
			unread[partition] = kgo.NewOffset().At(start)
		}
	}
	c.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: unread})
	for len(unread) > 0 {
		soon, cancel := context.WithTimeout(ctx, readPatience)
		fetches := c.client.PollFetches(soon)
		cancel()
		switch err := fetches.Err(); {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("%w: read %s: no record came in %v, with %d partitions unfinished", pipeline.ErrUnavailable, topic, readPatience, len(unread))
		case err != nil:
			return fmt.Errorf("read %s: %w", topic, err)
		}
		for r := range fetches.RecordsAll() {
			end := ends[r.Partition]
			if r.Offset < end && !r.Attrs.IsControl() && !visit(r) {
				return nil
			}
			if _, reading := unread[r.Partition]; reading && r.Offset+1 >= end {
				delete(unread, r.Partition)
				c.client.PauseFetchPartitions(map[string][]int32{topic: {r.Partition}})
			}
		}
	}
	return nil
}
