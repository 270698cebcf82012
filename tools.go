package winnow

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/files"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/stages/factory"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/scylla"
)

// Check finds the faults that [Open] would find in cfg, its secrets, its feeds and its
// experiments, but reaches no server. If cfg has a data folder, Check opens it to learn the
// attributes that the config does not declare.
//
// It returns the feeds, so that their stages and parameters can be listed. They cannot be run.
func Check(ctx context.Context, cfg Config, opts ...Option) (_ []*pipeline.Pipeline, err error) {
	_, serverErr := cfg.serverOptions()
	_, historyErr := cfg.historyCredentials()
	_, featuresErr := cfg.featureCredentials()
	if err := cmp.Or(serverErr, historyErr, featuresErr); err != nil {
		return nil, err
	}
	if _, err := os.Stat(cfg.Data); errors.Is(err, fs.ErrNotExist) {
		cfg.Data = "" // Open would create the folder, and a check must not.
	}
	stores, err := openOffline(cfg, newOptions(opts))
	if err != nil {
		return nil, err
	}
	ctx, release := context.WithCancel(ctx)
	env := stores.env(ctx)
	env.Jobs = &factory.Jobs{Manual: true} // They are never run, since they may reach servers.
	defer func() {
		release()
		err = errors.Join(err, stores.Close())
	}()
	feeds, err := stores.buildFeeds(env, cfg)
	if err == nil && cfg.Experiments != "" {
		_, err = experiment.Load(cfg.Experiments, feeds...)
	}
	return feeds, err
}

// Migrate creates or updates the ScyllaDB tables and the Kafka topics that cfg names. It is
// safe to repeat. It returns a line for each thing that it did, even if it then failed.
func Migrate(ctx context.Context, cfg Config, opts ...Option) (done []string, _ error) {
	if cfg.Scylla != nil {
		c, err := cfg.ScyllaConfig()
		if err != nil {
			return nil, err
		}
		c.Logger = newOptions(opts).log
		if done, err = scylla.Migrate(ctx, c); err != nil {
			return done, err
		}
	}
	if cfg.Kafka == nil {
		return done, nil
	}
	c, err := cfg.KafkaConfig()
	if err != nil {
		return done, err
	}
	topics, err := kafka.Migrate(ctx, c)
	for _, topic := range topics {
		done = append(done, "created the topic "+topic)
	}
	return done, err
}

// Import loads all the files of a dataset into the stores of cfg. No service
// may have the data folder open meanwhile.
func Import(ctx context.Context, cfg Config, data *files.Dataset, how files.ImportOptions, opts ...Option) (_ ingest.Result, err error) {
	if cfg.Data == "" {
		return ingest.Result{}, ErrNoData
	}
	stores, err := openStores(ctx, cfg, newOptions(opts), embedded.Bulk())
	if err != nil {
		return ingest.Result{}, err
	}
	defer func() { err = errors.Join(err, stores.Close()) }()
	writer, err := stores.newWriter(ctx, "import")
	if err != nil {
		return ingest.Result{}, err
	}
	return data.Import(ctx, writer, stores.directFeatures, how)
}

// HandOver gives the counters in ScyllaDB to another writer, such as the Flink job, for
// good. A process that tries to count events afterwards is refused, with successor's name.
// It refuses a config whose counters the job could not keep, as [FlinkPlan] does.
func HandOver(ctx context.Context, cfg Config, successor string, opts ...Option) (err error) {
	switch {
	case !cfg.featuresOnScylla():
		return errors.New("there is nothing to hand over: give a config whose features are in ScyllaDB")
	case cfg.Data == "":
		return ErrNoData
	}
	if err := checkFlinkCanKeep(cfg); err != nil {
		return err
	}
	stores, err := openStores(ctx, cfg, newOptions(opts))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stores.Close()) }()
	mirrored, err := stores.mirror(ctx, "handover")
	if err != nil {
		return err
	}
	if err := stores.local.SendNotes(ctx); err != nil {
		return err
	}
	return mirrored.HandOver(ctx, successor)
}
