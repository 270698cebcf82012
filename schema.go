package winnow

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
)

// progressInterval is the least time between two lines in the log about one build.
const progressInterval = 10 * time.Second

// featureClients are the clients of one version of a service's schema. See [Stores] for how
// the two differ.
type featureClients struct {
	stages, direct *featureclient.Client
}

// withSchema returns clients for another schema, which share the caches of c.
func (c *featureClients) withSchema(schema featureclient.Schema) (*featureClients, error) {
	direct, err := c.direct.WithSchema(schema)
	if err != nil || c.stages == c.direct {
		return &featureClients{direct, direct}, err
	}
	stages, err := c.stages.WithSchema(schema)
	return &featureClients{stages, direct}, err
}

// featuresSetInGo reports whether the program changed the features after it loaded the file.
func (c Config) featuresSetInGo() bool {
	loaded, err := ParseConfig(c.path, c.text)
	return err != nil || !reflect.DeepEqual(loaded.Features, c.Features)
}

// checkNothingLost refuses to drop a counter at a reload if the log is trimmed. It could not be
// built again in full, and a slip in a file that is saved should not cost that much.
func checkNothingLost(ctx context.Context, old, next Config) error {
	if old.Events.Retention == 0 {
		return nil
	}
	// To give a config its first pipeline is no slip, though it drops the built-in feed's counters.
	old.withoutBuiltInCounters = old.withoutBuiltInCounters || !next.servesBuiltInFeed()
	_, before, err := plannedManifest(ctx, old)
	if err != nil {
		return err
	}
	_, after, err := plannedManifest(ctx, next)
	if err == nil && losesCounters(before, after) {
		return next.at.Key("features").Errorf("this change discards counts that events.retention may make impossible to build again, so it needs a restart")
	}
	return err
}

// A serviceWriter is the writer of a service that counts events. It builds new counters in
// the background, so that the service never waits for them.
type serviceWriter struct {
	*ingest.Writer
	opts []ingest.Option
	// features is the client whose schema the store follows. It is nil after a change that
	// failed, which may have left the store with either schema.
	features *featureclient.Client
	progress buildProgress
}

// openWriter makes the service the one writer of the features.
func (s *Service) openWriter(ctx context.Context, role string) (err error) {
	w := &serviceWriter{features: s.clients.Load().direct, progress: buildProgress{log: s.log}}
	const buildFirst = 200_000 // This takes about a second.
	own := []ingest.Option{ingest.WithBackgroundBuild(buildFirst), ingest.WithBuildProgress(w.progress.report)}
	w.opts = append(s.stores.writerOptions(), own...)
	if w.Writer, err = s.stores.newWriter(ctx, role, own...); err != nil {
		return err
	}
	s.writer = w
	s.telemetry.Gauge("winnow.build.progress", "The share of a build of counters or lists that is done; 1 when all of them serve.", w.shareBuilt)
	return nil
}

// follow has the store count by the schema of features from now on.
func (w *serviceWriter) follow(ctx context.Context, features *featureclient.Client) error {
	if features == w.features {
		return nil
	}
	w.features = nil
	w.progress.percent.Store(0)
	if err := w.Reconfigure(ctx, features, w.opts...); err != nil {
		return err
	}
	w.features = features
	return nil
}

func (w *serviceWriter) shareBuilt() float64 {
	if !w.Building() {
		return 1
	}
	return float64(w.progress.percent.Load()) / 100
}

// buildProgress logs a writer's builds, and remembers how far the latest has got.
type buildProgress struct {
	log     *slog.Logger
	percent atomic.Int64
	logged  time.Time // zero between builds
}

// report suits [ingest.WithBuildProgress], which makes one call at a time.
func (b *buildProgress) report(p ingest.BuildProgress) {
	// There is more to do once the log has been read, so only the end is 100%.
	percent := int64(math.Min(100*p.Share, 99))
	b.percent.Store(percent)
	switch {
	case p.Done:
		b.log.Info("the build is done", "events", p.Events)
		b.logged = time.Time{}
	case time.Since(b.logged) >= progressInterval:
		b.log.Info("building new counters or lists from the stored events", "done", fmt.Sprintf("%d%%", percent), "events", p.Events)
		b.logged = time.Now()
	}
}
