package kafka

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A topic is read again from its start when its id changes, or when a broker loses the
// end of a partition. The writer recognises the events. This file recognises the other
// records, which are erasures and edits of items and users: carrying one out a second
// time would undo what was stored after it.

// isChange reports whether r is anything but an event or a transaction's marker.
func isChange(r *kgo.Record) bool { return !r.Attrs.IsControl() && typeOf(r) != eventType }

// recordKey identifies a record. It leaves out the topic's name and id, which can change
// while the records stay. The timestamp tells it from a later record at the same offset.
func recordKey(r *kgo.Record) string {
	return fmt.Sprintf("record/%d/%d/%s", r.Partition, r.Offset, contentKey(r))
}

// contentKey is what a record has in common with its copy in a mirrored topic.
func contentKey(r *kgo.Record) string {
	return fmt.Sprintf("%d/%q/%s", r.Timestamp.UnixMilli(), typeOf(r), r.Value)
}

// keysOf returns the keys under which a change is marked as applied.
func (b bookmark) keysOf(r *kgo.Record) []string {
	return []string{recordKey(r), contentKey(r), fmt.Sprintf("topic/%s/%s/%s", b.Topic, b.TopicID, contentKey(r))}
}

// findRepeats returns those of the changes among records that have been applied before,
// and the keys with which to mark the others.
func (c *Consumer) findRepeats(ctx context.Context, records []*kgo.Record) (repeats map[*kgo.Record]bool, fresh []string, err error) {
	place := c.place()
	var changes []*kgo.Record
	var keys []string
	for _, r := range records {
		if isChange(r) {
			changes, keys = append(changes, r), append(keys, place.keysOf(r)...)
		}
	}
	if len(changes) == 0 {
		return nil, nil, nil
	}
	applied, err := c.writer.Applied(ctx, keys)
	if err != nil {
		return nil, nil, err
	}
	repeats = map[*kgo.Record]bool{}
	for i, r := range changes {
		sameRecord, sameContent, inThisTopic := applied[3*i], applied[3*i+1], applied[3*i+2]
		// Within one topic, equal records at two offsets were both sent, in one millisecond.
		// An equal record from another topic is the original of which this is a copy.
		copied := dated(r) && sameContent && !inThisTopic
		if sameRecord || copied || place.Unmarked.holds(r) {
			repeats[r] = true
		} else {
			fresh = append(fresh, keys[3*i:3*i+3]...)
		}
	}
	return repeats, fresh, nil
}
