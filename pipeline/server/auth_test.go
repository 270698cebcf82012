package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/winnowfeed/winnow/dedupclient/remotehistory"
	"github.com/winnowfeed/winnow/featureclient/remotefeatures"
	"github.com/winnowfeed/winnow/internal/credential"
	"github.com/winnowfeed/winnow/internal/testrig/testcert"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/server"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

const token, adminToken = "marker-0123456789", "marker-for-the-admin"

var withAdmin = server.WithAdmin(":0", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "admin") }))

func header(key, value string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Set(key, value) }
}

func bearer(text string) func(*http.Request) { return header("Authorization", "Bearer "+text) }

func basic(text string) func(*http.Request) {
	return func(r *http.Request) { r.SetBasicAuth("ann", text) }
}

func (f *fixture) admin(path string, edits ...func(*http.Request)) string {
	return f.send(http.MethodGet, path, "", append(edits, func(r *http.Request) { r.URL.Host = local(f.AdminAddr()) })...)
}

// over returns f with new clients that use TLS.
func (f *fixture) over(ca, cert, key string) *fixture {
	secure, err := credential.ClientTLS(ca, cert, key)
	must(f.t, err)
	g := *f
	g.scheme, g.client = "https://", &http.Client{Transport: &http.Transport{TLSClientConfig: secure, DisableKeepAlives: true}}
	g.conn, err = grpc.NewClient("passthrough:///"+f.GRPCAddr(), grpc.WithTransportCredentials(credentials.NewTLS(secure)), grpc.WithNoProxy())
	must(f.t, err)
	f.t.Cleanup(func() { g.conn.Close() })
	return &g
}

// call sends an empty message to a method of any kind, and returns the first answer's error.
func (f *fixture) call(method, token string) error {
	ctx, cancel := context.WithCancel(f.t.Context())
	defer cancel()
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	stream, err := f.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	if err != nil {
		return err
	}
	if err := stream.SendMsg(new(emptypb.Empty)); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return stream.RecvMsg(new(emptypb.Empty))
}

const getFeed = winnowv1.FeedService_GetFeed_FullMethodName

func TestTokenGuardsEveryCall(t *testing.T) {
	f := start(t, emptyFeed, server.WithToken(token), withAdmin,
		server.WithGRPCService(remotehistory.Service(nil)), server.WithGRPCService(remotefeatures.Service(nil, nil)))
	methods := []string{"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"}
	for _, service := range []grpc.ServiceDesc{
		winnowv1.FeedService_ServiceDesc, winnowv1.IngestService_ServiceDesc, winnowv1.FeatureService_ServiceDesc,
		winnowv1.DedupService_ServiceDesc, winnowv1.FeatureStoreService_ServiceDesc,
	} {
		for _, m := range service.Methods {
			methods = append(methods, "/"+service.ServiceName+"/"+m.MethodName)
		}
		for _, s := range service.Streams {
			methods = append(methods, "/"+service.ServiceName+"/"+s.StreamName)
		}
	}
	for _, wrong := range []string{"", token[:16], token + "0"} {
		for _, method := range methods {
			if err := f.call(method, wrong); status.Code(err) != codes.Unauthenticated {
				t.Errorf("%s with %q: %v", method, wrong, err)
			}
		}
		for _, path := range []string{"feed", "events", "items", "users", "features", "lists", "families", "unknown"} {
			contains(t, f.post("/v1/"+path, `{}`, bearer(wrong)), `401 {"error":{"code":"unauthenticated"`)
		}
		contains(t, f.admin("/metrics", basic(wrong)), "401 ")
	}
	same(t, strings.Count(f.log.String(), "\n"), 1) // that it is serving

	for _, method := range methods {
		if err := f.call(method, token); status.Code(err) == codes.Unauthenticated {
			t.Errorf("%s: %v", method, err)
		}
	}
	must(t, f.call(getFeed, token))
	contains(t, f.post("/v1/feed", `{}`, header("Authorization", "bearer "+token)), "200 ")
	contains(t, f.post("/v1/feed", `{}`, basic(token)), "401 ") // a browser would send it unasked
	same(t, f.admin("/metrics", bearer(token)), "200 admin")
	same(t, f.admin("/metrics", basic(token)), "200 admin")
	same(t, strings.Contains(f.log.String(), "marker"), false)
}

func TestAdminPort(t *testing.T) {
	f := start(t, emptyFeed, server.WithToken(token), server.WithAdminToken(adminToken), withAdmin)
	contains(t, f.admin("/", bearer(token)), "401 ")
	contains(t, f.post("/v1/feed", `{}`, bearer(adminToken)), "401 ")
	resp, err := f.client.Get("http://" + f.AdminAddr())
	must(t, err)
	resp.Body.Close()
	contains(t, resp.Header.Get("WWW-Authenticate"), "Basic realm=")

	elsewhere, link := header("Sec-Fetch-Site", "cross-site"), header("Sec-Fetch-Dest", "document")
	same(t, f.admin("/", basic(adminToken), elsewhere, link), "200 admin")
	contains(t, f.admin("/", basic(adminToken), elsewhere), "403 ")
	contains(t, f.admin("/debug/pprof/profile", basic(adminToken), elsewhere, link), "403 ")
}

func TestProbesNeedNoTokenAndTellNoCause(t *testing.T) {
	f := start(t, emptyFeed, server.WithToken(token), withAdmin, server.WithReadiness(func(context.Context) error { return errors.New("db-7 is down") }))
	const terse = `503 {"error":{"code":"unavailable","message":"not ready"}}`
	contains(t, f.send(http.MethodGet, "/healthz", ""), "200 ")
	same(t, f.send(http.MethodGet, "/readyz", ""), terse)
	same(t, f.admin("/readyz"), terse)
	contains(t, f.send(http.MethodGet, "/readyz", "", bearer(token)), "503 ", "db-7")
	contains(t, f.log, "db-7")

	health := healthpb.NewHealthClient(f.conn)
	resp, err := health.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "any"})
	must(t, err)
	same(t, resp.Status, "NOT_SERVING")
	watch, err := health.Watch(t.Context(), &healthpb.HealthCheckRequest{})
	must(t, err)
	resp, err = watch.Recv()
	must(t, err)
	same(t, resp.Status, "NOT_SERVING")
}

func TestWatchersWithoutATokenCrowdOutNoProbe(t *testing.T) {
	f := start(t, emptyFeed, server.WithToken(token))
	health := healthpb.NewHealthClient(f.conn)
	watch := func(ctx context.Context) error {
		stream, err := health.Watch(ctx, &healthpb.HealthCheckRequest{})
		if err == nil {
			_, err = stream.Recv()
		}
		return err
	}
	for range 4096 {
		must(t, watch(t.Context()))
	}
	same(t, status.Code(watch(t.Context())), codes.ResourceExhausted)
	must(t, watch(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token)))
	_, err := health.Check(t.Context(), &healthpb.HealthCheckRequest{})
	must(t, err)
	contains(t, f.send(http.MethodGet, "/readyz", ""), "200 ")
}

func TestMutualTLS(t *testing.T) {
	cert, key := testcert.New(t)
	clientCert, clientKey := testcert.New(t)
	plain := start(t, emptyFeed, withAdmin, server.WithTLS(server.TLS{CertFile: cert, KeyFile: key, ClientCAFile: clientCert}))
	known := plain.over(cert, clientCert, clientKey)
	contains(t, known.post("/v1/feed", `{}`), "200 ")
	same(t, known.admin("/"), "200 admin")
	must(t, known.call(getFeed, ""))

	nameless := plain.over(cert, "", "")
	contains(t, nameless.post("/v1/feed", `{}`), "401 ", "client certificate")
	contains(t, nameless.admin("/"), "401 ")
	same(t, status.Code(nameless.call(getFeed, "")), codes.Unauthenticated)
	contains(t, nameless.admin("/readyz"), "200 ")
	must(t, nameless.call(healthpb.Health_Check_FullMethodName, ""))

	for _, f := range []*fixture{plain, plain.over(cert, cert, key)} {
		same(t, strings.HasPrefix(f.post("/v1/feed", `{}`), "200 "), false)
		same(t, status.Code(f.call(getFeed, "")), codes.Unavailable)
	}
}

func TestCertificatesAreReloaded(t *testing.T) {
	replace := func(path, with string) {
		text, err := os.ReadFile(with)
		must(t, errors.Join(err, os.WriteFile(path, text, 0o600)))
	}
	cert, key := testcert.New(t)
	next, nextKey := testcert.New(t)
	clients, clientKey := testcert.New(t)
	f := start(t, emptyFeed, server.WithTLS(server.TLS{CertFile: cert, KeyFile: key, ClientCAFile: clients}))
	before := f.over(cert, clients, clientKey)

	replace(cert, next)
	contains(t, before.post("/v1/feed", `{}`), "200 ")
	contains(t, f.log, "keeping the last good")
	replace(key, nextKey)
	contains(t, before.post("/v1/feed", `{}`), "unknown authority")

	after := f.over(next, clients, clientKey)
	replace(clients, next) // both the server's authority and the client's own certificate
	replace(clientKey, nextKey)
	contains(t, f.over(next, next, nextKey).post("/v1/feed", `{}`), "200 ")
	must(t, after.call(getFeed, ""))
}

func TestBeyondLoopback(t *testing.T) {
	cert, key := testcert.New(t)
	const all = "0.0.0.0:0"
	try := func(opts ...server.Option) error {
		return server.New(emptyFeed, append([]server.Option{quiet, server.WithHTTP(":0"), server.WithGRPC(":0")}, opts...)...).Start(t.Context())
	}
	for _, opts := range [][]server.Option{
		{server.WithHTTP(all)},
		{server.WithGRPC(all)},
		{server.WithAdmin(all, http.NotFoundHandler())},
		{server.WithHTTP(all), server.WithAdminToken(token)},
		{server.WithHTTP(all), server.WithTLS(server.TLS{CertFile: cert, KeyFile: key})},
	} {
		if err := try(opts...); !errors.Is(err, server.ErrExposed) {
			t.Errorf("Start = %v", err)
		}
	}
	contains(t, try(server.WithToken("")), "shorter than 16")
	contains(t, try(server.WithAdminToken(token[:15])), "admin", "shorter than 16")
	contains(t, try(server.WithToken(token+"\n")), "line break")
	contains(t, try(server.WithTLS(server.TLS{ClientCAFile: cert})), "needs both")

	logOf := func(opt server.Option) string {
		return start(t, emptyFeed, server.WithHTTP(all), server.WithLameDuck(0), opt).log.String()
	}
	contains(t, logOf(server.AllowUnauthenticated()), "WARN", "anyone")
	contains(t, logOf(server.WithToken(token)), "WARN", "unencrypted")
	same(t, strings.Contains(logOf(server.WithTLS(server.TLS{CertFile: cert, KeyFile: key, ClientCAFile: cert})), "WARN"), false)
}

func TestAPIsTakeNoOverridesAndExplainNothing(t *testing.T) {
	got := make(chan pipeline.Request, 1)
	f := start(t, feedFunc(func(_ context.Context, r pipeline.Request) (*pipeline.Page, error) {
		got <- r
		return &pipeline.Page{}, nil
	}), withAdmin)
	for _, field := range []string{"params", "explain", "detail", "dry_run", "arms", "now", "budget"} {
		contains(t, f.post("/v1/feed", `{"user":"u","`+field+`":true}`), "400 ", "unknown field")
	}
	for _, path := range []string{"/", "/explain", "/metrics", "/debug/pprof/"} {
		contains(t, f.send(http.MethodGet, path, ""), "404 ")
	}
	contains(t, f.post("/v1/feed?explain=1&params.top.limit=1", `{"user":"u"}`), "200 ")
	same(t, <-got, pipeline.Request{User: "u", Budget: 1})

	// A field added to the message must be thought about here.
	same(t, new(winnowv1.GetFeedRequest).ProtoReflect().Descriptor().Fields().Len(), 7)
	attributes := map[string]string{"explain": "true", "top.limit": "1"}
	_, err := winnowv1.NewFeedServiceClient(f.conn).GetFeed(t.Context(), &winnowv1.GetFeedRequest{User: "u", Limit: 2, Attributes: attributes})
	must(t, err)
	same(t, <-got, pipeline.Request{User: "u", Limit: 2, Attributes: attributes, Budget: 1})
}
