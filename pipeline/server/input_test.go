package server_test

import (
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/winnowfeed/winnow/pipeline/server"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

func array(entry string, n int) string {
	return "[" + strings.Repeat(entry+",", n-1) + entry + "]"
}

func TestBadJSONNamesTheCause(t *testing.T) {
	b := newBackend()
	f := start(t, emptyFeed, server.WithEvents(b), server.WithFeatures(b))
	for _, tc := range [][3]string{
		{"feed", ``, "the body is empty"},
		{"feed", `{"user":"secret",}`, "malformed JSON at byte 18"},
		{"feed", `{"user":"secret"`, "unexpected end"},
		{"feed", `{"user":"secret"} {}`, "malformed JSON at byte 19"},
		{"feed", `{"user":042}`, "malformed JSON at byte 10"},
		{"feed", "{\"user\":\"\xff\"}", "not valid UTF-8"},
		{"feed", `{"user":"\ud800"}`, "surrogate"},
		{"feed", `{"user":"\ud83d\ude00\ude00"}`, "byte 22: a \\\\u escape"},
		{"feed", `[]`, "the body must be an object, not an array"},
		{"feed", `{"usr":"secret"}`, `unknown field \"usr\"; it may have feed, user, limit, request_id, seeds, candidates, attributes`},
		{"feed", `{"user":1.5}`, "user must be a string or an integer, not the number 1.5"},
		{"feed", `{"user":"u","limit":"20"}`, "limit must be a number, not a string"},
		{"feed", `{"user":"u","limit":2.5}`, "limit must be an integer"},
		{"feed", `{"user":"u","limit":4294967316}`, "limit is out of range"},
		{"feed", `{"user":"u","attributes":{"a":[]}}`, "attributes.a must be a string"},
		{"feed", strings.Repeat("[", 100_000), "limit of 16 levels"},
		{"events", `null`, "the body must be an object, not null"},
		{"events", `{"events":{}}`, "events must be an array"},
		{"events", `{"events":[{},{"when":1}]}`, `events[1] has the unknown field \"when\"`},
		{"events", `{"events":[{},{"time":"yesterday"}]}`, "events[1].time"},
		{"events", `{"events":[{"time":20231121}]}`, "not a time"},
		{"events", `{"events":[{"value":1e999}]}`, "out of range"},
		{"events", `{"events":` + array("{}", 10_001) + `}`, "events is over the limit of 10000"},
		{"features", `{"ids":[1],"features":["float"]}`, "entity is missing"},
		{"features", `{"entity":"item","ids":[1]}`, "features is missing"},
		{"features", `{"entity":"item","ids":[1,""],"features":["float"]}`, "ids[1] is missing"},
		{"features", `{"entity":"item","ids":[1],"features":["likes"]}`, "unknown item feature likes"},
		{"features", `{"entity":"item","ids":[1],"features":["int","int"]}`, "twice"},
		{"features", `{"entity":"item","features":` + array(`"f"`, 257) + `}`, "features is over the limit of 256"},
		{"features", `{"entity":"item","ids":` + array("1", 10_000) + `,"features":` + array(`"f"`, 51) + `}`, "limit of 500000 values"},
		{"features", `{"entity":"item","ids":` + array("1", 1_000_000) + `}`, "limit of 1000000 JSON values"},
		{"lists", `{"items":[]}`, "name is missing"},
		{"lists", `{"name":"n","items":[{"id":1}]}`, "items[0].score is missing"},
	} {
		reply := f.post("/v1/"+tc[0], tc[1])
		contains(t, reply, `400 {"error":{"code":"invalid_argument"`, tc[2])
		if strings.Contains(reply, "secret") {
			t.Errorf("the body was echoed: %s", reply)
		}
	}
	same(t, len(b.got), 0)
}

// encoding/json is the judge of what is well formed.
func TestMutatedJSON(t *testing.T) {
	f := start(t, emptyFeed)
	const alphabet = `{}[]":,\-+.0eu` + " \n\x00"
	rng := rand.New(rand.NewPCG(1, 2))
	for range 1500 {
		body := []byte(`{"user":"u\u00e9","limit":20,"attributes":{"a":-1.5e3,"b":true,"c":null}}`)
		at, c := rng.IntN(len(body)), alphabet[rng.IntN(len(alphabet))]
		body = slices.Replace(body, at, at+rng.IntN(2), c)
		reply := f.post("/v1/feed", string(body))
		if malformed := strings.Contains(reply, "malformed JSON"); malformed == json.Valid(body) || reply[0] == '5' {
			t.Errorf("%q: %s", body, reply)
		}
	}
}

func TestBodyLimit(t *testing.T) {
	f := start(t, emptyFeed)
	full := `{"user":"u"}` + strings.Repeat(" ", 8<<20-12)
	contains(t, f.post("/v1/feed", full), "200 ")
	contains(t, f.post("/v1/feed", full+" "), "413 ", "8 MiB")
	contains(t, f.post("/v1/feed", full+" ", func(r *http.Request) { r.ContentLength = -1 }), "413 ", "8 MiB")

	_, err := winnowv1.NewFeedServiceClient(f.conn).GetFeed(t.Context(), &winnowv1.GetFeedRequest{User: full})
	same(t, status.Code(err), codes.ResourceExhausted)
}

func TestGRPCBatchLimit(t *testing.T) {
	b := newBackend()
	f := start(t, emptyFeed, server.WithEvents(b), server.WithFeatures(b))
	ingest, features := winnowv1.NewIngestServiceClient(f.conn), winnowv1.NewFeatureServiceClient(f.conn)
	errOf := func(_ any, err error) error { return err }

	const n = 20_000
	for _, err := range []error{
		errOf(ingest.WriteEvents(t.Context(), &winnowv1.WriteEventsRequest{Events: make([]*winnowv1.Event, n)})),
		errOf(ingest.PutItems(t.Context(), &winnowv1.PutItemsRequest{Items: make([]*winnowv1.Item, n)})),
		errOf(ingest.PutUsers(t.Context(), &winnowv1.PutUsersRequest{Users: make([]*winnowv1.User, n)})),
		errOf(features.PutList(t.Context(), &winnowv1.PutListRequest{Name: "n", Items: make([]*winnowv1.ListItem, 100_002)})),
		errOf(features.ReadFeatures(t.Context(), &winnowv1.ReadFeaturesRequest{Entity: "item", Ids: make([]string, n), Features: []string{"int"}})),
	} {
		contains(t, err, "InvalidArgument", "over the limit of 10000")
	}
	_, err := ingest.WriteEvents(t.Context(), &winnowv1.WriteEventsRequest{Events: []*winnowv1.Event{{Time: &timestamppb.Timestamp{Seconds: 1700527725000}}}})
	contains(t, err, "InvalidArgument", "events[0].time")
	same(t, len(b.got), 0)

	// A field that follows a full batch must still be decoded.
	resp, err := features.ReadFeatures(t.Context(), &winnowv1.ReadFeaturesRequest{Entity: "item", Ids: slices.Repeat([]string{"1"}, 10_000), Features: []string{"float"}})
	must(t, err)
	same(t, len(resp.Columns[0].GetFloats().Values), 10_000)
}

func TestWrongPathOrMethod(t *testing.T) {
	f := start(t, emptyFeed)
	contains(t, f.post("/feed", `{}`), `404 {"error":{"code":"not_found"`, "/v1/feed")
	contains(t, f.send(http.MethodGet, "/v1/feed", ""), "405 ", "takes POST")
	contains(t, f.send(http.MethodHead, "/healthz", ""), "200 ")
}

func TestWebPagesAreRefused(t *testing.T) {
	f := start(t, emptyFeed)
	for _, tc := range []struct{ host, origin, site, want string }{
		{"localhost:8080", "", "", "200 "},
		{"LOCALHOST", "", "", "200 "},
		{"[::1]:8080", "", "", "200 "},
		{"localhost:8080", "https://page.example", "cross-site", "403 "},
		{"localhost:8080", "http://localhost:3000", "same-site", "403 "},
		{"localhost:8080", "https://page.example", "", "403 "},
		{"page.example:8080", "http://page.example:8080", "same-origin", "403 "},
		{"localhost.page.example", "", "", "403 "},
	} {
		contains(t, f.post("/v1/feed", `{"user":"u"}`, func(r *http.Request) {
			r.Host = tc.host // only the header: the request still goes to the fixture
			r.Header.Set("Origin", tc.origin)
			r.Header.Set("Sec-Fetch-Site", tc.site)
		}), tc.want)
	}
}
