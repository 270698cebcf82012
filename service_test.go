package winnow_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/store/embedded"
)

func TestOpenRefusesToKeepNothing(t *testing.T) {
	if _, err := winnow.Open(t.Context(), winnow.Config{}); !errors.Is(err, winnow.ErrNoData) {
		t.Errorf("got %v", err)
	}
}

func TestAFailedOpenReleasesTheDataFolder(t *testing.T) {
	cfg := winnow.Config{Data: t.TempDir()}
	if _, err := winnow.Open(t.Context(), cfg, winnow.Feed("empty", func(winnow.Env) []pipeline.Stage { return nil })); err == nil {
		t.Fatal("a feed with no stages was accepted")
	}
	openService(t, cfg)
}

func TestARouteIsBehindTheTokenOfAConfigInGo(t *testing.T) {
	const token = "a-token-that-is-long-enough"
	cfg := winnow.Config{InMemory: true, Server: winnow.ServerConfig{Token: winnow.SecretOf(token)}}
	if printed := fmt.Sprintf("%v %+[1]v %#[1]v", cfg); strings.Contains(printed, token) {
		t.Errorf("the config prints its token: %s", printed)
	}
	svc := startService(t, cfg, fixedFeed("home", "1"), winnow.Route("GET /v1/tabs", func(svc *winnow.Service) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, svc.Feeds().All()[0].Pipeline.Name()) })
	}))
	url := "http://" + svc.HTTPAddr() + "/v1/tabs"
	if status, _, err := callHTTP(url, "", nil); status != http.StatusUnauthorized {
		t.Errorf("with no token: %d, %v", status, err)
	}
	if _, reply, err := callHTTP(url, token, nil); reply != "home" {
		t.Errorf("with the token: %q, %v", reply, err)
	}
}

func TestFeedsAreNamedInExposuresMetricsAndTheAdminPage(t *testing.T) {
	cfg, path := configFile(t, "data: store\nexperiments: experiments.yaml")
	saveFile(t, cfg.Experiments, "experiments: [{name: e, arms: [{name: a, weight: 0.5}, {name: b, weight: 0.5, params: {items.timeout: 4s}}]}]")
	svc := startService(t, cfg, fixedFeed("home", "1"), fixedFeed("following", "2"))
	for _, feed := range []string{"home", "following"} {
		_, _, err := callHTTP("http://"+svc.HTTPAddr()+"/v1/feed", "", map[string]string{"feed": feed, "user": "ann"})
		noError(t, err)
		for page, want := range map[string]string{"/metrics": `="` + feed + `"`, "/explain.json?user=ann&feed=" + feed: feed} {
			if status, reply, err := callHTTP("http://"+svc.AdminAddr()+page, "", nil); status != http.StatusOK || !strings.Contains(reply, want) {
				t.Errorf("%s lacks %s: %d, %v", page, want, status, err)
			}
		}
	}
	noError(t, svc.Close())
	var logged []string
	for record, err := range exposure.Read(filepath.Join(filepath.Dir(path), "store", "exposures")) {
		noError(t, err)
		logged = append(logged, record.Feed)
	}
	if got := fmt.Sprint(logged); got != "[home following]" {
		t.Errorf("the exposures are of %s", got)
	}
}

func TestRunStopsJobsBeforeItClosesTheStores(t *testing.T) {
	running := make(chan struct{})
	var runs atomic.Int32
	lastRead := errors.New("the job did not finish")
	svc := openService(t, winnow.Config{InMemory: true}, winnow.Feed("home", func(env winnow.Env) []pipeline.Stage {
		env.Every("read", time.Millisecond, func(ctx context.Context, now time.Time) error {
			if runs.Add(1) == 2 {
				close(running)
				<-ctx.Done()
				lastRead = env.History.MarkSent(context.WithoutCancel(ctx), "ann", now, []pipeline.ID{1})
			}
			return nil
		})
		return []pipeline.Stage{pipelinetest.Items("1")}
	}))
	ctx, stop := context.WithCancel(t.Context())
	<-running
	stop()
	noError(t, svc.Run(ctx))
	noError(t, lastRead)
}

func TestStoresOfYourOwnGetTheHistoryAndTheFamilies(t *testing.T) {
	own, err := embedded.Open("", embedded.InMemory())
	noError(t, err)
	t.Cleanup(func() { own.Close() })
	schema := featureclient.Schema{Families: []featureclient.Family{
		{Name: "quality", Features: []featureclient.FamilyFeature{{Name: "stars", Type: pipeline.TypeFloat}}},
	}}
	svc := openService(t, winnow.Config{InMemory: true, Features: schema}, winnow.WithHistoryStore(own), winnow.WithFamilyStore(own))
	stock(t, svc)
	idsOf(t, svc, "")
	noError(t, svc.Features().PutFamily(t.Context(), "quality", time.Now(), []featureclient.FamilyRow{{ID: "1", Values: map[string]any{"stars": 4.0}}}))

	window := dedupclient.Window{MaxItems: 100, MaxAge: time.Hour}
	for user, kind := range map[string]dedupclient.Kind{"ann": dedupclient.Sent, "both": dedupclient.Viewed} {
		seen, err := dedupclient.New(own).Read(t.Context(), dedupclient.Query{User: user, Now: time.Now(), Sent: window, Viewed: window})
		if err != nil || len(seen.Rows(kind)) == 0 {
			t.Errorf("the store has no %s rows of %s: %v", kind, user, err)
		}
	}
	reader, err := featureclient.New(own, schema)
	noError(t, err)
	stars := &pipeline.Data{Name: "stars", Type: pipeline.TypeFloat}
	noError(t, reader.Read(t.Context(), featureclient.Item, []pipeline.ID{1}, time.Now(), stars))
	if stars.Floats[0] != 4 {
		t.Errorf("the store has %v stars", stars.Floats)
	}
}

func TestErasureReachesTheSearchPoolsOfAReloadedFeed(t *testing.T) {
	var deletes atomic.Int32
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			deletes.Add(1)
		}
		fmt.Fprint(w, `{"_shards": {}}`)
	}))
	t.Cleanup(engine.Close)
	const head = "events: {viewed: [view], intrigued: [open]}\nfeeds:\n  home: {pipeline: [newest]}\n"
	cfg, path := configFile(t, head)
	svc := openService(t, cfg)
	saveFile(t, path, head+fmt.Sprintf("  matches: {pipeline: [intent, {stage: search, engine: {url: %q}, index: i, query: {match_all: {}}, pools: {index: p}}]}", engine.URL))
	noError(t, svc.Reload(t.Context()))
	noError(t, svc.History().Erase(t.Context(), "ann"))
	if deletes.Load() == 0 {
		t.Error("the engine was not told to delete the user's pools")
	}
}
