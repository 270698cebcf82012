package redis

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/breaker"
)

// reconnectInterval is the wait between attempts to reach a server that was down at the start.
const reconnectInterval = time.Second

// Open connects to a server or a Cluster, whichever it finds.
func Open(ctx context.Context, config Config) (*Store, error) {
	if err := errors.Join(config.Validate(), ctx.Err()); err != nil {
		return nil, err
	}
	s := &Store{config: config.filled(), stopConnecting: func() {}}
	s.reads, s.writes, s.dialer = breaker.New("Redis"), breaker.New("Redis's writes"), newDialer()
	err := s.connect(ctx)
	if err == nil {
		return s, nil
	}
	if !config.AllowDown || ctx.Err() != nil || !isDown(err) {
		return nil, err
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	s.stopConnecting = func() {
		cancel()
		<-stopped
	}
	go func() {
		defer close(stopped)
		s.keepConnecting(life)
	}()
	return s, nil
}

// connect makes one attempt, and leaves its outcome for [Store.connected].
func (s *Store) connect(ctx context.Context) (err error) {
	defer func() { s.connectErr.Store(&err) }()
	options := s.config.driver()
	options.DialCtxFn = s.dialer.dial
	client, err := rueidis.NewClient(options)
	if err != nil {
		return s.connectError(err)
	}
	cluster := client.Mode() == rueidis.ClientModeCluster
	if !cluster && len(s.config.Hosts) > 1 {
		client.Close()
		return fmt.Errorf("%w: Redis at %v is not a Cluster, so name one host", pipeline.ErrInvalid, s.config.Hosts)
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	if err := s.ping(ctx, client); err != nil {
		client.Close()
		return s.connectError(err)
	}
	s.client, s.cluster = client, cluster
	return nil
}

func (s *Store) connectError(cause error) error {
	return fmt.Errorf("%w: connect to Redis at %v: %w", pipeline.ErrUnavailable, s.config.Hosts, cause)
}

func (s *Store) keepConnecting(ctx context.Context) {
	for s.connected() != nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(reconnectInterval):
			_ = s.connect(ctx) // Every call reports the failure.
		}
	}
}

// connected returns nil once the fields client and cluster are set, and until then why not.
func (s *Store) connected() error {
	if err := *s.connectErr.Load(); err != nil {
		// As text: the timeout of an attempt must not pass for the caller's.
		return fmt.Errorf("%w: redis: %s", pipeline.ErrUnavailable, strings.TrimPrefix(err.Error(), pipeline.ErrUnavailable.Error()+": "))
	}
	return nil
}

// isDown tells an outage from a fault that waiting cannot mend, such as a wrong password.
func isDown(err error) bool {
	if refusal, ok := errors.AsType[*rueidis.RedisError](err); ok {
		return refusal.IsLoading() || refusal.IsClusterDown()
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return true
	}
	// A proxy with no server behind it hangs up, or says nothing.
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout() || errors.Is(err, io.EOF)
}
