package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/message"
)

const (
	// A batch ends at one of these, or when the topic goes quiet. It grows by itself
	// under load, as records gather while the last one is stored, and a larger one
	// writes fewer rows an event.
	batchRecords = 50_000
	batchBytes   = 16 << 20
	batchTime    = 50 * time.Millisecond
	quiet        = 5 * time.Millisecond

	// lull is how long the topic must be quiet before the changes that were put off are sent.
	lull = 500 * time.Millisecond
	// backlog is the number of records, unread or in hand, from which all changes are put off.
	backlog = 10_000

	surveyEvery = 2 * time.Second
)

// A Writer stores what a [Consumer] reads. [ingest.Writer] is one.
type Writer interface {
	Advance(ctx context.Context, events []ingest.Event, bookmark []byte) (ingest.Result, error)
	Bookmark(ctx context.Context) ([]byte, error)
	Defer(ctx context.Context, what ingest.Deferral) error
	PutItems(ctx context.Context, items []ingest.Item) error
	DeleteItemsAsOf(ctx context.Context, deletions []ingest.ItemDeletion) error
	PutUsers(ctx context.Context, users []ingest.User) error
	EditSets(ctx context.Context, edits []ingest.SetEdit) error
	RemoveUsers(ctx context.Context, r ingest.Removal) error
	Applied(ctx context.Context, keys []string) ([]bool, error)
	MarkApplied(ctx context.Context, keys []string) error
}

// A Consumer reads every partition of a topic into a writer. It joins no group: one
// process does all the counting, so there is nothing to balance, and a restart
// waits for nobody.
type Consumer struct {
	conn    conn
	writer  Writer
	decoder decoder
	metrics *metrics
	unread  map[int32]int64 // by partition, as of the last fetch; only poll's goroutine uses it
	mute    bool            // whether to send no dead letters

	mu     sync.Mutex
	stored bookmark        // replaced whole, never changed
	shown  bookmark        // trails stored, and reaches the topic's end only when nothing is put off
	lag    map[int32]int64 // by partition being read, as last surveyed
	lostTo map[int32]int64 // the end of the gap that was last reported
	inHand time.Time       // of the oldest record in hand; zero between batches

	taken    time.Time // when the records in hand were fetched; zero between batches
	surveyed time.Time // when lag was measured
	lost     int64     // records that the topic deleted before they were read
}

// NewConsumer connects, and starts fetching from the writer's bookmark. With none
// for this topic, it starts from the oldest record.
func NewConsumer(ctx context.Context, config Config, writer Writer) (_ *Consumer, err error) {
	conn, err := dial(config,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // or the bookmark would stop short of a transaction's end
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxBytes(batchBytes/4),
		kgo.FetchMaxWait(time.Second))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			conn.client.Close()
		}
	}()
	c := &Consumer{conn: conn, writer: writer, decoder: decoder{conn.ValueFormat, message.JSON()}, lostTo: map[int32]int64{}, unread: map[int32]int64{}}
	topics, err := conn.describe(ctx, conn.Topic, conn.DeadLetterTopic)
	if err != nil {
		return nil, err
	}
	if c.stored, err = readBookmark(ctx, writer); err != nil {
		return nil, err
	}
	c.stored = c.stored.in(conn.Topic, topics[conn.Topic].ID)
	c.shown = c.stored
	if c.metrics, err = newMetrics(conn.Meters, c); err != nil {
		return nil, err
	}
	if err := c.survey(ctx); err != nil {
		c.metrics.close()
		return nil, err
	}
	return c, nil
}

// Close disconnects. Call it once Run has returned.
func (c *Consumer) Close() {
	c.metrics.close()
	c.conn.client.Close()
}

// Run stores records until ctx ends, and then returns nil. It tries a failed write
// again for as long as it takes, unless the error is an [ingest.ErrOwned]. It also
// fails if the topic is deleted and made again.
func (c *Consumer) Run(ctx context.Context) error {
	defer c.stopDeferring(ctx)
	var surveyor sync.WaitGroup
	defer surveyor.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	surveyor.Go(func() {
		for sleep(ctx, surveyEvery) {
			err := c.survey(ctx)
			if errors.Is(err, errReplaced) {
				stop(err)
			} else if err = errors.Join(err, c.showPlace(ctx)); err != nil && ctx.Err() == nil {
				c.conn.Logger.Warn("cannot follow the topic's lag", "error", err)
			}
		}
	})
	for ctx.Err() == nil {
		if err := c.storeUntilLull(ctx); err != nil && ctx.Err() == nil {
			return err
		}
	}
	if err := context.Cause(ctx); errors.Is(err, errReplaced) {
		return err
	}
	return nil
}

// storeUntilLull waits for records, and stores them until the topic goes quiet. Meanwhile the
// writer may put off what is costly to send to a shared store.
func (c *Consumer) storeUntilLull(ctx context.Context) error {
	for records := c.poll(ctx); len(records) > 0 && ctx.Err() == nil; {
		c.showStored()
		c.setTaken(time.Now())
		if err := c.deferChanges(ctx, c.deferral(len(records))); err != nil {
			return err
		}
		if err := c.storeAll(ctx, records); err != nil {
			return err
		}
		c.setTaken(time.Time{})
		soon, cancel := context.WithTimeout(ctx, lull)
		records = c.poll(soon)
		cancel()
	}
	c.setTaken(time.Now()) // What was put off waits for the store too.
	defer c.setTaken(time.Time{})
	if err := c.deferChanges(ctx, ingest.DeferNothing); err != nil {
		return err
	}
	c.showStored()
	return nil
}

// deferral says what may wait. Behind a backlog that is everything, since catching up sooner does
// more for freshness than sending each batch would. The records in hand count, or most rows
// would be sent both before and after the last batch of a backlog.
func (c *Consumer) deferral(inHand int) ingest.Deferral {
	unread := int64(inHand)
	for _, n := range c.unread {
		unread += n
	}
	if unread >= backlog {
		return ingest.DeferAll
	}
	return ingest.DeferLists
}

func (c *Consumer) deferChanges(ctx context.Context, what ingest.Deferral) error {
	return c.persist(ctx, "changes that were put off", func() error { return c.writer.Defer(ctx, what) })
}

// stopDeferring leaves the writer as Run found it. If that fails, the writer's next start sends the rest.
func (c *Consumer) stopDeferring(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	if err := c.writer.Defer(ctx, ingest.DeferNothing); err != nil && !errors.Is(err, ingest.ErrOwned) {
		c.conn.Logger.Warn("stopped with changes that the shared store lacks; the next start sends them", "error", err)
	}
}

func (c *Consumer) showStored() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shown = c.stored
}

// poll waits for a record, and then takes those that follow closely.
func (c *Consumer) poll(ctx context.Context) []*kgo.Record {
	var records []*kgo.Record
	bytes := 0
	take := func(ctx context.Context) bool {
		fetches := c.conn.client.PollRecords(ctx, batchRecords-len(records))
		fetches.EachError(func(_ string, partition int32, err error) {
			if ctx.Err() == nil {
				c.conn.Logger.Error("cannot fetch from kafka", "partition", partition, "error", err)
			}
		})
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if n := len(p.Records); n > 0 {
				c.unread[p.Partition] = max(0, p.LastStableOffset-p.Records[n-1].Offset-1)
			}
		})
		for r := range fetches.RecordsAll() {
			records, bytes = append(records, r), bytes+size(r)
		}
		return fetches.NumRecords() > 0 && len(records) < batchRecords && bytes < batchBytes
	}
	more := take(ctx)
	for first := time.Now(); more && time.Since(first) < batchTime; {
		soon, cancel := context.WithTimeout(ctx, quiet)
		more = take(soon)
		cancel()
	}
	return records
}

var errReplaced = errors.New("has a new id, as when it is deleted and made again; start again to read it from its beginning")

// survey measures the lag, and starts on any partition that is not being read.
func (c *Consumer) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	topic := c.conn.Topic
	topics, err := c.conn.describe(ctx, topic)
	if err != nil {
		return err
	}
	starts, ends, err := c.conn.offsets(ctx, topic)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if topics[topic].ID.String() != c.stored.TopicID {
		return fmt.Errorf("the topic %s %w", topic, errReplaced)
	}
	lag := map[int32]int64{}
	maps.Copy(lag, c.lag)
	for partition, end := range ends {
		next, begun := c.stored.Next[partition]
		start := starts[partition]
		if from := max(next, c.lostTo[partition]); begun && from < start {
			c.lostTo[partition] = start
			c.lost += start - from
			c.metrics.count(ctx, "lost", start-from)
			c.conn.Logger.Error("kafka deleted records before they were read; raise the topic's retention", "partition", partition, "records", start-from)
		}
		next = max(next, start)
		if _, reading := lag[partition]; !reading {
			c.conn.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(next)}})
		}
		lag[partition] = max(0, end-next)
	}
	c.lag, c.surveyed = lag, time.Now()
	return nil
}

// showPlace commits the bookmark to the group, where no reader ever starts from. The time goes
// with it, as a sign of life.
func (c *Consumer) showPlace(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var offsets kadm.Offsets
	c.mu.Lock()
	shown := c.shown
	c.mu.Unlock()
	for partition, next := range shown.Next {
		offsets.Add(kadm.Offset{Topic: c.conn.Topic, Partition: partition, At: next, LeaderEpoch: -1, Metadata: time.Now().Format(time.RFC3339Nano)})
	}
	if len(offsets) == 0 {
		return nil
	}
	return c.conn.admin.CommitAllOffsets(ctx, c.conn.Group, offsets)
}

func (c *Consumer) place() bookmark {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stored
}
