package winnow_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest/files"
)

func TestExportRefusesAFolderWithNoStore(t *testing.T) {
	dir := t.TempDir()
	for _, data := range []string{dir, filepath.Join(dir, "mistyped")} {
		_, err := winnow.Export(t.Context(), winnow.Config{Data: data}, files.Outputs{Events: filepath.Join(dir, "events.csv")})
		if left, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "there is no store") || len(left) > 0 {
			t.Errorf("exporting %s gave %v, and left %v", data, err, left)
		}
	}
}

func TestRetentionReachesTheStore(t *testing.T) {
	cfg, _ := configFile(t, "events: {retention: 2d}\npipeline: [popular, drop_seen, top]")
	if cfg.Events.Retention != 48*time.Hour {
		t.Fatalf("the retention is %v", cfg.Events.Retention)
	}
	// The stage asks the store how long views are kept, and refuses to look further back.
	if _, err := winnow.Check(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "viewed") {
		t.Errorf("a window longer than the retention gave %v", err)
	}
	cfg.Events.Retention = 365 * 24 * time.Hour
	_, err := winnow.Check(t.Context(), cfg)
	noError(t, err)
}
