package cli

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"go.opentelemetry.io/otel/metric"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/config"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/telemetry"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/scylla"
)

// A backend is the stores and clients that a config asks for.
type backend struct {
	Env
	cfg       *config.Config
	log       *slog.Logger
	dir       string
	local     *embedded.Store
	scylla    *scylla.Store        // nil unless the config has one
	meters    metric.MeterProvider // nil in a command that does not serve
	telemetry *telemetry.Telemetry
	pings     []storePing
	feed      *pipeline.Pipeline // nil unless the process serves one
	closers   []func()

	// These reach the stores directly if this process can, where those in Env may go
	// through other replicas. They are what this process offers to its peers.
	ownHistory   dedupclient.History
	ownFeatures  *featureclient.Client
	featureStore featureclient.Store
}

// openBackend opens the local store in dir, or in memory if dir is empty, and
// connects to the servers that cfg names.
func openBackend(ctx context.Context, cfg *config.Config, dir string, log *slog.Logger) (*backend, error) {
	b, err := openLocal(cfg, dir, log)
	if err != nil {
		return nil, err
	}
	return b.orClose(b.connect(ctx))
}

// openOffline is openBackend for a command that runs no request.
func openOffline(cfg *config.Config, dir string, log *slog.Logger) (*backend, error) {
	var opts []embedded.Option
	if cfg.Scylla != nil {
		c, err := cfg.ScyllaConfig()
		if err != nil {
			return nil, err
		}
		if err := c.Validate(); err != nil {
			return nil, cfg.Scylla.At.Errorf("%s", config.Plain(err))
		}
		// So that windows are checked against what the tables will keep.
		opts = append(opts,
			embedded.WithHistoryRetention(dedupclient.Sent, cmp.Or(c.SentTTL, scylla.DefaultSentTTL)),
			embedded.WithHistoryRetention(dedupclient.Viewed, cmp.Or(c.ViewedTTL, scylla.DefaultViewedTTL)),
			embedded.WithHistoryRetention(dedupclient.Intrigued, cmp.Or(c.SignalTTL, scylla.DefaultSignalTTL)),
			embedded.WithHistoryRetention(dedupclient.Ignored, cmp.Or(c.SignalTTL, scylla.DefaultSignalTTL)))
	}
	if cfg.Redis != nil {
		if _, err := cfg.RedisConfig(); err != nil {
			return nil, err
		}
	}
	if cfg.Kafka != nil {
		if _, err := cfg.KafkaConfig(); err != nil {
			return nil, err
		}
	}
	return openLocal(cfg, dir, log, opts...)
}

func openLocal(cfg *config.Config, dir string, log *slog.Logger, opts ...embedded.Option) (*backend, error) {
	if opts = append(opts, embedded.WithLogger(log)); dir == "" {
		opts = append(opts, embedded.InMemory())
	}
	local, err := embedded.Open(dir, opts...)
	if err != nil {
		return nil, err
	}
	b := &backend{cfg: cfg, log: log, dir: dir, local: local}
	b.closers = append(b.closers, b.logged(local.Close))
	b.keepHistoryIn(local, 0) // a local store has no partitions to protect
	return b.orClose(b.keepFeaturesIn(local))
}

func (b *backend) connect(ctx context.Context) error {
	if b.cfg.Scylla != nil {
		c, err := b.cfg.ScyllaConfig()
		if err != nil {
			return err
		}
		c.Logger = b.log
		if b.scylla, err = scylla.Open(ctx, c); err != nil {
			return err
		}
		b.closers, b.pings = append(b.closers, b.logged(b.scylla.Close)), append(b.pings, storePing{ping: b.scylla.Ping, keepsHistory: true})
	}
	if err := b.connectHistory(ctx); err != nil {
		return err
	}
	return b.connectFeatures(ctx)
}

func (b *backend) orClose(err error) (*backend, error) {
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *backend) logged(closeStore func() error) func() {
	return func() {
		if err := closeStore(); err != nil {
			b.log.Error("closing a store", "error", err)
		}
	}
}

func (b *backend) close() {
	for _, f := range slices.Backward(b.closers) {
		f()
	}
}
