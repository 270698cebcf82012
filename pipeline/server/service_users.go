package server

import (
	"context"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/message"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// Users validates and carries out deletions and merges of users. [ingest.Writer] is one, for a
// program that keeps everything about users in the writer's store.
type Users interface {
	DeleteUsers(ctx context.Context, ids []string) error
	MergeUser(ctx context.Context, from, into string) error
}

// WithUsers serves /v1/users/delete, /v1/users/merge and their gRPC twins from u.
func WithUsers(u Users) Option { return func(c *config) { c.users = u } }

func (s *service) DeleteUsers(ctx context.Context, req *winnowv1.DeleteUsersRequest) (*winnowv1.DeleteUsersResponse, error) {
	if s.users == nil {
		return nil, builtWithout("server.WithUsers, so it deletes no users")
	}
	return &winnowv1.DeleteUsersResponse{}, s.users.DeleteUsers(ctx, req.GetIds())
}

func (s *service) MergeUsers(ctx context.Context, req *winnowv1.MergeUsersRequest) (*winnowv1.MergeUsersResponse, error) {
	if s.users == nil {
		return nil, builtWithout("server.WithUsers, so it merges no users")
	}
	return &winnowv1.MergeUsersResponse{}, s.users.MergeUser(ctx, req.GetFrom(), req.GetInto())
}

func deleteUsersRequest(o message.Object) *winnowv1.DeleteUsersRequest {
	return &winnowv1.DeleteUsersRequest{Ids: message.List(o.Allow("ids").Get("ids"), ingest.MaxRemovedUsers, message.Value.ID)}
}

func mergeUsersRequest(o message.Object) *winnowv1.MergeUsersRequest {
	return o.Allow("from", "into").Merge()
}
