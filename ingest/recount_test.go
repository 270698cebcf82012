package ingest_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

func tagSchema(typ pipeline.Type) featureclient.Schema {
	s := featureclient.Schema{Attributes: []featureclient.Attribute{{Name: "tags", Type: typ}}}
	for _, entity := range []string{"tags", "user+tags"} {
		for a := featureclient.Count; a <= featureclient.Mean; a++ {
			for _, window := range []time.Duration{0, 97 * time.Minute, 7 * day} {
				s.Counters = append(s.Counters, featureclient.Counter{Name: fmt.Sprint(a, window), Entity: entity, Aggregate: a, Window: window})
			}
		}
	}
	return s
}

// aggregate works from the definition, for values that are tenths.
func aggregate(events []ingest.Event, c featureclient.Counter, now time.Time) float64 {
	var count, tenths float64
	var values []float64
	for _, e := range events {
		if c.Window == 0 || !e.Time.Before(now.Truncate(time.Minute).Add(-c.Window)) {
			if count++; e.HasValue {
				values, tenths = append(values, e.Value), tenths+math.Round(e.Value*10)
			}
		}
	}
	mean := tenths / 10 / float64(len(values))
	if len(values) == 0 {
		values = []float64{math.NaN()}
	}
	return []float64{count, tenths / 10, slices.Min(values), slices.Max(values), mean}[c.Aggregate]
}

func TestCountersFollowAttributes(t *testing.T) {
	rng, users, items := rand.New(rand.NewPCG(9, 0)), texts("u", 2), texts("i", 12)
	typ, tags := pipeline.TypeList, map[string]string{}
	r := newRig(t, tagSchema(typ))
	var events []ingest.Event
	for step := range 30 {
		batch := make([]ingest.Event, 8)
		for i := range batch {
			e := randomEvent(rng, r.now, users, items)
			if e.ID, e.Value = fmt.Sprint(step, "-", i), float64(rng.IntN(99)-30)/10; e.Time.After(r.now) {
				e.Time = r.now
			}
			batch[i] = e
		}
		r.write(batch...)
		events = append(events, batch...)
		item := pick(rng, items...)
		tags[item] = pick(rng, "", "a", "b", "a|b", "b|c|b")
		r.check(r.writer.PutItems(t.Context(), []ingest.Item{{ID: item, Attributes: map[string]string{"tags": tags[item]}}}))
		r.now = r.now.Add(time.Duration(rng.Int64N(int64(pick(rng, time.Hour, 2*day)))))
		r.check(r.writer.Sweep(t.Context()))
		if step%10 == 9 { // which rebuilds
			typ = pipeline.TypeList + pipeline.TypeLabel - typ
			r.check(r.restart(r.store, tagSchema(typ)))
		}
		for _, c := range r.features.Schema().Counters {
			for _, tag := range []string{"a", "b", "c", "a|b"} {
				id, paired := pipeline.IDOf(tag), c.Entity != "tags"
				if paired {
					id = featureclient.PairID(pipeline.IDOf(users[1]), id)
				}
				own := slices.DeleteFunc(slices.Clone(events), func(e ingest.Event) bool {
					has := tags[e.Item] == tag
					if typ == pipeline.TypeList {
						has = slices.Contains(strings.Split(tags[e.Item], "|"), tag)
					}
					return !has || paired && e.User != users[1]
				})
				d := pipeline.Data{Name: c.Name}
				r.check(r.features.Read(t.Context(), c.Entity, []pipeline.ID{id}, r.now, &d))
				r.equal(fmt.Sprint("step ", step, ": ", c.Name, " of ", c.Entity, " ", tag), fmt.Sprint(d.Floats[0]), fmt.Sprint(aggregate(own, c, r.now)))
			}
		}
	}
}

func TestItemsAfterEvents(t *testing.T) {
	r := newRig(t, featureclient.Schema{Counters: []featureclient.Counter{{Name: "n", Entity: "authorId", Window: day}}})
	r.write(view("u", "1", start), view("u", "2", start))
	r.equal("before any item has an author", fmt.Sprint(r.read("authorId", "n", "ann", "bob")), "[NaN NaN]")
	ann := map[string]string{"authorid": "ann"}
	r.check(r.writer.PutItems(t.Context(), []ingest.Item{{ID: "1", Attributes: ann}, {ID: "2", Attributes: ann}}))
	r.equal("after", r.read("authorId", "n", "ann", "bob"), []float64{2, 0})
}

func TestAMaximumAddedAfterAMoveIsRight(t *testing.T) {
	schema := featureclient.Schema{Counters: []featureclient.Counter{{Name: "sum", Entity: "author", Aggregate: featureclient.Sum}}}
	r := newRig(t, schema)
	author := func(item, name string) {
		r.check(r.writer.PutItems(t.Context(), []ingest.Item{{ID: item, Attributes: map[string]string{"author": name}}}))
	}
	author("1", "ann")
	author("2", "ann")
	r.write(ingest.Event{User: "u", Item: "1", Action: "rate", Value: 5, HasValue: true}, ingest.Event{User: "u", Item: "2", Action: "rate", Value: 2, HasValue: true})
	author("1", "bob")
	schema.Counters = append(schema.Counters, featureclient.Counter{Name: "max", Entity: "author", Aggregate: featureclient.Max})
	r.check(r.restart(r.store, schema))
	r.equal("maximums", r.read("author", "max", "ann", "bob"), []float64{2, 5})
}
