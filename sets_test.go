package winnow_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/winnowfeed/winnow/ingest"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

const followingConfig = `
features:
  attributes: [{name: author, type: label}]
  lists: [{by: author, of: [newest]}]
feeds:
  following:
    pipeline:
      - following
      - {stage: block, set: "hidden/{user}"}
      - {stage: fetch, features: [author]}
      - {stage: not_in_set, set: banned, column: author}
      - {stage: score, expr: source.following}
      - top
  own:
    pipeline: [{stage: newest, by: author, from: [request.user]}, {stage: score, expr: source.newest}, top]
`

func TestSetsAreEditedOverJSONAndGRPC(t *testing.T) {
	cfg, _ := configFile(t, followingConfig)
	svc := startService(t, cfg)
	var items []ingest.Item
	for i, author := range []string{"7", "ann", "bo", "7", "bo", "cy"} {
		items = append(items, ingest.Item{ID: fmt.Sprint("v", i), Published: time.Unix(int64(1e9+i), 0), Attributes: map[string]string{"author": author}})
	}
	noError(t, svc.Events().PutItems(t.Context(), items))
	edit := func(body map[string]any, wantStatus int, wantReply string) {
		t.Helper()
		status, reply, err := callHTTP("http://"+svc.HTTPAddr()+"/v1/sets", "", body)
		if noError(t, err); status != wantStatus || !strings.Contains(reply, wantReply) {
			t.Fatalf("got %d %s, want %d %s", status, reply, wantStatus, wantReply)
		}
	}
	want := func(feed, ids string) {
		t.Helper()
		if got := idsOf(t, svc, feed); got != ids {
			t.Errorf("%s shows %s, want %s", feed, got, ids)
		}
	}
	want("own", "[v1]")
	want("following", "[]")
	edit(map[string]any{"name": "follows/ann", "add": []any{7, "bo"}, "remove": []any{"absent"}}, http.StatusOK, "{}")
	want("following", "[v4 v3 v2 v0]")
	edit(map[string]any{"name": "hidden/ann", "add": []any{"v3"}}, http.StatusOK, "{}")
	want("following", "[v4 v2 v0]")

	conn, err := grpc.NewClient(svc.GRPCAddr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	noError(t, err)
	defer conn.Close()
	_, err = winnowv1.NewIngestServiceClient(conn).EditSet(t.Context(), &winnowv1.EditSetRequest{Name: "banned", Add: []string{"bo"}})
	noError(t, err)
	want("following", "[v0]")

	edit(map[string]any{"add": []any{"bo"}}, http.StatusBadRequest, "name is missing")
	many := strings.Fields(strings.Repeat("a ", 6000))
	edit(map[string]any{"name": "banned", "add": many, "remove": many}, http.StatusBadRequest, "10000")
	want("following", "[v0]")
}
