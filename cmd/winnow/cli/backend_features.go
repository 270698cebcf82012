package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/featureclient/remotefeatures"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/store/redis"
)

func (b *backend) keepFeaturesIn(store featureclient.Store, opts ...featureclient.Option) (err error) {
	b.ownFeatures, err = featureclient.New(store, b.cfg.Schema, append(b.cfg.FeatureStore.Options(), opts...)...)
	b.Features, b.featureStore = b.ownFeatures, store
	return err
}

func (b *backend) connectFeatures(ctx context.Context) error {
	var opts []featureclient.Option
	if b.cfg.Redis != nil {
		c, err := b.cfg.RedisConfig()
		if err != nil {
			return err
		}
		families, err := redis.Open(ctx, c)
		if err != nil {
			return err
		}
		b.closers, opts = append(b.closers, b.logged(families.Close)), append(opts, featureclient.WithFamilyStore(families))
		b.pings = append(b.pings, storePing{ping: families.Ping})
	}
	section, store := b.cfg.FeatureStore, b.featureStore
	if section.OnScylla() {
		store = b.scylla
	}
	if err := b.keepFeaturesIn(store, opts...); err != nil || len(section.Remote) == 0 {
		return err
	}
	creds, err := b.cfg.FeaturesDial()
	if err != nil {
		return err
	}
	remote, err := remotefeatures.Dial(ctx, section.Remote, creds...)
	if err != nil {
		return section.At.Key("remote").Errorf("%w", err)
	}
	b.closers = append(b.closers, remote.Close)
	if b.Features, err = featureclient.New(remote, b.cfg.Schema, append(section.Options(), opts...)...); err == nil && !section.OnScylla() {
		b.ownFeatures, b.featureStore = b.Features, remote // the local store is not where the features are
	}
	return err
}

// whyReadOnly returns why this process cannot take in events, or nil if it can.
func (b *backend) whyReadOnly() error {
	switch section := b.cfg.FeatureStore; {
	case section.OnScylla() && b.dir == "":
		return errors.New("this process only reads: send events to the one that has --data, which counts them")
	case !section.OnScylla() && len(section.Remote) > 0:
		return errors.New("this process only reads, through feature_store.remote: send events to the process that has the store")
	}
	return nil
}

// newWriter makes this process the writer of the features. Other processes that
// try are told its command.
func (b *backend) newWriter(ctx context.Context, command string) (*ingest.Writer, error) {
	if err := b.whyReadOnly(); err != nil {
		return nil, err
	}
	if err := b.checkStoredSchema(ctx); err != nil {
		return nil, err
	}
	logged := false
	opts := append(b.cfg.WriterOptions(), ingest.WithRebuildProgress(func(int) {
		if !logged {
			b.log.Info("the config needs data that the store lacks; building it from the stored events")
		}
		logged = true
	}))
	if b.cfg.SharesHistory() {
		opts = append(opts, ingest.WithSharedHistory(b.History))
	}
	if !b.cfg.FeatureStore.OnScylla() {
		return ingest.NewWriter(ctx, b.local, b.ownFeatures, opts...)
	}
	mirrored, err := b.mirror(ctx, command)
	if err != nil {
		return nil, err
	}
	return ingest.NewWriter(ctx, mirrored, b.ownFeatures, opts...)
}

func (b *backend) mirror(ctx context.Context, command string) (*ingest.Mirrored, error) {
	host, _ := os.Hostname() // only for messages
	return ingest.Mirror(ctx, b.local, b.scylla, fmt.Sprintf("winnow %s on %s (%s)", command, host, b.dir))
}
