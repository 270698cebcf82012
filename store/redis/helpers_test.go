//go:build integration

package redis_test

import (
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/redis"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !ok(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func port(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }

// serve runs a redis-server that nobody else uses, until kill or the end of the test.
func serve(t testing.TB, addr string, args ...string) (kill func()) {
	cmd := exec.Command("redis-server", append([]string{"--bind", "127.0.0.1", "--port", port(addr), "--save", "", "--dir", t.TempDir()}, args...)...)
	if err := cmd.Start(); err != nil {
		t.Fatalf("this test needs redis-server 7 or later: %v", err)
	}
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(kill)
	eventually(t, "Redis listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return kill
}

// cluster starts three primaries.
func cluster(t testing.TB) (addrs []string) {
	var nodes []rueidis.Client
	var firstBus string
	for i, slots := range [][2]int64{{0, 5000}, {5001, 11000}, {11001, 16383}} {
		addr, bus := testproc.FreeAddr(t), port(testproc.FreeAddr(t))
		serve(t, addr, "--cluster-enabled", "yes", "--cluster-port", bus)
		node := plain(t, addr)
		addrs, nodes = append(addrs, addr), append(nodes, node)
		check(node.Do(t.Context(), node.B().ClusterAddslotsrange().StartSlotEndSlot().StartSlotEndSlot(slots[0], slots[1]).Build()).Error())
		if i == 0 {
			firstBus = bus
		} else {
			do(t, node, "CLUSTER", "MEET", "127.0.0.1", port(addrs[0]), firstBus)
		}
	}
	for _, node := range nodes {
		eventually(t, "the Cluster forms", func() bool {
			return strings.Contains(must(do(t, node, "CLUSTER", "INFO").ToString()), "cluster_state:ok")
		})
	}
	return addrs
}

// plain connects to one server, without the store.
func plain(t testing.TB, addr string) rueidis.Client {
	c := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}, ForceSingleClient: true, DisableCache: true}))
	t.Cleanup(c.Close)
	return c
}

func do(t testing.TB, c rueidis.Client, command string, args ...string) *rueidis.RedisMessage {
	return new(must(c.Do(t.Context(), c.B().Arbitrary(command).Args(args...).Build()).ToMessage()))
}

func open(t testing.TB, config redis.Config) *redis.Store {
	s := must(redis.Open(t.Context(), config))
	t.Cleanup(func() { check(s.Close()) })
	return s
}

// client caches nothing.
func client(t testing.TB, s *redis.Store, families ...featureclient.Family) *featureclient.Client {
	rest := must(embedded.Open("", embedded.InMemory()))
	t.Cleanup(func() { check(rest.Close()) })
	return must(featureclient.New(rest, featureclient.Schema{Families: families}, featureclient.WithFamilyStore(s),
		featureclient.WithStaleness(0), featureclient.WithCacheSize(0), featureclient.WithRateLimit(0)))
}
