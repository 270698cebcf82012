package winnow

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/store/embedded"
)

// Restore replaces a lost ledger whose features are in ScyllaDB. It copies backup, which may be of
// any age, to cfg's data folder, catches up from Kafka, and takes over the counters. Start the
// writer on that folder afterwards. Replicas go on serving, and see no change until the folder has
// all that the topic does. What the lost ledger had from elsewhere, as from a later import, is deleted.
//
// The data folder must be empty or not exist. With no backup, Restore goes on with the ledger
// that is there, such as that of a call which was interrupted.
//
// The error is an [ingest.ErrOwned] if the old writer is still running, or the backup is not of
// its ledger, and a [kafka.ErrGap] if the topic no longer has all that the backup lacks.
func Restore(ctx context.Context, cfg Config, backup string, opts ...Option) (err error) {
	switch {
	case !cfg.featuresOnScylla():
		return errors.New("the features are not in ScyllaDB, so there is nothing to take over: copy the backup into place, and start the server on it")
	case cfg.Data == "":
		return ErrNoData
	}
	if backup == "" {
		if held, _ := os.ReadDir(cfg.Data); len(held) == 0 { // Opening it would report any other trouble.
			return fmt.Errorf("%s holds no ledger: name the backup to restore", cfg.Data)
		}
	} else if err := Backup(ctx, backup, cfg.Data); err != nil {
		return fmt.Errorf("copy the backup: %w", err)
	}

	// With a retention, old records of a partition that is read late could pass for repeats.
	stores, err := openStores(ctx, cfg, newOptions(opts), embedded.Bulk(), embedded.WithEventRetention(0))
	r := restoration{Stores: stores}
	if err == nil {
		err = errors.Join(r.run(ctx), stores.Close())
	}
	switch {
	case err == nil:
		return nil
	case r.begun && !errors.Is(err, kafka.ErrGap):
		return fmt.Errorf("%w; to go on from here, restore %s again and name no backup", err, cfg.Data)
	case backup != "":
		return errors.Join(err, emptyFolder(cfg.Data)) // It has only the copy, which would be in the way of another try.
	}
	return err
}

// emptyFolder leaves the folder itself, which may be a mount point.
func emptyFolder(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}

// A restoration is the work of [Restore] on a ledger that is in place.
type restoration struct {
	*Stores
	// begun says that the checks have passed, so the data folder may hold work that is worth keeping.
	begun bool
}

func (r *restoration) run(ctx context.Context) error {
	lost, err := r.scylla.ReadOwner(ctx)
	if err != nil {
		return err
	}
	if lost == (ingest.Owner{}) {
		return errors.New("the keyspace has no writer to take over from: copy the backup into place, and start the writer on it")
	}
	if err := ingest.CheckTakeOver(ctx, r.local, lost); err != nil {
		return err
	}
	bookmarks, err := r.scylla.ReadLists(ctx, []string{ranking.Bookmark})
	if err != nil {
		return err
	}
	if err := r.checkStopped(ctx, lost, bookmarks[0]); err != nil {
		return err
	}
	history := &heldHistory{History: r.history, held: true}
	writer, err := r.openUnmirrored(ctx, history)
	if err != nil {
		return err
	}

	r.begun = true
	if r.cfg.Kafka != nil {
		if err := writer.Bulk(ctx, func() error { return r.catchUp(ctx, writer, history, bookmarks[0]) }); err != nil {
			return err
		}
	}
	r.log.Info("taking over, and copying the ledger to ScyllaDB", "from", lost.Name)
	_, err = ingest.TakeOver(ctx, r.local, r.scylla, r.writerName("restore"), lost)
	return err
}

// checkStopped refuses to replace a writer that is still reading the topic.
func (r *restoration) checkStopped(ctx context.Context, lost ingest.Owner, bookmark []byte) error {
	if r.cfg.Kafka == nil {
		if bookmark != nil {
			return errors.New("the lost writer read a Kafka topic, and the config has no kafka section to catch up from")
		}
		return nil
	}
	topic, err := r.kafkaConfig(nil)
	if err != nil {
		return err
	}
	running, err := kafka.BeingRead(ctx, topic)
	if running {
		return fmt.Errorf("%w: %q, which is still running; stop it first", ingest.ErrOwned, lost.Name)
	}
	return err
}

// openUnmirrored returns a writer of the ledger alone, provided that it keeps all that replicas now read.
func (r *restoration) openUnmirrored(ctx context.Context, history ingest.History) (*ingest.Writer, error) {
	served, err := manifest.Load(ctx, r.scylla)
	if err != nil {
		return nil, err
	}
	_, planned, err := plannedManifest(ctx, r.cfg, ingest.WithSharedHistory(history))
	if err != nil {
		return nil, err
	}
	differs := lostBetween(served, planned)
	if differs == "" && served.Viewing != 0 && served.Signals != planned.Signals {
		differs = "signals" // New ones could not be built, since the history is held back.
	}
	if differs != "" {
		return nil, fmt.Errorf("this config would change the %s that replicas read: give the one that the lost writer had", differs)
	}
	features, err := featureclient.New(r.local, r.cfg.Schema())
	if err != nil {
		return nil, err
	}
	return ingest.NewWriter(ctx, r.local, features, append(r.writerOptions(), ingest.WithSharedHistory(history))...)
}

// catchUp reads the topic in two stretches. Up to the lost writer's bookmark, the records change only
// the data folder. The other stores have had them, and to repeat an erasure there would undo what
// came after it. From the bookmark on, the records are new to every store.
func (r *restoration) catchUp(ctx context.Context, writer *ingest.Writer, history *heldHistory, lostBookmark []byte) error {
	topic, err := r.kafkaConfig(nil)
	if err != nil {
		return err
	}
	users := remover{stores: r.Stores, features: r.directFeatures, removeEvents: writer.RemoveUsers}
	removeFromFolder := func(ctx context.Context, removal ingest.Removal) error {
		if removal.Into == "" {
			if err := users.deleteExposures(ctx, removal.Users); err != nil {
				return err
			}
		}
		return writer.RemoveUsers(ctx, removal)
	}
	if err := kafka.Replay(ctx, topic, removingWriter{writer, removeFromFolder}, lostBookmark); err != nil {
		return err
	}
	history.held = false
	return kafka.CatchUp(ctx, topic, removingWriter{writer, users.removeEverywhere})
}

// A heldHistory drops the rows that it is given while it is held.
type heldHistory struct {
	ingest.History
	held bool
}

func (h *heldHistory) Append(ctx context.Context, rows []dedupclient.Row) error {
	if h.held {
		return nil
	}
	return h.History.Append(ctx, rows)
}

// A removingWriter is a writer that removes users with a function of its own.
type removingWriter struct {
	*ingest.Writer
	remove removeFunc
}

func (w removingWriter) RemoveUsers(ctx context.Context, removal ingest.Removal) error {
	if err := removal.Validate(); err != nil {
		return err
	}
	return w.remove(ctx, removal)
}
