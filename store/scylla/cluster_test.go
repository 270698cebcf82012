//go:build integration

package scylla_test

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/testrig/testcluster"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/scylla"
)

// The subtests share three nodes, which are slow to start, and run in order.
func TestIntegrationCluster(t *testing.T) {
	const local = 1
	cluster := testcluster.Start(t)
	var seen firstAttempts
	cfg := config(t, cluster.Addrs()...)
	cfg.Replication, cfg.Observer = 3, &seen

	var g errgroup.Group // each by way of another node
	for _, addr := range cluster.Addrs() {
		cfg := cfg
		cfg.Hosts = []string{addr}
		g.Go(func() error { _, err := scylla.Migrate(t.Context(), cfg); return err })
	}
	check(t, g.Wait())
	_, err := scylla.Open(t.Context(), cfg)
	wantError(t, err, pipeline.ErrInvalid, "set rack", "r1, r2, r3")

	cfg.Rack = cluster.Nodes[local].Rack
	s := open(t, cfg)
	loose := cfg
	loose.ViewedFromLocalRack = true
	oneReplica := open(t, loose)
	single := cfg
	single.Keyspace, single.Replication = config(t).Keyspace, 1
	migrate(t, single)
	unreplicated := open(t, single)

	localRack := func(string) string { return cluster.Nodes[local].Addr }
	owner := owners(t, cluster, single.Keyspace)
	t.Run("LocalRackFirstAtRF3", func(t *testing.T) { seen.want(t, s, localRack) })
	t.Run("OwnerFirstAtRF1", func(t *testing.T) { seen.want(t, unreplicated, owner) })
	t.Run("LocalNodeFrozen", func(t *testing.T) {
		underLoad(t, s, func() { cluster.Pause(local) })
		cluster.Resume(local)
	})
	t.Run("LocalNodeKilled", func(t *testing.T) {
		underLoad(t, s, func() { cluster.Kill(local) })
		check(t, open(t, cfg).Ping(t.Context()))
	})
	t.Run("NoQuorum", func(t *testing.T) {
		cluster.Kill(0)
		_, err := count(t, oneReplica, "u", viewed)
		check(t, err)
		_, err = count(t, oneReplica, "u", sent)
		wantError(t, err, pipeline.ErrUnavailable)
	})
	t.Run("AllDownThenBack", func(t *testing.T) {
		cluster.Kill(2)
		var slowest time.Duration
		for range 100 {
			start := time.Now()
			wantError(t, put(t, s, "u", sent, start), pipeline.ErrUnavailable)
			slowest = max(slowest, time.Since(start))
			time.Sleep(10 * time.Millisecond)
		}
		cluster.Restart(0, 1, 2)
		back := time.Now()
		for s.Ping(t.Context()) != nil && time.Since(back) < 10*time.Second {
			time.Sleep(20 * time.Millisecond)
		}
		check(t, put(t, s, "u", sent, back))
		t.Logf("the slowest failure took %v; calls worked %v after the nodes' return", slowest, time.Since(back))
		if slowest > time.Second {
			t.Error("calls did not fail fast")
		}
		time.Sleep(2 * time.Second) // for the driver to find the last node back
		seen.want(t, s, localRack)
		seen.want(t, unreplicated, owner)
	})
}

// underLoad has users write and read back from before a fault until after it.
func underLoad(t *testing.T, s *scylla.Store, fault func()) {
	var (
		g     errgroup.Group
		stop  atomic.Bool
		calls atomic.Int64
	)
	for worker := range 8 {
		g.Go(func() error {
			for i := 0; !stop.Load(); i++ {
				user := fmt.Sprint(t.Name(), worker, "-", i)
				if err := put(t, s, user, sent, time.Now()); err != nil {
					return err
				}
				if n, err := count(t, s, user, sent); err != nil {
					return err
				} else if n != 1 {
					return fmt.Errorf("%s has %d rows", user, n)
				}
				calls.Add(2)
			}
			return nil
		})
	}
	time.Sleep(500 * time.Millisecond)
	fault()
	before := calls.Load()
	time.Sleep(3 * time.Second)
	stop.Store(true)
	if err := g.Wait(); err != nil {
		t.Error(err)
	}
	t.Logf("%d calls succeeded after the fault", calls.Load()-before)
}

// owners finds the node that owns a user from the tokens that the servers report,
// without the driver's hash or its map of the ring.
func owners(t *testing.T, cluster *testcluster.Cluster, keyspace string) func(user string) string {
	session := direct(t, cluster.Nodes[0].Addr)
	ring := map[int64]string{}
	for _, node := range cluster.Nodes {
		only := gocql.NewCluster(node.Addr)
		ip, _, _ := net.SplitHostPort(node.Addr)
		only.HostFilter = gocql.WhiteListHostFilter(ip)
		one, err := only.CreateSession()
		check(t, err)
		var tokens []string
		check(t, one.Query("SELECT tokens FROM system.local").Scan(&tokens))
		one.Close()
		for _, text := range tokens {
			token, err := strconv.ParseInt(text, 10, 64)
			check(t, err)
			ring[token] = node.Addr
		}
	}
	tokens, owner := slices.Sorted(maps.Keys(ring)), map[string]string{}
	for i := range routedUsers {
		var token int64
		check(t, session.Query("INSERT INTO "+keyspace+".viewed (user, at, tie) VALUES (?, 0, 0)", routedUser(i)).Exec())
		check(t, session.Query("SELECT token(user) FROM "+keyspace+".viewed WHERE user = ?", routedUser(i)).Scan(&token))
		at, _ := slices.BinarySearch(tokens, token)
		owner[routedUser(i)] = ring[tokens[at%len(tokens)]]
	}
	session.Close()
	if nodes := slices.Compact(slices.Sorted(maps.Values(owner))); len(nodes) != 3 {
		t.Fatalf("the users belong to only %v", nodes)
	}
	return func(user string) string { return owner[user] }
}

const routedUsers = 300

func routedUser(i int) string { return "ü" + strconv.Itoa(i*7919) }

// firstAttempts keeps, for each statement and user, the attempt that began first,
// which under speculation need not be the first to end.
type firstAttempts struct {
	mu    sync.Mutex
	first map[[2]string]gocql.ObservedQuery
}

func (f *firstAttempts) ObserveQuery(_ context.Context, q gocql.ObservedQuery) {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := [2]string{q.Statement, fmt.Sprint(q.Values[0])}
	if old, ok := f.first[key]; f.first != nil && (!ok || q.Start.Before(old.Start)) {
		f.first[key] = q
	}
}

func (f *firstAttempts) swap(next map[[2]string]gocql.ObservedQuery) map[[2]string]gocql.ObservedQuery {
	time.Sleep(100 * time.Millisecond) // for attempts that lost a race to end
	f.mu.Lock()
	defer f.mu.Unlock()
	last := f.first
	f.first = next
	return last
}

// want runs every kind of statement for many users, and checks where each went first.
func (f *firstAttempts) want(t *testing.T, s *scylla.Store, node func(user string) string) {
	f.swap(map[[2]string]gocql.ObservedQuery{})
	var g errgroup.Group
	g.SetLimit(16)
	for i := range routedUsers {
		g.Go(func() error {
			user := routedUser(i)
			for _, kind := range []dedupclient.Kind{sent, viewed} {
				if err := put(t, s, user, kind, time.Now()); err != nil {
					return err
				}
				if _, err := count(t, s, user, kind); err != nil {
					return err
				}
			}
			return s.EraseHistory(t.Context(), user)
		})
	}
	check(t, g.Wait())
	queries, right := f.swap(nil), 0
	for key, q := range queries {
		if net.JoinHostPort(q.Host.ConnectAddress().String(), strconv.Itoa(q.Host.Port())) == node(key[1]) {
			right++
		}
	}
	t.Logf("%d of %d queries went first to the right node", right, len(queries))
	const statements = 2 + 2 + 2*6 // writes, reads, and the deletion and the check of each table in an erasure
	if len(queries) != statements*routedUsers || right*100 < len(queries)*99 {
		t.Errorf("want 99%% of %d", statements*routedUsers)
	}
}
