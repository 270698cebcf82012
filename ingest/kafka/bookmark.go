package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow/internal/wire"
)

// A bookmark is the consumer's place in a topic.
type bookmark struct {
	Topic string `json:"topic"`
	// TopicID tells a topic from one that was made again under its name.
	TopicID string `json:"topic_id"`
	// Next is the first offset of each partition that is not stored.
	Next map[int32]int64 `json:"next"`
	// Unmarked is nil only in a bookmark whose reader marked no changes as applied.
	Unmarked *stretch `json:"unmarked"`
}

// A stretch is the start of a topic, whose erasures and edits were applied but not marked.
type stretch struct {
	// Next is the offset of each partition at which the stretch ends.
	Next map[int32]int64 `json:"next,omitempty"`
	// Until is a time, in Unix milliseconds, by which all of it had been read. It tells
	// the stretch from the start of a topic that is made later.
	Until int64 `json:"until,omitempty"`
}

func (s *stretch) holds(r *kgo.Record) bool {
	return r.Offset < s.Next[r.Partition] && r.Timestamp.UnixMilli() <= s.Until
}

// in returns the place from which to read a topic: b itself, or the start if b was made
// under another name or id.
func (b bookmark) in(topic string, id kadm.TopicID) bookmark {
	noID := kadm.TopicID{}.String() // what a broker from before topic ids reports
	if b.Unmarked == nil {
		b.Unmarked = &stretch{}
		if b.Topic == topic && (b.TopicID == id.String() || b.TopicID == noID || id.String() == noID) {
			b.Unmarked = &stretch{Next: b.Next, Until: time.Now().UnixMilli()}
		}
	}
	if b.Topic != topic {
		b.Unmarked = &stretch{}
	}
	if b.Topic != topic || b.TopicID != id.String() {
		b.Topic, b.TopicID, b.Next = topic, id.String(), map[int32]int64{}
	}
	return b
}

func readBookmark(ctx context.Context, w Writer) (bookmark, error) {
	blob, err := w.Bookmark(ctx)
	if err != nil {
		return bookmark{}, err
	}
	return decodeBookmark(blob)
}

// decodeBookmark returns the zero bookmark for nil.
func decodeBookmark(blob []byte) (b bookmark, err error) {
	if blob == nil {
		return b, nil
	}
	r := wire.Open(blob)
	if err = r.Err(); err == nil {
		err = json.Unmarshal(r.Rest(), &b)
	}
	if err != nil {
		return b, fmt.Errorf("read the bookmark: %w", err)
	}
	return b, nil
}

func (b bookmark) encode() []byte {
	text, _ := json.Marshal(b) // nothing in a bookmark can fail to marshal
	return append([]byte{wire.Version}, text...)
}
