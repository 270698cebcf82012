package main

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

func TestFourFeedsShareOneHistory(t *testing.T) {
	cfg, err := winnow.ParseConfig("local.yaml", localConfig)
	check(t, err)
	checkFeeds(t, start(t, cfg))
}

// start runs the application on free ports and in a temporary folder, until the test ends.
func start(t *testing.T, cfg winnow.Config) testproc.API {
	cfg.Data = t.TempDir()
	cfg.Server = winnow.ServerConfig{HTTP: "localhost:0", GRPC: winnow.Off}
	var svc *winnow.Service
	running := fxtest.New(t, app, generatedCatalogue, fx.Supply(cfg), fx.Populate(&svc)).RequireStart()
	t.Cleanup(running.RequireStop)
	return testproc.API("http://" + svc.HTTPAddr())
}

type request struct {
	Feed       string   `json:"feed"`
	User       string   `json:"user"`
	Limit      int      `json:"limit"`
	Seeds      []string `json:"seeds"`
	Candidates []string `json:"candidates"`
}

type video struct {
	ID     string
	Score  float64
	Fields struct{ Title, Creator string }
}

func ask(t *testing.T, api testproc.API, req request) []video {
	t.Helper()
	var page struct{ Items []video }
	check(t, api.Post("/v1/feed", req, &page))
	return page.Items
}

func checkFeeds(t *testing.T, api testproc.API) {
	// u42 watches tiny houses, as v2 is, and follows c6 and c7.
	belongs := map[string]func(video) bool{
		"home":      func(v video) bool { return v.Fields.Title != "" },
		"following": func(v video) bool { return v.Fields.Creator == "c6" || v.Fields.Creator == "c7" },
		"related":   func(v video) bool { return strings.HasPrefix(v.Fields.Title, "Tiny houses") && v.ID != "v2" },
	}
	var shown []string
	for _, feed := range []string{"related", "following", "home", "related", "following", "home"} {
		req := request{Feed: feed, User: "u42", Limit: 5}
		if feed == "related" {
			req.Seeds = []string{"v2"}
		}
		page := ask(t, api, req)
		if len(page) != req.Limit {
			t.Errorf("%s gave %d videos, want %d", feed, len(page), req.Limit)
		}
		for _, v := range page {
			if !belongs[feed](v) || slices.Contains(shown, v.ID) {
				t.Errorf("%s gave %+v, after %q", feed, v, shown)
			}
			shown = append(shown, v.ID)
		}
	}

	ranked := ask(t, api, request{Feed: "rerank", User: "u42", Limit: len(shown), Candidates: shown})
	if len(ranked) != len(shown) || ranked[0].Score <= ranked[len(ranked)-1].Score {
		t.Errorf("rerank turned %q into %+v", shown, ranked)
	}

	resp, err := http.Get(string(api) + "/users/u42/follows/c7")
	check(t, err)
	defer resp.Body.Close()
	var answer struct{ Follows bool }
	check(t, json.NewDecoder(resp.Body).Decode(&answer))
	if !answer.Follows {
		t.Error("u42 does not follow c7")
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
