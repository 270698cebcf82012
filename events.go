package winnow

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
)

// openEvents decides what becomes of the events that the service is sent. They go to Kafka
// if the config has it, and otherwise straight to the store if this process can write.
func (s *Service) openEvents(ctx context.Context) error {
	if s.stores.cfg.Kafka != nil {
		publisher, err := s.stores.newPublisher(ctx, s.meters)
		if err != nil {
			return err
		}
		s.publisher = publisher
		s.events, s.exposureTopic = publisher, publisher.Exposures()
		s.sets = publisher
		s.removeEvents = publisher.RemoveUsers
		// No other process can count into the embedded store. Shared features are
		// counted elsewhere unless this service was asked to.
		if s.stores.cfg.sharesFeatures() && !s.stores.cfg.Kafka.Consume {
			s.events = notedEvents{publisher, s} // A consumer would note them as it reads them back.
			return nil
		}
		return s.consumeKafka(ctx, "serve")
	}
	if why := s.stores.whyReadOnly(); why != nil {
		s.events, s.sets, s.removeEvents = readOnly{why}, readOnly{why}, readOnly{why}.RemoveUsers
		return nil //nolint:nilerr // The error is for whoever sends events.
	}
	if err := s.openWriter(ctx, "serve"); err != nil {
		return err
	}
	s.events, s.sets, s.removeEvents = notedEvents{s.writer.Writer, s}, s.writer.Writer, s.writer.RemoveUsers
	return nil
}

// consumeKafka makes this process the writer, and has it count the events of the topic.
func (s *Service) consumeKafka(ctx context.Context, role string) error {
	// An erasure from the topic must go straight to the store. Another replica would
	// publish it again.
	if s.stores.sharedHistoryStore() == nil && len(s.stores.cfg.History.Remote) > 0 {
		return errors.New("a process that reads Kafka must reach the history itself: add the scylla section, or remove history.remote")
	}
	c, err := s.stores.kafkaConfig(s.meters)
	if err != nil {
		return err
	}
	if err := s.openWriter(ctx, role); err != nil {
		return err
	}
	consumer, err := kafka.NewConsumer(ctx, c, topicWriter{s.writer.Writer, s})
	if err != nil {
		return err
	}
	s.stores.onClose(neverFails(consumer.Close))
	s.tasks = append(s.tasks, consumer.Run, func(ctx context.Context) error { return s.watchTopic(ctx, consumer) })
	return nil
}

func (s *Stores) kafkaConfig(meters metric.MeterProvider) (kafka.Config, error) {
	c, err := s.cfg.KafkaConfig()
	c.Logger, c.Meters, c.Clock = s.log, meters, s.now
	return c, err
}

func (s *Stores) newPublisher(ctx context.Context, meters metric.MeterProvider) (*kafka.Publisher, error) {
	c, err := s.kafkaConfig(meters)
	if err != nil {
		return nil, err
	}
	publisher, err := kafka.NewPublisher(ctx, c, s.cfg.Schema())
	if err != nil {
		return nil, err
	}
	s.onClose(neverFails(publisher.Close))
	return publisher, nil
}

// readOnly refuses events, and says where to send them.
type readOnly struct{ why error }

func (r readOnly) refuse() error { return status.Error(codes.Unimplemented, r.why.Error()) }

func (r readOnly) Write(context.Context, []ingest.Event) (ingest.Result, error) {
	return ingest.Result{}, r.refuse()
}
func (r readOnly) PutItems(context.Context, []ingest.Item) error     { return r.refuse() }
func (r readOnly) DeleteItems(context.Context, []string) error       { return r.refuse() }
func (r readOnly) PutUsers(context.Context, []ingest.User) error     { return r.refuse() }
func (r readOnly) EditSets(context.Context, []ingest.SetEdit) error  { return r.refuse() }
func (r readOnly) RemoveUsers(context.Context, ingest.Removal) error { return r.refuse() }
