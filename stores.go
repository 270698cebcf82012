package winnow

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/dedupclient/pagelog"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/featureclient/remotefeatures"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/redis"
	"github.com/winnowfeed/winnow/store/scylla"
)

// ErrNoData is returned when data would be kept in this process, and the config has
// neither Data nor InMemory.
var ErrNoData = errors.New("the config has no data folder, so nothing would be kept: set Data, or InMemory for a test")

// Stores are the databases of a service and the clients that read them, with no feed and
// no listener. They are for tools and batch jobs. A [Service] opens its own.
type Stores struct {
	cfg  Config
	opts *options
	log  *slog.Logger

	local  *embedded.Store // in memory if the config has no Data
	scylla *scylla.Store   // nil unless the config has one

	// Stages read through these clients, which may call other replicas.
	history  dedupclient.History
	features *featureclient.Client

	// These go straight to the databases where this process can reach them. They are what
	// it writes to, and what it offers to other replicas.
	directHistory  dedupclient.History
	directFeatures *featureclient.Client
	featureStore   featureclient.Store

	pageLog *pagelog.Log // nil unless a service keeps one
	merging sync.Mutex   // is held while the record of merges is changed

	// latest is cfg with the feeds of the last reload. An erasure needs them, since some
	// stages keep copies of a user's history.
	latest   atomic.Pointer[Config]
	stopping atomic.Bool // whether the service has been told to stop
	pings    []storePing
	closers  []func() error
}

// OpenStores opens the embedded store and connects to the servers that cfg names. Only one
// process at a time can have a data folder open.
func OpenStores(ctx context.Context, cfg Config, opts ...Option) (*Stores, error) {
	o := newOptions(opts)
	if !cfg.hasLocalStore() && !cfg.sharesHistory(o) {
		return nil, ErrNoData
	}
	return openStores(ctx, cfg, o)
}

// Features returns the client that reads features, and writes lists and families.
func (s *Stores) Features() *featureclient.Client { return s.features }

// History returns what users were sent and have viewed.
func (s *Stores) History() dedupclient.History { return s.history }

// Close closes all that was opened, in the reverse order. It may be called more than once.
func (s *Stores) Close() error {
	var err error
	for _, closeOne := range slices.Backward(s.closers) {
		err = errors.Join(err, closeOne())
	}
	s.closers = nil
	return err
}

// now returns the time by which events and deletions are dated, and so ordered. Replicas that share
// a cluster take it from there, since their own clocks may differ.
func (s *Stores) now() time.Time {
	if s.scylla != nil {
		return s.scylla.Now()
	}
	return s.opts.clock()
}

// onClose has Close call f, before it closes anything that was opened earlier.
func (s *Stores) onClose(f func() error) { s.closers = append(s.closers, f) }

// neverFails adapts a Close method that returns nothing to [Stores.onClose].
func neverFails(f func()) func() error {
	return func() error {
		f()
		return nil
	}
}

func (c Config) hasLocalStore() bool { return c.Data != "" || c.InMemory }

// sharesHistory reports whether the history is kept outside the embedded store.
func (c Config) sharesHistory(o *options) bool {
	return c.Scylla != nil || len(c.History.Remote) > 0 || o.historyStore != nil
}

func openStores(ctx context.Context, cfg Config, o *options, localOpts ...embedded.Option) (*Stores, error) {
	s, err := openLocal(cfg, o, localOpts...)
	if err != nil {
		return nil, err
	}
	for _, connect := range []func(context.Context) error{s.connectScylla, s.connectHistory, s.connectFeatures} {
		if err := connect(ctx); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// openOffline checks the settings of every server but connects to none, so that the
// embedded store stands in for them all.
func openOffline(cfg Config, o *options) (*Stores, error) {
	var localOpts []embedded.Option
	if cfg.Scylla != nil {
		c, err := cfg.ScyllaConfig()
		if err != nil {
			return nil, err
		}
		if err := c.Validate(); err != nil {
			return nil, invalidAt(cfg.at.Key("scylla"), err)
		}
		// Stages check their windows against the retention, so it must be that of the tables.
		localOpts = append(localOpts,
			embedded.WithEventRetention(0),
			embedded.WithHistoryRetention(dedupclient.Sent, cmp.Or(c.SentTTL, scylla.DefaultSentTTL)),
			embedded.WithHistoryRetention(dedupclient.Viewed, cmp.Or(c.ViewedTTL, scylla.DefaultViewedTTL)),
			embedded.WithHistoryRetention(dedupclient.Intrigued, cmp.Or(c.SignalTTL, scylla.DefaultSignalTTL)),
			embedded.WithHistoryRetention(dedupclient.Ignored, cmp.Or(c.SignalTTL, scylla.DefaultSignalTTL)))
	}
	if cfg.Redis != nil {
		if _, err := cfg.redisConfig(); err != nil {
			return nil, err
		}
	}
	if cfg.Kafka != nil {
		if _, err := cfg.KafkaConfig(); err != nil {
			return nil, err
		}
	}
	return openLocal(cfg, o, localOpts...)
}

// openLocal opens the embedded store, and points every client at it.
func openLocal(cfg Config, o *options, localOpts ...embedded.Option) (*Stores, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cfg.withoutBuiltInCounters = len(o.feeds) > 0
	localOpts = append([]embedded.Option{embedded.WithLogger(o.log), embedded.WithEventRetention(cfg.Events.Retention)}, localOpts...)
	if cfg.Data == "" {
		localOpts = append(localOpts, embedded.InMemory())
	}
	local, err := embedded.Open(cfg.Data, localOpts...)
	if err != nil {
		return nil, err
	}
	s := &Stores{cfg: cfg, opts: o, log: o.log, local: local}
	s.latest.Store(&cfg)
	s.onClose(local.Close)
	s.keepHistoryIn(local, 0) // A local store has no partitions for a rate limit to protect.
	if err := s.keepFeaturesIn(local, cfg.FeatureStore.clientOptions()); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Stores) connectScylla(ctx context.Context) error {
	if s.cfg.Scylla == nil {
		return nil
	}
	c, err := s.cfg.ScyllaConfig()
	if err != nil {
		return err
	}
	c.Logger, c.Clock = s.log, s.opts.clock
	if s.scylla, err = scylla.Open(ctx, c); err != nil {
		return err
	}
	s.onClose(s.scylla.Close)
	s.pings = append(s.pings, storePing{ping: s.scylla.Ping, keepsHistory: s.opts.historyStore == nil})
	return nil
}

func (s *Stores) keepFeaturesIn(store featureclient.Store, opts []featureclient.Option) error {
	client, err := featureclient.New(store, s.cfg.Schema(), opts...)
	s.features, s.directFeatures, s.featureStore = client, client, store
	return err
}

func (s *Stores) connectFeatures(ctx context.Context) error {
	opts := s.cfg.FeatureStore.clientOptions()
	families, err := s.connectFamilies(ctx)
	if err != nil {
		return err
	}
	if families != nil {
		opts = append(opts, featureclient.WithFamilyStore(families))
	}
	store := s.featureStore
	if s.cfg.featuresOnScylla() {
		store = s.scylla
	}
	if err := s.keepFeaturesIn(store, opts); err != nil {
		return err
	}
	if len(s.cfg.FeatureStore.Remote) == 0 {
		return nil
	}

	credentials, err := s.cfg.featureCredentials()
	if err != nil {
		return err
	}
	remote, err := remotefeatures.Dial(ctx, s.cfg.FeatureStore.Remote, credentials...)
	if err != nil {
		return s.cfg.at.Key("feature_store").Key("remote").Errorf("%w", err)
	}
	s.onClose(neverFails(remote.Close))
	if !s.cfg.featuresOnScylla() {
		return s.keepFeaturesIn(remote, opts) // Only the other replicas have the features.
	}
	s.features, err = featureclient.New(remote, s.cfg.Schema(), opts...)
	return err
}

// connectFamilies returns nil if families are kept with the other features.
func (s *Stores) connectFamilies(ctx context.Context) (featureclient.FamilyStore, error) {
	if s.opts.familyStore != nil && s.cfg.Redis != nil {
		return nil, s.cfg.at.Key("redis").Errorf("redis would be ignored: this program keeps feature families in a store of its own")
	}
	if s.cfg.Redis == nil {
		return s.opts.familyStore, nil
	}
	c, err := s.cfg.redisConfig()
	if err != nil {
		return nil, err
	}
	c.AllowDown = s.opts.allowRedisDown
	store, err := redis.Open(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := store.Ping(ctx); err != nil {
		s.log.Warn("starting without Redis; the stages that read it fail until it answers", "error", err)
	}
	s.onClose(store.Close)
	s.pings = append(s.pings, storePing{ping: store.Ping})
	return store, nil
}
