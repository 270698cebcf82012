// Package server serves feeds over gRPC and over a JSON API that mirrors it.
//
// Call [New] with a pipeline, or with a [pipeline.Feeds] of several, and then [Server.Run].
// [WithEvents] and [WithFeatures] add the rest of the API, which /openapi.json describes.
// [WithRoute] and [WithGRPCService] add calls of your own.
//
// Both transports run the same code, so they accept and refuse the same
// requests. A server listens on loopback unless given another host, and there asks
// for a token or mutual TLS. A web page in a browser cannot drive it, a panic fails
// one request, and shutdown lets requests in flight finish. A [Server] is safe for
// concurrent use and calls its dependencies from many goroutines.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/overload"
)

const (
	httpPort = iota
	grpcPort
	adminPort
)

var ports = [...]string{"HTTP", "gRPC", "admin"}

// A Server serves the API. It can be started once.
type Server struct {
	config
	service  *service
	feed     pipeline.Runner // as it was given, without the guards
	ownMux   *http.ServeMux  // the routes of WithRoute
	capacity capacity
	lanes    *lanes
	probing  singleflight.Group

	logLimit   *rate.Limiter
	refusalLog *rate.Sometimes
	refused    atomic.Int64 // calls, for want of capacity
	strangers  atomic.Int64 // calls, for want of credentials

	running  sync.WaitGroup // accept loops
	failed   chan error     // from an accept loop
	draining chan struct{}  // closed when Shutdown begins
	closing  chan struct{}  // closed when the lame-duck period ends
	stopped  chan struct{}  // closed when every request has returned

	mu       sync.Mutex
	started  bool
	balanced bool // an API is beyond loopback, so a balancer may be sending to it
	http     []*httpServer
	grpc     *grpc.Server
	bound    [len(ports)]string
}

// New returns a server for feed. It listens on nothing until it is started.
func New(feed pipeline.Runner, opts ...Option) *Server {
	s := &Server{
		config: config{
			httpAddr:     DefaultHTTPAddr,
			grpcAddr:     DefaultGRPCAddr,
			features:     func() Features { return nil },
			log:          slog.Default(),
			guards:       overload.NewGuards(overload.Config{}),
			drainTimeout: 15 * time.Second,
			readTimeout:  readTimeout,
		},
		feed:       feed,
		capacity:   newCapacity(),
		lanes:      newLanes(maxReads, maxBatchReads),
		refusalLog: newSeldom(),
		logLimit:   rate.NewLimiter(10, 100),
		failed:     make(chan error, len(ports)),
		draining:   make(chan struct{}),
		closing:    make(chan struct{}),
		stopped:    make(chan struct{}),
	}
	for _, opt := range opts {
		opt(&s.config)
	}
	s.service = &service{feed: guardedFeed{s}, writer: s.writer, users: s.users, sets: s.sets, features: s.features, bytes: s.capacity.bytes, report: s.report}
	if s.telemetry != nil {
		s.observe()
	}
	return s
}

// Run is [Server.Start] and then [Server.Wait]: it serves until ctx ends, and
// returns nil once the requests in flight have finished.
func (s *Server) Run(ctx context.Context) error {
	if err := s.Start(ctx); err != nil {
		return err
	}
	return s.Wait(ctx)
}

// Start binds all the listeners, or none, and serves in the background. The
// end of ctx does not stop the server.
func (s *Server) Start(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.started || s.isDraining():
		return errors.New("server: already started or shut down")
	case s.httpAddr == "" && s.grpcAddr == "" && s.adminAddr == "":
		return errors.New("server: both the HTTP and the gRPC address are empty")
	}
	secure, err := s.loadCredentials()
	if err != nil {
		return fmt.Errorf("server: %w", err)
	}
	if s.ownMux, err = s.newOwnMux(); err != nil {
		return fmt.Errorf("server: %w", err)
	}
	listeners, err := s.bind(ctx)
	if err != nil {
		return err
	}
	s.started = true
	var bound []any
	for port, l := range listeners {
		if l == nil {
			continue
		}
		s.bound[port] = l.Addr().String()
		bound = append(bound, strings.ToLower(ports[port]), s.bound[port])
		s.balanced = s.balanced || port != adminPort && !onLoopback(l)
		if port == grpcPort {
			s.grpc = s.newGRPC(secure)
			s.serve(ports[port], func() error { return s.grpc.Serve(l) })
			continue
		}
		h := s.newHTTP(port, l, secure)
		s.http = append(s.http, h)
		s.serve(ports[port], h.serve)
	}
	s.log.InfoContext(ctx, "serving", bound...)
	return nil
}

func (s *Server) bind(ctx context.Context) (listeners [len(ports)]net.Listener, err error) {
	for port, addr := range [...]string{httpPort: s.httpAddr, grpcPort: s.grpcAddr, adminPort: s.adminAddr} {
		if listeners[port], err = listen(ctx, addr); listeners[port] != nil {
			err = s.checkExposure(ctx, port, listeners[port])
		}
		if err != nil {
			for _, l := range listeners {
				if l != nil {
					l.Close()
				}
			}
			return listeners, fmt.Errorf("server: %s address %s: %w", ports[port], addr, err)
		}
	}
	return listeners, nil
}

// listen returns no listener for an empty address.
func listen(ctx context.Context, addr string) (net.Listener, error) {
	if addr == "" {
		return nil, nil
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
}

func (s *Server) serve(name string, serve func() error) {
	s.running.Go(func() {
		if err := serve(); !s.isDraining() {
			s.failed <- fmt.Errorf("server: %s listener: %w", name, err)
		}
	})
}

// HTTPAddr returns the bound host and port of the JSON API, or "" if it is off
// or the server has not started.
func (s *Server) HTTPAddr() string { return s.addr(httpPort) }

// GRPCAddr is [Server.HTTPAddr] for the gRPC API.
func (s *Server) GRPCAddr() string { return s.addr(grpcPort) }

// AdminAddr is [Server.HTTPAddr] for the admin port.
func (s *Server) AdminAddr() string { return s.addr(adminPort) }

func (s *Server) addr(port int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bound[port]
}
