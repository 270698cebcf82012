package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// This file brings a ledger that was restored from a backup up to date with the topic.

// ErrGap marks the refusal to catch up from a topic that no longer holds every record needed.
var ErrGap = errors.New("the topic no longer holds all that the backup lacks")

// progressEvery is the time between the lines that a catch-up logs.
const progressEvery = 10 * time.Second

// Replay stores in writer what a lost writer had read beyond it, given the lost one's bookmark.
// It sends no dead letters, since those have been sent. If a record is gone, the error is an [ErrGap].
func Replay(ctx context.Context, config Config, writer Writer, lostBookmark []byte) error {
	lost, err := decodeBookmark(lostBookmark)
	if err != nil || lostBookmark == nil {
		return err
	}
	c, err := newCatchUp(ctx, config, writer)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.checkSameTopic("the lost writer", lost); err != nil {
		return err
	}
	c.mute = true
	return c.readTo(ctx, lost.Next)
}

// CatchUp stores in writer all that the topic holds now, and returns. Unlike a [Consumer], it does
// not pass over records that are gone: the error is then an [ErrGap].
func CatchUp(ctx context.Context, config Config, writer Writer) error {
	c, err := newCatchUp(ctx, config, writer)
	if err != nil {
		return err
	}
	defer c.Close()
	_, ends, err := c.conn.offsets(ctx, c.conn.Topic)
	if err != nil {
		return err
	}
	return c.readTo(ctx, ends)
}

// A catchUp is a consumer that stops at a given place, and shows its group nothing.
type catchUp struct{ *Consumer }

func newCatchUp(ctx context.Context, config Config, writer Writer) (catchUp, error) {
	from, err := readBookmark(ctx, writer)
	if err != nil {
		return catchUp{}, err
	}
	consumer, err := NewConsumer(ctx, config, writer)
	if err != nil {
		return catchUp{}, err
	}
	c := catchUp{consumer}
	if from.Topic != "" {
		if err = c.checkSameTopic("the backup", from); err != nil {
			c.Close()
		}
	}
	return c, err
}

// checkSameTopic refuses a bookmark whose offsets are those of another topic.
func (c catchUp) checkSameTopic(whose string, b bookmark) error {
	switch now := c.place(); {
	case b.Topic != now.Topic:
		return fmt.Errorf("%w: %s read the topic %s, and the config names %s", ErrGap, whose, b.Topic, now.Topic)
	case b.TopicID != now.TopicID:
		return fmt.Errorf("%w: %s has a new id since %s read it, as when it is deleted and made again", ErrGap, now.Topic, whose)
	}
	return nil
}

// checkHeld refuses unless the topic has every record from the writer's place up to some offsets.
func (c catchUp) checkHeld(ctx context.Context, until map[int32]int64) error {
	starts, ends, err := c.conn.offsets(ctx, c.conn.Topic)
	if err != nil {
		return err
	}
	next := c.place().Next
	for _, partition := range slices.Sorted(maps.Keys(ends)) {
		from, to := next[partition], max(next[partition], until[partition])
		if from < starts[partition] {
			return fmt.Errorf("%w: partition %d of %s begins at offset %d, and the backup needs it from %d; use a later backup",
				ErrGap, partition, c.conn.Topic, starts[partition], from)
		}
		if to > ends[partition] {
			return fmt.Errorf("%w: partition %d of %s ends at offset %d, but had been read up to %d, so a broker has lost records",
				ErrGap, partition, c.conn.Topic, ends[partition], to)
		}
	}
	return nil
}

// readTo stores the records below an offset in each partition.
func (c catchUp) readTo(ctx context.Context, until map[int32]int64) error {
	if err := c.checkHeld(ctx, until); err != nil {
		return err
	}
	for logged := time.Now(); ; {
		next, left, done := c.place().Next, int64(0), []int32(nil)
		for partition := range c.lag {
			if left += max(0, until[partition]-next[partition]); next[partition] >= until[partition] {
				done = append(done, partition)
			}
		}
		if left == 0 || ctx.Err() != nil {
			return ctx.Err()
		}
		if time.Since(logged) >= progressEvery {
			c.conn.Logger.Info("catching up with the topic", "records_left", left)
			logged = time.Now()
		}
		c.conn.client.PauseFetchPartitions(map[string][]int32{c.conn.Topic: done})
		soon, cancel := context.WithTimeout(ctx, surveyEvery)
		records := slices.DeleteFunc(c.poll(soon), func(r *kgo.Record) bool { return r.Offset >= until[r.Partition] })
		cancel()
		// Offsets are skipped after an aborted transaction, but also if retention has overtaken the reader.
		if len(records) == 0 || skipsOffsets(next, records) {
			if err := c.checkHeld(ctx, until); err != nil {
				return err
			}
		}
		if err := c.storeAll(ctx, records); err != nil {
			return err
		}
	}
}

func skipsOffsets(from map[int32]int64, records []*kgo.Record) bool {
	next := maps.Clone(from)
	for _, r := range records {
		if r.Offset != next[r.Partition] {
			return true
		}
		next[r.Partition]++
	}
	return false
}

// BeingRead reports whether a [Consumer] is running under the group of config. It watches for
// several seconds, in which a running one shows its place more than once.
func BeingRead(ctx context.Context, config Config) (bool, error) {
	conn, err := dial(config)
	if err != nil {
		return false, err
	}
	defer conn.client.Close()
	signsOfLife := func() (map[int32]string, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		offsets, err := conn.admin.FetchOffsets(ctx, conn.Group)
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, fmt.Errorf("read the offsets of the group %s: %w", conn.Group, err)
		}
		signs := map[int32]string{}
		offsets.Each(func(o kadm.OffsetResponse) {
			if o.Topic == conn.Topic {
				signs[o.Partition] = o.Metadata
			}
		})
		return signs, nil
	}
	first, err := signsOfLife()
	if err != nil {
		return false, err
	}
	for range 3 {
		if !sleep(ctx, surveyEvery) {
			return false, ctx.Err()
		}
		if signs, err := signsOfLife(); err != nil || !maps.Equal(first, signs) {
			return err == nil, err
		}
	}
	return false, nil
}
