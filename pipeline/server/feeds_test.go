package server_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/overload"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/pipeline/server"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
	"github.com/winnowfeed/winnow/stages"
)

func feedOf(t *testing.T, name string, fields []string, stages ...pipeline.Stage) pipeline.Feed {
	t.Helper()
	p, err := pipeline.Config{Fields: fields}.New(name, stages...)
	must(t, err)
	return pipeline.Feed{Pipeline: p}
}

// threeFeeds has one feed with a field of each type, one that offers its seeds in reverse,
// and one that offers the caller's candidates.
func threeFeeds(t *testing.T) *pipeline.Feeds {
	t.Helper()
	seeds := pipeline.SourceFunc(pipeline.Spec{Name: "seeds"}, func(_ context.Context, req *pipeline.Request, out *pipeline.Candidates) error {
		for _, id := range slices.Backward(req.Seeds) {
			out.AddText(id, 1)
		}
		return nil
	})
	feeds, err := pipeline.NewFeeds(
		feedOf(t, "home", []string{"float", "int", "label", "list", "vector"}, pipelinetest.Items("1", "2"),
			pipelinetest.Fill(pipeline.Float("float"), 0.5, math.NaN()),
			pipelinetest.Fill(pipeline.Int("int"), math.MaxInt64, pipeline.MissingInt),
			pipelinetest.Fill(pipeline.Label("label"), "<b>", ""),
			pipelinetest.Fill(pipeline.List("list"), []pipeline.ID{7}, nil),
			pipelinetest.Fill(pipeline.Vector("vector"), []float32{0.1}, nil)),
		feedOf(t, "related", nil, seeds),
		feedOf(t, "rerank", nil, stages.Given()))
	must(t, err)
	return feeds
}

func (f *fixture) getFeed(req *winnowv1.GetFeedRequest) (*winnowv1.GetFeedResponse, error) {
	return winnowv1.NewFeedServiceClient(f.conn).GetFeed(f.t.Context(), req)
}

func TestSeedsAndCandidates(t *testing.T) {
	f := start(t, threeFeeds(t))
	for feed, want := range map[string][]string{"related": {"b", "318"}, "rerank": {"1", "x"}} {
		contains(t, f.post("/v1/feed", `{"feed":"`+feed+`","user":"u","request_id":"r-1","seeds":[318,"b"],"candidates":[1,"x"]}`),
			`200 {"request_id":"r-1","items":[{"id":"`+want[0]+`"`, `"]},{"id":"`+want[1]+`"`)

		resp, err := f.getFeed(&winnowv1.GetFeedRequest{Feed: feed, User: "u", RequestId: "r-2", Seeds: []string{"318", "b"}, Candidates: []string{"1", "x"}})
		must(t, err)
		same(t, []any{resp.RequestId, len(resp.Items), resp.Items[0].Id, resp.Items[1].Id}, []any{"r-2", 2, want[0], want[1]})
	}
}

func TestFields(t *testing.T) {
	f := start(t, threeFeeds(t))
	contains(t, f.post("/v1/feed", `{"feed":"home","user":"u"}`),
		`"fields":{"float":0.5,"int":9223372036854775807,"label":"\u003cb\u003e","list":["7"],"vector":[0.1]}`,
		`"fields":{"float":null,"int":null,"label":null,"list":null,"vector":null}`)

	resp, err := f.getFeed(&winnowv1.GetFeedRequest{Feed: "home", User: "u"})
	must(t, err)
	got := resp.Items[0].Fields
	same(t, []any{got["float"].GetNumber(), got["int"].GetInteger(), got["label"].GetLabel(), got["list"].GetList().GetIds(), got["vector"].GetVector().GetValues()},
		"[0.5 9223372036854775807 <b> [7] [0.1]]")
	for name := range got {
		if missing := resp.Items[1].Fields[name]; !proto.Equal(missing, &winnowv1.FieldValue{}) {
			t.Errorf("the missing field %s is %v, want a value with no kind", name, missing)
		}
	}
}

func TestBadFeedRequests(t *testing.T) {
	f := start(t, threeFeeds(t))
	ids := func(n int) []string { return slices.Repeat([]string{"1"}, n) }
	for want, req := range map[string]*winnowv1.GetFeedRequest{
		"; the feeds are home, related, rerank": {Feed: "hom"},
		"feed is missing":                       {},
		"over the limit of 50":                  {Feed: "related", Seeds: ids(51)},
		"over the limit of 10000":               {Feed: "rerank", Candidates: ids(10_001)},
		"candidates[1] is missing":              {Feed: "rerank", Candidates: []string{"1", ""}},
		"request_id is 1025 bytes long":         {Feed: "home", RequestId: strings.Repeat("r", 1025)},
	} {
		req.User = "u"
		body, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(req)
		must(t, err)
		contains(t, f.post("/v1/feed", string(body)), "400 ", want)
		_, err = f.getFeed(req)
		same(t, status.Code(err), codes.InvalidArgument)
		contains(t, err, want)
	}
	_, err := f.getFeed(&winnowv1.GetFeedRequest{Feed: "rerank", User: "u", Seeds: ids(50), Candidates: ids(10_000)})
	must(t, err)
}

func TestEachFeedHasItsOwnGuard(t *testing.T) {
	guards := overload.NewGuards(overload.Config{})
	feeds := threeFeeds(t)
	f := start(t, feeds, server.WithGuards(guards))
	f.post("/v1/feed", `{"feed":"unknown","user":"u"}`)
	same(t, guards.Stats().Limit, 0) // No guard has been made.

	// A feed that arrives with a swap gets a guard too.
	later := feedOf(t, "later", nil, stages.Given())
	later.Runner = feedFunc(func(context.Context, pipeline.Request) (*pipeline.Page, error) {
		return &pipeline.Page{RequestID: fmt.Sprint(guards.For("later").Stats().Running, guards.For("home").Stats().Running)}, nil
	})
	drained, err := feeds.Swap(append(feeds.All(), later)...)
	must(t, err)
	<-drained
	contains(t, f.post("/v1/feed", `{"feed":"later","user":"u"}`), `"request_id":"1 0"`)
}
