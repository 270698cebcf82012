package winnow

import (
	"crypto/tls"
	"log/slog"
	"net/http"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/server"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/factory"
)

// Env is what stages are built from: the service's feature client and history, its logger,
// and a way to run background jobs. See [factory.Env].
type Env = factory.Env

// A Secret is a password or a token. Printing one does not show it. A file writes it as
// "${NAME}", to take it from that environment variable, and Go makes one with [SecretOf].
type Secret = factory.Secret

// SecretOf returns text as a [Secret]. The empty text gives no secret.
func SecretOf(text string) Secret { return yamlfile.SecretOf(text) }

// TLS names the PEM files for a connection to a server: CAFile, and for mutual TLS CertFile
// and KeyFile. With none, the system's authorities are trusted. See [factory.TLS].
type TLS = factory.TLS

func (c Config) clientTLS(files *TLS) (*tls.Config, error) { return files.Client(c.resolve) }

// An Option adds to a service what a [Config] cannot hold, which is code.
type Option func(*options)

type options struct {
	feeds        []goFeed
	kinds        []factory.Kind
	routes       []route
	historyStore dedupclient.Store
	familyStore  featureclient.FamilyStore
	openParams   func(*pipeline.Pipeline) (experiment.Source, error)
	server       []server.Option
	log          *slog.Logger
	clock        func() time.Time // this machine's

	given          []string // names each thing that a later option would replace
	allowRedisDown bool     // set for a service, but not for a tool
}

type goFeed struct {
	name   string
	stages func(Env) []pipeline.Stage
}

type route struct {
	pattern string
	handler func(*Service) http.Handler
}

func newOptions(opts []Option) *options {
	o := &options{log: slog.Default(), clock: time.Now}
	for _, opt := range opts {
		opt(o)
	}
	return o
}

// Feed adds a feed that is written in Go. Its timeout, parameters and fields are those
// under its name in [Config.Feeds]. The service calls build when it opens, and again
// at each reload, so state that must outlive a reload belongs outside build.
func Feed(name string, build func(env Env) []pipeline.Stage) Option {
	return func(o *options) { o.feeds = append(o.feeds, goFeed{name, build}) }
}

// Stage lets the feeds of a file use `stage: kind`, for a source or any other stage of
// your own. The stage's other keys are decoded into the struct A, by its yaml tags or else
// its field names in lower case, and a key that A lacks is an error. A built-in kind of
// the same name is replaced.
func Stage[A any](kind string, build func(env Env, args A) (pipeline.Stage, error)) Option {
	return func(o *options) {
		o.kinds, o.given = append(o.kinds, factory.Stage(kind, build)), append(o.given, "the stage "+kind)
	}
}

// Rule lets the feeds of a file use `rule: kind` in an arrange stage. The rule's keys are
// decoded as for [Stage].
func Rule[A any](kind string, build func(env Env, args A) (stages.Rule, error)) Option {
	return func(o *options) {
		o.kinds, o.given = append(o.kinds, factory.Rule(kind, build)), append(o.given, "the rule "+kind)
	}
}

// Route adds a route to the JSON API, behind the same authentication, limits and overload
// guard as the built-in ones. The pattern is that of an [http.ServeMux]. The service calls
// handler once, when it opens.
func Route(pattern string, handler func(svc *Service) http.Handler) Option {
	return func(o *options) { o.routes = append(o.routes, route{pattern, handler}) }
}

// WithHistoryStore keeps what users were sent and have viewed in a store of your own, in
// place of the embedded store or ScyllaDB. The service does not close it.
func WithHistoryStore(store dedupclient.Store) Option {
	return func(o *options) { o.historyStore, o.given = store, append(o.given, "a history store") }
}

// WithFamilyStore keeps feature families in a store of your own, in place of Redis or the
// store of the other features. The service does not close it.
func WithFamilyStore(store featureclient.FamilyStore) Option {
	return func(o *options) { o.familyStore, o.given = store, append(o.given, "a family store") }
}

// WithParams takes each request's parameters from a source of your own, such as an
// OpenFeature provider, in place of [Config.Experiments]. The service calls open for each
// feed that it builds, and a nil source leaves that feed with its own settings.
func WithParams(open func(feed *pipeline.Pipeline) (experiment.Source, error)) Option {
	return func(o *options) { o.openParams, o.given = open, append(o.given, "a source of parameters") }
}

// WithServerOptions passes options to the server, after those that the config gives. Use
// it to add a gRPC service or a readiness check.
func WithServerOptions(opts ...server.Option) Option {
	return func(o *options) { o.server = append(o.server, opts...) }
}

// WithLogger replaces [slog.Default] as the service's log.
func WithLogger(log *slog.Logger) Option {
	return func(o *options) { o.log = log }
}
