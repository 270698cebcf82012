package server_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/server"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

func TestFeed(t *testing.T) {
	got := make(chan pipeline.Request, 1)
	f := start(t, feedFunc(func(_ context.Context, r pipeline.Request) (*pipeline.Page, error) {
		got <- r
		return &pipeline.Page{
			RequestID: "r1",
			Items:     []pipeline.Item{{ID: "318", Score: 0.93, Sources: []string{"trending"}}, {ID: "<b>", Score: math.NaN()}, {ID: "7", Score: math.Inf(-1)}},
			Degraded:  []string{"similar"},
			Trace:     []pipeline.Span{{Stage: "similar", Err: errors.New("too slow")}},
		}, nil
	}))
	want := pipeline.Request{User: "123456789012345678901234567890", Limit: 3, Attributes: map[string]string{"lang": "hi"}, Budget: 1}

	same(t, f.post("/v1/feed", `{"user":123456789012345678901234567890,"limit":3,"attributes":{"lang":"hi"}}`),
		`200 {"request_id":"r1","items":[{"id":"318","score":0.93,"sources":["trending"]},`+
			`{"id":"\u003cb\u003e","score":null,"sources":[]},{"id":"7","score":null,"sources":[]}],"exhausted":false,"degraded":["similar"],"experiments":{}}`)
	same(t, <-got, want)
	contains(t, f.log, "page degraded", "request_id=r1", "stage=similar", "too slow")

	resp, err := winnowv1.NewFeedServiceClient(f.conn).GetFeed(t.Context(), &winnowv1.GetFeedRequest{User: want.User, Limit: 3, Attributes: want.Attributes})
	must(t, err)
	same(t, <-got, want)
	same(t, []any{resp.RequestId, resp.Degraded, resp.Items[0].Sources, resp.Items[1].Id, resp.Items[1].Score}, "[r1 [similar] [trending] <b> NaN]")
}

func TestEmptyPage(t *testing.T) {
	same(t, start(t, emptyFeed).post("/v1/feed", "\uFEFF"+`{"user":"u","limit":null}`), `200 {"request_id":"r1","items":[],"exhausted":false,"degraded":[],"experiments":{}}`)
}

func TestEvents(t *testing.T) {
	b := newBackend()
	f := start(t, emptyFeed, server.WithEvents(b))
	at := time.Date(2023, 11, 21, 0, 48, 45, 0, time.UTC)
	want := []ingest.Event{{ID: "e1", User: "0042", Item: "318", Action: "rate", Time: at, HasValue: true}, {User: "u", Item: "i", Action: "view"}}

	for _, spelling := range []string{`"2023-11-21T00:48:45Z"`, `"2023-11-21T06:18:45+05:30"`, `"2023-11-21 00:48:45"`, `1700527725`, `"1700527725"`, `1700527725000`, `1700527725.0`} {
		same(t, f.post("/v1/events", `{"events":[{"id":"e1","user":"0042","item":318,"action":"rate","value":0,"time":`+spelling+`},{"user":"u","item":"i","action":"view"}]}`),
			`200 {"accepted":2,"duplicates":2,"too_old":3}`)
		same(t, <-b.got, want)
	}

	resp, err := winnowv1.NewIngestServiceClient(f.conn).WriteEvents(t.Context(), &winnowv1.WriteEventsRequest{Events: []*winnowv1.Event{
		{Id: "e1", User: "0042", Item: "318", Action: "rate", Time: timestamppb.New(at), Value: new(0.0)}, {User: "u", Item: "i", Action: "view"},
	}})
	must(t, err)
	same(t, <-b.got, want)
	same(t, []int32{resp.Accepted, resp.Duplicates, resp.TooOld}, "[2 2 3]")
}

func TestItemsUsersAndLists(t *testing.T) {
	b := newBackend()
	f := start(t, emptyFeed, server.WithEvents(b), server.WithFeatures(b))

	same(t, f.post("/v1/items", `{"items":[{"id":1,"published":"2026-01-02T12:00:00Z","attributes":{"title":"[[[[[[[[[[[[[[[[[\"[","year":1995,"adult":false,"gone":null}}]}`), "200 {}")
	same(t, <-b.got, []ingest.Item{{ID: "1", Published: noon, Attributes: map[string]string{"title": `[[[[[[[[[[[[[[[[["[`, "year": "1995", "adult": "false"}}})
	same(t, f.post("/v1/users", `{"users":[{"id":"u","attributes":{"lang":"hi"}}]}`), "200 {}")
	same(t, <-b.got, []ingest.User{{ID: "u", Attributes: map[string]string{"lang": "hi"}}})
	same(t, f.post("/v1/lists", `{"name":"picks","items":[{"id":"a","score":2.5},{"id":7,"score":0}]}`), "200 {}")
	same(t, <-b.got, map[string][]featureclient.Scored{"picks": {{ID: "a", Score: 2.5}, {ID: "7"}}})
}

func TestFeatures(t *testing.T) {
	b := newBackend()
	f := start(t, emptyFeed, server.WithFeatures(b))

	same(t, f.post("/v1/features", `{"entity":"item","ids":["318",7,"x"],"features":["float","int","label","list","vector"]}`),
		`200 {"columns":{"float":[12,null,0],"int":[9223372036854775807,null,0],"label":["a",null,"b"],"list":[["42","0042"],null,[]],"vector":[[0.1,null],null,[3]]}}`)
	same(t, <-b.got, []any{[]pipeline.ID{318, 7, pipeline.IDOf("x")}, noon})

	resp, err := winnowv1.NewFeatureServiceClient(f.conn).ReadFeatures(t.Context(),
		&winnowv1.ReadFeaturesRequest{Entity: "item", Ids: []string{"318", "7", "x"}, Features: []string{"vector", "float"}})
	must(t, err)
	vectors := resp.Columns[0].GetVectors()
	same(t, []any{vectors.Lengths, vectors.Values, resp.Columns[1].GetFloats().Values}, "[[2 -1 1] [0.1 NaN 3] [12 NaN 0]]")
}

func TestErrorCodes(t *testing.T) {
	for _, tc := range []struct {
		err  error
		code codes.Code
		json string
	}{
		{fmt.Errorf("%w: why", pipeline.ErrInvalid), codes.InvalidArgument, `400 {"error":{"code":"invalid_argument","message":"stage s: invalid argument: why"}}`},
		{pipeline.ErrOverloaded, codes.ResourceExhausted, `429 {"error":{"code":"resource_exhausted"`},
		{pipeline.ErrUnavailable, codes.Unavailable, `503 {"error":{"code":"unavailable"`},
		{context.DeadlineExceeded, codes.DeadlineExceeded, `504 {"error":{"code":"deadline_exceeded"`},
		{errors.New("disk"), codes.Internal, `500 {"error":{"code":"internal","message":"stage s failed;`},
	} {
		f := start(t, feedFunc(func(context.Context, pipeline.Request) (*pipeline.Page, error) {
			return nil, &pipeline.StageError{Stage: "s", Err: tc.err}
		}))
		contains(t, f.post("/v1/feed", `{"user":"u"}`), tc.json)
		_, err := winnowv1.NewFeedServiceClient(f.conn).GetFeed(t.Context(), &winnowv1.GetFeedRequest{User: "u"})
		same(t, status.Code(err), tc.code)
	}
}

func TestPanicFailsOneRequest(t *testing.T) {
	f := start(t, feedFunc(func(ctx context.Context, r pipeline.Request) (*pipeline.Page, error) {
		if r.User == "bad" {
			panic("secret")
		}
		return emptyFeed(ctx, r)
	}))
	reply := f.post("/v1/feed", `{"user":"bad"}`)
	_, err := winnowv1.NewFeedServiceClient(f.conn).GetFeed(t.Context(), &winnowv1.GetFeedRequest{User: "bad"})
	contains(t, reply, "500 ")
	same(t, status.Code(err), codes.Internal)
	if strings.Contains(reply+err.Error(), "secret") {
		t.Errorf("the panic reached a caller: %s, %v", reply, err)
	}
	contains(t, f.log, "secret", "api_test.go")
	contains(t, f.post("/v1/feed", `{"user":"good"}`), "200 ")
}

func TestMissingDependency(t *testing.T) {
	f := start(t, nil)
	for path, cause := range map[string]string{
		"feed": "a feed", "events": "WithEvents", "items": "WithEvents", "users": "WithEvents", "features": "WithFeatures", "lists": "WithFeatures",
	} {
		contains(t, f.post("/v1/"+path, `{}`), "501 ", "unimplemented", cause)
	}
	_, err := winnowv1.NewIngestServiceClient(f.conn).PutUsers(t.Context(), &winnowv1.PutUsersRequest{})
	same(t, status.Code(err), codes.Unimplemented)
}
