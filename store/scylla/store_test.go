//go:build integration

package scylla_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

type observer func(gocql.ObservedQuery)

func (o observer) ObserveQuery(_ context.Context, q gocql.ObservedQuery) { o(q) }

func TestIntegrationContainer(t *testing.T) {
	cfg := config(t, storetest.CQL(t, storetest.Fresh()).Addr)
	migrate(t, cfg)
	rig{cfg: cfg}.history(t)
}

// The subtests share a server, which is slow to start.
func TestIntegrationServer(t *testing.T) {
	addr := storetest.CQL(t).Addr
	cfg := config(t, addr)
	migrate(t, cfg)
	r := rig{addr, cfg, direct(t, addr)}
	t.Run("History", r.history)
	t.Run("Intent", r.intent)
	t.Run("MixedAppend", r.mixed)
	t.Run("Migrate", r.migrate)
	t.Run("PrintedStatements", r.printed)
	t.Run("Expiry", r.expiry)
	t.Run("Paging", r.paging)
	t.Run("Erase", r.erase)
	t.Run("Refusals", r.refusals)
	t.Run("Faults", r.faults)
	t.Run("TLS", r.tls)
}

type rig struct {
	addr    string
	cfg     scylla.Config // migrated
	session *gocql.Session
}

func (r rig) exec(t *testing.T, format string, args ...any) {
	t.Helper()
	check(t, r.session.Query(fmt.Sprintf(format, args...)).Exec())
}

func (r rig) history(t *testing.T) {
	s := open(t, r.cfg)
	check(t, s.Ping(t.Context()))
	storetest.History(t, func(t *testing.T) dedupclient.Store {
		check(t, s.EraseHistory(t.Context(), "u")) // the one user that its tests share
		return s
	})
	check(t, s.Close())
	wantError(t, s.Ping(t.Context()), pipeline.ErrUnavailable, "closed")
}

func (r rig) migrate(t *testing.T) {
	cfg := config(t, r.addr)
	refused := func(want string) {
		t.Helper()
		_, err := scylla.Open(t.Context(), cfg)
		wantError(t, err, pipeline.ErrInvalid, want, "run `winnow migrate`")
	}
	applies := func(want ...string) {
		t.Helper()
		if got := migrate(t, cfg); !slices.Equal(got, want) {
			t.Errorf("applied %q, want %q", got, want)
		}
	}
	refused("no table")
	var g errgroup.Group
	for range 3 {
		g.Go(func() error { _, err := scylla.Migrate(t.Context(), cfg); return err })
	}
	check(t, g.Wait())
	applies()
	s := open(t, cfg)
	check(t, put(t, s, "kept", sent, time.Now()))

	// As if cut short before the record, and then before the last table.
	r.exec(t, "DELETE FROM %s.schema_migrations WHERE version = 1", cfg.Keyspace)
	refused("lacks migration 1")
	r.exec(t, "DROP TABLE %s.viewed", cfg.Keyspace)
	refused(".viewed")
	applies("applied migration 1: sent and viewed history", "applied migration 2: features", "applied migration 3: intent signals",
		"applied migration 4: served pages", "applied migration 5: changes to features",
		"applied migration 6: grace periods of tombstones", "applied migration 7: the page log")

	cfg.SentTTL = 7 * time.Hour
	if got := open(t, cfg).HistoryRetention(sent); got != scylla.DefaultSentTTL {
		t.Errorf("retention is %v, which is not the table's", got)
	}
	applies("changed the TTL of sent from 2d to 7h")
	applies()
	s = open(t, cfg)
	wantRows(t, s, "kept", sent, 1)
	_, err := dedupclient.New(s).Read(t.Context(), dedupclient.Query{
		User: "u", Now: time.Now(), Sent: dedupclient.Window{MaxItems: 1, MaxAge: 8 * time.Hour},
	})
	wantError(t, err, pipeline.ErrInvalid, "only 7h")
}

func (r rig) printed(t *testing.T) {
	cfg := config(t, r.addr)
	all, err := scylla.Statements(cfg)
	check(t, err)
	onScylla := r.session.Query("SELECT * FROM system_schema.scylla_keyspaces").Exec() == nil
	marked := regexp.MustCompile(`/\* ScyllaDB only \*/[^;\n]*`)
	for _, cql := range all {
		if !onScylla {
			cql = marked.ReplaceAllString(cql, "")
		}
		r.exec(t, "%s", cql)
	}
	if applied := migrate(t, cfg); len(applied) > 0 {
		t.Errorf("the printed statements left %q to do", applied)
	}
}

func (r rig) expiry(t *testing.T) {
	s := open(t, r.cfg)
	now, ttl := time.Now(), s.HistoryRetention(viewed)
	stored := func(user string) (seconds []int) { // left to live, by the server
		iter := r.session.Query("SELECT TTL(items) FROM "+r.cfg.Keyspace+".viewed WHERE user = ?", user).Iter()
		for n := 0; iter.Scan(&n); {
			seconds = append(seconds, n)
		}
		check(t, iter.Close())
		return seconds
	}
	for _, age := range []time.Duration{-time.Hour, ttl - time.Hour, ttl - 3*time.Second, ttl + time.Second} {
		check(t, put(t, s, "late", viewed, now.Add(-age)))
	}
	wantRows(t, s, "late", viewed, 3)
	time.Sleep(time.Until(now.Add(5 * time.Second)))
	wantRows(t, s, "late", viewed, 2)
	left := stored("late")
	if len(left) != 2 || left[0] > int(ttl.Seconds()) || left[0] < int(ttl.Seconds())-60 || left[1] > 3600 || left[1] < 3540 {
		t.Errorf("the rows have %v seconds left", left)
	}
}

func (r rig) paging(t *testing.T) {
	var fetched atomic.Int64
	cfg := r.cfg
	cfg.Observer = observer(func(q gocql.ObservedQuery) { fetched.Add(int64(q.Rows)) })
	s, now := open(t, cfg), time.Now()
	rows := make([]dedupclient.Row, 3000)
	for i := range rows {
		rows[i] = dedupclient.Row{User: "long", Kind: viewed, Time: now.Add(-time.Duration(i) * time.Second), Items: fmt.Append(nil, i)}
	}
	check(t, s.AppendHistory(t.Context(), rows))
	for _, stop := range []int{1, 100, 500, len(rows)} {
		fetched.Store(0)
		n := 0
		check(t, s.ScanHistory(t.Context(), "long", viewed, time.Time{}, 10_000, func(row dedupclient.Row) bool {
			if !bytes.Equal(row.Items, rows[n].Items) {
				t.Fatalf("row %d is %s", n, row.Items)
			}
			n++
			return n < stop
		}))
		if got := int(fetched.Load()); n != stop || got < stop || got > 2*stop+128 {
			t.Errorf("to stop at %d it passed on %d rows and fetched %d", stop, n, got)
		}
	}
}

func (r rig) erase(t *testing.T) {
	a, b := open(t, r.cfg), open(t, r.cfg)
	at := time.Now()
	for _, skew := range []time.Duration{-40 * time.Millisecond, 0, 40 * time.Millisecond, 5 * time.Second} {
		skewed := func(tie int) { // a write from a machine whose clock is off
			r.exec(t, "INSERT INTO %s.sent (user, at, tie, items) VALUES ('gone', %d, %d, 0x00) USING TIMESTAMP %d",
				r.cfg.Keyspace, at.UnixMilli(), tie, time.Now().Add(skew).UnixMicro())
		}
		check(t, put(t, a, "gone", sent, at))
		skewed(1)
		check(t, b.EraseHistory(t.Context(), "gone"))
		skewed(2)
		wantRows(t, a, "gone", sent, 1)
		check(t, put(t, a, "gone", sent, at))
		wantRows(t, b, "gone", sent, 2)
	}
}

func (r rig) refusals(t *testing.T) {
	var dc, rack string
	check(t, r.session.Query("SELECT data_center, rack FROM system.local").Scan(&dc, &rack))
	cfg := r.cfg
	cfg.Username, cfg.Password, cfg.Rack = "me", "hunter2", "top"
	_, err := scylla.Open(t.Context(), cfg)
	wantError(t, err, pipeline.ErrInvalid, `no rack "top"; it has: `+rack)
	cfg.Datacenter = "moon"
	_, err = scylla.Open(t.Context(), cfg)
	wantError(t, err, pipeline.ErrInvalid, `no datacenter "moon"; it has: `+dc)

	cfg.Hosts = []string{proxy(t, r.addr, func(r *request) bool {
		switch {
		case r.header[4] == opStartup:
			r.answer(opAuthenticate, nil, "org.apache.cassandra.auth.PasswordAuthenticator")
		case bytes.HasSuffix(r.body, []byte("\x00me\x00hunter2")):
			r.refuse(gocql.ErrCodeCredentials, "Username and/or password are incorrect")
		default:
			return true
		}
		return false
	})}
	_, err = scylla.Open(t.Context(), cfg)
	wantError(t, err, pipeline.ErrUnavailable, cfg.Hosts[0], "password are incorrect")

	_, err = scylla.Migrate(t.Context(), scylla.Config{Hosts: r.cfg.Hosts, Keyspace: storetest.Name(t)})
	wantError(t, err, pipeline.ErrInvalid, "replication is 3", "set replication to 1")

	s := open(t, r.cfg)
	wantError(t, put(t, s, "\xff", sent, time.Now()), pipeline.ErrInvalid, "UTF-8")
	wantError(t, put(t, s, "u", 0, time.Now()), pipeline.ErrInvalid, "kind")
}

func (r rig) faults(t *testing.T) {
	var shed atomic.Int64
	cfg := r.cfg
	cfg.Timeout = time.Second
	cfg.Hosts = []string{proxy(t, r.addr, func(r *request) bool {
		if bytes.Contains(r.body, []byte("hot user")) {
			shed.Add(1)
			r.refuse(0x2300, "Per-partition rate limit reached for write in table k.sent, rejected by coordinator")
			return false
		}
		return !bytes.Contains(r.body, []byte("hung user"))
	})}
	s := open(t, cfg)
	for range 20 {
		wantError(t, put(t, s, "hot user", sent, time.Now()), pipeline.ErrOverloaded, "rate limit")
		time.Sleep(20 * time.Millisecond)
	}
	if shed.Load() != 20 {
		t.Errorf("20 shed writes took %d attempts", shed.Load())
	}
	check(t, put(t, s, "other", sent, time.Now()))

	err := put(t, s, "hung user", sent, time.Now())
	if wantError(t, err, pipeline.ErrUnavailable); errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%v passes for the caller's deadline", err)
	}
	for range 10 {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		err = s.ScanHistory(ctx, "hung user", sent, time.Time{}, 1, nil)
		cancel()
	}
	wantError(t, err, pipeline.ErrUnavailable, "circuit breaker of scylla is open")
	time.Sleep(1100 * time.Millisecond)
	wantRows(t, s, "other", sent, 1)
}

func (r rig) tls(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	donor.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: donor.TLS.Certificates})
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", r.addr); err == nil {
				go func() { _, _ = io.Copy(server, client); server.Close() }()
				go func() { _, _ = io.Copy(client, server); client.Close() }()
			}
		}
	}()
	cfg := r.cfg
	cfg.Hosts, cfg.TLS = []string{listener.Addr().String()}, &tls.Config{}
	_, err = scylla.Open(t.Context(), cfg)
	wantError(t, err, pipeline.ErrUnavailable, "certificate")
	cfg.TLS.RootCAs = x509.NewCertPool()
	cfg.TLS.RootCAs.AddCert(donor.Certificate())
	check(t, open(t, cfg).Ping(t.Context()))
}
