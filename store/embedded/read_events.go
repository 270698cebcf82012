package embedded

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// ReadEvents is [Store.Events] for the store in dir, which another process may have open. It yields
// every event that was stored before the reading began. It takes no lock and writes nothing to dir,
// so a store of an earlier release stays as it is.
//
// What a user did before they were merged into another stays apart, under a made-up id, since
// they may have been in other arms of experiments.
func ReadEvents(ctx context.Context, dir string) iter.Seq2[ingest.Event, error] {
	return func(yield func(ingest.Event, error) bool) {
		wanted := true
		err := readMirror(ctx, dir, func(s *Store) error {
			for e, err := range s.ledger.UnmergedEvents(ctx) {
				if err != nil {
					return err
				}
				if wanted = yield(e, nil); !wanted {
					break
				}
			}
			return nil
		})
		if err != nil && wanted {
			yield(ingest.Event{}, fmt.Errorf("read store %q: %w", dir, err))
		}
	}
}

// readMirror lends read a private copy of the store in dir.
func readMirror(ctx context.Context, dir string, read func(*Store) error) (err error) {
	if found, err := kv.Exists(vfs.Default, dir); err != nil {
		return err
	} else if !found {
		return errors.New("the folder holds no store")
	}
	mirror, err := kv.NewMirror(ctx, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, mirror.Close()) }()
	// What the copy logs, such as that it is being converted, is not true of the store.
	s, err := Open(mirror.Dir, WithLogger(slog.New(slog.DiscardHandler)), WithCacheSize(64<<20), NoSync(), func(c *config) { c.db.FS = mirror })
	if err != nil {
		return errors.Unwrap(err) // Open names the copy's folder, which means nothing to the caller.
	}
	return errors.Join(read(s), s.Close())
}
