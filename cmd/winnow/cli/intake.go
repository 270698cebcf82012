package cli

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	"github.com/winnowfeed/winnow/pipeline/server"
)

// An intake is what a server does with the writes that it is sent.
type intake struct {
	events    server.Writer
	eraser    eraser        // nil if it takes no events
	exposures exposure.Sink // nil unless they go to Kafka
	jobs      []func(context.Context) error
}

func (b *backend) openIntake(ctx context.Context) (in intake, _ error) {
	if b.cfg.Kafka != nil {
		publisher, err := b.newPublisher(ctx)
		if err != nil {
			return in, err
		}
		in = intake{events: publisher, eraser: publisher, exposures: publisher.Exposures()}
		if !b.cfg.SharesFeatures() { // no other process can open this one's store
			in.jobs, err = b.consume(ctx, "serve")
		}
		return in, err
	}
	if why := b.whyReadOnly(); why != nil {
		return intake{events: readOnly{why}}, nil //nolint:nilerr // the error is for whoever sends events
	}
	writer, err := b.newWriter(ctx, "serve")
	return intake{events: writer, eraser: writer, jobs: []func(context.Context) error{b.sweeper(writer)}}, err
}

func (b *backend) kafkaConfig() (kafka.Config, error) {
	c, err := b.cfg.KafkaConfig()
	c.Logger, c.Meters = b.log, b.meters
	return c, err
}

func (b *backend) newPublisher(ctx context.Context) (*kafka.Publisher, error) {
	c, err := b.kafkaConfig()
	if err != nil {
		return nil, err
	}
	publisher, err := kafka.NewPublisher(ctx, c, b.cfg.Schema)
	if err == nil {
		b.closers = append(b.closers, publisher.Close)
	}
	return publisher, err
}

// consume makes this process the writer, and returns the jobs that feed it from Kafka.
func (b *backend) consume(ctx context.Context, command string) ([]func(context.Context) error, error) {
	// An erasure goes straight to the store. A dedup service would publish it again.
	if b.scylla == nil && b.cfg.SharesHistory() {
		return nil, errors.New("a process that reads Kafka must reach the history itself: add the scylla section, or remove history.remote")
	}
	c, err := b.kafkaConfig()
	if err != nil {
		return nil, err
	}
	writer, err := b.newWriter(ctx, command)
	if err != nil {
		return nil, err
	}
	consumer, err := kafka.NewConsumer(ctx, c, erasingWriter{writer, erasing{b.ownHistory, writer}})
	if err != nil {
		return nil, err
	}
	b.closers = append(b.closers, consumer.Close)
	return []func(context.Context) error{consumer.Run, b.sweeper(writer)}, nil
}

// erasingWriter is a writer whose Erase reaches a shared history too.
type erasingWriter struct {
	*ingest.Writer
	both erasing
}

func (w erasingWriter) Erase(ctx context.Context, user string) error { return w.both.Erase(ctx, user) }

// sweeper returns a job that frees the disk of expired tiles, history and families, hourly.
func (b *backend) sweeper(writer *ingest.Writer) func(context.Context) error {
	return func(ctx context.Context) error {
		for {
			if err := errors.Join(writer.Sweep(ctx), b.local.SweepFamilies(ctx, time.Now())); err != nil && ctx.Err() == nil {
				b.log.Error("deleting expired data", "error", err)
			}
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(time.Hour):
			}
		}
	}
}

// readOnly refuses events, and says where to send them.
type readOnly struct{ why error }

func (r readOnly) refuse() error { return status.Error(codes.Unimplemented, r.why.Error()) }

func (r readOnly) Write(context.Context, []ingest.Event) (ingest.Result, error) {
	return ingest.Result{}, r.refuse()
}
func (r readOnly) PutItems(context.Context, []ingest.Item) error { return r.refuse() }
func (r readOnly) PutUsers(context.Context, []ingest.User) error { return r.refuse() }
