//go:build integration

package kafka_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

// shown returns how many records the consumer group shows as stored.
func (r *rig) shown(admin *kadm.Client) (sum int64) {
	offsets, _ := admin.FetchOffsets(r.Context(), r.config.Group) // there is no group at first
	offsets.Each(func(o kadm.OffsetResponse) { sum += o.At })
	return sum
}

func (r *rig) awaitGroup(want int64) {
	r.Helper()
	admin := r.admin()
	await(r, "the group's offsets", func() int64 { return r.shown(admin) }, want)
}

func TestIntegrationMissingTopicIsNamed(t *testing.T) {
	r := onBroker(t, kafka.Config{})
	equal(t, "made by a second migration", must(kafka.Migrate(t.Context(), r.config)), []string(nil))
	r.config.DeadLetterTopic += ".not"
	_, publishing := kafka.NewPublisher(t.Context(), r.config, schema())
	_, consuming := kafka.NewConsumer(t.Context(), r.config, r.writer)
	for _, err := range []error{publishing, consuming} {
		if err == nil || !strings.Contains(err.Error(), "no topic "+r.config.DeadLetterTopic) {
			t.Errorf("got %v", err)
		}
	}
}

func TestIntegrationNewPartitionsAreReadFromTheirStart(t *testing.T) {
	r := onBroker(t, kafka.Config{})
	r.consume(r.writer)
	admin := r.admin()
	check(t, must(admin.CreatePartitions(t.Context(), 1, r.config.Topic)).Error())
	await(t, "partitions", func() int { return len(must(admin.ListTopics(t.Context(), r.config.Topic))[r.config.Topic].Partitions) }, 2)
	added := viewOf("a")
	added.Partition = 1
	r.send(viewOf("a"), added)
	r.awaitCount(2)
}

func TestIntegrationTopicMadeAgain(t *testing.T) {
	r := onBroker(t, kafka.Config{})
	r.publish(view("1", "ann", "a"), view("2", "ann", "a"))
	first := r.consume(r.writer)
	r.awaitCount(2)
	must(r.admin().DeleteTopic(t.Context(), r.config.Topic))
	await(t, "topics made", func() int { return len(must(kafka.Migrate(t.Context(), r.config))) }, 1)
	// The running publisher finds the new topic, and takes it past the old bookmark.
	await(t, "publishing", func() error {
		_, err := r.publisher.Write(t.Context(), []ingest.Event{view("3", "ann", "a"), view("2", "ann", "a"), view("4", "ann", "a")})
		return err
	}, nil)
	if err := first.wait(); err == nil || !strings.Contains(err.Error(), "made again") {
		t.Fatalf("the consumer ended with %v", err)
	}
	r.consume(r.writer)
	r.awaitCount(4)
}

func TestIntegrationRestoredLedgerCatchesUp(t *testing.T) {
	r := onBroker(t, kafka.Config{Partitions: 3})
	dir, backup := t.TempDir(), t.TempDir()
	publish := func() {
		for user := range 10 {
			r.publish(view("", fmt.Sprint(user), "a"))
		}
	}
	// runOn reads ten more events, and no others.
	runOn := func(dir string, total float64) {
		r.open(must(embedded.Open(dir)))
		consumer := r.consume(r.writer)
		r.awaitMetric("records", "counted", 10)
		equal(t, "the total and the repeats", []float64{r.count("events_all", "a"), r.metric("records", "repeat")}, []float64{total, 0})
		check(t, errors.Join(consumer.stop(), r.store.Close()))
	}
	publish()
	runOn(dir, 10)
	check(t, os.CopyFS(backup, os.DirFS(dir)))
	publish()
	runOn(dir, 20)
	runOn(backup, 20)
}

func TestIntegrationRecordsPastRetentionAreReported(t *testing.T) {
	r := onBroker(t, kafka.Config{})
	r.send(viewOf("a"))
	first := r.consume(r.writer)
	r.awaitCount(1)
	check(t, first.stop())
	r.send(viewOf("a"), viewOf("a"), viewOf("a"))
	expire := func(offset int64) {
		var before kadm.Offsets
		before.AddOffset(r.config.Topic, 0, offset, -1)
		check(t, must(r.admin().DeleteRecords(t.Context(), before)).Error())
	}
	expire(3)
	second := r.consume(r.writer)
	r.awaitCount(2)
	equal(t, "lost", r.metric("records", "lost"), 2.0)
	check(t, second.stop())

	r.send(viewOf("a"), viewOf("a"), viewOf("a"))
	expire(6)
	w := &failing{Writer: r.writer}
	w.err.Store(&pipeline.ErrUnavailable)
	r.consume(w)
	r.awaitMetric("records", "lost", 2)
	await(t, "it holds the last record", func() bool { return r.metric("retries", "") > 0 }, true)

	// The gap grows while the bookmark stands still. The record in hand is reported too.
	r.send(viewOf("a"), viewOf("a"))
	expire(8)
	r.awaitMetric("records", "lost", 4)
	w.err.Store(nil)
	r.awaitGroup(9)
}

// failing is a writer that fails while it has an error: every other time after the commit.
type failing struct {
	*ingest.Writer
	err   atomic.Pointer[error]
	calls int
}

func (w *failing) Advance(ctx context.Context, events []ingest.Event, bookmark []byte) (ingest.Result, error) {
	err := w.err.Load()
	if err == nil {
		return w.Writer.Advance(ctx, events, bookmark)
	}
	if w.calls++; w.calls%2 == 0 {
		_, _ = w.Writer.Advance(ctx, events, bookmark)
	}
	return ingest.Result{}, *err
}

func TestIntegrationFailingStoreLosesNothing(t *testing.T) {
	r := onBroker(t, kafka.Config{})
	w := &failing{Writer: r.writer}
	w.err.Store(&pipeline.ErrUnavailable)
	old := viewOf("a")
	old.Timestamp = time.Now().Add(-time.Hour)
	r.send(old, record("", "garbage"))
	consumer := r.consume(w)
	await(t, "it tries again", func() bool { return r.metric("retries", "") >= 3 }, true)
	r.send(viewOf("a"), viewOf("a"))
	r.awaitMetric("lag", "", 4)
	equal(t, "the age is over an hour", r.metric("age", "") > 3600, true)

	w.err.Store(nil)
	r.awaitGroup(4)
	r.awaitMetric("lag", "", 0)
	equal(t, "count, age and timed records", []float64{r.count("events_all", "a"), r.metric("age", ""), r.metric("freshness", "")}, []float64{3, 0, 4})
	equal(t, "the hours that they took", int(r.metric("freshness", "seconds")/3600), 1)
	equal(t, "dead letters", len(r.dump(r.config.DeadLetterTopic)), 1)

	w.err.Store(&ingest.ErrOwned)
	r.send(viewOf("a"))
	equal(t, "it stops for another writer", errors.Is(consumer.wait(), ingest.ErrOwned), true)
}

func TestIntegrationBookmarkPastTheEndReadsFromTheStart(t *testing.T) {
	r := onBroker(t, kafka.Config{})
	r.send(viewOf("a"))
	first := r.consume(r.writer)
	r.awaitCount(1)
	check(t, first.stop())
	// As if the broker had lost records that were read.
	ahead := bytes.Replace(must(r.writer.Bookmark(t.Context())), []byte(`{"0":1}`), []byte(`{"0":9}`), 1)
	must(r.writer.Advance(t.Context(), nil, ahead))
	r.send(viewOf("a"))
	r.consume(r.writer)
	r.awaitMetric("records", "repeat", 1)
	r.awaitCount(2)
}

// These wait out the publisher's timeout, which is too long for a unit test.
func TestIntegrationBrokerOutageIsUnavailable(t *testing.T) {
	t.Parallel()
	dead, c := fakeBroker(t)
	first := newRig(t, c)
	silent, c := fakeBroker(t)
	rigs := []*rig{first, newRig(t, c)}
	for _, r := range rigs {
		r.publish(view("1", "ann", "a"))
	}
	dead.Close()
	thaw := make(chan struct{})
	silent.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		<-thaw
		return nil, nil, false
	})
	// The server gives a call 30 s, and would then answer 504 in place of 503.
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	errs := make(chan error)
	for _, r := range rigs {
		go func() {
			_, err := r.publisher.Write(ctx, []ingest.Event{view("2", "ann", "a")})
			errs <- err
		}()
	}
	for range rigs {
		if err := <-errs; !errors.Is(err, pipeline.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	}
	close(thaw)
	r := rigs[1]
	r.publish(view("2", "ann", "a"), view("3", "ann", "a"))
	r.consume(r.writer)
	r.awaitCount(3)
}
