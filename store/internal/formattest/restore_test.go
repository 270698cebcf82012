package formattest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow"
)

func TestABackupOfAnEmbeddedStoreIsPutBackAsRestoreSays(t *testing.T) {
	eachVersion(t, func(t *testing.T, dir string) {
		backup, restored := t.TempDir(), t.TempDir()
		check(os.CopyFS(backup, os.DirFS(filepath.Join(dir, "embedded"))))
		data := filepath.Join(restored, "embedded")
		err := winnow.Restore(t.Context(), winnow.Config{Data: data}, backup)
		if err == nil || !strings.Contains(err.Error(), "copy the backup into place") {
			t.Fatalf("restoring with no ScyllaDB gave %v", err)
		}
		check(winnow.Backup(t.Context(), backup, data))
		testEmbedded(t, restored)
	})
}
