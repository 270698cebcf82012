package server

import (
	"context"
	"maps"
	"math"
	"net/http"

	"github.com/winnowfeed/winnow/ingest/message"
	"github.com/winnowfeed/winnow/pipeline"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

func (s *Server) routes() map[string]route {
	routes := map[string]route{
		"/v1/feed":     post(feedRequest, s.service.GetFeed, feedResponse),
		"/v1/events":   post(eventsRequest, s.service.WriteEvents, eventsResponse),
		"/v1/items":    post(itemsRequest, s.service.PutItems, emptyResponse),
		"/v1/users":    post(usersRequest, s.service.PutUsers, emptyResponse),
		"/v1/sets":     post(editSetRequest, s.service.EditSet, emptyResponse),
		"/v1/features": post(featuresRequest, s.service.ReadFeatures, featuresResponse),
		"/v1/lists":    post(listRequest, s.service.PutList, emptyResponse),
		"/v1/families": post(familyRequest, s.service.putFamily, emptyResponse),

		"/v1/items/delete": post(deleteItemsRequest, s.service.DeleteItems, emptyResponse),
		"/v1/users/delete": post(deleteUsersRequest, s.service.DeleteUsers, emptyResponse),
		"/v1/users/merge":  post(mergeUsersRequest, s.service.MergeUsers, emptyResponse),

		"/openapi.json": {method: http.MethodGet, handle: describeAPI},
	}
	maps.Copy(routes, s.probes())
	return routes
}

func (s *Server) probes() map[string]route {
	ok := map[string]string{"status": "ok"}
	return map[string]route{
		"/healthz": {method: http.MethodGet, probe: true, handle: func(context.Context, message.Object) (any, error) { return ok, nil }},
		"/readyz":  {method: http.MethodGet, probe: true, handle: func(ctx context.Context, _ message.Object) (any, error) { return ok, s.ready(ctx) }},
	}
}

// post makes the JSON twin of a gRPC method.
func post[Req, Resp any](decode func(message.Object) Req, method func(context.Context, Req) (Resp, error), encode func(Resp) any) route {
	return route{method: http.MethodPost, handle: func(ctx context.Context, body message.Object) (any, error) {
		req := decode(body)
		if err := body.Err(); err != nil {
			return nil, err
		}
		resp, err := method(ctx, req)
		if err != nil {
			return nil, err
		}
		return encode(resp), nil
	}}
}

func feedRequest(o message.Object) *winnowv1.GetFeedRequest {
	o.Allow("feed", "user", "limit", "request_id", "seeds", "candidates", "attributes")
	return &winnowv1.GetFeedRequest{
		User:       o.Get("user").ID(),
		Limit:      o.Get("limit").Int32(),
		Feed:       o.Get("feed").Text(),
		RequestId:  o.Get("request_id").ID(),
		Seeds:      message.List(o.Get("seeds"), pipeline.MaxSeeds, message.Value.ID),
		Candidates: message.List(o.Get("candidates"), pipeline.MaxGivenCandidates, message.Value.ID),
		Attributes: o.Get("attributes").Texts(),
	}
}

func eventsRequest(o message.Object) *winnowv1.WriteEventsRequest {
	return &winnowv1.WriteEventsRequest{Events: message.List(o.Allow("events").Get("events"), maxBatch, func(v message.Value) *winnowv1.Event {
		return v.Object().Allow("id", "user", "item", "action", "time", "value").Event()
	})}
}

func itemsRequest(o message.Object) *winnowv1.PutItemsRequest {
	return &winnowv1.PutItemsRequest{Items: message.List(o.Allow("items").Get("items"), maxBatch, func(v message.Value) *winnowv1.Item {
		return v.Object().Allow("id", "published", "expires", "attributes").Item()
	})}
}

func usersRequest(o message.Object) *winnowv1.PutUsersRequest {
	return &winnowv1.PutUsersRequest{Users: message.List(o.Allow("users").Get("users"), maxBatch, func(v message.Value) *winnowv1.User {
		return v.Object().Allow("id", "attributes").User()
	})}
}

func featuresRequest(o message.Object) *winnowv1.ReadFeaturesRequest {
	o.Allow("entity", "ids", "features")
	return &winnowv1.ReadFeaturesRequest{
		Entity:   o.Get("entity").Text(),
		Ids:      message.List(o.Get("ids"), maxBatch, message.Value.ID),
		Features: message.List(o.Get("features"), maxFeatures, message.Value.Text),
	}
}

func listRequest(o message.Object) *winnowv1.PutListRequest {
	o.Allow("name", "items")
	return &winnowv1.PutListRequest{
		Name: o.Get("name").Text(),
		Items: message.List(o.Get("items"), maxListItems, func(v message.Value) *winnowv1.ListItem {
			item := v.Object().Allow("id", "score")
			return &winnowv1.ListItem{Id: item.Get("id").ID(), Score: item.Get("score").Float()}
		}),
	}
}

func feedResponse(resp *winnowv1.GetFeedResponse) any {
	type item struct {
		ID      string         `json:"id"`
		Score   *float64       `json:"score"`
		Sources []string       `json:"sources"`
		Fields  map[string]any `json:"fields,omitempty"`
	}
	items := make([]item, len(resp.GetItems()))
	for i, it := range resp.GetItems() {
		items[i] = item{it.GetId(), finite(it.GetScore()), orEmpty(it.GetSources()), plainFields(it.GetFields())}
	}
	experiments := resp.GetExperiments()
	if experiments == nil {
		experiments = map[string]string{}
	}
	return struct {
		RequestID   string            `json:"request_id"`
		Items       []item            `json:"items"`
		Exhausted   bool              `json:"exhausted"`
		Degraded    []string          `json:"degraded"`
		Experiments map[string]string `json:"experiments"`
	}{resp.GetRequestId(), items, resp.GetExhausted(), orEmpty(resp.GetDegraded()), experiments}
}

// plainFields returns an item's fields as JSON holds them, with nil for a missing value.
func plainFields(fields map[string]*winnowv1.FieldValue) map[string]any {
	if len(fields) == 0 {
		return nil
	}
	plain := make(map[string]any, len(fields))
	for name, field := range fields {
		switch kind := field.GetKind().(type) {
		case *winnowv1.FieldValue_Number:
			plain[name] = finite(kind.Number)
		case *winnowv1.FieldValue_Integer:
			plain[name] = kind.Integer
		case *winnowv1.FieldValue_Label:
			plain[name] = kind.Label
		case *winnowv1.FieldValue_List:
			plain[name] = orEmpty(kind.List.GetIds())
		case *winnowv1.FieldValue_Vector:
			plain[name] = finiteValues(kind.Vector.GetValues())
		default:
			plain[name] = nil
		}
	}
	return plain
}

func eventsResponse(resp *winnowv1.WriteEventsResponse) any {
	return map[string]int32{"accepted": resp.GetAccepted(), "duplicates": resp.GetDuplicates(), "too_old": resp.GetTooOld()}
}

func emptyResponse[Resp any](Resp) any { return struct{}{} }

func featuresResponse(resp *winnowv1.ReadFeaturesResponse) any {
	columns := make(map[string]any, len(resp.GetColumns()))
	for _, column := range resp.GetColumns() {
		var rows any
		switch c := column.GetValues().(type) {
		case *winnowv1.Column_Floats:
			rows = finiteValues(c.Floats.GetValues())
		case *winnowv1.Column_Ints:
			rows = nullable(c.Ints.GetValues(), pipeline.MissingInt)
		case *winnowv1.Column_Labels:
			rows = nullable(c.Labels.GetValues(), "")
		case *winnowv1.Column_Lists:
			rows = unflatten(c.Lists.GetLengths(), orEmpty(c.Lists.GetValues()))
		case *winnowv1.Column_Vectors:
			rows = unflatten(c.Vectors.GetLengths(), finiteValues(c.Vectors.GetValues()))
		}
		columns[column.GetName()] = rows
	}
	return map[string]any{"columns": columns}
}

// finite returns nil for a number that JSON cannot hold. The codec cannot be left to do so, nor to
// write a nil slice as an empty one: on some processors and versions of Go it is encoding/json.
func finite(x float64) *float64 {
	if !isFinite(x) {
		return nil
	}
	return &x
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func finiteValues[T float32 | float64](values []T) []*T {
	rows := make([]*T, len(values))
	for i := range values {
		if isFinite(float64(values[i])) {
			rows[i] = &values[i]
		}
	}
	return rows
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func nullable[T comparable](values []T, missing T) []*T {
	rows := make([]*T, len(values))
	for i := range values {
		if values[i] != missing {
			rows[i] = &values[i]
		}
	}
	return rows
}

// unflatten undoes [flatten], with nil for a missing row.
func unflatten[T any](lengths []int32, values []T) []any {
	rows := make([]any, len(lengths))
	for i, n := range lengths {
		if n >= 0 {
			rows[i], values = values[:n], values[n:]
		}
	}
	return rows
}
