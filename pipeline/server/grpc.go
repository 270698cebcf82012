package server

import (
	"context"
	"crypto/tls"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/tap"

	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

func (s *Server) newGRPC(secure *tls.Config) *grpc.Server {
	creds := insecure.NewCredentials()
	if secure != nil {
		creds = credentials.NewTLS(secure)
	}
	g := grpc.NewServer(
		grpc.Creds(creds),
		grpc.InTapHandle(s.admit),
		grpc.MaxRecvMsgSize(maxBodyBytes),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.ConnectionTimeout(headerTimeout),
		// Left to grow, a window lets a call that nobody reads yet send megabytes.
		// A message that is being read gets a window of its own size.
		grpc.StaticStreamWindowSize(64<<10),
		grpc.StaticConnWindowSize(maxBodyBytes),
		// By default a client that pings more often than every five minutes is cut off.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.ForceServerCodecV2(arrivalCodec{encoding.GetCodecV2(grpcproto.Name)}),
		grpc.StatsHandler(connLanes{}),
		grpc.StreamInterceptor(s.stream),
	)
	r := registrar{s, g}
	winnowv1.RegisterFeedServiceServer(r, s.service)
	winnowv1.RegisterIngestServiceServer(r, s.service)
	winnowv1.RegisterFeatureServiceServer(r, s.service)
	healthpb.RegisterHealthServer(r, &health{server: s})
	reflection.Register(g)
	for _, register := range s.services {
		register(r)
	}
	return g
}

// An admission is what [Server.admit] leaves in a call's context.
type admission struct {
	// stranger marks a probe without credentials. Its message is never read, so it
	// takes no memory, and learns only the health of the whole server.
	stranger bool
	abandon  context.CancelFunc
}

type admissionKey struct{}

func admissionOf(ctx context.Context) admission {
	a, _ := ctx.Value(admissionKey{}).(admission)
	return a
}

func isProbe(method string) bool { return strings.HasPrefix(method, "/grpc.health.v1.Health/") }

// admit authenticates every call, of any kind and service, from its headers. An
// interceptor would run only once the message had been read and decoded.
func (s *Server) admit(ctx context.Context, info *tap.Info) (context.Context, error) {
	var conn *tls.ConnectionState
	if p, ok := peer.FromContext(ctx); ok {
		if secure, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			conn = &secure.State
		}
	}
	err := s.gate(grpcPort).check(conn, bearer(strings.Join(info.Header["authorization"], ",")))
	if err != nil && !isProbe(info.FullMethodName) {
		s.strangers.Add(1)
		return ctx, err
	}
	ctx, cancel := context.WithCancel(ctx)
	return context.WithValue(ctx, admissionKey{}, admission{err != nil, cancel}), nil
}

// registrar puts [Server.unary] around the methods of a service.
type registrar struct {
	server *Server
	grpc   *grpc.Server
}

func (r registrar) RegisterService(desc *grpc.ServiceDesc, impl any) {
	wrapped := *desc
	wrapped.Methods = slices.Clone(desc.Methods)
	for i, m := range desc.Methods {
		wrapped.Methods[i].Handler = r.server.unary(desc.ServiceName, m)
	}
	r.grpc.RegisterService(&wrapped, impl)
}

// unary does the work of an interceptor, but from before the message is read.
func (s *Server) unary(service string, m grpc.MethodDesc) grpc.MethodHandler {
	method, lane := "/"+service+"/"+m.MethodName, laneOf(service)
	return func(srv any, ctx context.Context, recv func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		return s.call(ctx, method, grpcHeaders{ctx: ctx}, func(ctx context.Context) (any, error) {
			place, err := s.capacity.enter(isProbe(method))
			if err != nil {
				return nil, err
			}
			defer place.Release(1)
			held := reservation{bytes: s.capacity.bytes}
			defer held.release()
			return m.Handler(srv, ctx, func(msg any) error {
				if admissionOf(ctx).stranger {
					return nil
				}
				return s.receiveInLane(ctx, lane, func() error { return receive(recv, msg, &held) })
			}, nil)
		})
	}
}

func (s *Server) stream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	ctx, end := s.watch(stream.Context(), info.FullMethod, grpcHeaders{ctx: stream.Context()})
	defer func() { end(err) }()
	defer s.finish(ctx, info.FullMethod, &err)
	place, err := s.capacity.enterStream(isProbe(info.FullMethod), admissionOf(ctx).stranger)
	if err != nil {
		return err
	}
	defer place.Release(1)
	return handle(srv, guardedStream{stream, ctx, s.capacity})
}

// guardedStream is a stream with another context, and limits on its messages.
type guardedStream struct {
	grpc.ServerStream
	ctx      context.Context
	capacity capacity
}

func (s guardedStream) Context() context.Context { return s.ctx }

func (s guardedStream) RecvMsg(msg any) error {
	if admissionOf(s.ctx).stranger {
		return nil
	}
	held := reservation{bytes: s.capacity.bytes}
	defer held.release()
	return receive(s.ServerStream.RecvMsg, msg, &held)
}
