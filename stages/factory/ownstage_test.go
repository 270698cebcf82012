package factory_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/breaker"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/factory"
)

// This file is a user's code: it uses only what another module could import.

type mutedArgs struct {
	Column, URL string
	Refresh     time.Duration
}

// newMuted makes a filter that drops the authors on a remote list, which it keeps fresh.
// The authors may be ints or labels.
func newMuted(env factory.Env, args mutedArgs) (pipeline.Stage, error) {
	var muted atomic.Pointer[[]string]
	muted.Store(new([]string))
	env.Every("load muted authors", args.Refresh, func(ctx context.Context, _ time.Time) error {
		authors, err := getList(ctx, args.URL)
		if err == nil {
			muted.Store(&authors)
		}
		return err
	})
	allowed := func(author string) bool { return !slices.Contains(*muted.Load(), author) }
	switch typ := env.Column(args.Column).Type(); typ {
	case pipeline.TypeInt:
		return stages.Where(pipeline.Int(args.Column), func(id int64) bool { return allowed(fmt.Sprint(id)) }), nil
	case pipeline.TypeLabel:
		return stages.Where(pipeline.Label(args.Column), allowed), nil
	default:
		return nil, fmt.Errorf("%s is of type %s, which cannot name an author", args.Column, typ)
	}
}

// newAds makes a source that calls a remote service through a circuit breaker.
func newAds(_ factory.Env, args struct{ URL string }) (pipeline.Stage, error) {
	circuit := breaker.New("ads")
	return pipeline.SourceFunc(pipeline.Spec{Name: "ads"}, func(ctx context.Context, _ *pipeline.Request, out *pipeline.Candidates) error {
		var ids []string
		err := circuit.Do(ctx, func(ctx context.Context) (err error) {
			ids, err = getList(ctx, args.URL)
			return err
		})
		for _, id := range ids {
			out.AddText(id, 0)
		}
		return err
	}), nil
}

// newAlternate makes a rule that has neighbours on the page differ in a label.
func newAlternate(_ factory.Env, args struct{ Column string }) (stages.Rule, error) {
	column := pipeline.Label(args.Column)
	return stages.NewRule(pipeline.Spec{Name: "alternate", Reads: []pipeline.Key{column}}, func(page *stages.Layout) stages.RuleState {
		labels := column.In(page.Batch())
		return stages.RuleState{Suits: func(row int) bool {
			above := page.Placed()
			return len(above) == 0 || labels[row] != labels[above[len(above)-1]]
		}}
	}), nil
}

func getList(ctx context.Context, url string) (list []string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&list)
	return list, err
}

// A listServer answers every call with the body that it was last given.
type listServer struct {
	*httptest.Server
	body  atomic.Value
	calls atomic.Int64
}

func newListServer(t *testing.T, body string) *listServer {
	s := &listServer{}
	s.body.Store(body)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.calls.Add(1)
		fmt.Fprint(w, s.body.Load())
	}))
	t.Cleanup(s.Close)
	return s
}

// postsEnv has the posts 1 to 4, by the authors 10, 10, 20 and 30.
func postsEnv(t *testing.T) (factory.Env, pipeline.Request) {
	t.Helper()
	env := newEnv(t, featureclient.Family{Name: "posts", Features: []featureclient.FamilyFeature{
		{Name: "author", Type: pipeline.TypeInt}, {Name: "handle", Type: pipeline.TypeLabel},
	}})
	var rows []featureclient.FamilyRow
	for i, author := range []int64{10, 10, 20, 30} {
		rows = append(rows, featureclient.FamilyRow{ID: fmt.Sprint(i + 1), Values: map[string]any{"author": author, "handle": fmt.Sprint("@", author)}})
	}
	check(t, env.Features.PutFamily(t.Context(), "posts", time.Now(), rows))
	return env, pipeline.Request{Candidates: []string{"1", "2", "3", "4"}}
}

func TestOwnStageHasColumnTypesAndJobs(t *testing.T) {
	for _, column := range []string{"author", "handle"} {
		env, req := postsEnv(t)
		env.Jobs = &factory.Jobs{Manual: true}
		remote := newListServer(t, `["10", "@10"]`)
		feed, err := build(t, env, []string{
			"given", "{stage: fetch, features: [author, handle]}",
			fmt.Sprintf("{stage: muted, column: %s, url: %q, refresh: 2m}", column, remote.URL),
		}, factory.Stage("muted", newMuted))
		check(t, err)
		for minute, want := range []string{"3 4", "3 4", "1 2 3"} {
			env.Jobs.RunDue(time.Unix(int64(minute)*60, 0))
			if got := pageOf(t, feed, req); got != want {
				t.Errorf("by %s, in minute %d: the page is %q, want %q", column, minute, got, want)
			}
			remote.body.Store(`["30", "@30"]`)
		}
	}
}

func TestOwnRuleWorksBesideBuiltInOnes(t *testing.T) {
	env, req := postsEnv(t)
	check(t, env.Features.PutList(t.Context(), "news", []featureclient.Scored{{ID: "4"}}))
	for rules, want := range map[string]string{
		"{rule: alternate, column: handle}":                            "1 3 2 4",
		"{rule: pin, source: list}, {rule: alternate, column: handle}": "4 1 3 2",
	} {
		feed, err := build(t, env, []string{
			"given", "{stage: list, list: news}", "{stage: fetch, features: [handle]}", "{stage: score, expr: source.given}",
			"{stage: arrange, rules: [" + rules + "]}",
		}, factory.Rule("alternate", newAlternate))
		check(t, err)
		if got := pageOf(t, feed, req); got != want {
			t.Errorf("%s: the page is %q, want %q", rules, got, want)
		}
	}
	_, err := build(t, env, []string{"given", "{stage: arrange, rules: [{rule: alternat}]}"}, factory.Rule("alternate", newAlternate))
	if err == nil || !strings.Contains(err.Error(), "the rules are alternate, by_pool") {
		t.Errorf("a misspelt rule gave %v", err)
	}
}

func TestOwnStageHasABreakerAndACondition(t *testing.T) {
	remote := newListServer(t, `["7"]`)
	feed, err := build(t, factory.Env{}, []string{
		"given", fmt.Sprintf("{stage: ads, url: %q, optional: true, when: request.plan != 'paid'}", remote.URL),
	}, factory.Stage("ads", newAds))
	check(t, err)
	free := pipeline.Request{Candidates: []string{"1"}}
	paid := pipeline.Request{Candidates: []string{"1"}, Attributes: map[string]string{"plan": "paid"}}
	if got := pageOf(t, feed, paid); got != "1" || remote.calls.Load() != 0 {
		t.Errorf("a paid plan got %q, after %d calls", got, remote.calls.Load())
	}
	if got := pageOf(t, feed, free); got != "1 7" {
		t.Errorf("a free plan got %q", got)
	}

	remote.body.Store("out of order")
	for range 2000 {
		before := remote.calls.Load()
		if got := pageOf(t, feed, free); got != "1 [ads]" {
			t.Fatalf("with the backend down the page is %q", got)
		}
		if remote.calls.Load() == before {
			return // The breaker has opened.
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Error("the broken backend is still called for every request")
}

func TestOwnStageContainsAPanicOnItsGoroutine(t *testing.T) {
	buggy := factory.Stage("buggy", func(factory.Env, struct{}) (pipeline.Stage, error) {
		return pipeline.SourceFunc(pipeline.Spec{Name: "buggy"}, func(context.Context, *pipeline.Request, *pipeline.Candidates) error {
			var group errgroup.Group
			group.Go(func() (err error) {
				defer pipeline.Recover(&err)
				panic("a bug")
			})
			return group.Wait()
		}), nil
	})
	feed, err := build(t, factory.Env{}, []string{"{stage: buggy, optional: true}"}, buggy)
	check(t, err)
	_, err = feed.Run(t.Context(), pipeline.Request{User: "ann"})
	if p, ok := errors.AsType[*pipeline.PanicError](err); !ok || p.Value != "a bug" || !strings.Contains(string(p.Stack), "ownstage_test.go") {
		t.Errorf("got %v", err)
	}
}
