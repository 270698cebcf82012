package tune

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	"github.com/winnowfeed/winnow"
)

// CheckOutput finds, before a long search, what would keep its result from being saved at out or
// from working there.
func (in Input) CheckOutput(ctx context.Context, out string) error {
	if info, err := os.Stat(out); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("the config cannot go to %s, which is not a regular file", out)
	}
	folder, err := os.Stat(filepath.Dir(out))
	if err != nil {
		return fmt.Errorf("the config cannot go to %s: %w", out, err)
	}
	if own, err := os.Stat(filepath.Dir(in.Path)); in.Path == "" || err == nil && os.SameFile(own, folder) {
		return nil
	}
	// The paths in a config are relative to its folder.
	here, hereErr := winnow.ParseConfig(in.Path, in.Config)
	there, thereErr := winnow.ParseConfig(out, in.Config)
	if err := cmp.Or(hereErr, thereErr); err != nil {
		return err
	}
	moved := here.Data != there.Data || here.Experiments != there.Experiments || here.Exposures != there.Exposures
	here.Data, there.Data = "", "" // A service may have the folder open.
	_, hereErr = winnow.Check(ctx, here, in.Options...)
	_, thereErr = winnow.Check(ctx, there, in.Options...)
	if moved || hereErr == nil && thereErr != nil {
		return fmt.Errorf("%s has paths that are relative to its folder, so put --out in that folder too", in.Path)
	}
	return nil
}

// Save writes the config to path in one step, since a service may be watching that file.
func (r *Result) Save(path string) error {
	temporary := path + "." + rand.Text()[:8] + ".tmp"
	err := os.WriteFile(temporary, r.Config, 0o644) //nolint:gosec // A config holds no secrets.
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary) // It may never have been made.
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
