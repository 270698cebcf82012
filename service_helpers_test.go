package winnow_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

// catalogueSize is how many items [stock] adds.
const catalogueSize = 300

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// saveFile replaces a file in one step, as a deployment does.
func saveFile(t testing.TB, path, text string) {
	t.Helper()
	noError(t, os.WriteFile(path+".new", []byte(text), 0o600))
	noError(t, os.Rename(path+".new", path))
}

// configFile saves and loads a config, and has it keep its data in memory.
func configFile(t testing.TB, text string) (cfg winnow.Config, path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "feed.yaml")
	saveFile(t, path, text)
	cfg, err := winnow.LoadConfig(path)
	noError(t, err)
	cfg.InMemory = cfg.Data == ""
	return cfg, path
}

// openService opens a service on free ports, and closes it when the test ends.
func openService(t testing.TB, cfg winnow.Config, opts ...winnow.Option) *winnow.Service {
	t.Helper()
	t.Setenv(winnow.TokenVariable, "")
	cfg.Server.HTTP, cfg.Server.GRPC, cfg.Server.Admin = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	log := winnow.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil)))
	svc, err := winnow.Open(t.Context(), cfg, append([]winnow.Option{log}, opts...)...)
	noError(t, err)
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		noError(t, svc.Close())
	})
	return svc
}

func startService(t testing.TB, cfg winnow.Config, opts ...winnow.Option) *winnow.Service {
	t.Helper()
	svc := openService(t, cfg, opts...)
	noError(t, svc.Start(t.Context()))
	return svc
}

// stock adds generated items with titles. Items 1, 2 and 3 have 30, 20 and 10 more events
// than the others, and one user has visited both 200 and 201.
func stock(t *testing.T, svc *winnow.Service) {
	t.Helper()
	var items []ingest.Item
	var events []ingest.Event
	view := func(user string, item int) {
		events = append(events, ingest.Event{User: user, Item: strconv.Itoa(item), Action: "view", Time: time.Now().Add(-time.Minute)})
	}
	for id := 1; id <= catalogueSize; id++ {
		items = append(items, ingest.Item{ID: strconv.Itoa(id), Attributes: map[string]string{"title": fmt.Sprint("Video ", id)}})
		for n := range 1 + max(0, 40-10*id) {
			view(fmt.Sprintf("viewer-%d-%d", id, n), id)
		}
	}
	view("both", 200)
	view("both", 201)
	noError(t, svc.Events().PutItems(t.Context(), items))
	_, err := svc.Events().Write(t.Context(), events)
	noError(t, err)
}

// fixedFeed is a feed in Go that always offers the same items.
func fixedFeed(name string, ids ...string) winnow.Option {
	return winnow.Feed(name, func(winnow.Env) []pipeline.Stage { return []pipeline.Stage{pipelinetest.Items(ids...)} })
}

// idsOf asks a feed for a page from within the process.
func idsOf(t *testing.T, svc *winnow.Service, feed string) string {
	t.Helper()
	page, err := svc.Feeds().Run(t.Context(), pipeline.Request{Feed: feed, User: "ann"})
	noError(t, err)
	return fmt.Sprint(pipelinetest.IDs(page))
}

// callHTTP posts body as JSON, or gets the URL if body is nil.
func callHTTP(url, token string, body any) (status int, reply string, err error) {
	method, payload := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		if payload, err = json.Marshal(body); err != nil {
			return 0, "", err
		}
	}
	req, err := http.NewRequest(method, url, bytes.NewReader(payload))
	if err != nil {
		return 0, "", err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text), err
}
