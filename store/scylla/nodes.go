package scylla

import (
	"context"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gocql/gocql"
)

// A census notes the nodes that a session's driver discovers, and those that it fails to dial.
//
// The driver reads system.local and system.peers over one connection. Two queries of our own
// could reach two nodes through a load balancer, and so count one twice and miss the other.
type census struct {
	mu       sync.Mutex
	nodes    map[string]node // by host id
	failures map[string]error
}

type node struct{ datacenter, rack, address string }

// takeCensus returns a census that sessions made from cluster fill in.
func takeCensus(cluster *gocql.ClusterConfig) *census {
	c := &census{nodes: map[string]node{}, failures: map[string]error{}}
	cluster.HostFilter, cluster.ConnectObserver = c, c
	return c
}

// Accept implements [gocql.HostFilter].
func (c *census) Accept(h *gocql.HostInfo) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h.HostID() != "" && h.DataCenter() != "" {
		c.nodes[h.HostID()] = node{h.DataCenter(), h.Rack(), net.JoinHostPort(h.ConnectAddress().String(), strconv.Itoa(h.Port()))}
	}
	return true
}

// ObserveConnect implements [gocql.ConnectObserver].
func (c *census) ObserveConnect(attempt gocql.ObservedConnect) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failures[attempt.Host.HostID()] = attempt.Err
}

// racks returns the rack of each node, by datacenter.
func (c *census) racks() map[string][]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	racks := map[string][]string{}
	for _, n := range c.nodes {
		racks[n.datacenter] = append(racks[n.datacenter], n.rack)
	}
	return racks
}

// unreachable returns the addresses in a datacenter that could not be dialled, and one cause.
func (c *census) unreachable(datacenter string) (addresses []string, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, n := range c.nodes {
		if err := c.failures[id]; err != nil && n.datacenter == datacenter {
			addresses, cause = append(addresses, n.address), err
		}
	}
	slices.Sort(addresses)
	return addresses, cause
}

// loneNodeTranslator returns a translator that reaches a cluster of one node at the one host that
// c names, or nil if none is needed. A node in a container advertises the container's own
// address, which the machine outside may have no route to.
func (c Config) loneNodeTranslator(ctx context.Context) (gocql.AddressTranslator, error) {
	if len(c.Hosts) > 1 {
		return nil, nil
	}
	host, err := c.answeringAddress(ctx)
	if err != nil {
		return nil, err
	}
	var (
		mu         sync.Mutex
		advertised = map[string]bool{}
	)
	cluster := c.cluster()
	cluster.NumConns = 1
	cluster.AddressTranslator = gocql.AddressTranslatorFunc(func(ip net.IP, _ int) (net.IP, int) {
		mu.Lock()
		defer mu.Unlock()
		if !ip.Equal(host.IP) {
			advertised[ip.String()] = true
		}
		return host.IP, host.Port
	})
	found := takeCensus(cluster)
	session, err := connect(ctx, cluster)
	if err != nil {
		return nil, err
	}
	session.Close()
	mu.Lock()
	own := maps.Clone(advertised)
	mu.Unlock()
	if len(slices.Concat(slices.Collect(maps.Values(found.racks()))...)) > 1 || len(own) == 0 {
		return nil, nil
	}
	// Nodes that join later keep their own addresses.
	return gocql.AddressTranslatorFunc(func(ip net.IP, port int) (net.IP, int) {
		if own[ip.String()] {
			return host.IP, host.Port
		}
		return ip, port
	}), nil
}

// answeringAddress returns an address at which the first host accepts connections. A name such
// as localhost may stand for several, of which only some do.
func (c Config) answeringAddress(ctx context.Context) (*net.TCPAddr, error) {
	address := c.Hosts[0]
	if _, _, err := net.SplitHostPort(address); err != nil {
		address = net.JoinHostPort(address, strconv.Itoa(c.port()))
	}
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, failure(ctx, "connect to "+address, err)
	}
	defer conn.Close()
	return conn.RemoteAddr().(*net.TCPAddr), nil
}

// locate checks the config's datacenter and rack against the cluster's. The
// driver would take a misspelt one and silently send every query far away.
func (a *admin) locate(found *census) (err error) {
	racks := found.racks()
	if a.Datacenter, err = choose("datacenter", a.Datacenter, "the cluster", slices.Sorted(maps.Keys(racks))); err != nil {
		return err
	}
	local := racks[a.Datacenter]
	slices.Sort(local)
	a.nodes, a.racks = len(local), slices.Compact(local)
	if addresses, cause := found.unreachable(a.Datacenter); cause != nil {
		a.Logger.Warn("scylla: some nodes cannot be reached, so the others coordinate their queries; "+
			"if they are up, check the port in hosts and the addresses that they advertise", "nodes", addresses, "error", cause)
	}
	if a.Rack != "" {
		return a.chooseRack()
	}
	return nil
}

func (a *admin) chooseRack() (err error) {
	a.Rack, err = choose("rack", a.Rack, "datacenter "+strconv.Quote(a.Datacenter), a.racks)
	return err
}

// choose returns name if it is among have, or the only choice if name is empty.
func choose(what, name, owner string, have []string) (string, error) {
	switch {
	case slices.Contains(have, name):
		return name, nil
	case name != "":
		return "", invalid("%s has no %s %q; it has: %s", owner, what, name, strings.Join(have, ", "))
	case len(have) != 1:
		return "", invalid("set %s to the one that this process runs in; %s has: %s", what, owner, strings.Join(have, ", "))
	}
	return have[0], nil
}
