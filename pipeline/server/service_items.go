package server

import (
	"context"

	"github.com/winnowfeed/winnow/ingest/message"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

func (s *service) DeleteItems(ctx context.Context, req *winnowv1.DeleteItemsRequest) (*winnowv1.DeleteItemsResponse, error) {
	ids, err := toWrite(s, "ids", req.GetIds(), func(id string) (string, error) { return id, nil })
	if err != nil {
		return nil, err
	}
	return &winnowv1.DeleteItemsResponse{}, s.writer.DeleteItems(ctx, ids)
}

func deleteItemsRequest(o message.Object) *winnowv1.DeleteItemsRequest {
	return &winnowv1.DeleteItemsRequest{Ids: message.List(o.Allow("ids").Get("ids"), maxBatch, message.Value.ID)}
}
