package winnow

import (
	"context"
	"sync"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/server"
	"github.com/winnowfeed/winnow/pipeline/server/admin"
	"github.com/winnowfeed/winnow/pipeline/telemetry"
)

// topicInterval is how often the telemetry is told the state of the Kafka topic.
const topicInterval = time.Second

// reloads remembers how the latest attempts to replace the config and the feeds ended. It has a
// lock of its own, so that the admin page does not wait for a slow reload.
type reloads struct {
	mu            sync.Mutex
	applied       time.Time
	refused       error
	rebuildFailed error
}

func (r *reloads) noteReload(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refused = err; err == nil {
		r.applied, r.rebuildFailed = time.Now(), nil
	}
}

func (r *reloads) noteRebuild(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rebuildFailed = err
}

func (r *reloads) state() admin.Process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return admin.Process{Reloaded: r.applied, ConfigRefused: r.refused, RebuildFailed: r.rebuildFailed}
}

// process returns what the admin page cannot learn from the feeds or the telemetry.
func (s *Service) process() admin.Process {
	p := s.reloads.state()
	p.StoreFault = s.stores.local.Health()
	if s.writer != nil {
		p.Built = new(s.writer.shareBuilt())
	}
	return p
}

// ingesterPage is the admin page of a service that has no feeds.
func (s *Service) ingesterPage() ([]*pipeline.Pipeline, admin.Config) {
	return nil, admin.Config{Telemetry: s.telemetry, Process: s.process()}
}

// noteEvents tells the telemetry of a write that has just succeeded, and that began at began.
func (s *Service) noteEvents(events []ingest.Event, result ingest.Result, began time.Time) {
	now, took := s.stores.now(), time.Since(began)
	s.telemetry.NoteEvents(func(yield func(time.Duration) bool) {
		for _, event := range events {
			lag := took // An event with no time, or one in the future, happened when it was received.
			if !event.Time.IsZero() {
				lag = max(lag, now.Sub(event.Time))
			}
			if !yield(lag) {
				return
			}
		}
	}, result.Duplicates)
}

// notedEvents is a writer whose events show on the admin page.
type notedEvents struct {
	server.Writer
	service *Service
}

func (w notedEvents) Write(ctx context.Context, events []ingest.Event) (ingest.Result, error) {
	began := time.Now()
	result, err := w.Writer.Write(ctx, events)
	if err == nil {
		w.service.noteEvents(events, result, began)
	}
	return result, err
}

// Advance has the events that are read from the topic show on the admin page.
func (w topicWriter) Advance(ctx context.Context, events []ingest.Event, bookmark []byte) (ingest.Result, error) {
	began := time.Now()
	result, err := w.Writer.Advance(ctx, events, bookmark)
	if err == nil {
		w.service.noteEvents(events, result, began)
	}
	return result, err
}

// watchTopic keeps the telemetry told of a consumer's progress, until ctx ends.
func (s *Service) watchTopic(ctx context.Context, consumer *kafka.Consumer) error {
	for {
		s.telemetry.NoteTopic(telemetry.Topic(consumer.Progress()))
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(topicInterval):
		}
	}
}
