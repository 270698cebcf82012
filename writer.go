package winnow

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/store/embedded"
)

// whyReadOnly returns why this process cannot count events, or nil if it can.
func (s *Stores) whyReadOnly() error {
	switch {
	case s.cfg.featuresOnScylla() && s.cfg.Data == "":
		return errors.New("this process only reads: send events to the one that has the data folder (--data), which counts them")
	case !s.cfg.featuresOnScylla() && len(s.cfg.FeatureStore.Remote) > 0:
		return errors.New("this process only reads, through feature_store.remote: send events to the process that has the store")
	}
	return nil
}

// newWriter makes this process the one writer of the features. Other processes that try
// to become it are told this one's role, such as "serve" or "import".
func (s *Stores) newWriter(ctx context.Context, role string, opts ...ingest.Option) (*ingest.Writer, error) {
	if err := s.whyReadOnly(); err != nil {
		return nil, err
	}
	if err := s.checkStoredSchema(ctx); err != nil {
		return nil, err
	}
	store, err := s.writableStore(ctx, role)
	if err != nil {
		return nil, err
	}
	return ingest.NewWriter(ctx, store, s.directFeatures, append(s.writerOptions(), opts...)...)
}

func (s *Stores) writerOptions() []ingest.Option {
	progress := &buildProgress{log: s.log}
	opts := append(s.cfg.Events.WriterOptions(), ingest.WithBuildProgress(progress.report), ingest.WithClock(s.now))
	if s.cfg.sharesHistory(s.opts) {
		// Pruning goes straight to the store, even where other calls go through a peer.
		pruner, _ := s.sharedHistoryStore().(dedupclient.Pruner)
		opts = append(opts, ingest.WithSharedHistory(s.history), func(r *ingest.Rules) { r.Pruner = pruner })
	}
	return opts
}

// writableStore returns the embedded store, mirrored to ScyllaDB if the features are there.
func (s *Stores) writableStore(ctx context.Context, role string) (ingest.Store, error) {
	if !s.cfg.featuresOnScylla() {
		return s.local, nil
	}
	return s.mirror(ctx, role)
}

func (s *Stores) mirror(ctx context.Context, role string) (*ingest.Mirrored, error) {
	return ingest.Mirror(ctx, s.local, s.scylla, s.writerName(role))
}

// writerName returns what other writers are told of this one when they are refused.
func (s *Stores) writerName(role string) string {
	host, _ := os.Hostname() // It appears only in messages.
	return fmt.Sprintf("winnow %s on %s (%s)", role, host, s.cfg.Data)
}

// isBuiltIn reports whether nobody chose the schema: the config is from no file, and says
// nothing of features or events.
func (c Config) isBuiltIn() bool {
	return !c.at.Exists() && reflect.ValueOf(c.Features).IsZero() && reflect.ValueOf(c.Events).IsZero()
}

// checkStoredSchema refuses to write with the built-in schema to a store that another
// config built. A writer drops whatever its own config does not ask for, and leaving out
// the config is more often a slip than a wish for that.
func (s *Stores) checkStoredSchema(ctx context.Context) error {
	if !s.cfg.isBuiltIn() {
		return nil
	}
	stored, err := manifest.Load(ctx, s.local)
	if err != nil || !stored.Stored {
		return err
	}
	// A program with feeds of its own may drop the counters of the built-in feed.
	_, builtIn, err := plannedManifest(ctx, Config{})
	if err != nil {
		return err
	}
	if lost := lostBetween(stored, builtIn); lost != "" {
		return fmt.Errorf("the store in %s was built with a config, and going on without one would discard its %s: "+
			"give that config, or a file that holds only {} to change to the built-in one", s.cfg.Data, lost)
	}
	return nil
}

// plannedManifest opens a writer on an empty store, to learn exactly what it would keep
// under cfg. It also returns the schema with its defaults filled in.
func plannedManifest(ctx context.Context, cfg Config, more ...ingest.Option) (featureclient.Schema, *manifest.Manifest, error) {
	store, err := embedded.Open("", embedded.InMemory())
	if err != nil {
		return featureclient.Schema{}, nil, err
	}
	defer store.Close()
	features, err := featureclient.New(store, cfg.Schema())
	if err != nil {
		return featureclient.Schema{}, nil, err
	}
	if _, err := ingest.NewWriter(ctx, store, features, append(cfg.Events.WriterOptions(), more...)...); err != nil {
		return featureclient.Schema{}, nil, err
	}
	planned, err := manifest.Load(ctx, store)
	return features.Schema(), planned, err
}

// lostBetween names something that the stored manifest has and the next one lacks, or
// returns "". A hash of zero is a part that is not built, and so has nothing to lose.
func lostBetween(stored, next *manifest.Manifest) string {
	switch {
	case losesCounters(stored, next):
		return "counters"
	case !containsAll(next.Tops, stored.Tops):
		return "top lists"
	case stored.Viewing != 0 && stored.Viewing != next.Viewing:
		return "viewed history"
	case stored.Signals != 0 && stored.Signals != next.Signals:
		return "signals"
	case stored.Covisiting != 0 && stored.Covisiting != next.Covisiting:
		return "similar items"
	}
	return ""
}

func losesCounters(stored, next *manifest.Manifest) bool {
	for entity, tiles := range stored.Tiles {
		kept := next.Tiles[entity]
		if !containsAll(kept.Filters, tiles.Filters) || !kept.Retention.Covers(tiles.Retention) || kept.Key != tiles.Key {
			return true
		}
	}
	return false
}

func containsAll[T comparable](all, some []T) bool {
	return !slices.ContainsFunc(some, func(v T) bool { return !slices.Contains(all, v) })
}
