package kafka

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest/internal/vectors"
	"github.com/winnowfeed/winnow/ingest/message"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// memberIDs returns the ids of both spellings of each member of a set.
func memberIDs(members []string) string {
	var ids []string
	for _, member := range members {
		ids = append(ids, fmt.Sprint(uint64(pipeline.IDOf(member))), fmt.Sprint(uint64(pipeline.IDOf(attr.Text(member)))))
	}
	slices.Sort(ids)
	return strings.Join(slices.Compact(ids), " ")
}

// The Flink job must make the same of each record, and refuse the same ones.
func TestVectorsOfRecords(t *testing.T) {
	declared := []featureclient.Attribute{{Entity: featureclient.Item, Name: "year", Type: pipeline.TypeInt}}
	vectors.Check(t, "records", func(in struct{ Format, Type, Text, Hex string }) map[string]any {
		value, err := hex.DecodeString(in.Hex)
		if err != nil {
			t.Fatal(err)
		}
		r := &kgo.Record{Topic: "t", Partition: 3, Offset: 77, Timestamp: time.UnixMilli(1800000000123), Value: append(value, in.Text...)}
		if in.Type != "" {
			r.Headers = []kgo.RecordHeader{{Key: typeHeader, Value: []byte(in.Type)}}
		}
		var b batch
		switch err := b.add(decoder{Format(in.Format), message.JSON()}, r); {
		case err != nil:
		case len(b.events) > 0:
			e := b.events[0]
			marker := sha256.Sum256([]byte(e.Key()))
			out := map[string]any{
				"marker": hex.EncodeToString(marker[:16]), "user": e.User, "item": e.Item,
				"action": tile.FoldAction(e.Action), "time": e.Time.UnixMilli(),
			}
			if e.HasValue {
				out["bits"] = fmt.Sprintf("%x", math.Float64bits(e.Value))
			}
			return out
		case len(b.items) > 0 && in.Type == deleteItemType && pipeline.CheckID(b.items[0].value.ID) == nil:
			return map[string]any{"delete": b.items[0].value.ID}
		case len(b.sets) > 0:
			edit := b.sets[0].value
			return map[string]any{"set": ranking.SetName(edit.Name), "add": memberIDs(edit.Add), "remove": memberIDs(edit.Remove)}
		case len(b.removals) > 0 && b.removals[0].value.Into != "":
			return map[string]any{"erase": b.removals[0].value.Users[0], "into": b.removals[0].value.Into}
		case len(b.items) > 0 && b.items[0].value.Validate(declared) == nil:
			item := b.items[0].value
			out := map[string]any{"item": item.ID}
			for name, text := range item.Attributes {
				out["@"+name] = text
			}
			if !item.Expires.IsZero() {
				out["expires"] = item.Expires.UnixMilli()
			}
			if !item.Published.IsZero() {
				out["@published"] = strconv.FormatFloat(float64(item.Published.UnixMilli())/1000, 'f', -1, 64)
			}
			return out
		case len(b.users) > 0 && b.users[0].value.Validate(declared) == nil:
			out := map[string]any{"user": b.users[0].value.ID}
			for name, text := range b.users[0].value.Attributes {
				out["@"+name] = text
			}
			return out
		case len(b.removals) > 0 && pipeline.CheckID(b.removals[0].value.Users[0]) == nil:
			return map[string]any{"erase": b.removals[0].value.Users[0]}
		}
		return map[string]any{"dead": true}
	})
}
