package winnow

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/winnowfeed/winnow/ingest/files"
)

// Export writes the events, items, users, sets and lists in the data folder of cfg to files that
// [Import] reads back, with the families that cfg declares. No service may have the folder open
// meanwhile.
func Export(ctx context.Context, cfg Config, to files.Outputs, opts ...Option) (_ files.Exported, err error) {
	if cfg.Data == "" {
		return files.Exported{}, errors.New("the config has no data folder to export")
	}
	if to.Lists != "" && cfg.sharesFeatures() {
		return files.Exported{}, errors.New("with this config your own lists are in a shared store, and not in the data folder: export without them")
	}
	// Opening would make a new store of a mistyped folder, and export that.
	if entries, err := os.ReadDir(cfg.Data); err != nil {
		return files.Exported{}, fmt.Errorf("there is no store to export: %w", err)
	} else if len(entries) == 0 {
		return files.Exported{}, fmt.Errorf("there is no store to export: %s is empty", cfg.Data)
	}
	stores, err := openStores(ctx, cfg, newOptions(opts))
	if err != nil {
		return files.Exported{}, err
	}
	defer func() { err = errors.Join(err, stores.Close()) }()
	return files.Export(ctx, stores.local, stores.directFeatures, to)
}
