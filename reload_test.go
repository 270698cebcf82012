package winnow_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// itemsStage lets a config offer fixed items. A request fails if its feed was released too
// soon, and each calls during first.
func itemsStage(during func(*pipeline.Request, winnow.Env)) winnow.Option {
	return winnow.Stage("items", func(env winnow.Env, args struct{ IDs []string }) (pipeline.Stage, error) {
		if len(args.IDs) == 0 {
			panic("no ids")
		}
		return pipeline.SourceFunc(pipeline.Spec{Name: "items"}, func(_ context.Context, req *pipeline.Request, out *pipeline.Candidates) error {
			if during != nil {
				during(req, env)
			}
			for _, id := range args.IDs {
				out.AddText(id, 0)
			}
			return env.Context.Err()
		}), nil
	})
}

func homeOffering(id any) string {
	return fmt.Sprintf("feeds:\n  home: {pipeline: [{stage: items, ids: [%v]}]}\n", id)
}

func TestReloadsDropNoRequest(t *testing.T) {
	cfg, path := configFile(t, homeOffering(0))
	svc := startService(t, cfg, itemsStage(nil))
	busy, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	answered := make(chan struct{})
	for _, newClient := range transports {
		ask := newClient(t, svc)
		callers.Go(func() {
			for busy.Err() == nil {
				if ids, _, err := ask(&winnowv1.GetFeedRequest{Feed: "home", User: "ann"}); err != nil || len(ids) != 1 {
					t.Errorf("a request got %q, %v", ids, err)
				}
				select {
				case answered <- struct{}{}:
				default:
				}
			}
		})
	}
	for version := 1; version <= 30; version++ {
		<-answered
		saveFile(t, path, homeOffering(version))
		noError(t, svc.Reload(t.Context()))
		if got := idsOf(t, svc, "home"); got != fmt.Sprint([]int{version}) {
			t.Fatalf("version %d serves %s", version, got)
		}
	}
}

func TestAReplacedFeedLivesUntilItsLastRequestEnds(t *testing.T) {
	entered, release := make(chan context.Context), make(chan struct{})
	cfg, path := configFile(t, homeOffering("old"))
	svc := openService(t, cfg, itemsStage(func(req *pipeline.Request, env winnow.Env) {
		if req.User == "slow" {
			entered <- env.Context
			<-release
		}
	}))
	var request sync.WaitGroup
	request.Go(func() {
		page, err := svc.Feeds().Run(t.Context(), pipeline.Request{User: "slow"})
		if err != nil || pipelinetest.IDs(page)[0] != "old" {
			t.Errorf("the request under way got %v, %v", page, err)
		}
	})
	oldFeed := <-entered
	saveFile(t, path, homeOffering("new"))
	noError(t, svc.Reload(t.Context()))
	if got := idsOf(t, svc, "home"); got != "[new]" {
		t.Errorf("a new request got %s", got)
	}
	close(release)
	request.Wait()
	<-oldFeed.Done()
}

func TestARefusedReloadLeavesTheLastGoodFeeds(t *testing.T) {
	cfg, path := configFile(t, homeOffering("good"))
	cfg.Experiments = filepath.Join(t.TempDir(), "experiments.yaml")
	saveFile(t, cfg.Experiments, "experiments: [{name: e, arms: [{name: a, weight: 0.5}, {name: b, weight: 0.5, params: {items.timeout: 4s}}]}]")
	svc := openService(t, cfg, itemsStage(nil))
	for text, want := range map[string]string{
		"":                                    "the file is empty",
		"feeds: [":                            "feed.yaml:1:",
		"feeds: {home: {pipeline: [nope]}}":   `unknown stage "nope"`,
		"feeds: {home: {pipeline: [items]}}":  "no ids",
		"feeds: {home: {pipeline: [newest]}}": "items.timeout",
		homeOffering("bad") + "server: {http: ':1'}":         "feed.yaml:3: server has changed, which needs a restart",
		homeOffering("bad") + "scylla: {hosts: [127.0.0.1]}": "scylla has changed",
	} {
		saveFile(t, path, text)
		if err := svc.Reload(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
		if got := idsOf(t, svc, "home"); got != "[good]" {
			t.Errorf("after %q the feed serves %s", text, got)
		}
	}
}

func TestAReloadKeepsWhatTheProgramSet(t *testing.T) {
	cfg, path := configFile(t, "overload: {target: 1s, min_budget: 0.5}\n"+homeOffering(1)+"  gone: {pipeline: [newest]}")
	cfg.Feeds["mine"] = winnow.FeedConfig{Params: pipeline.Params{"items.enabled": false}}
	svc := openService(t, cfg, itemsStage(nil), fixedFeed("mine", "hidden"))
	saveFile(t, path, homeOffering(2)+"  added: {pipeline: [{stage: items, ids: [3]}]}\n# Only moved.\noverload:\n  min_budget: 0.5\n  target: 1s")
	noError(t, svc.Reload(t.Context()))
	if got := idsOf(t, svc, "mine") + idsOf(t, svc, "home") + idsOf(t, svc, "added"); got != "[][2][3]" {
		t.Errorf("the feeds serve %s", got)
	}
	if _, err := svc.Feeds().Find("gone"); !errors.Is(err, pipeline.ErrInvalid) {
		t.Errorf("the removed feed gave %v", err)
	}
}

// reloadLog passes on the lines of a log that are about the config.
type reloadLog chan string

func (l reloadLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "the config") {
		l <- string(line)
	}
	return len(line), nil
}

func TestARunningServiceFollowsItsFile(t *testing.T) {
	log := make(reloadLog, 10)
	cfg, path := configFile(t, homeOffering(1))
	svc := startService(t, cfg, itemsStage(nil), winnow.WithLogger(slog.New(slog.NewTextHandler(log, nil))))
	for _, step := range []struct{ text, logged, served, refused string }{
		{"feeds: [", "the config was refused", "[1]", "1"},
		{homeOffering(2), "reloaded the config", "[2]", "0"},
	} {
		saveFile(t, path, step.text)
		if line, got := <-log, idsOf(t, svc, "home"); !strings.Contains(line, step.logged) || got != step.served {
			t.Errorf("after %q it serves %s and logged %s", step.text, got, line)
		}
		_, metrics, err := callHTTP("http://"+svc.AdminAddr()+"/metrics", "", nil)
		if want := "\nwinnow_config_refused " + step.refused; !strings.Contains(metrics, want) {
			t.Errorf("after %q the metrics lack %q: %v", step.text, want, err)
		}
	}
}
