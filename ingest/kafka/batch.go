package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/message"
	"github.com/winnowfeed/winnow/pipeline"
)

// storeAll stores records, cut after each removal of a user so that it takes the user's
// earlier events and none of the later.
func (c *Consumer) storeAll(ctx context.Context, records []*kgo.Record) error {
	defer c.hold(nil)
	for len(records) > 0 {
		c.hold(records)
		n := slices.IndexFunc(records, isRemoval)
		if n < 0 {
			n = len(records)
		}
		n = max(n, 1) // A removal goes alone.
		if err := c.store(ctx, records[:n]); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}

// hold notes the age of the records in hand, which is what grows during an outage.
func (c *Consumer) hold(records []*kgo.Record) {
	var oldest time.Time
	for _, r := range records {
		if dated(r) && (oldest.IsZero() || r.Timestamp.Before(oldest)) {
			oldest = r.Timestamp
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inHand = oldest
}

// persist calls write until it succeeds, or fails in a way that time cannot mend.
func (c *Consumer) persist(ctx context.Context, what string, write func() error) error {
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := write()
		if err == nil || errors.Is(err, ingest.ErrOwned) || ctx.Err() != nil {
			return err
		}
		c.metrics.retries.Add(ctx, 1)
		c.conn.Logger.Warn("cannot store "+what+"; trying again", "error", err)
		if !sleep(ctx, pause) {
			return err
		}
	}
}

// A batch is records, sorted by what they hold.
type batch struct {
	events   []ingest.Event
	items    []sourced[ingest.Item]
	users    []sourced[ingest.User]
	removals []sourced[ingest.Removal]
	sets     []sourced[ingest.SetEdit]
	dead     map[*kgo.Record]error
}

type sourced[T any] struct {
	value  T
	record *kgo.Record
}

// store moves the bookmark last, so a crash can only repeat the steps before. Each
// is tried again by itself, or an outage would fill the dead-letter topic with copies.
func (c *Consumer) store(ctx context.Context, records []*kgo.Record) error {
	var (
		repeats map[*kgo.Record]bool
		fresh   []string
	)
	err := c.persist(ctx, "records", func() (err error) {
		repeats, fresh, err = c.findRepeats(ctx, records)
		return err
	})
	if err != nil {
		return err
	}
	b := batch{events: make([]ingest.Event, 0, len(records)), dead: map[*kgo.Record]error{}}
	next := c.place()
	next.Next = maps.Clone(next.Next)
	for _, r := range records {
		if next.Next[r.Partition] = r.Offset + 1; r.Attrs.IsControl() || repeats[r] {
			continue
		}
		if err := b.add(c.decoder, r); err != nil {
			b.dead[r] = err
		}
	}
	remove := func(ctx context.Context, only []ingest.Removal) error { return c.writer.RemoveUsers(ctx, only[0]) }
	var result ingest.Result
	for _, step := range []struct {
		what  string
		write func() error
	}{
		{"items", func() error { return c.changeItems(ctx, &b) }},
		{"users", func() error { return put(ctx, b.users, c.writer.PutUsers, b.dead) }},
		{"sets", func() error { return put(ctx, b.sets, c.writer.EditSets, b.dead) }},
		{"the removal of a user", func() error { return put(ctx, b.removals, remove, b.dead) }},
		{"dead letters", func() error { return c.bury(ctx, records, b.dead) }},
		{"what was applied", func() error {
			if len(fresh) == 0 {
				return nil
			}
			return c.writer.MarkApplied(ctx, fresh)
		}},
		{"events", func() (err error) {
			result, err = c.writer.Advance(ctx, b.events, next.encode())
			return err
		}},
	} {
		if err := c.persist(ctx, step.what, step.write); err != nil {
			return err
		}
	}
	c.metrics.stored(ctx, records, result, len(b.dead))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stored = next
	return nil
}

// bury sends the records that have a reason to the dead-letter topic, in order.
func (c *Consumer) bury(ctx context.Context, records []*kgo.Record, reasons map[*kgo.Record]error) error {
	if len(reasons) == 0 || c.mute {
		return nil
	}
	var letters []*kgo.Record
	for _, r := range records {
		if reason := reasons[r]; reason != nil {
			letters = append(letters, deadLetter(c.conn.DeadLetterTopic, r, reason))
		}
	}
	if err := c.conn.produce(ctx, letters); err != nil {
		return err
	}
	c.conn.Logger.Warn("sent records to the dead-letter topic", "records", len(letters), "topic", c.conn.DeadLetterTopic)
	return nil
}

func (b *batch) add(d decoder, r *kgo.Record) error {
	switch recordType := typeOf(r); recordType {
	case eventType:
		e, err := d.event(r)
		if err == nil {
			b.events = append(b.events, e)
		}
		return err
	case itemType, expiringItemType, deleteItemType:
		return collect(&b.items, r)(decode(d, r.Value, message.Object.Item, message.Item))
	case setType:
		return collect(&b.sets, r)(d.setEdit(r))
	case userType:
		return collect(&b.users, r)(decode(d, r.Value, message.Object.User, message.User))
	case eraseType, mergeType:
		return collect(&b.removals, r)(d.removal(r))
	case estateType:
		return nil
	default:
		return fmt.Errorf("the header %s is %.64q, and must be item, expiring_item, delete_item, set, user, merge or erase", typeHeader, recordType)
	}
}

func collect[T any](into *[]sourced[T], r *kgo.Record) func(T, error) error {
	return func(value T, err error) error {
		if err == nil {
			*into = append(*into, sourced[T]{value, r})
		}
		return err
	}
}

// put writes entries in order. If the writer refuses them, it halves them until it
// has found those at fault.
func put[T any](ctx context.Context, entries []sourced[T], write func(context.Context, []T) error, dead map[*kgo.Record]error) error {
	if len(entries) == 0 {
		return nil
	}
	values := make([]T, len(entries))
	for i, e := range entries {
		values[i] = e.value
	}
	switch err := write(ctx, values); {
	case !errors.Is(err, pipeline.ErrInvalid):
		return err
	case len(entries) == 1:
		dead[entries[0].record] = err
		return nil
	}
	half := len(entries) / 2
	if err := put(ctx, entries[:half], write, dead); err != nil {
		return err
	}
	return put(ctx, entries[half:], write, dead)
}
