//go:build integration

package winnow_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	v1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// BenchmarkCalls times each call of the API, small and large, through Go, JSON and gRPC. The
// service has a store on disk, and events arrive meanwhile. There is one caller, and a time runs
// from a ready request to the last byte of the answer. The Go call is the baseline of the other two.
func BenchmarkCalls(b *testing.B) {
	c := shopCalls{newShop(3), b, openShop(b)}
	conn, err := grpc.NewClient("passthrough:///"+c.svc.GRPCAddr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	noError(b, err)
	defer conn.Close()
	interfaces := []struct {
		name    string
		prepare func(apiCall) func(context.Context) error
	}{
		{"go", func(call apiCall) func(context.Context) error { return call.inGo }},
		{"json", func(call apiCall) func(context.Context) error { return call.overJSON(b, c.svc.HTTPAddr()) }},
		{"grpc", func(call apiCall) func(context.Context) error {
			return func(ctx context.Context) error { return conn.Invoke(ctx, call.method, call.message, &emptypb.Empty{}) }
		}},
	}
	for _, kind := range c.kinds() {
		for _, size := range kind.sizes {
			for began := time.Now(); time.Since(began) < 3*time.Second; { // Or the first interface would pay for filling the caches.
				noError(b, kind.draw(size).inGo(b.Context()))
			}
			for _, through := range interfaces {
				b.Run(fmt.Sprintf("%s/%d/%s", kind.name, size, through.name), func(b *testing.B) {
					var spent time.Duration
					for b.Loop() {
						send := through.prepare(kind.draw(size))
						began := time.Now()
						noError(b, send(b.Context()))
						spent += time.Since(began)
					}
					b.ReportMetric(float64(spent.Nanoseconds())/float64(b.N), "ns/op")
				})
			}
		}
	}
}

// An apiCall is one request, in the form that each interface takes.
type apiCall struct {
	path, method string
	message      proto.Message
	body         any // for JSON, where that is not the message's own JSON
	inGo         func(context.Context) error
}

func (c apiCall) overJSON(b *testing.B, addr string) func(context.Context) error {
	body, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(c.message)
	if c.body != nil {
		body, err = json.Marshal(c.body)
	}
	noError(b, err)
	return func(context.Context) error {
		resp, err := http.Post("http://"+addr+c.path, "application/json", bytes.NewReader(body))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", resp.Status, answer)
		}
		return err
	}
}

type callKind struct {
	name  string
	sizes []int
	draw  func(size int) apiCall
}

// shopCalls draws calls. Those that delete something first store it.
type shopCalls struct {
	*shop
	b   *testing.B
	svc *winnow.Service
}

func (c shopCalls) kinds() (kinds []callKind) {
	for _, feed := range []string{"plain", "fields", "similar", "seeds", "given", "pairs", "language", "filter", "following", "caps", "arrange", "nearest"} {
		kinds = append(kinds, callKind{"feed-" + feed, []int{20, 1000}, func(limit int) apiCall { return c.feed(feed, limit) }})
	}
	batches := []int{1, 10_000}
	return append(kinds,
		callKind{"features", batches, c.features},
		callKind{"events", batches, c.events},
		callKind{"new-items", batches, func(n int) apiCall { return c.items(draw(n, c.newID)) }},
		callKind{"changed-items", batches, func(n int) apiCall { return c.items(draw(n, c.anyItem)) }},
		callKind{"delete-items", batches, c.deleteItems},
		callKind{"users", batches, c.users},
		callKind{"set", batches, c.set},
		callKind{"list", []int{10, 100_000}, c.list},
		callKind{"family", batches, c.family},
		callKind{"delete-users", []int{1, 100}, c.deleteUsers},
		callKind{"merge-user", []int{20, 10_000}, c.mergeUser},
	)
}

func (c shopCalls) anyItem() string { return shopItem(c.Uint64N(uint64(*shopItems))) }

func (c shopCalls) feed(name string, limit int) apiCall {
	req := pipeline.Request{Feed: name, User: c.user(), Limit: limit, Attributes: map[string]string{"lang": fmt.Sprint("lang-", c.IntN(20))}}
	switch name {
	case "seeds":
		req.Seeds = draw(limit/20, c.item)
	case "given":
		req.Candidates = draw(10*limit, c.item)
	}
	message := &v1.GetFeedRequest{Feed: name, User: req.User, Limit: int32(limit), Attributes: req.Attributes, Seeds: req.Seeds, Candidates: req.Candidates}
	return apiCall{"/v1/feed", v1.FeedService_GetFeed_FullMethodName, message, nil, func(ctx context.Context) error {
		page, err := c.svc.Feeds().Run(ctx, req)
		if err == nil && len(page.Items) != limit && !page.Exhausted {
			err = fmt.Errorf("%s gave %d items, degraded by %v", name, len(page.Items), page.Degraded)
		}
		return err
	}}
}

func (c shopCalls) features(n int) apiCall {
	message := &v1.ReadFeaturesRequest{Entity: featureclient.Item, Ids: draw(n, c.item), Features: []string{"events_1d", "events_all", "title"}}
	return apiCall{"/v1/features", v1.FeatureService_ReadFeatures_FullMethodName, message, nil, func(ctx context.Context) error {
		ids := make([]pipeline.ID, n)
		for i, text := range message.GetIds() {
			ids[i] = pipeline.IDOf(text)
		}
		return c.svc.Features().Read(ctx, featureclient.Item, ids, time.Now(),
			&pipeline.Data{Name: "events_1d"}, &pipeline.Data{Name: "events_all"}, &pipeline.Data{Name: "title"})
	}}
}

func (c shopCalls) events(n int) apiCall {
	events, message := draw(n, func() ingest.Event { return c.view(c.user(), time.Time{}) }), &v1.WriteEventsRequest{}
	for _, e := range events {
		message.Events = append(message.Events, &v1.Event{Id: e.ID, User: e.User, Item: e.Item, Action: e.Action})
	}
	return apiCall{"/v1/events", v1.IngestService_WriteEvents_FullMethodName, message, nil, func(ctx context.Context) error {
		_, err := c.svc.Events().Write(ctx, events)
		return err
	}}
}

func (c shopCalls) items(ids []string) apiCall {
	items, message := make([]ingest.Item, len(ids)), &v1.PutItemsRequest{}
	for i, id := range ids {
		items[i] = ingest.Item{ID: id, Attributes: c.attributes()}
		message.Items = append(message.Items, &v1.Item{Id: id, Attributes: items[i].Attributes})
	}
	return apiCall{"/v1/items", v1.IngestService_PutItems_FullMethodName, message, nil, func(ctx context.Context) error {
		return c.svc.Events().PutItems(ctx, items)
	}}
}

func (c shopCalls) deleteItems(n int) apiCall {
	ids := draw(n, c.newID)
	noError(c.b, c.items(ids).inGo(c.b.Context()))
	return apiCall{"/v1/items/delete", v1.IngestService_DeleteItems_FullMethodName, &v1.DeleteItemsRequest{Ids: ids}, nil, func(ctx context.Context) error {
		return c.svc.Events().DeleteItems(ctx, ids)
	}}
}

func (c shopCalls) users(n int) apiCall {
	users := draw(n, func() ingest.User {
		return ingest.User{ID: c.user(), Attributes: map[string]string{"city": c.author()}}
	})
	message := &v1.PutUsersRequest{}
	for _, u := range users {
		message.Users = append(message.Users, &v1.User{Id: u.ID, Attributes: u.Attributes})
	}
	return apiCall{"/v1/users", v1.IngestService_PutUsers_FullMethodName, message, nil, func(ctx context.Context) error {
		return c.svc.Events().PutUsers(ctx, users)
	}}
}

func (c shopCalls) set(n int) apiCall {
	edit := ingest.SetEdit{Name: "hidden/" + c.user(), Add: draw(n, c.anyItem)}
	return apiCall{"/v1/sets", v1.IngestService_EditSet_FullMethodName, &v1.EditSetRequest{Name: edit.Name, Add: edit.Add}, nil, func(ctx context.Context) error {
		return c.svc.Sets().EditSets(ctx, []ingest.SetEdit{edit})
	}}
}

func (c shopCalls) list(n int) apiCall {
	entries, message := draw(n, func() featureclient.Scored { return featureclient.Scored{ID: c.anyItem(), Score: c.Float64()} }), &v1.PutListRequest{Name: "picks"}
	for _, e := range entries {
		message.Items = append(message.Items, &v1.ListItem{Id: e.ID, Score: &e.Score})
	}
	return apiCall{"/v1/lists", v1.FeatureService_PutList_FullMethodName, message, nil, func(ctx context.Context) error {
		return c.svc.Features().PutList(ctx, "picks", entries)
	}}
}

func (c shopCalls) family(n int) apiCall {
	var (
		rows     []featureclient.FamilyRow
		jsonRows []any
		message  = &v1.PutFamilyRequest{Family: "content"}
	)
	for range n {
		id, vector := c.anyItem(), c.vector()
		values, value := map[string]any{"embedding": vector}, &v1.FamilyValue{Kind: &v1.FamilyValue_Vector{Vector: &v1.Vector{Values: vector}}}
		rows, jsonRows = append(rows, featureclient.FamilyRow{ID: id, Values: values}), append(jsonRows, map[string]any{"id": id, "values": values})
		message.Rows = append(message.Rows, &v1.FamilyRow{Id: id, Values: map[string]*v1.FamilyValue{"embedding": value}})
	}
	body := map[string]any{"family": "content", "rows": jsonRows}
	return apiCall{"/v1/families", v1.FeatureService_PutFamily_FullMethodName, message, body, func(ctx context.Context) error {
		return c.svc.Features().PutFamily(ctx, "content", time.Now(), rows)
	}}
}

// visitor returns a new user who has viewed so many items.
func (c shopCalls) visitor(views int) string {
	user := c.newID()
	_, err := c.svc.Events().Write(c.b.Context(), draw(views, func() ingest.Event { return c.view(user, time.Time{}) }))
	noError(c.b, err)
	return user
}

func (c shopCalls) deleteUsers(n int) apiCall {
	ids := draw(n, func() string { return c.visitor(20) })
	return apiCall{"/v1/users/delete", v1.IngestService_DeleteUsers_FullMethodName, &v1.DeleteUsersRequest{Ids: ids}, nil, func(ctx context.Context) error {
		return c.svc.DeleteUsers(ctx, ids)
	}}
}

func (c shopCalls) mergeUser(views int) apiCall {
	from, into := c.visitor(views), c.user()
	return apiCall{"/v1/users/merge", v1.IngestService_MergeUsers_FullMethodName, &v1.MergeUsersRequest{From: from, Into: into}, nil, func(ctx context.Context) error {
		return c.svc.MergeUser(ctx, from, into)
	}}
}
