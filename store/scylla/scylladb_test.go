//go:build integration

package scylla_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/scylla"
)

// These cases need ScyllaDB, or nodes in a state that is hard to bring about.
func TestIntegrationStandIn(t *testing.T) {
	s := newStage(t)
	migrated := config(t, s.addr)
	migrate(t, migrated)
	t.Run("EnforcedTablets", s.enforcedTablets)
	t.Run("TabletsWithoutTransactions", s.tabletsWithoutTransactions)
	t.Run("SchemaArrivesLate", s.schemaArrivesLate)
	for name, test := range map[string]func(*testing.T, scylla.Config){
		"Port": s.port, "Balancer": s.balancer, "Addresses": s.addresses, "Versions": s.versions, "OlderKeyspace": s.olderKeyspace,
	} {
		t.Run(name, func(t *testing.T) { test(t, migrated) })
	}
}

func current() release { return release{version: "2026.1.0", features: since2025_4} }

func threeNodes() []string { return []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"} }

// A logbook keeps what a store logs.
type logbook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func logOf(cfg *scylla.Config) *logbook {
	l := &logbook{}
	cfg.Logger = slog.New(slog.NewTextHandler(l, nil))
	return l
}

func (l *logbook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logbook) want(t *testing.T, text string, want bool) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if strings.Contains(l.text.String(), text) != want {
		t.Errorf("that the log has %q should be %t:\n%s", text, want, &l.text)
	}
}

func takeCounters(t *testing.T, s *scylla.Store) error {
	_, err := s.SwapOwner(t.Context(), ingest.Owner{}, ingest.Owner{Name: "test", Run: "1", Stamp: 1})
	return err
}

func (s stage) enforcedTablets(t *testing.T) {
	cfg := s.play(t, release{"2026.1.0", since2025_4, true}, "127.0.0.1").config(t)
	log := logOf(&cfg)
	migrate(t, cfg)
	store := open(t, cfg)
	check(t, put(t, store, "u", sent, time.Now()))
	wantRows(t, store, "u", sent, 1)
	check(t, takeCounters(t, store))
	log.want(t, `server="ScyllaDB 2026.1.0"`, true)
	log.want(t, "tablets=true", true)
	_, fork := reflect.TypeFor[*gocql.Session]().MethodByName("ForEachTablet")
	log.want(t, "one more hop", !fork)
}

func (s stage) tabletsWithoutTransactions(t *testing.T) {
	enforcing := s.play(t, release{"2025.3.0", before2025_4, true}, "127.0.0.1")
	_, err := scylla.Migrate(t.Context(), enforcing.config(t))
	wantError(t, err, pipeline.ErrInvalid, "enforces tablets", "ScyllaDB 2025.3.0", "2025.4 or later")

	c := s.play(t, release{"2025.1.0", before2025_4, false}, "127.0.0.1")
	cfg := c.config(t)
	log := logOf(&cfg)
	migrate(t, cfg)
	check(t, takeCounters(t, open(t, cfg)))
	log.want(t, "tablets=false", true)

	c.giveTablets(t, cfg.Keyspace)
	migrate(t, cfg)
	log.want(t, "no writer of counters can start", true)
	store := open(t, cfg)
	check(t, put(t, store, "u", sent, time.Now()))
	_, err = store.ReadOwner(t.Context())
	wantError(t, err, pipeline.ErrInvalid, "ScyllaDB 2025.1.0", "2025.4 or later")
}

func (s stage) schemaArrivesLate(t *testing.T) {
	c := s.play(t, current(), "127.0.0.1")
	var creates, reads, records atomic.Int64
	c.intercept.Store(new(func(r *request) bool {
		switch text := r.text(); {
		case strings.HasPrefix(text, "CREATE TABLE") && creates.Add(1) <= 2:
			r.refuse(gocql.ErrCodeInvalid, "Keyspace 'k' doesn't exist")
		case strings.Contains(text, "schema_migrations WHERE") && reads.Add(1) <= 2:
			r.refuse(gocql.ErrCodeInvalid, "keyspace k does not exist")
		case strings.Contains(text, "schema_migrations (version, name)") && records.Add(1) <= 2:
			r.refuse(gocql.ErrCodeInvalid, "unconfigured table schema_migrations")
		default:
			return true
		}
		return false
	}))
	cfg := c.config(t)
	migrate(t, cfg)
	open(t, cfg)
	if min(creates.Load(), reads.Load(), records.Load()) <= 2 {
		t.Error("not every kind of statement was refused")
	}
}

func (s stage) port(t *testing.T, cfg scylla.Config) {
	c := s.play(t, current(), threeNodes()...)
	for _, cfg.Hosts = range [][]string{c.nodes[:1], {"127.0.0.2", c.nodes[0]}} {
		cfg.Rack = "r1"
		log := logOf(&cfg)
		store := open(t, cfg)
		for i := range 60 {
			check(t, put(t, store, fmt.Sprint("counted user ", i), sent, time.Now()))
		}
		for n := range c.queries {
			if c.queries[n].Swap(0) == 0 {
				t.Errorf("with the hosts %v, node %d coordinated nothing", cfg.Hosts, n+1)
			}
		}
		log.want(t, "cannot be reached", false)
	}
}

func (s stage) balancer(t *testing.T, cfg scylla.Config) {
	cfg.Hosts = []string{s.play(t, current(), threeNodes()...).balancer}
	cfg.Rack = "none"
	for range 20 {
		_, err := scylla.Open(t.Context(), cfg)
		wantError(t, err, pipeline.ErrInvalid, "it has: r1, r2, r3")
	}
	for _, cfg.Rack = range []string{"r1", "r2", "r3"} {
		check(t, open(t, cfg).Ping(t.Context()))
	}
}

// Nothing listens on the stand-in's port at the addresses 127.0.1.x.
func (s stage) addresses(t *testing.T, cfg scylla.Config) {
	t.Run("OneNode", func(t *testing.T) {
		cfg := cfg
		cfg.Hosts = s.play(t, current(), "127.0.1.1").nodes
		check(t, open(t, cfg).Ping(t.Context()))
	})
	t.Run("Translated", func(t *testing.T) {
		cfg := cfg
		cfg.Hosts, cfg.Rack = s.play(t, current(), "127.0.0.1", "127.0.1.2", "127.0.1.3").nodes[:1], "r1"
		log := logOf(&cfg)
		open(t, cfg)
		log.want(t, "cannot be reached", true)
		log.want(t, "127.0.1.3", true)

		log = logOf(&cfg)
		cfg.AddressTranslator = gocql.AddressTranslatorFunc(func(ip net.IP, port int) (net.IP, int) {
			return net.IPv4(127, 0, 0, ip.To4()[3]), port
		})
		check(t, open(t, cfg).Ping(t.Context()))
		log.want(t, "cannot be reached", false)
	})
}

func (s stage) versions(t *testing.T, cfg scylla.Config) {
	c := s.play(t, current(), threeNodes()...)
	cfg.Hosts, cfg.Rack = c.nodes, "r1"
	c.giveTablets(t, cfg.Keyspace)
	t.Cleanup(func() { s.exec(t, "DELETE FROM %s.scylla_keyspaces WHERE keyspace_name = '%s'", cfg.Keyspace) })
	c.intercept.Store(new(func(r *request) bool {
		if strings.Contains(r.text(), "system.versions") {
			r.refuse(gocql.ErrCodeUnauthorized, "User feed has no SELECT permission on <table system.versions>")
			return false
		}
		return true
	}))
	_, err := open(t, cfg).ReadOwner(t.Context())
	check(t, err)

	// The third node has yet to be upgraded.
	s.exec(t, "UPDATE %s.local2 SET supported_features = '%s' WHERE key = 'local'", before2025_4)
	for n := range 2 {
		s.exec(t, "UPDATE %s.peers%d SET supported_features = '%s' WHERE peer = '127.0.0.3'", n, before2025_4)
	}
	_, err = open(t, cfg).ReadOwner(t.Context())
	wantError(t, err, pipeline.ErrInvalid, "every node to 2025.4")

	for n := range standInNodes {
		s.exec(t, "UPDATE %s.local%d SET release_version = '2.2.19' WHERE key = 'local'", n)
	}
	_, err = scylla.Open(t.Context(), cfg)
	wantError(t, err, pipeline.ErrInvalid, "Cassandra 2.2.19", "3.0 or later")
}

// olderKeyspace takes a keyspace back to the options that the first migrations gave it.
func (s stage) olderKeyspace(t *testing.T, cfg scylla.Config) {
	const day = 86_400
	check(t, s.session.Query(fmt.Sprintf("ALTER TABLE %s.viewed WITH gc_grace_seconds = %d", cfg.Keyspace, 45*day)).Exec())
	check(t, s.session.Query("DELETE FROM "+cfg.Keyspace+".schema_migrations WHERE version = 6").Exec())
	c := s.play(t, current(), "127.0.0.1")
	cfg.Hosts = c.nodes
	migrate(t, cfg)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, table := range []string{"tiles", "attributes", "lists", "list_parts", "names", "cells"} {
		if !c.modes[table] {
			t.Errorf("%s keeps its tombstones until a repair", table)
		}
	}
	for table, want := range map[string]int{"sent": 2 * day, "viewed": 10 * day, "ignored": 10 * day, "tiles": 10 * day} {
		var grace int
		check(t, s.session.Query("SELECT gc_grace_seconds FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?", cfg.Keyspace, table).Scan(&grace))
		if grace != want {
			t.Errorf("%s has a grace period of %d s, want %d", table, grace, want)
		}
	}
}
