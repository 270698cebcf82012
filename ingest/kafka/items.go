package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

const (
	// deleteItemType is a record whose value is an item with only its id.
	deleteItemType = "delete_item"
	// expiringItemType is an item that has a time of expiry. A reader that knows nothing of
	// expiry sends it to the dead letters, where it would pass over the field in a plain item.
	expiringItemType = "expiring_item"
)

// DeleteItems asks the consumer to delete items. The records are keyed by id, so each keeps
// its place among the puts of its item.
func (p *Publisher) DeleteItems(ctx context.Context, ids []string) error {
	return publish(ctx, p.conn, "ids", deleteItemType, ids, func(id string) (string, proto.Message, error) {
		return id, &winnowv1.Item{Id: id}, pipeline.CheckID(id)
	})
}

// typeFor returns the type of the record for m, which is usual unless m is an item that expires.
func typeFor(m proto.Message, usual string) string {
	if item, ok := m.(*winnowv1.Item); ok && item.GetExpires() != nil {
		return expiringItemType
	}
	return usual
}

// changeItems stores puts and deletions of items in the order of their records, since a put
// means something else after a deletion than before it.
func (c *Consumer) changeItems(ctx context.Context, b *batch) error {
	isDeletion := func(e sourced[ingest.Item]) bool { return typeOf(e.record) == deleteItemType }
	// What is stored leaves the batch, so that a retry does not put an item again after its deletion.
	for len(b.items) > 0 {
		n, write := 1, c.putItems
		if isDeletion(b.items[0]) {
			write = c.deleteItems
		}
		for n < len(b.items) && isDeletion(b.items[n]) == isDeletion(b.items[0]) {
			n++
		}
		if err := write(ctx, b.items[:n], b.dead); err != nil {
			return err
		}
		b.items = b.items[n:]
	}
	return nil
}

func (c *Consumer) putItems(ctx context.Context, items []sourced[ingest.Item], dead map[*kgo.Record]error) error {
	return put(ctx, items, c.writer.PutItems, dead)
}

// deleteItems dates each deletion by its record, so that it means the same however late it is read.
func (c *Consumer) deleteItems(ctx context.Context, items []sourced[ingest.Item], dead map[*kgo.Record]error) error {
	deletions := make([]sourced[ingest.ItemDeletion], len(items))
	for i, item := range items {
		deletions[i] = sourced[ingest.ItemDeletion]{ingest.ItemDeletion{ID: item.value.ID}, item.record}
		if dated(item.record) {
			deletions[i].value.Time = item.record.Timestamp
		}
	}
	return put(ctx, deletions, c.writer.DeleteItemsAsOf, dead)
}
