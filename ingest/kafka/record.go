package kafka

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bytedance/sonic"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/message"
)

// maxRecord is a little under what a broker takes by default.
const maxRecord = 990_000

// typeHeader says what a record holds. One without it holds an event.
const typeHeader = "winnow-type"

const (
	eventType = ""
	itemType  = "item"
	userType  = "user"
	eraseType = "erase"
)

func typeOf(r *kgo.Record) string {
	for _, h := range r.Headers {
		if h.Key == typeHeader {
			return string(h.Value)
		}
	}
	return eventType
}

func source(r *kgo.Record) string { return fmt.Sprintf("%s/%d/%d", r.Topic, r.Partition, r.Offset) }

// dated reports whether r has a timestamp. A producer may send -1 for none.
func dated(r *kgo.Record) bool { return r.Timestamp.UnixMilli() > 0 }

func size(r *kgo.Record) int {
	n := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Key) + len(h.Value) + 10
	}
	return n
}

func (f Format) encode(m proto.Message) ([]byte, error) {
	if f == Protobuf {
		return proto.Marshal(m)
	}
	return protojson.Marshal(m)
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// A decoder reads the values of records. It passes over fields that it does not
// know, since a topic often has other readers.
type decoder struct {
	format Format
	json   sonic.API
}

func decode[M any, P interface {
	*M
	proto.Message
}, V any](d decoder, value []byte, fromJSON func(message.Object) P, convert func(P) (V, error)) (v V, err error) {
	if len(value) == 0 {
		return v, errors.New("the record has no value; a tombstone deletes nothing here")
	}
	m := P(new(M))
	if d.format == Protobuf {
		err = proto.Unmarshal(value, m)
	} else {
		var o message.Object
		if o, err = message.Parse(d.json, value); err == nil {
			m = fromJSON(o)
			err = o.Err()
		}
	}
	if err != nil {
		return v, err
	}
	return convert(m)
}

// event gives the same event however often the record is read.
func (d decoder) event(r *kgo.Record) (ingest.Event, error) {
	e, err := decode(d, r.Value, message.Object.Event, message.Event)
	if err != nil {
		return e, err
	}
	if e.ID = e.Key(); e.ID == "" {
		e.ID = fmt.Sprintf("%s/%d", source(r), r.Timestamp.UnixMilli())
	}
	// An event was received when Kafka took it, however long it then waited there.
	if dated(r) && (e.Time.IsZero() || e.Time.After(r.Timestamp)) {
		e.Time = r.Timestamp
	}
	return e, e.Validate()
}

// deadLetter is r with the reason and its source added. If it is too large for
// that, only those two are sent.
func deadLetter(topic string, r *kgo.Record, reason error) *kgo.Record {
	letter := &kgo.Record{Topic: topic}
	if size(r) <= maxRecord {
		letter.Key, letter.Value, letter.Headers = r.Key, r.Value, slices.Clone(r.Headers)
	}
	letter.Headers = append(letter.Headers,
		kgo.RecordHeader{Key: "winnow-error", Value: fmt.Appendf(nil, "%.1000s", reason)},
		kgo.RecordHeader{Key: "winnow-source", Value: []byte(source(r))})
	return letter
}
