package winnow_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
	"github.com/winnowfeed/winnow/stages"
)

const threeFeeds = `
feeds:
  home: {pipeline: [popular, drop_seen, {stage: fetch, features: [title]}, top, mark_sent], fields: [title]}
  related: {pipeline: [{stage: similar, to: seeds}, drop_seen, top, mark_sent], timeout: 200ms}
  rerank: {pipeline: [given, {stage: fetch, features: [events_all]}, {stage: score, expr: events_all}, top]}
`

// A pageClient asks for a page over one transport, and returns its ids and their titles.
type pageClient func(*winnowv1.GetFeedRequest) (ids, titles []string, err error)

func jsonClient(_ *testing.T, svc *winnow.Service) pageClient {
	return func(req *winnowv1.GetFeedRequest) (ids, titles []string, err error) {
		status, reply, err := callHTTP("http://"+svc.HTTPAddr()+"/v1/feed", "", req)
		if err != nil || status != http.StatusOK {
			return nil, nil, errors.Join(err, errors.New(reply))
		}
		var page struct {
			Items []struct {
				ID     string
				Fields struct{ Title string }
			}
		}
		err = json.Unmarshal([]byte(reply), &page)
		for _, item := range page.Items {
			ids, titles = append(ids, item.ID), append(titles, item.Fields.Title)
		}
		return ids, titles, err
	}
}

func grpcClient(t *testing.T, svc *winnow.Service) pageClient {
	conn, err := grpc.NewClient(svc.GRPCAddr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	noError(t, err)
	t.Cleanup(func() { conn.Close() })
	return func(req *winnowv1.GetFeedRequest) (ids, titles []string, err error) {
		page, err := winnowv1.NewFeedServiceClient(conn).GetFeed(t.Context(), req)
		for _, item := range page.GetItems() {
			ids, titles = append(ids, item.GetId()), append(titles, item.GetFields()["title"].GetLabel())
		}
		return ids, titles, err
	}
}

var transports = map[string]func(*testing.T, *winnow.Service) pageClient{"JSON": jsonClient, "gRPC": grpcClient}

func TestThreeFeedsShareOneHistory(t *testing.T) {
	for name, newClient := range transports {
		t.Run(name, func(t *testing.T) {
			// The config does not declare the title, so the items must be stored first.
			data := t.TempDir()
			first := openService(t, winnow.Config{Data: data})
			stock(t, first)
			noError(t, first.Close())
			cfg, _ := configFile(t, threeFeeds)
			cfg.Data, cfg.InMemory = data, false
			ask := newClient(t, startService(t, cfg))
			page := func(req *winnowv1.GetFeedRequest) (ids, titles []string) {
				t.Helper()
				ids, titles, err := ask(req)
				noError(t, err)
				return ids, titles
			}

			ids, titles := page(&winnowv1.GetFeedRequest{Feed: "home", User: "ann", Limit: 2})
			if got := fmt.Sprint(ids, titles); got != "[1 2] [Video 1 Video 2]" {
				t.Errorf("home gave %s", got)
			}
			if ids, _ = page(&winnowv1.GetFeedRequest{Feed: "related", User: "ann", Seeds: []string{"200"}}); !slices.Equal(ids, []string{"201"}) {
				t.Errorf("related gave %q", ids)
			}
			// Item 201 is among the most popular, but the other feed has sent it.
			ids, _ = page(&winnowv1.GetFeedRequest{Feed: "home", User: "ann", Limit: 10})
			if !slices.Contains(ids, "200") || slices.Contains(ids, "201") || slices.Contains(ids, "1") {
				t.Errorf("the second page of home is %q", ids)
			}
			if ids, _ = page(&winnowv1.GetFeedRequest{Feed: "rerank", User: "ann", Candidates: []string{"9", "3", "1"}}); !slices.Equal(ids, []string{"1", "3", "9"}) {
				t.Errorf("rerank gave %q", ids)
			}
			if _, _, err := ask(&winnowv1.GetFeedRequest{Feed: "hom", User: "ann"}); err == nil || !strings.Contains(err.Error(), "home, related, rerank") {
				t.Errorf("an unknown feed gave %v", err)
			}
		})
	}
}

// The slow feed stays in its source until the other has answered every request. So if it
// held up the other at all, the test would fail, however fast the machine is.
func TestAStuckFeedHoldsUpNoOtherAndPagesStayDisjoint(t *testing.T) {
	const requestsEach, pageSize = 24, 4
	for name, newClient := range transports {
		t.Run(name, func(t *testing.T) {
			stuck, release := make(chan struct{}, 10*requestsEach), make(chan struct{})
			slowSource := pipeline.SourceFunc(pipeline.Spec{Name: "slow"}, func(ctx context.Context, req *pipeline.Request, _ *pipeline.Candidates) error {
				if req.DryRun {
					return nil
				}
				stuck <- struct{}{}
				select {
				case <-release:
				case <-ctx.Done():
				}
				return ctx.Err()
			})
			feed := func(name string, extra ...pipeline.Stage) winnow.Option {
				return winnow.Feed(name, func(env winnow.Env) []pipeline.Stage {
					return append(extra, stages.Popular(env.Features, "events_all"), stages.DropSeen(env.History), stages.Top(), stages.MarkSent(env.History))
				})
			}
			svc := openService(t, winnow.Config{InMemory: true, Timeout: time.Minute}, feed("slow", slowSource), feed("home"))
			stock(t, svc)
			noError(t, svc.Start(t.Context()))
			ask := newClient(t, svc)

			var mu sync.Mutex
			var sent []string
			askMany := func(feed string) *sync.WaitGroup {
				var wg sync.WaitGroup
				for range requestsEach {
					wg.Go(func() {
						ids, _, err := ask(&winnowv1.GetFeedRequest{Feed: feed, User: "ann", Limit: pageSize})
						if err != nil {
							t.Errorf("%s: %v", feed, err)
						}
						mu.Lock()
						defer mu.Unlock()
						sent = append(sent, ids...)
					})
				}
				return &wg
			}
			slow := askMany("slow")
			<-stuck
			askMany("home").Wait()
			close(release)
			slow.Wait()

			slices.Sort(sent)
			if total, distinct := len(sent), len(slices.Compact(sent)); total != 2*requestsEach*pageSize || distinct != total {
				t.Errorf("the pages have %d items, of which %d differ; want %d of each", total, distinct, 2*requestsEach*pageSize)
			}
		})
	}
}

func TestFeedsThatCannotBeMeantAreRefused(t *testing.T) {
	for _, c := range []struct {
		config string
		opts   []winnow.Option
		want   string
	}{
		{"feeds:\n  home: {timeout: 1s}", nil, ":2: feed home has no pipeline"},
		{"feeds:\n  home: {pipeline: [popular]}", []winnow.Option{fixedFeed("home")}, ":2: feed home has a pipeline here and another in Go"},
		{"name: home\npipeline: [popular]", []winnow.Option{fixedFeed("home")}, ":2: feed home has a pipeline here and another in Go"},
		{"{}", []winnow.Option{fixedFeed("home"), fixedFeed("home")}, `two feeds named "home"`},
		{"{}", []winnow.Option{fixedFeed("")}, "a feed needs a name"},
		{"\nfields: [title]", []winnow.Option{fixedFeed("a"), fixedFeed("b")}, ":2: fields at the top level would be ignored"},
		{"\nparams: {no.such: 1}", []winnow.Option{fixedFeed("a")}, "no.such"},
		{"feeds:\n  a: {params: {no.such: 1}}", []winnow.Option{fixedFeed("a")}, ":2: "},
		{"feeds:\n  a: {pipeline: [popular], limit: 1}", nil, `:2: unknown key "limit"`},
		{"feeds:\n  a: {pipeline: [popular]}\npipeline: [newest]", nil, ":3: pipeline would be ignored"},
		{"feeds:", nil, ":1: feeds would be ignored"},
	} {
		cfg, err := winnow.ParseConfig("feed.yaml", []byte(c.config))
		if err == nil {
			_, err = winnow.Check(t.Context(), cfg, c.opts...)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want an error with %q", c.config, err, c.want)
		}
	}
}
