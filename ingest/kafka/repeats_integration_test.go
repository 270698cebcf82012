//go:build integration

package kafka_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
)

// unmarking is a writer that keeps no record of the changes that were applied.
type unmarking struct{ *ingest.Writer }

func (unmarking) MarkApplied(context.Context, []string) error { return nil }

func (r *rig) editBookmark(edit func(fields map[string]any)) {
	stored, fields := must(r.writer.Bookmark(r.Context())), map[string]any{}
	check(r, json.Unmarshal(stored[1:], &fields))
	edit(fields)
	must(r.writer.Advance(r.Context(), nil, append(stored[:1], must(json.Marshal(fields))...)))
}

func viewBy(user string, item int) *kgo.Record {
	return record("", fmt.Sprintf(`{"id":"%s-%d","user":%[1]q,"item":"%[2]d","action":"view"}`, user, item))
}

// sendAt sends records that all bear one timestamp.
func (r *rig) sendAt(at time.Time, records ...*kgo.Record) {
	for _, record := range records {
		record.Timestamp = at
	}
	r.send(records...)
}

func TestIntegrationReadingAgainUndoesNothing(t *testing.T) {
	t.Parallel()
	at, noID := time.Now().Add(-time.Minute), kadm.TopicID{}.String()
	records := func() []*kgo.Record {
		return []*kgo.Record{
			viewBy("ann", 1), record("erase", `{"id":"ann"}`), viewBy("ann", 2), record("erase", `{"id":"ann"}`),
			record("item", `{"id":"a","attributes":{"year":1993}}`), viewBy("ann", 3), viewBy("ann", 4), viewBy("ann", 5),
		}
	}
	for name, c := range map[string]struct {
		unmarked bool
		rewind   func(r *rig)
	}{
		"the topic gains an id": {rewind: func(r *rig) { r.editBookmark(func(b map[string]any) { b["topic_id"] = noID }) }},
		"the offsets are reset": {rewind: func(r *rig) { r.editBookmark(func(b map[string]any) { b["next"] = map[string]int{} }) }},
		"the first reader marked nothing": {unmarked: true, rewind: func(r *rig) {
			r.editBookmark(func(b map[string]any) { b["topic_id"] = noID; delete(b, "unmarked") })
		}},
		"the topic is copied, to other offsets": {rewind: func(r *rig) {
			r.config.Topic += "-copy"
			must(kafka.Migrate(r.Context(), r.config))
			r.sendAt(at, append([]*kgo.Record{viewBy("bob", 1)}, records()...)...)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := onBroker(t, kafka.Config{Partitions: 1})
			r.sendAt(at, records()...)
			var writer kafka.Writer = r.writer
			if c.unmarked {
				writer = unmarking{r.writer}
			}
			first := r.consume(writer)
			r.awaitMetric("records", "counted", 5)
			check(t, first.stop())
			equal(t, "viewed at first", r.viewed("ann"), []pipeline.ID{3, 4, 5})
			check(t, r.writer.PutItems(t.Context(), []ingest.Item{{ID: "a", Attributes: map[string]string{"year": "1994"}}}))

			c.rewind(r)
			r.consume(r.writer)
			r.awaitMetric("records", "repeat", 5)
			equal(t, "viewed", r.viewed("ann"), []pipeline.ID{3, 4, 5})
			equal(t, "the year that was imported since", r.read(featureclient.Item, "year", "a").Ints, []int64{1994})

			r.send(record("erase", `{"id":"ann"}`))
			await(t, "viewed after a new erasure", func() []pipeline.ID { return r.viewed("ann") }, nil)
		})
	}
}
