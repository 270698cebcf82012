package server

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"google.golang.org/grpc"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/overload"
	"github.com/winnowfeed/winnow/pipeline/telemetry"
)

// The addresses that a server listens on unless told otherwise.
const (
	DefaultHTTPAddr = "127.0.0.1:8080"
	DefaultGRPCAddr = "127.0.0.1:9090"
)

// A Writer validates and stores events, items and users. [ingest.Writer] is one.
type Writer interface {
	Write(ctx context.Context, events []ingest.Event) (ingest.Result, error)
	PutItems(ctx context.Context, items []ingest.Item) error
	DeleteItems(ctx context.Context, ids []string) error
	PutUsers(ctx context.Context, users []ingest.User) error
}

// Features reads features, and writes retrieval lists and families.
// [featureclient.Client] is one.
type Features interface {
	// Names returns the text of each id, hashed or not.
	Names(ctx context.Context, ids []pipeline.ID) ([]string, error)
	TypeOf(entity, feature string) (pipeline.Type, error)
	Read(ctx context.Context, entity string, ids []pipeline.ID, at time.Time, into ...*pipeline.Data) error
	PutList(ctx context.Context, name string, items []featureclient.Scored) error
	PutFamily(ctx context.Context, name string, now time.Time, rows []featureclient.FamilyRow) error
}

// An Option configures a [Server].
type Option func(*config)

type config struct {
	httpAddr, grpcAddr   string
	adminAddr            string
	admin                http.Handler
	writer               Writer
	users                Users
	sets                 Sets
	features             func() Features
	ownRoutes            []ownRoute
	log                  *slog.Logger
	drainTimeout         time.Duration
	readTimeout          time.Duration
	lameDuck             *time.Duration
	tls                  *TLS
	token, adminToken    *token
	allowUnauthenticated bool
	guards               *overload.Guards
	sharedGuard          *overload.Guard // If not nil, it guards every feed.
	telemetry            *telemetry.Telemetry
	checks               []func(context.Context) error
	services             []func(grpc.ServiceRegistrar)
}

// WithEvents serves /v1/events, /v1/items, /v1/users and IngestService from w.
func WithEvents(w Writer) Option { return func(c *config) { c.writer = w } }

// WithFeatures serves /v1/features, /v1/lists, /v1/families and FeatureService from f.
func WithFeatures(f Features) Option { return WithLiveFeatures(func() Features { return f }) }

// WithLiveFeatures is [WithFeatures] for a service that replaces its feature client when
// it reloads. Each call asks current once, and uses that client to its end.
func WithLiveFeatures(current func() Features) Option {
	return func(c *config) { c.features = current }
}

// WithHTTP sets the address of the JSON API. An address with no host, such as
// ":8080", binds loopback; "0.0.0.0:8080" binds every interface; "" turns the
// JSON API off.
func WithHTTP(addr string) Option { return func(c *config) { c.httpAddr = addr } }

// WithGRPC sets the address of the gRPC API, which is read as by [WithHTTP].
func WithGRPC(addr string) Option { return func(c *config) { c.grpcAddr = addr } }

// WithAdmin serves handler, and the probes, on a port of its own. The address is read
// as by [WithHTTP]. By default there is no such port.
func WithAdmin(addr string, handler http.Handler) Option {
	return func(c *config) { c.adminAddr, c.admin = addr, handler }
}

// WithLogger replaces [slog.Default] as the server's log.
func WithLogger(log *slog.Logger) Option { return func(c *config) { c.log = log } }

// WithDrainTimeout bounds how long [Server.Run] and [Server.Wait] let requests
// in flight finish. The default is 15 seconds.
func WithDrainTimeout(d time.Duration) Option { return func(c *config) { c.drainTimeout = d } }

// WithLameDuck sets how long the server goes on taking requests after shutdown has
// begun and /readyz has turned false, so that a balancer can stop sending first. The
// default is 5 seconds if either API listens beyond loopback, and otherwise none.
func WithLameDuck(d time.Duration) Option { return func(c *config) { c.lameDuck = &d } }

// WithGuards replaces the guards against overload, which by default have the zero
// [overload.Config]. Each feed of a [pipeline.Feeds] gets the guard of its name, any other
// feed that of the empty name, and each route of [WithRoute] one of its own.
func WithGuards(g *overload.Guards) Option { return func(c *config) { c.guards = g } }

// WithGuard puts all requests for a page behind g. It suits a server of one feed; with
// several, use [WithGuards], so that a slow one does not hold back the others.
func WithGuard(g *overload.Guard) Option { return func(c *config) { c.sharedGuard = g } }

// WithTelemetry traces and measures every call, and the stages and clients under it.
func WithTelemetry(t *telemetry.Telemetry) Option { return func(c *config) { c.telemetry = t } }

// WithReadiness adds a check that must pass for /readyz and gRPC health to
// report the server ready. It runs on every probe, so it should be quick.
func WithReadiness(check func(context.Context) error) Option {
	return func(c *config) { c.checks = append(c.checks, check) }
}

// WithGRPCService lets register add services to the gRPC listener. Their callers
// are authenticated, their panics contained and their errors mapped like those of the
// built-in ones.
func WithGRPCService(register func(grpc.ServiceRegistrar)) Option {
	return func(c *config) { c.services = append(c.services, register) }
}
