package winnow_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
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

func TestEventsFromBefore1970SurviveAnExport(t *testing.T) {
	cfg := winnow.Config{Data: t.TempDir()}
	svc := openService(t, cfg)
	_, err := svc.Events().Write(t.Context(), []ingest.Event{
		{User: "ann", Item: "1", Action: "view", Time: time.Unix(0, 0)},
		{User: "ann", Item: "2", Action: "view", Time: time.Date(1969, 7, 20, 20, 17, 0, 0, time.UTC)},
	})
	noError(t, errors.Join(err, svc.Close()))
	for _, name := range []string{"events.csv", "events.parquet"} {
		path := filepath.Join(t.TempDir(), name)
		done, err := winnow.Export(t.Context(), cfg, files.Outputs{Events: path})
		noError(t, err)
		text, err := os.ReadFile(path)
		noError(t, err)
		events := files.File{Reader: bytes.NewReader(text), Config: files.Config{EarlyTimes: done.EarlyTimes}}
		data, err := files.Load(t.Context(), files.Inputs{Events: events})
		noError(t, err)
		t.Cleanup(data.Close)
		if result, err := winnow.Import(t.Context(), winnow.Config{Data: t.TempDir()}, data, files.ImportOptions{}); err != nil || result.Accepted != 2 {
			t.Errorf("importing %s gave %+v, %v", name, result, err)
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
