//go:build integration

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
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationServesFromScyllaAndKafka(t *testing.T) {
	cql, name := storetest.CQL(t).Addr, storetest.Name(t)
	t.Setenv("SCYLLA", cql)
	t.Setenv("KAFKA", storetest.Kafka(t).Addr)
	httpAddr, adminAddr, dir := testproc.FreeAddr(t), testproc.FreeAddr(t), t.TempDir()
	// The servers may be shared with other tests, so the names and the ports change.
	unique := strings.NewReplacer("keyspace: feed", "keyspace: "+name, "feed.events", name,
		"localhost:8080", httpAddr, "localhost:9090", testproc.FreeAddr(t), "localhost:9100", adminAddr)
	for _, file := range []string{"feed.yaml", "experiments.yaml"} {
		text, err := os.ReadFile(file)
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, file), []byte(unique.Replace(string(text))), 0o600))
	}
	program, err := testproc.Build(t.TempDir(), ".")
	check(t, err)
	cmd := exec.CommandContext(t.Context(), string(program))
	cmd.Dir, cmd.Stderr = dir, t.Output()
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // after a failure, it is killed when the test's context ends

	// "fading" has the most events today, but "rising" has the most in the last hour.
	var events []map[string]any
	for i := range 5 {
		events = append(events, map[string]any{"user": fmt.Sprint("early", i), "item": "fading", "action": "view", "time": time.Now().Add(-5 * time.Hour)})
	}
	for i := range 3 {
		events = append(events, map[string]any{"id": fmt.Sprint(i), "user": fmt.Sprint("late", i), "item": "rising", "action": "view"})
	}
	api, want := testproc.API("http://"+httpAddr), []string{"rising", "fading"}
	eventually(t, func() error { return api.Post("/v1/events", map[string]any{"events": events}, nil) })
	expectPage := func(user string) error {
		page, err := api.Feed(user, 5)
		if err == nil && !slices.Equal(page, want) {
			return fmt.Errorf("the page of %s is %q, want %q", user, page, want)
		}
		return err
	}
	eventually(t, func() error { return expectPage("tester") })
	check(t, expectPage("tester")) // The tester's arm allows repeats.
	check(t, expectPage("ann"))

	for path, wanted := range map[string]string{"/metrics": `winnow_ingest_records_total{`, "/explain?user=bob": "rising"} {
		resp, err := http.Get("http://" + adminAddr + path)
		check(t, err)
		body, err := io.ReadAll(resp.Body)
		check(t, err)
		check(t, resp.Body.Close())
		if resp.StatusCode != http.StatusOK || !strings.Contains(string(body), wanted) {
			t.Errorf("%s answered %s, and lacks %q:\n%s", path, resp.Status, wanted, body)
		}
	}
	check(t, cmd.Process.Signal(os.Interrupt))
	check(t, cmd.Wait())

	if logs, _ := filepath.Glob(filepath.Join(dir, "data", "exposures", "*")); len(logs) == 0 {
		t.Error("the experiment left no exposure log")
	}
	// Another replica finds, in the database, what Ann was sent.
	store, err := scylla.Open(t.Context(), scylla.Config{Hosts: []string{cql}, Keyspace: name})
	check(t, err)
	defer store.Close()
	page := pipelinetest.Run(t, pipeline.Request{User: "ann", Now: time.Now()},
		pipelinetest.Items("rising", "fading", "other"), stages.DropSeen(dedupclient.New(store)))
	if ids := pipelinetest.IDs(page); !slices.Equal(ids, []string{"other"}) {
		t.Errorf("Ann has not been sent %q; want only other", ids)
	}
}

// eventually calls try until it succeeds, since the program starts, and counts, in its own time.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
