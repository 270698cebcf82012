package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

// wantRefusal runs a command that must fail, and say why.
func wantRefusal(t *testing.T, why string, args ...string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), string(winnow), args...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), why) {
		t.Errorf("%q: got %v and %q, want a failure with %q", args, err, out, why)
	}
}

func eventsOfFirstItem(t *testing.T, api testproc.API) int64 {
	t.Helper()
	var out struct{ Columns map[string][]float64 }
	if err := api.Post("/v1/features", object{"entity": "item", "ids": []string{"item-0"}, "features": []string{"events_all"}}, &out); err != nil {
		t.Fatal(err)
	}
	return int64(out.Columns["events_all"][0])
}

func TestBackupWhileServing(t *testing.T) {
	tokenFile := writeFile(t, "token", "the-admin-token-of-this-test\n")
	dir, admin, to := catalogue(t, 30), testproc.FreeAddr(t), filepath.Join(t.TempDir(), "new", "copy")
	if err := os.CopyFS(filepath.Join(dir, "exposures"), os.DirFS(filepath.Dir(writeFile(t, "old.jsonl", "{}\n")))); err != nil {
		t.Fatal(err)
	}
	srv := winnow.Serve(t, "--data", dir, "--admin", admin, "--config", writeFile(t, "feed.yaml", "server: {admin_token_file: "+tokenFile+"}"))
	sent := must(srv.Feed("ann", 20))

	wantRefusal(t, "401", "backup", "--admin", admin, "--to", to)
	wantRefusal(t, "give --admin", "backup", "--data", dir, "--to", to)
	wantRefusal(t, "holds no store", "backup", "--data", t.TempDir(), "--to", to)
	wantRefusal(t, "not empty", "backup", "--admin", admin, "--to", dir)

	var (
		acknowledged atomic.Int64
		stop         atomic.Bool
		writer       errgroup.Group
	)
	send := func() error {
		event := object{"id": fmt.Sprint(acknowledged.Load()), "user": "bob", "item": "item-0", "action": "view"}
		defer acknowledged.Add(1)
		return srv.Post("/v1/events", object{"events": []object{event}}, nil)
	}
	if err := send(); err != nil {
		t.Fatal(err)
	}
	writer.Go(func() (err error) {
		for err == nil && !stop.Load() {
			err = send()
		}
		return err
	})
	before := acknowledged.Load()
	winnow.Run(t, "backup", "--admin", admin, "--token-file", tokenFile, "--to", to)
	stop.Store(true)
	if err := writer.Wait(); err != nil {
		t.Fatal(err)
	}

	// A copy of the copy shows that --data works too.
	second := t.TempDir()
	winnow.Run(t, "backup", "--data", to, "--to", second)
	restored := winnow.Serve(t, "--data", second)
	if n := eventsOfFirstItem(t, restored.API); n < before || n > acknowledged.Load() {
		t.Errorf("the copy has %d events, want %d to %d", n, before, acknowledged.Load())
	}
	if all := slices.Concat(sent, must(restored.Feed("ann", 20))); len(all) != 30 || distinct(all) != 30 {
		t.Errorf("the pages before and after the backup hold %q", all)
	}
	if text := must(os.ReadFile(filepath.Join(second, "exposures", "old.jsonl"))); string(text) != "{}\n" {
		t.Errorf("the exposure log holds %q", text)
	}
}

// TestDamageAndTheWayBack follows the manual: a byte changes under a running server, which is
// then stopped and started on a backup.
func TestDamageAndTheWayBack(t *testing.T) {
	dir, admin, backup := catalogue(t, 3000), testproc.FreeAddr(t), filepath.Join(t.TempDir(), "copy")
	srv := winnow.Serve(t, "--data", dir, "--admin", admin)
	winnow.Run(t, "backup", "--admin", admin, "--to", backup)

	tables := must(filepath.Glob(filepath.Join(dir, "*.sst")))
	for _, table := range tables { // Any one of them may be about to be merged away.
		content := must(os.ReadFile(table))
		f := must(os.OpenFile(table, os.O_WRONLY, 0))
		must(f.WriteAt([]byte{^content[10]}, 10))
		if err := f.Close(); err != nil {
			t.Fatal(err)
		}
	}
	const damage = ".sst does not match its checksum"
	wantRefusal(t, damage, "backup", "--admin", admin, "--to", backup+"2")

	resp, err := http.Get(string(srv.API) + "/readyz")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body := must(io.ReadAll(resp.Body)); resp.StatusCode != http.StatusServiceUnavailable || !strings.Contains(string(body), damage) {
		t.Errorf("/readyz answered %s: %s", resp.Status, body)
	}
	event := object{"events": []object{{"user": "bob", "item": "item-0", "action": "view"}}}
	if err := srv.Post("/v1/events", event, nil); err == nil || !strings.Contains(err.Error(), damage) {
		t.Errorf("a write got %v", err)
	}
	defer time.AfterFunc(time.Minute, func() { _ = srv.Signal(syscall.SIGKILL) }).Stop()
	if err := srv.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := srv.Wait(); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
	wantRefusal(t, damage, "serve", "--data", dir, "--http", ":0", "--grpc", ":0")

	restored := filepath.Join(t.TempDir(), "data")
	winnow.Run(t, "backup", "--data", backup, "--to", restored)
	srv = winnow.Serve(t, "--data", restored)
	if err := srv.Post("/v1/events", event, nil); err != nil {
		t.Fatal(err)
	}
	if page := must(srv.Feed("ann", 20)); len(page) != 20 || eventsOfFirstItem(t, srv.API) != 1 {
		t.Errorf("the restored server gave the page %q", page)
	}
}
