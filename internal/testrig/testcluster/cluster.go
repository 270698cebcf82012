// Package testcluster runs Apache Cassandra nodes as plain processes, for tests that
// kill, freeze and restart them. A write that a node has acknowledged survives
// [Cluster.Kill]. Each cluster has loopback addresses of its own, so several can run
// at once, and no node outlives its test. Its methods are safe for concurrent use; on
// failure they fail the test and end the calling goroutine, as t.Fatal does.
//
// It needs Linux, and WINNOW_TEST_CASSANDRA_HOME as ".ci/server env cassandra" prints it.
package testcluster

import (
	"context"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"
)

// Datacenter is the one datacenter of every cluster.
const Datacenter = "dc1"

const (
	size          = 3
	tokensPerNode = 4
	readyTimeout  = 3 * time.Minute
)

// Cluster is a ring of nodes with equal shares of the tokens, one node a rack.
type Cluster struct {
	Nodes []*Node
	t     testing.TB
}

// Start returns a cluster of three nodes, in the racks r1, r2 and r3, once each of them
// can reach the others.
func Start(t testing.TB) *Cluster {
	t.Helper()
	home := os.Getenv("WINNOW_TEST_CASSANDRA_HOME")
	if home == "" {
		t.Fatal("testcluster: WINNOW_TEST_CASSANDRA_HOME is not set; see docs/internals/testing.md")
	}
	c := &Cluster{t: t}
	// Drivers expect one port on all nodes, so clusters differ by address instead.
	subnet := fmt.Sprintf("127.%d.%d.", 1+rand.IntN(254), rand.IntN(256))
	for i := range size {
		ip, rack := subnet+strconv.Itoa(i+1), "r"+strconv.Itoa(i+1)
		n := &Node{Addr: ip + ":9042", Rack: rack, run: filepath.Join(home, "run"), dir: t.TempDir()}
		n.env = []string{
			"NODE_IP=" + ip, "NODE_DC=" + Datacenter, "NODE_RACK=" + rack,
			"NODE_TOKENS=" + tokens(i), "NODE_SEEDS=" + seeds(subnet),
		}
		t.Cleanup(n.kill)
		c.Nodes = append(c.Nodes, n)
		c.must(n.start())
	}
	c.await()
	return c
}

// tokens deals evenly spaced tokens to the nodes in turn.
func tokens(node int) string {
	step := math.MaxUint64 / uint64(size*tokensPerNode)
	list := make([]string, tokensPerNode)
	for k := range list {
		list[k] = strconv.FormatInt(int64(uint64(k*size+node)*step+step/2), 10)
	}
	return strings.Join(list, ",")
}

// seeds names every node, so that none waits for another before it starts.
func seeds(subnet string) string {
	list := make([]string, size)
	for i := range list {
		list[i] = subnet + strconv.Itoa(i+1)
	}
	return strings.Join(list, ",")
}

// Addrs returns the address of each node.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		addrs[i] = n.Addr
	}
	return addrs
}

// Kill ends the given nodes as kill -9 does, and returns when they are gone.
func (c *Cluster) Kill(nodes ...int) {
	for _, i := range nodes {
		c.Nodes[i].kill()
	}
}

// Restart starts the given nodes together on the data that they had, killing any that
// still run. It returns once all nodes that are neither killed nor paused answer and
// see each other as up.
func (c *Cluster) Restart(nodes ...int) {
	c.t.Helper()
	c.Kill(nodes...)
	for _, i := range nodes {
		c.must(c.Nodes[i].start())
	}
	c.await()
}

// Pause freezes the given nodes with SIGSTOP: their connections stay open and get no answer.
func (c *Cluster) Pause(nodes ...int) {
	c.t.Helper()
	for _, i := range nodes {
		c.must(c.Nodes[i].setPaused(true))
	}
}

// Resume undoes [Cluster.Pause], and returns when [Cluster.Restart] would.
func (c *Cluster) Resume(nodes ...int) {
	c.t.Helper()
	for _, i := range nodes {
		c.must(c.Nodes[i].setPaused(false))
	}
	c.await()
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("testcluster: %v", err)
	}
}

func (c *Cluster) await() {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), readyTimeout)
	defer cancel()
	for _, n := range c.Nodes {
		for n.active() {
			err := c.ready(ctx, n)
			if err == nil {
				break
			}
			if ctx.Err() != nil || n.crashed() {
				c.t.Fatalf("testcluster: %s did not come up: %v\nits log ends:\n%s", n.Addr, err, n.logTail())
			}
			time.Sleep(200 * time.Millisecond)
		}
	}
}

// ready succeeds if n answers queries, and sees each active peer as up and in the ring.
func (c *Cluster) ready(ctx context.Context, n *Node) error {
	session, err := connect(n)
	if err != nil {
		return err
	}
	defer session.Close()
	for _, peer := range c.Nodes {
		if peer == n || !peer.active() {
			continue
		}
		if !n.seesUp(peer) {
			return fmt.Errorf("it sees %s as down", peer.Addr)
		}
		var owned []string
		err := session.Query(`SELECT tokens FROM system.peers WHERE peer = ?`, peer.ip()).WithContext(ctx).Scan(&owned)
		if err != nil {
			return fmt.Errorf("look up peer %s: %w", peer.Addr, err)
		}
		if len(owned) == 0 {
			return fmt.Errorf("it knows no tokens of %s", peer.Addr)
		}
	}
	return nil
}

// connect opens a session whose queries all go to n.
func connect(n *Node) (*gocql.Session, error) {
	cluster := gocql.NewCluster(n.Addr)
	cluster.ProtoVersion = 4
	cluster.NumConns = 1
	cluster.Consistency = gocql.One
	cluster.HostFilter = gocql.WhiteListHostFilter(n.ip())
	cluster.Logger = log.New(io.Discard, "", 0)
	return cluster.CreateSession()
}
