package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// Backup writes an archive of the store, for [UnpackBackup], while reads and writes go on. It has
// every write that returned before the call, and any other files in the store's directory. Every
// block is checked on the way, so a damaged store gives [ErrDamaged] and no archive.
func (s *Store) Backup(ctx context.Context, archive io.Writer) error {
	return s.db.Backup(ctx, archive)
}

// BackupDir is [Store.Backup] for a store that no process has open. Unlike [Open] it creates no
// store and converts none, so the release that wrote the store can open both it and the copy.
func BackupDir(ctx context.Context, dir string, archive io.Writer) error {
	if found, err := kv.Exists(vfs.Default, dir); err != nil {
		return err
	} else if !found {
		return fmt.Errorf("%s holds no store", dir)
	}
	db, err := kv.Open(dir, kv.Config{FS: vfs.Default, Logger: slog.Default(), Cache: 64 << 20, Buffer: 16 << 20})
	if err != nil {
		return fmt.Errorf("open store %q: %w", dir, err)
	}
	return errors.Join(db.Backup(ctx, archive), db.Close())
}

// UnpackBackup turns an archive from [Store.Backup] into a directory for [Open]. The directory
// must be empty or not exist. If the archive is cut short or the process is killed, Open refuses
// whatever is left.
func UnpackBackup(dir string, archive io.Reader) error { return kv.Unpack(vfs.Default, dir, archive) }
