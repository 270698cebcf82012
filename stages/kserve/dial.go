package kserve

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/resolver"
)

// lookupEvery is also the shortest time that gRPC leaves between two lookups of a name.
const lookupEvery = 30 * time.Second

// Dial returns a connection for [Scorer] that spreads calls over every address of a name, and looks
// the name up again each 30 seconds. One from [grpc.NewClient] would keep to a single server. The
// options must include the transport's credentials.
func Dial(address string, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	// By default gRPC waits up to two minutes before it tries a failed server again.
	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = 100*time.Millisecond, time.Second
	return grpc.NewClient(address, append([]grpc.DialOption{
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithResolvers(pollingBuilder{resolver.Get("dns")}),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: 5 * time.Second}),
	}, opts...)...)
}

// A pollingBuilder makes resolvers that notice new servers. gRPC looks a name up again only when a
// connection fails.
type pollingBuilder struct{ resolver.Builder }

func (b pollingBuilder) Build(target resolver.Target, conn resolver.ClientConn, opts resolver.BuildOptions) (resolver.Resolver, error) {
	inner, err := b.Builder.Build(target, conn, opts)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(lookupEvery):
				inner.ResolveNow(resolver.ResolveNowOptions{})
			}
		}
	}()
	return pollingResolver{inner, stop}, nil
}

type pollingResolver struct {
	resolver.Resolver
	stop context.CancelFunc
}

func (r pollingResolver) Close() {
	r.stop()
	r.Resolver.Close()
}
