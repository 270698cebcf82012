package factory_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/factory"
)

func TestSearchConfigMistakes(t *testing.T) {
	const good = `engine: {url: "http://127.0.0.1:1"}, index: i, query: {match_all: {}}`
	for keys, want := range map[string]string{
		`index: i`:                              "needs engine.url, index and query",
		good + `, pools: {}`:                    "an index of their own",
		good + `, pools: {index: i}`:            "must not be the index that is searched",
		good + `, pools: {index: p}`:            "intent",
		good + `, pools: {index: p, sync: 1ms}`: "at least 1s",
		`engine: {url: "host:9200"}, index: i, query: {match_all: {}}`:                              "must be like https://host:9200",
		`engine: {url: "http://127.0.0.1:1"}, index: i, query: {wildcard: {f: {$attribute: name}}}`: "at /wildcard/f",
	} {
		_, err := scoringFeed(t, "{stage: search, "+keys+"}")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "feed.yaml:") {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestSearchSyncsAndErasesPools(t *testing.T) {
	calls := make(chan string, 100)
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls <- fmt.Sprintf("%s %s %s %s", r.Method, r.URL.Path, r.Header.Get("Authorization"), body)
		if r.Method == http.MethodGet {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, `{"_shards": {}}`)
	}))
	defer engine.Close()
	await := func(start, part string) {
		t.Helper()
		for timeout := time.After(20 * time.Second); ; {
			select {
			case call := <-calls:
				if strings.HasPrefix(call, start) && strings.Contains(call, part) {
					return
				}
			case <-timeout:
				t.Fatalf("the engine got no %s with %s", start, part)
			}
		}
	}

	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "key"), []byte("secret\n"), 0o600))
	env := newEnv(t)
	env.Path = func(path string) string {
		if path == "" {
			return ""
		}
		return filepath.Join(dir, path)
	}
	list := parse(t, fmt.Sprintf(`
  - intent
  - stage: search
    engine: {url: %q, api_key_file: key}
    index: profiles
    call_timeout: 5s
    query:
      range: {age: {lte: {$attribute: max_age, type: number, default: 99}}}
    pools: {index: pools, sync: 1s}
  - by_pool
`, engine.URL))
	feed, err := factory.NewRegistry().Build(env, factory.Feed{Name: "home", Stages: list})
	check(t, err)
	if len(calls) > 0 {
		t.Errorf("building the pipeline called the engine: %s", <-calls)
	}

	check(t, env.History.Append(t.Context(), []dedupclient.Row{dedupclient.NewRow("ann", dedupclient.Ignored, time.Now(), []pipeline.ID{42})}))
	_, err = feed.Run(t.Context(), pipeline.Request{User: "ann"})
	check(t, err)
	await("POST /profiles/_search ApiKey secret ", `{"range":{"age":{"lte":99}}}`)
	await("PUT /pools/_doc/", `["42"]`)
	check(t, env.History.Erase(t.Context(), "ann"))
	check(t, factory.EraseUser(t.Context(), env, list, "ann"))
	var made []string // by now, so not by a later sync
	for len(calls) > 0 {
		made = append(made, <-calls)
	}
	if !strings.Contains(strings.Join(made, "\n"), "DELETE /pools/_doc/") {
		t.Errorf("erasing the user made the calls %q", made)
	}
}
