package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

func feedOf(name string, list ...pipeline.Stage) pipeline.Feed {
	p, err := pipeline.New(name, list...)
	if err != nil {
		log.Fatal(err)
	}
	return pipeline.Feed{Pipeline: p}
}

func ExampleFeeds() {
	feeds, err := pipeline.NewFeeds(feedOf("home", pipelinetest.Items("a")), feedOf("following", pipelinetest.Items("b")))
	if err != nil {
		log.Fatal(err)
	}
	for _, name := range []string{"following", "hoem", ""} {
		page, err := feeds.Run(context.Background(), pipeline.Request{Feed: name, User: "u42"})
		if err != nil {
			fmt.Println(err)
			continue
		}
		fmt.Println(page.Feed, pipelinetest.IDs(page))
	}
	// Output:
	// following [b]
	// invalid argument: there is no feed "hoem"; the feeds are following, home
	// invalid argument: feed is missing; the feeds are following, home
}

func TestSwapLetsRunningRequestsFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		held := hydrator(spec{Name: "held"}, func(ctx) error { <-release; return nil })
		feeds, err := pipeline.NewFeeds(feedOf("home", pipelinetest.Items("old"), held))
		if err != nil {
			t.Fatal(err)
		}
		want := func(id string) {
			page, err := feeds.Run(t.Context(), request{User: "u"})
			if err != nil || page.Items[0].ID != id {
				t.Errorf("got %v, %v; want %s", page, err, id)
			}
		}
		go want("old")
		synctest.Wait()

		next := feedOf("home", pipelinetest.Items("new"))
		drained, err := feeds.Swap(next)
		if err != nil {
			t.Fatal(err)
		}
		for _, bad := range [][]pipeline.Feed{nil, {{}}, {next, next}, {next, feedOf("", numbers(1))}} {
			if _, err := feeds.Swap(bad...); err == nil {
				t.Errorf("the feeds %v were accepted", bad)
			}
		}
		want("new")
		synctest.Wait()
		select {
		case <-drained:
			t.Error("the old feeds were drained while a request ran")
		default:
		}
		close(release)
		<-drained
	})
}

func TestBadFeedSeedsAndCandidates(t *testing.T) {
	p := build(t, numbers(1))
	many := func(n int) []string { return slices.Repeat([]string{"a"}, n) }
	for want, req := range map[string]request{
		`there is no feed "other"; the feeds are test`: {Feed: "other"},
		"51 seeds, over the limit of 50":               {Seeds: many(51)},
		"10001 candidates, over the limit of 10000":    {Candidates: many(10_001)},
		"seeds[1] is missing":                          {Seeds: []string{"a", ""}},
		"candidates[0] is not valid UTF-8":             {Candidates: []string{"\xff"}},
	} {
		req.User = "u"
		if _, err := p.Run(t.Context(), req); !errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := p.Run(t.Context(), request{Feed: "test", User: "u", Seeds: many(50), Candidates: many(10_000)}); err != nil {
		t.Errorf("at the limits: %v", err)
	}
}

func TestFieldsFollowTheirItems(t *testing.T) {
	title, tags := pipeline.Label("title"), pipeline.List("tags")
	list := stages{
		pipelinetest.Items("a", "b"), pipelinetest.Fill(title, "A", "B"), pipelinetest.Fill(x, math.NaN(), 2), pipelinetest.Fill(y, 8, 9),
		pipeline.HydratorFunc(spec{Name: "tags", Writes: keys{tags}}, func(_ ctx, _ *request, b *batch) error {
			tags.In(b)[1] = []pipeline.ID{pipeline.IDOf("jazz")}
			b.Data(tags).Namer = func(ctx, []pipeline.ID, []pipeline.ID) ([]string, error) { return []string{"jazz"}, nil }
			return nil
		}),
		scoreBy(y),
	}
	p, err := pipeline.Config{Fields: []string{"title", "x", "tags"}}.New("test", list...)
	if err != nil {
		t.Fatal(err)
	}
	page, err := p.Run(t.Context(), request{User: "u"})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []map[string]any{{"title": "B", "x": 2.0, "tags": []string{"jazz"}}, {"title": "A", "x": nil, "tags": nil}} {
		fields := page.Items[i].Fields
		if got := maps.Collect(fields.All()); !reflect.DeepEqual(got, want) || fields.Get("title") != want["title"] || fields.Get("y") != nil {
			t.Errorf("item %d has %v, want %v", i, got, want)
		}
	}
	if text, err := page.Items[1].Fields.MarshalJSON(); string(text) != `{"tags":null,"title":"A","x":null}` {
		t.Errorf("as JSON: %s, %v", text, err)
	}
	_, err = pipeline.Config{Fields: []string{"x", "titel"}}.New("test", list...)
	if bad, ok := errors.AsType[*pipeline.FieldError](err); !ok || bad.Index != 1 || !strings.Contains(err.Error(), "tags, title, x, y") {
		t.Errorf("a misspelt field got %v", err)
	}
}
