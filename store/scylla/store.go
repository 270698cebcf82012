// Package scylla keeps history and features in ScyllaDB or Apache Cassandra, where
// many replicas of a feed service can share them.
//
// Run [Migrate] first. [Open] then returns one store for [dedupclient.New],
// featureclient.New and ingest.Mirror.
//
// # Guarantees
//
// A write is on a quorum of the datacenter's replicas before it returns, and every
// later read, by any process there, includes it (but see
// [Config.ViewedFromLocalRack]). A query goes first to a replica of its partition,
// in the local rack if there is one. With three replicas, losing a node fails no
// call. Without a quorum, calls fail fast with [pipeline.ErrUnavailable], and work
// again within seconds of its return. A query that the server sheds fails with
// [pipeline.ErrOverloaded].
//
// Feature queries are bounded in number across the store, and have circuit breakers
// of their own, so a burst of them neither starves nor fails history calls.
//
// A [Store] is safe for concurrent use.
package scylla

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline/breaker"
)

// A Store is a connection to a cluster. It implements dedupclient.Store,
// featureclient.Store, featureclient.FamilyStore and ingest.Shared. A process needs
// only one.
type Store struct {
	cfg        Config
	replicated bool // so that a second node is worth asking
	breaker    *breaker.Breaker
	clock      *clock
	session    atomic.Pointer[gocql.Session]

	statements []*statement
	ping       *statement
	histories  map[dedupclient.Kind]history
	features   features
	cells      eraser

	stop    context.CancelFunc
	watcher sync.WaitGroup
}

// Open connects to a cluster. It refuses a datacenter or rack that the cluster
// lacks, a server that is too old, and a schema that is missing or outdated.
// ctx bounds only the opening.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	a, err := connectAdmin(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer a.session.Close()
	if err := a.chooseRack(); err != nil {
		return nil, err
	}
	copies, err := a.copies(ctx)
	if err != nil {
		return nil, err
	}
	ttls, err := a.checkSchema(ctx)
	if err != nil {
		return nil, err
	}
	usesTablets, err := a.usesTablets(ctx)
	if err != nil {
		return nil, err
	}
	a.describe(usesTablets)

	s := &Store{cfg: a.Config, replicated: copies > 1, breaker: breaker.New("scylla"), clock: newClock(a.Clock)}
	if err := s.setClock(ctx, a.session); err != nil {
		return nil, err
	}
	s.ping = s.declare(statement{
		what: "ping", cql: s.cfg.selectVersion(), sample: []any{1}, consistency: gocql.LocalQuorum, hedge: hedgeReads,
	})
	s.declareHistory(ttls)
	s.declareFeatures()
	if usesTablets && a.tabletsBreakCounters() {
		// History needs no transactions, so only a writer of counters is turned away, as it starts.
		for _, st := range []*statement{s.features.getOwner, s.features.firstOwner, s.features.swapOwner} {
			st.refusal = a.noCounters()
		}
	}
	if err := s.renew(ctx); err != nil {
		return nil, err
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.watcher.Go(func() { s.watch(ctx) })
	return s, nil
}

// Ping reports whether a quorum answers a read.
func (s *Store) Ping(ctx context.Context) error {
	return s.do(ctx, s.ping, s.ping.sample, (*gocql.Query).Exec)
}

// Close drops the connections. Calls under way and later ones fail. It may be
// called more than once.
func (s *Store) Close() error {
	s.stop()
	s.watcher.Wait()
	s.session.Load().Close()
	return nil
}

// renew puts a new session in the place of the present one, if any.
func (s *Store) renew(ctx context.Context) error {
	session, err := connect(ctx, s.cfg.routed())
	if err != nil {
		return err
	}
	if err := s.prepare(ctx, session); err != nil {
		session.Close()
		return err
	}
	if old := s.session.Swap(session); old != nil {
		old.Close()
	}
	return nil
}

// watch keeps the clock set, and renews the session after it has lost every node. gocql
// reconnects to single nodes well, but from a total outage it can come back with no hosts,
// or with no map of replicas, and stay so. A new session also looks the hosts' names up again.
func (s *Store) watch(ctx context.Context) {
	const patience = 3 // checks; a shorter gap is left to the driver
	tick := time.NewTicker(reconnectEvery)
	defer tick.Stop()
	for misses := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		switch {
		case misses >= patience:
			if err := s.renew(ctx); err != nil {
				s.cfg.Logger.Debug("scylla: still no node answers", "error", err)
				continue
			}
			misses = 0
			s.cfg.Logger.Info("scylla: connected again")
		case !errors.Is(s.clock.set(ctx, s.session.Load()), gocql.ErrNoConnections): // A slow node is still there.
			misses = 0
		default:
			if misses++; misses == patience {
				s.cfg.Logger.Warn("scylla: no node can be reached; reconnecting", "hosts", s.cfg.Hosts)
			}
		}
	}
}
