package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/internal/manifest"
)

// checkStoredSchema refuses to write with the built-in config to a store that another
// config built. A writer drops whatever its own config does not ask for, and leaving
// out --config is more often a slip than a wish for that.
func (b *backend) checkStoredSchema(ctx context.Context) error {
	if !b.cfg.BuiltIn() {
		return nil
	}
	stored, err := manifest.Load(ctx, b.local)
	if err != nil || !stored.Stored {
		return err
	}
	builtIn, err := b.manifestOfConfig(ctx)
	if err != nil {
		return err
	}
	if lost := lostBetween(stored, builtIn); lost != "" {
		return fmt.Errorf("the store in %s was built with a config, and going on without one would discard its %s: "+
			"give that config with --config, or a file that holds only {} to change to the built-in one", b.dir, lost)
	}
	return nil
}

// manifestOfConfig returns the manifest that the config gives to an empty store.
func (b *backend) manifestOfConfig(ctx context.Context) (*manifest.Manifest, error) {
	empty, err := openLocal(b.cfg, "", b.log)
	if err != nil {
		return nil, err
	}
	defer empty.close()
	if _, err := empty.newWriter(ctx, ""); err != nil {
		return nil, err
	}
	return manifest.Load(ctx, empty.local)
}

// lostBetween names something that the stored manifest has and the next one lacks, or
// returns "". A hash of zero is a part that is not built, and so has nothing to lose.
func lostBetween(stored, next *manifest.Manifest) string {
	for entity, tiles := range stored.Tiles {
		kept := next.Tiles[entity]
		if !containsAll(kept.Filters, tiles.Filters) || !kept.Retention.Covers(tiles.Retention) {
			return "counters"
		}
	}
	switch {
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

func containsAll[T comparable](all, some []T) bool {
	return !slices.ContainsFunc(some, func(v T) bool { return !slices.Contains(all, v) })
}
