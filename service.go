package winnow

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/dedupclient/remotehistory"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/featureclient/remotefeatures"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	"github.com/winnowfeed/winnow/pipeline/overload"
	"github.com/winnowfeed/winnow/pipeline/server"
	"github.com/winnowfeed/winnow/pipeline/server/admin"
	"github.com/winnowfeed/winnow/pipeline/telemetry"
	"github.com/winnowfeed/winnow/stages/factory"
)

// A Service is a set of feeds with their stores and their listeners. Get one from [Open],
// and call [Service.Run]. It is safe for concurrent use.
type Service struct {
	stores    *Stores
	log       *slog.Logger
	meters    metric.MeterProvider
	telemetry *telemetry.Telemetry
	admin     *http.ServeMux
	server    *server.Server

	clients   atomic.Pointer[featureClients] // those of the last reload
	writer    *serviceWriter                 // nil unless this process counts events
	publisher *kafka.Publisher               // nil unless it sends them to Kafka

	events        server.Writer
	sets          server.Sets
	removeEvents  removeFunc
	exposureTopic exposure.Sink // nil unless Kafka has a topic for them
	exposures     *exposure.Log // nil if none is kept

	feeds    *pipeline.Feeds // nil in an ingester
	current  atomic.Pointer[feedSet]
	jobs     factory.Jobs   // the background jobs of the stages
	retiring sync.WaitGroup // counts replaced feeds that still have requests
	warm     atomic.Bool

	outdated chan struct{} // has a value when a stage has asked for the feeds to be rebuilt
	reloads  reloads

	// tasks run from Start until the service stops. The first to fail stops the others.
	tasks []func(context.Context) error

	mu      sync.Mutex // guards closed and running, and allows one reload at a time
	closed  bool
	running *running // nil until Start

	closeOnce sync.Once
	closeErr  error
}

// running is the state of a service's tasks.
type running struct {
	stop context.CancelFunc
	wait func() error
}

// Open opens the stores that cfg names and builds its feeds, with those that opts add. If
// there are none, a built-in feed serves any data. Nothing listens until [Service.Run] or
// [Service.Start]. The context bounds the opening, not the life of the service.
func Open(ctx context.Context, cfg Config, opts ...Option) (*Service, error) {
	o := newOptions(opts)
	if !cfg.hasLocalStore() && (!cfg.sharesHistory(o) || !cfg.sharesFeatures() || cfg.Kafka != nil && cfg.Kafka.Consume) {
		return nil, ErrNoData
	}
	return open(ctx, cfg, o, func(s *Service) error {
		// The feeds come before the writer, so that a fault in one is found before the
		// writer changes the store to match the config.
		if err := s.openFeeds(ctx); err != nil {
			return err
		}
		if err := s.openEvents(ctx); err != nil {
			return err
		}
		if err := s.openExposures(ctx); err != nil {
			return err
		}
		s.tasks = append(s.tasks, s.expireExposures)
		s.openPageLog(ctx)
		if err := s.remover(s.removeEvents).finishInterrupted(ctx); err != nil {
			return err
		}
		return s.openAPI()
	})
}

// OpenIngester opens a service that only counts the events of cfg's Kafka topic, each
// exactly once, for the replicas that serve feeds from ScyllaDB. It has no feeds and no
// API, and listens only on the admin port, if cfg has one.
func OpenIngester(ctx context.Context, cfg Config, opts ...Option) (*Service, error) {
	switch {
	case cfg.Kafka == nil:
		return nil, errors.New("there is nothing to read: give a config with a kafka section")
	case cfg.Data == "":
		return nil, ErrNoData
	}
	return open(ctx, cfg, newOptions(opts), func(s *Service) error {
		refusal := readOnly{errors.New("an ingester takes events only from Kafka")}
		s.events, s.sets, s.removeEvents = refusal, refusal, refusal.RemoveUsers
		if err := s.consumeKafka(ctx, "ingest"); err != nil {
			return err
		}
		if listenAddr(cfg.Server.Admin, "") == "" {
			return nil
		}
		s.admin.Handle("/", admin.NewLive(s.ingesterPage))
		return s.openServer(nil, server.WithHTTP(""), server.WithGRPC(""))
	})
}

// open opens what every service has, and then calls finish. After a failure it closes
// whatever had been opened.
func open(ctx context.Context, cfg Config, o *options, finish func(*Service) error) (*Service, error) {
	o.allowRedisDown = true // Readiness tells whether the feeds can do without it.
	stores, err := openStores(ctx, cfg, o)
	if err != nil {
		return nil, err
	}
	s := &Service{stores: stores, log: o.log, admin: http.NewServeMux()}
	s.admin.HandleFunc("GET /backup", s.serveBackup)
	s.clients.Store(&featureClients{stages: stores.features, direct: stores.directFeatures})
	if cfg.path != "" {
		s.tasks = append(s.tasks, s.watchConfig)
	}
	err = s.openTelemetry(ctx)
	if err == nil {
		err = finish(s)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// openAPI puts the feeds behind the server and the admin page.
func (s *Service) openAPI() (err error) {
	stores := s.stores
	if s.feeds, err = pipeline.NewFeeds(s.runners(s.current.Load())...); err != nil {
		return err
	}

	guards := overload.NewGuards(stores.cfg.Overload.guardConfig())
	for _, feed := range s.pipelines() {
		guards.For(feed.Name()) // Made now, so that the metrics have its limit before its first request.
	}

	// The admin page gets the bare pipelines, so that neither the guards nor the exposure
	// log sees its dry runs.
	s.admin.Handle("/", admin.NewLive(func() ([]*pipeline.Pipeline, admin.Config) {
		set := s.current.Load()
		return set.pipelines, admin.Config{
			Experiments: set.experiments, Features: s.Features(), Guards: guards, Telemetry: s.telemetry,
			History: stores.directHistory, Pages: stores.pageLog, Process: s.process(),
		}
	}))

	direct := func() *featureclient.Client { return s.clients.Load().direct }
	opts := []server.Option{
		server.WithGuards(guards),
		server.WithEvents(s.events),
		server.WithUsers(s),
		server.WithSets(s.sets),
		server.WithLiveFeatures(func() server.Features { return direct() }),
		server.WithGRPCService(remotehistory.Service(deletingHistory{stores.directHistory, s})),
		server.WithGRPCService(remotefeatures.LiveService(direct, stores.featureStore)),
	}
	for _, route := range stores.opts.routes {
		opts = append(opts, server.WithRoute(route.pattern, route.handler(s)))
	}
	return s.openServer(s.feeds, opts...)
}

func (s *Service) openServer(feeds pipeline.Runner, opts ...server.Option) error {
	configured, err := s.stores.cfg.serverOptions()
	if err != nil {
		return err
	}
	configured = append(configured,
		server.WithAdmin(listenAddr(s.stores.cfg.Server.Admin, ""), s.admin),
		server.WithLogger(s.log),
		server.WithTelemetry(s.telemetry),
		server.WithReadiness(s.localStoreReady),
		server.WithReadiness(s.storesReady),
		server.WithReadiness(s.warmUp))
	s.server = server.New(feeds, slices.Concat(configured, opts, s.stores.opts.server)...)
	s.tasks = append(s.tasks, s.serve)
	return nil
}

// serve waits for ctx to end, and then drains the server. The stores are told first, since
// requests in flight must stop relying on this process's own gRPC listener.
func (s *Service) serve(ctx context.Context) error {
	serving, drain := context.WithCancel(context.WithoutCancel(ctx))
	defer drain()
	context.AfterFunc(ctx, func() {
		s.stores.stopping.Store(true)
		drain()
	})
	return s.server.Wait(serving)
}

// Run serves until ctx ends, lets the requests in flight finish, and closes the service.
// It is [Service.Start], [Service.Wait] and [Service.Close].
func (s *Service) Run(ctx context.Context) error {
	err := s.Start(ctx)
	if err == nil {
		err = s.Wait(ctx)
	}
	return errors.Join(err, s.Close())
}

// Start binds the listeners, warms the caches and serves in the background. The end of ctx
// does not stop the service. A service can be started once.
func (s *Service) Start(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.running != nil {
		return errors.New("the service has already been started or closed")
	}
	if s.server != nil {
		switch err := s.server.Start(ctx); {
		case errors.Is(err, server.ErrExposed):
			return fmt.Errorf("%w: set %s, or give the config's server section a token or tls.client_ca_file", err, TokenVariable)
		case err != nil:
			return err
		}
	}

	life, stop := context.WithCancel(s.telemetry.Context(context.WithoutCancel(ctx)))
	group, life := errgroup.WithContext(life)
	for _, task := range s.tasks {
		group.Go(func() error { return task(life) })
	}
	s.running = &running{stop: stop, wait: sync.OnceValue(group.Wait)}

	// If this fails, each readiness probe tries again and reports why.
	_ = s.warmUp(s.telemetry.Context(ctx))
	return nil
}

// Wait blocks until ctx ends, Close is called, or a listener or the Kafka consumer fails.
// It then lets the requests in flight finish, and returns the failure, if there was one.
func (s *Service) Wait(ctx context.Context) error {
	s.mu.Lock()
	running := s.running
	s.mu.Unlock()
	if running == nil {
		return errors.New("the service has not been started")
	}
	defer context.AfterFunc(ctx, running.stop)()
	return running.wait()
}

// Close stops the service if it is running, and lets the requests in flight finish. It then
// stops the stages' background jobs, flushes the exposure log and the traces, and closes
// the stores. It may be called more than once.
func (s *Service) Close() error {
	s.closeOnce.Do(func() {
		s.mu.Lock()
		s.closed = true
		running := s.running
		s.mu.Unlock()
		if running != nil {
			running.stop()
			_ = running.wait() // It is for Wait to report why the service stopped.
		}
		if set := s.current.Load(); set != nil {
			set.release()
		}
		s.retiring.Wait()
		s.jobs.Wait()
		s.closeErr = s.stores.Close()
	})
	return s.closeErr
}

// Feeds returns the feeds, for calls from within the process. A request gets its experiments
// and is logged as one over the network is. In an ingester it returns nil.
func (s *Service) Feeds() *pipeline.Feeds { return s.feeds }

// Events takes in events, items and users from within the process, as the API does.
func (s *Service) Events() server.Writer { return s.events }

// Features returns the client that reads features, and writes lists and families. After a
// reload that changes the features, an earlier client goes on working, with the earlier schema.
func (s *Service) Features() *featureclient.Client { return s.clients.Load().stages }

// Sets takes in edits of sets from within the process, as the API does.
func (s *Service) Sets() server.Sets { return s.sets }

// History returns what users were sent and have viewed. Erasing a user from it is
// [Service.DeleteUsers].
func (s *Service) History() dedupclient.History {
	return deletingHistory{s.stores.history, s}
}

// HTTPAddr returns the host and port of the JSON API, or "" if it is off or the service has
// not started.
func (s *Service) HTTPAddr() string { return s.addr((*server.Server).HTTPAddr) }

// GRPCAddr is [Service.HTTPAddr] for the gRPC API.
func (s *Service) GRPCAddr() string { return s.addr((*server.Server).GRPCAddr) }

// AdminAddr is [Service.HTTPAddr] for the admin port.
func (s *Service) AdminAddr() string { return s.addr((*server.Server).AdminAddr) }

func (s *Service) addr(of func(*server.Server) string) string {
	if s.server == nil {
		return ""
	}
	return of(s.server)
}
