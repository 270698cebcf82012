package server

import (
	"context"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/message"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// Sets validates and stores edits of sets. [ingest.Writer] is one.
type Sets interface {
	EditSets(ctx context.Context, edits []ingest.SetEdit) error
}

// WithSets serves /v1/sets and its gRPC twin from sets.
func WithSets(sets Sets) Option { return func(c *config) { c.sets = sets } }

func (s *service) EditSet(ctx context.Context, req *winnowv1.EditSetRequest) (*winnowv1.EditSetResponse, error) {
	if s.sets == nil {
		return nil, builtWithout("server.WithSets, so it keeps no sets")
	}
	if err := checkCount("members to add and remove", len(req.GetAdd())+len(req.GetRemove()), maxBatch); err != nil {
		return nil, err
	}
	edit, err := message.SetEdit(req)
	if err != nil {
		return nil, invalid("%v", err)
	}
	return &winnowv1.EditSetResponse{}, s.sets.EditSets(ctx, []ingest.SetEdit{edit})
}

func editSetRequest(o message.Object) *winnowv1.EditSetRequest {
	return o.Allow("name", "add", "remove").SetEdit(maxBatch)
}
