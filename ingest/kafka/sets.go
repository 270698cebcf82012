package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/message"
	"github.com/winnowfeed/winnow/internal/ranking"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// setType is the type of a record that edits a set.
const setType = "set"

// EditSets publishes edits of sets. Each is keyed by the user who owns the set, or else by its
// name, so the edits of a set keep their order, and none comes after the deletion of its owner.
// Only the consumer can tell that a set is full, and it makes a dead letter of such an edit.
func (p *Publisher) EditSets(ctx context.Context, edits []ingest.SetEdit) error {
	return publish(ctx, p.conn, "sets", setType, edits, func(e ingest.SetEdit) (string, proto.Message, error) {
		_, owner := ranking.SplitSet(e.Name)
		return cmp.Or(owner, e.Name), &winnowv1.EditSetRequest{Name: e.Name, Add: e.Add, Remove: e.Remove}, e.Validate()
	})
}

func (d decoder) setEdit(r *kgo.Record) (ingest.SetEdit, error) {
	fromJSON := func(o message.Object) *winnowv1.EditSetRequest { return o.SetEdit(ingest.MaxBatch) }
	return decode(d, r.Value, fromJSON, message.SetEdit)
}
