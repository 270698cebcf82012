package server

import (
	"context"
	"log/slog"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/winnowfeed/winnow/pipeline"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// service is the API itself. gRPC calls it directly and the JSON routes build
// the same messages, so every rule about a request is stated once.
type service struct {
	winnowv1.UnimplementedFeedServiceServer
	winnowv1.UnimplementedIngestServiceServer
	winnowv1.UnimplementedFeatureServiceServer

	feed     pipeline.Runner
	writer   Writer
	users    Users
	sets     Sets
	features func() Features     // returns nil if the server has none
	bytes    *semaphore.Weighted // see [capacity]
	degraded atomic.Int64        // pages
	report   func(ctx context.Context, level slog.Level, msg string, err error, args ...any)
}

func builtWithout(what string) error {
	return status.Errorf(codes.Unimplemented, "this server was built without %s", what)
}

func (s *service) GetFeed(ctx context.Context, req *winnowv1.GetFeedRequest) (*winnowv1.GetFeedResponse, error) {
	if id := req.GetRequestId(); id != "" {
		if err := pipeline.CheckID(id); err != nil {
			return nil, invalid("request_id %v", err)
		}
	}
	page, err := s.feed.Run(ctx, pipeline.Request{
		ID:         req.GetRequestId(),
		Feed:       req.GetFeed(),
		Seeds:      req.GetSeeds(),
		Candidates: req.GetCandidates(),
		User:       req.GetUser(),
		Limit:      int(req.GetLimit()),
		Attributes: req.GetAttributes(),
	})
	if err != nil {
		return nil, err
	}
	if len(page.Degraded) > 0 {
		s.degraded.Add(1)
	}
	for _, span := range page.Trace {
		if span.Err != nil {
			s.report(ctx, slog.LevelWarn, "page degraded", span.Err, "feed", page.Feed, "request_id", page.RequestID, "stage", span.Stage)
		}
	}
	resp := &winnowv1.GetFeedResponse{
		RequestId:   page.RequestID,
		Items:       make([]*winnowv1.FeedItem, len(page.Items)),
		Exhausted:   page.Exhausted,
		Degraded:    page.Degraded,
		Experiments: armsOf(page),
	}
	for i, item := range page.Items {
		resp.Items[i] = &winnowv1.FeedItem{Id: item.ID, Score: item.Score, Sources: item.Sources, Fields: fieldsOf(item)}
	}
	return resp, nil
}

func fieldsOf(item pipeline.Item) map[string]*winnowv1.FieldValue {
	if item.Fields.Len() == 0 {
		return nil
	}
	fields := make(map[string]*winnowv1.FieldValue, item.Fields.Len())
	for name, value := range item.Fields.All() {
		field := new(winnowv1.FieldValue) // With no kind, it stands for a missing value.
		switch v := value.(type) {
		case float64:
			field.Kind = &winnowv1.FieldValue_Number{Number: v}
		case int64:
			field.Kind = &winnowv1.FieldValue_Integer{Integer: v}
		case string:
			field.Kind = &winnowv1.FieldValue_Label{Label: v}
		case []string:
			field.Kind = &winnowv1.FieldValue_List{List: &winnowv1.IdList{Ids: v}}
		case []float32:
			field.Kind = &winnowv1.FieldValue_Vector{Vector: &winnowv1.Vector{Values: v}}
		}
		fields[name] = field
	}
	return fields
}

func armsOf(page *pipeline.Page) map[string]string {
	if len(page.Arms) == 0 {
		return nil
	}
	arms := make(map[string]string, len(page.Arms))
	for _, arm := range page.Arms {
		arms[arm.Experiment] = arm.Name
	}
	return arms
}
