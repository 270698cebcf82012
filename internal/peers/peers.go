// Package peers routes keys to the replicas of a gRPC service by rendezvous
// hashing: every caller ranks the replicas alike for a key, and when one comes or
// goes only its own share of the keys moves. A Set is safe for concurrent use.
package peers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/winnowfeed/winnow/internal/rpc"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/breaker"
)

const (
	// MaxAttempts is how many replicas one call tries.
	MaxAttempts = 3
	// MaxAnswer is the most bytes that a caller takes in one message.
	MaxAnswer = 64 << 20

	dnsScheme    = "dns:///"
	resolveEvery = 5 * time.Second
	// linger lets calls to a replica that has left the set finish.
	linger = 15 * time.Second
)

// A Peer is one replica.
type Peer struct {
	Addr    string
	conn    *grpc.ClientConn
	seed    uint64
	breaker *breaker.Breaker
}

// Call runs f on the peer's connection, behind its breaker. Status errors come
// back wrapping the pipeline's sentinels.
func (p *Peer) Call(ctx context.Context, f func(*grpc.ClientConn) error) error {
	return p.breaker.Do(ctx, func(context.Context) error {
		err := f(p.conn)
		if status.Code(err) == codes.Unauthenticated {
			// Flattened, or our own caller would be told that its token is wrong.
			return fmt.Errorf("%w: %s refused this process: %s", pipeline.ErrUnavailable, p.Addr, status.Convert(err).Message())
		}
		return rpc.FromStatus(err)
	})
}

// A Set is the replicas of one service.
type Set struct {
	service string
	dial    []grpc.DialOption
	lookup  func(ctx context.Context, host string) ([]string, error)
	current atomic.Pointer[[]*Peer]

	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	targets []string
}

// Dial returns the set of the given targets, without waiting for any to answer.
// A target is host:port, or dns:///host:port for every address that host has,
// looked up again every five seconds.
func Dial(ctx context.Context, service string, targets []string, opts ...grpc.DialOption) (*Set, error) {
	return dial(ctx, service, targets, net.DefaultResolver.LookupHost, opts)
}

func dial(ctx context.Context, service string, targets []string, lookup func(context.Context, string) ([]string, error), opts []grpc.DialOption) (*Set, error) {
	s := &Set{service: service, lookup: lookup, dial: append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		// gRPC would wait up to two minutes before trying a replica again, and
		// until then callers would disagree on who owns its keys.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 2 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxAnswer)),
	}, opts...)}
	s.current.Store(&[]*Peer{})
	s.life, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := s.Update(ctx, targets); err != nil {
		s.Close()
		return nil, err
	}
	s.workers.Go(s.follow)
	return s, nil
}

func (s *Set) follow() {
	for {
		select {
		case <-s.life.Done():
			return
		case <-time.After(resolveEvery):
			s.mu.Lock()
			_ = s.resolve(s.life, s.targets) // the last good set stays
			s.mu.Unlock()
		}
	}
}

// Update replaces the targets. After an error the set is as it was.
func (s *Set) Update(ctx context.Context, targets []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := cmp.Or(s.life.Err(), s.resolve(ctx, targets)); err != nil {
		return fmt.Errorf("%s: %w", s.service, err)
	}
	s.targets = slices.Clone(targets)
	return nil
}

func (s *Set) resolve(ctx context.Context, targets []string) error {
	if len(targets) == 0 {
		return errors.New("there is no address")
	}
	if err := s.life.Err(); err != nil {
		return err
	}
	authority := map[string]string{} // by address: the name that its certificate bears
	for _, target := range targets {
		if strings.Contains(target, "@") { // not quoted: it may hold a password
			return errors.New("an address must be host:port, with no credentials")
		}
		name, expand := strings.CutPrefix(target, dnsScheme)
		host, port, err := net.SplitHostPort(name)
		hosts := []string{host}
		if err == nil && expand {
			hosts, err = s.lookup(ctx, host)
		}
		if err != nil {
			return err
		}
		for _, h := range hosts {
			authority[net.JoinHostPort(h, port)] = name
		}
	}
	var next, gone, added []*Peer
	for _, p := range s.All() {
		if _, stays := authority[p.Addr]; stays {
			next = append(next, p)
			delete(authority, p.Addr)
		} else {
			gone = append(gone, p)
		}
	}
	for addr, name := range authority {
		conn, err := grpc.NewClient("passthrough:///"+addr, append([]grpc.DialOption{grpc.WithAuthority(name)}, s.dial...)...)
		if err != nil {
			closeAll(added)
			return err
		}
		conn.Connect()
		added = append(added, &Peer{addr, conn, xxhash.Sum64String(addr), breaker.New(s.service + " at " + addr)})
	}
	s.current.Store(new(append(next, added...)))
	if len(gone) > 0 {
		s.workers.Go(func() {
			select {
			case <-time.After(linger):
			case <-s.life.Done():
			}
			closeAll(gone)
		})
	}
	return nil
}

// Close closes every connection.
func (s *Set) Close() {
	s.stop()
	s.mu.Lock()
	closeAll(s.All())
	s.mu.Unlock()
	s.workers.Wait()
}

func closeAll(peers []*Peer) {
	for _, p := range peers {
		_ = p.conn.Close() // fails only if it was closed before
	}
}

// All returns the replicas, in a slice that must not be changed.
func (s *Set) All() []*Peer { return *s.current.Load() }

// Owner returns the index of the replica among peers that key belongs to.
func Owner(peers []*Peer, key uint64) (owner int) {
	var best uint64
	for i, p := range peers {
		// The finaliser of SplitMix64, since keys may be sequential.
		x := key ^ p.seed
		x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
		x = (x ^ x>>27) * 0x94D049BB133111EB
		if x ^= x >> 31; x >= best {
			best, owner = x, i
		}
	}
	return owner
}

// Call runs f on the owner of key and, while the answer is that it is unavailable,
// on the replica that would own key without it.
func (s *Set) Call(ctx context.Context, key uint64, f func(*grpc.ClientConn) error) (err error) {
	peers := s.All()
	for range min(len(peers), MaxAttempts) {
		i := Owner(peers, key)
		if err = peers[i].Call(ctx, f); !errors.Is(err, pipeline.ErrUnavailable) {
			return err
		}
		peers = slices.Concat(peers[:i], peers[i+1:])
	}
	return fmt.Errorf("%s: %w", s.service, err)
}
