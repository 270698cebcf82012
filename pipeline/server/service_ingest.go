package server

import (
	"context"

	"github.com/winnowfeed/winnow/ingest/message"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

func (s *service) WriteEvents(ctx context.Context, req *winnowv1.WriteEventsRequest) (*winnowv1.WriteEventsResponse, error) {
	events, err := toWrite(s, "events", req.GetEvents(), message.Event)
	if err != nil {
		return nil, err
	}
	result, err := s.writer.Write(ctx, events)
	if err != nil {
		return nil, err
	}
	return &winnowv1.WriteEventsResponse{
		Accepted:   int32(result.Accepted),
		Duplicates: int32(result.Duplicates),
		TooOld:     int32(result.TooOld),
	}, nil
}

func (s *service) PutItems(ctx context.Context, req *winnowv1.PutItemsRequest) (*winnowv1.PutItemsResponse, error) {
	items, err := toWrite(s, "items", req.GetItems(), message.Item)
	if err != nil {
		return nil, err
	}
	return &winnowv1.PutItemsResponse{}, s.writer.PutItems(ctx, items)
}

func (s *service) PutUsers(ctx context.Context, req *winnowv1.PutUsersRequest) (*winnowv1.PutUsersResponse, error) {
	users, err := toWrite(s, "users", req.GetUsers(), message.User)
	if err != nil {
		return nil, err
	}
	return &winnowv1.PutUsersResponse{}, s.writer.PutUsers(ctx, users)
}

// toWrite converts the messages in a request's field to what the writer takes.
func toWrite[M, V any](s *service, field string, messages []M, convert func(M) (V, error)) (values []V, err error) {
	if s.writer == nil {
		return nil, builtWithout("server.WithEvents, so it takes no " + field)
	}
	if err := checkCount(field, len(messages), maxBatch); err != nil {
		return nil, err
	}
	values = make([]V, len(messages))
	for i, m := range messages {
		if values[i], err = convert(m); err != nil {
			return nil, invalid("%s[%d].%v", field, i, err)
		}
	}
	return values, nil
}
