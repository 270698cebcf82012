package scylla

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/pipeline"
)

const (
	reconnectEvery = time.Second
	connectTimeout = 5 * time.Second
)

// cluster returns the settings that all sessions share. Only API that gocql and
// ScyllaDB's fork have in common may be used in this package.
func (c Config) cluster() *gocql.ClusterConfig {
	cluster := gocql.NewCluster(c.Hosts...)
	cluster.Port = c.port()
	cluster.AddressTranslator = c.AddressTranslator
	cluster.ProtoVersion = 4
	cluster.Consistency = gocql.LocalQuorum
	cluster.ConnectTimeout = connectTimeout
	cluster.ReconnectInterval = reconnectEvery
	cluster.ReconnectionPolicy = &gocql.ConstantReconnectionPolicy{MaxRetries: 1}
	cluster.DefaultIdempotence = true
	cluster.RetryPolicy = onceMore{}
	cluster.Logger = slog.NewLogLogger(c.Logger.Handler(), slog.LevelDebug)
	if c.Username != "" {
		cluster.Authenticator = gocql.PasswordAuthenticator{Username: c.Username, Password: c.Password}
	}
	if c.TLS != nil {
		cluster.SslOpts = &gocql.SslOptions{Config: c.TLS, EnableHostVerification: !c.TLS.InsecureSkipVerify}
	}
	return cluster
}

// routed returns the settings of a session that serves requests. Each session
// needs its own, as a routing policy cannot be shared.
func (c Config) routed() *gocql.ClusterConfig {
	cluster := c.cluster()
	cluster.Keyspace = c.Keyspace // without which the policy knows no replicas
	cluster.Timeout = c.Timeout / 2
	cluster.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(
		gocql.RackAwareRoundRobinPolicy(c.Datacenter, c.Rack), gocql.ShuffleReplicas(), gocql.NonLocalReplicasFallback())
	// A quorum of another datacenter need not have seen this one's writes.
	cluster.HostFilter = gocql.HostFilterFunc(func(h *gocql.HostInfo) bool { return h.DataCenter() == c.Datacenter })
	return cluster
}

// connect creates a session. The driver takes no context for that.
func connect(ctx context.Context, cluster *gocql.ClusterConfig) (*gocql.Session, error) {
	type result struct {
		session *gocql.Session
		err     error
	}
	what := "connect to " + strings.Join(cluster.Hosts, ", ")
	done := make(chan result)
	go func() {
		session, err := cluster.CreateSession()
		select {
		case done <- result{session, err}:
		case <-ctx.Done():
			if err == nil {
				session.Close()
			}
		}
	}()
	select {
	case r := <-done:
		return r.session, failure(ctx, what, r.err)
	case <-ctx.Done():
		return nil, failure(ctx, what, ctx.Err())
	}
}

// onceMore is the retry policy: one more attempt, on the next node.
type onceMore struct{}

func (onceMore) Attempt(q gocql.RetryableQuery) bool { return q.Attempts() < 2 }

func (onceMore) GetRetryType(err error) gocql.RetryType {
	if retryable(err) {
		return gocql.RetryNextHost
	}
	return gocql.Rethrow
}

// errorCode returns the code of an error that a server sent. The fork's errors do
// not implement its own RequestError.
func errorCode(err error) (code int, ok bool) {
	if refusal, ok := errors.AsType[gocql.RequestError](err); ok {
		return refusal.Code(), true
	}
	var fork interface{ GetCode() int }
	if errors.As(err, &fork) {
		return fork.GetCode(), true
	}
	return 0, false
}

// retryable reports whether another node might answer differently.
func retryable(err error) bool {
	code, ok := errorCode(err)
	if !ok {
		return true // a broken connection, or a timeout
	}
	switch code {
	case gocql.ErrCodeServer, gocql.ErrCodeUnavailable, gocql.ErrCodeOverloaded, gocql.ErrCodeBootstrapping,
		gocql.ErrCodeReadTimeout, gocql.ErrCodeWriteTimeout, gocql.ErrCodeReadFailure, gocql.ErrCodeWriteFailure:
		return true
	}
	return false
}

// overloaded reports whether a server shed a read or a write. ScyllaDB's limit on
// a partition reaches gocql as a configuration error, and the fork under a code
// that each server chooses.
func overloaded(err error) bool {
	code, ok := errorCode(err)
	return ok && (code == gocql.ErrCodeOverloaded || code == gocql.ErrCodeConfig || strings.Contains(err.Error(), "rate limit reached"))
}

// failure turns the driver's error, if any, into the caller's.
func failure(ctx context.Context, what string, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("scylla: %s: %w", what, ctx.Err())
	}
	// As text: the driver's own contexts must not pass for the caller's.
	return fmt.Errorf("%w: scylla: %s: %s", pipeline.ErrUnavailable, what, err.Error())
}
