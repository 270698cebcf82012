package kafka

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/message"
	"github.com/winnowfeed/winnow/pipeline"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// mergeType is the type of a record that merges one user into another.
const mergeType = "merge"

// estateType is the type of a record that the Flink job sends to itself during a merge. Any other
// reader of the topic carries out the merge from its own record, and passes over this one.
const estateType = "estate"

// RemoveUsers asks the consumer to delete or merge users, once it has stored their events that
// were published before. The time of the removal is that of its record.
func (p *Publisher) RemoveUsers(ctx context.Context, r ingest.Removal) error {
	if err := r.Validate(); err != nil {
		return err
	}
	recordType := eraseType
	if r.Into != "" {
		recordType = mergeType
	}
	return publish(ctx, p.conn, "ids", recordType, r.Users, func(user string) (string, proto.Message, error) {
		if r.Into != "" {
			return user, &winnowv1.MergeUsersRequest{From: user, Into: r.Into}, nil
		}
		return user, &winnowv1.User{Id: user}, nil
	})
}

func isRemoval(r *kgo.Record) bool { return typeOf(r) == eraseType || typeOf(r) == mergeType }

// removal reads a record of which [isRemoval] is true.
func (d decoder) removal(r *kgo.Record) (removal ingest.Removal, err error) {
	if typeOf(r) == mergeType {
		removal, err = decode(d, r.Value, message.Object.Merge, func(m *winnowv1.MergeUsersRequest) (ingest.Removal, error) {
			return ingest.NewMerge(m.GetFrom(), m.GetInto())
		})
	} else {
		removal, err = decode(d, r.Value, message.Object.User, deletionOf)
	}
	if dated(r) { // So an event that was published later is not taken for a late one.
		removal.Time = r.Timestamp
	}
	return removal, err
}

func deletionOf(m *winnowv1.User) (ingest.Removal, error) {
	if err := pipeline.CheckID(m.GetId()); err != nil {
		return ingest.Removal{}, fmt.Errorf("user %w", err)
	}
	return ingest.Removal{Users: []string{m.GetId()}}, nil
}
