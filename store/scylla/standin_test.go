//go:build integration

package scylla_test

import (
	"encoding/binary"
	"fmt"
	"net"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

// A release is how a version of ScyllaDB differs from the others, by its source.
type release struct {
	version  string
	features string
	enforced bool // tablets_mode_for_new_keyspaces
}

const (
	before2025_4 = "LWT,TABLETS,TOMBSTONE_GC_OPTIONS"
	since2025_4  = before2025_4 + ",LWT_WITH_TABLETS"
)

// A stage is a real server, with tables of the tests' own that play ScyllaDB's system tables.
type stage struct {
	addr       string
	session    *gocql.Session
	keyspace   string
	datacenter string
}

const standInNodes = 3

func newStage(t *testing.T) stage {
	server := storetest.CQL(t)
	s := stage{server.Addr, direct(t, server.Addr), storetest.Name(t), server.Datacenter}
	s.exec(t, "CREATE KEYSPACE %s WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1}")
	const node = "data_center text, rack text, host_id uuid, release_version text, rpc_address inet, schema_version uuid, " +
		"tokens set<text>, supported_features text"
	s.exec(t, "CREATE TABLE %s.scylla_keyspaces (keyspace_name text PRIMARY KEY, initial_tablets int)")
	s.exec(t, "CREATE TABLE %s.versions (key text PRIMARY KEY, version text)")
	for n := range standInNodes {
		s.exec(t, "CREATE TABLE %s.local%d (key text PRIMARY KEY, broadcast_address inet, listen_address inet, cluster_name text, partitioner text, %s)", n, node)
		s.exec(t, "CREATE TABLE %s.peers%d (peer inet PRIMARY KEY, preferred_ip inet, %s)", n, node)
	}
	return s
}

// exec runs a statement whose first verb stands for the stage's keyspace.
func (s stage) exec(t *testing.T, format string, args ...any) {
	t.Helper()
	if err := s.session.Query(fmt.Sprintf(format, append([]any{s.keyspace}, args...)...)).Exec(); err != nil {
		t.Error(err)
	}
}

// A standIn plays a ScyllaDB cluster, whose nodes are proxies before the stage's server. They share a
// port that is not 9042, and each has a rack of its own. A stage holds one at a time.
type standIn struct {
	stage
	release
	port     string
	nodes    []string
	balancer string // which gives each connection to the next node
	queries  [standInNodes]atomic.Int64
	// intercept, if set, sees each request first, and passes on those for which it is true.
	intercept atomic.Pointer[func(*request) bool]

	mu    sync.Mutex
	modes map[string]bool // the tables that were given tombstone_gc
}

// play starts a node for each address that is to be advertised. Node n listens on 127.0.0.(n+1).
func (s stage) play(t *testing.T, r release, advertised ...string) *standIn {
	c := &standIn{stage: s, release: r, port: "0", modes: map[string]bool{}}
	s.exec(t, "INSERT INTO %s.versions (key, version) VALUES ('local', '%s')", r.version)
	const columns = "rpc_address, data_center, rack, host_id, release_version, schema_version, tokens, supported_features"
	for n, own := range advertised {
		for other, ip := range advertised {
			values := fmt.Sprintf("'%s', '%s', 'r%d', 00000000-0000-4000-8000-00000000000%[3]d, '3.0.8', 00000000-0000-4000-8000-000000000000, {'%d'}, '%s'",
				ip, s.datacenter, other+1, int64(other-1)*6e18, r.features)
			if other == n {
				s.exec(t, "INSERT INTO %s.local%d (key, broadcast_address, listen_address, cluster_name, partitioner, %s) "+
					"VALUES ('local', '%s', '%[4]s', 'stand-in', 'org.apache.cassandra.dht.Murmur3Partitioner', %s)", n, columns, own, values)
			} else {
				s.exec(t, "INSERT INTO %s.peers%d (peer, %s) VALUES ('%s', %s)", n, columns, ip, values)
				t.Cleanup(func() { s.exec(t, "DELETE FROM %s.peers%d WHERE peer = '%s'", n, ip) })
			}
		}
		addr := proxyAt(t, fmt.Sprintf("127.0.0.%d:%s", n+1, c.port), s.addr, func() func(*request) bool { return c.node(t, n) })
		_, c.port, _ = net.SplitHostPort(addr)
		c.nodes = append(c.nodes, addr)
	}
	var connections atomic.Int64
	c.balancer = proxyAt(t, "127.0.0.9:"+c.port, s.addr, func() func(*request) bool {
		return c.node(t, int(connections.Add(1))%len(advertised))
	})
	return c
}

func (c *standIn) config(t *testing.T) scylla.Config { return config(t, c.nodes[0]) }

var (
	scyllaClause = regexp.MustCompile(`/\* ScyllaDB only \*/[^;\n]*| USING TIMEOUT \d+ms`)
	newKeyspace  = regexp.MustCompile(`^CREATE KEYSPACE IF NOT EXISTS "(\w+)"`)
	tableName    = regexp.MustCompile(`"\w+"\.(\w+)`)
)

// node returns what node n does with a request.
func (c *standIn) node(t *testing.T, n int) func(*request) bool {
	tables := strings.NewReplacer(
		"system.local", fmt.Sprintf("%s.local%d", c.keyspace, n), "system.peers", fmt.Sprintf("%s.peers%d", c.keyspace, n),
		"system.versions", c.keyspace+".versions",
		"initial_tablets FROM system_schema.scylla_keyspaces", "initial_tablets FROM "+c.keyspace+".scylla_keyspaces")
	return func(r *request) bool {
		if intercept := c.intercept.Load(); intercept != nil && !(*intercept)(r) {
			return false
		}
		if r.header[4] == opOptions {
			announceScylla(r)
			return false
		}
		text := r.text()
		if text == "" {
			if strings.Contains(string(r.body), "counted user") {
				c.queries[n].Add(1)
			}
			return true
		}
		if m := newKeyspace.FindStringSubmatch(text); m != nil {
			disabled := strings.Contains(text, "tablets = {'enabled': false}")
			if disabled && c.enforced {
				r.refuse(gocql.ErrCodeConfig, "Cannot disable tablets for keyspace since tablets are enforced")
				return false
			}
			if !disabled {
				c.giveTablets(t, m[1])
			}
		}
		if strings.Contains(text, "tombstone_gc = {'mode': 'timeout'}") {
			c.mu.Lock()
			c.modes[tableName.FindStringSubmatch(text)[1]] = true
			c.mu.Unlock()
		}
		r.setText(scyllaClause.ReplaceAllString(tables.Replace(text), ""))
		return true
	}
}

func (c *standIn) giveTablets(t *testing.T, keyspace string) {
	c.exec(t, "INSERT INTO %s.scylla_keyspaces (keyspace_name, initial_tablets) VALUES ('%s', 0)", keyspace)
}

// announceScylla answers OPTIONS as a node with one shard does. The fork tells ScyllaDB by that.
func announceScylla(r *request) {
	options := [][2]string{
		{"SCYLLA_SHARD", "0"},
		{"SCYLLA_NR_SHARDS", "1"},
		{"SCYLLA_SHARDING_IGNORE_MSB", "12"},
		{"SCYLLA_PARTITIONER", "org.apache.cassandra.dht.Murmur3Partitioner"},
		{"SCYLLA_SHARDING_ALGORITHM", "biased-token-round-robin"},
		{"CQL_VERSION", "3.3.1"},
	}
	body := binary.BigEndian.AppendUint16(nil, uint16(len(options)))
	for _, option := range options {
		body = appendText(binary.BigEndian.AppendUint16(appendText(body, option[0]), 1), option[1])
	}
	r.reply(opSupported, body)
}
