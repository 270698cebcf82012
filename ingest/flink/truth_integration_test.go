//go:build integration

package flink_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

// A truth is all the distinct events that were sent, from which it works out by brute force what
// must be stored. Users have decimal ids.
type truth struct {
	events []ingest.Event
	genres map[string]string // of every item; empty for one that was never put
}

// group returns the events of each id of an entity.
func (t truth) group(entity string) map[pipeline.ID][]*ingest.Event {
	by, paired := strings.CutPrefix(entity, "user+")
	groups := map[pipeline.ID][]*ingest.Event{}
	for i := range t.events {
		e := &t.events[i]
		texts := map[string]string{"item": e.Item, "user": e.User, "genres": t.genres[e.Item]}
		for text := range strings.FieldsFuncSeq(texts[by], func(r rune) bool { return r == '|' }) {
			id := pipeline.IDOf(text)
			if paired {
				id = featureclient.PairID(pipeline.IDOf(e.User), id)
			}
			groups[id] = append(groups[id], e)
		}
	}
	return groups
}

// latest returns the last event of each user for each item.
func latest(events []*ingest.Event) []*ingest.Event {
	last := map[[2]string]*ingest.Event{}
	for _, e := range events {
		if key := [2]string{e.User, e.Item}; last[key] == nil || e.Time.After(last[key].Time) {
			last[key] = e
		}
	}
	return slices.Collect(maps.Values(last))
}

// bruteForce returns the value of a counter. One that counts once a user must take every action.
func bruteForce(c featureclient.Counter, events []*ingest.Event, now time.Time) float64 {
	if c.OncePerUser {
		events = latest(events)
	}
	var count, sum float64
	least, most, minute := math.Inf(1), math.Inf(-1), now.Truncate(time.Minute)
	for _, e := range events {
		if (c.Window == 0 || !e.Time.Before(minute.Add(-c.Window))) &&
			(len(c.Actions) == 0 || slices.Contains(c.Actions, e.Action)) && (c.MinValue == nil || e.Value >= *c.MinValue) {
			weight := 1.0
			if c.HalfLife != 0 {
				weight = math.Exp2(-float64(minute.Add(time.Minute).Sub(e.Time)) / float64(c.HalfLife))
			}
			count, sum, least, most = count+weight, sum+weight*e.Value, min(least, e.Value), max(most, e.Value)
		}
	}
	if count == 0 {
		least, most = math.NaN(), math.NaN()
	}
	return [...]float64{
		featureclient.Count: count, featureclient.Sum: sum, featureclient.Min: least, featureclient.Max: most, featureclient.Mean: sum / count,
	}[c.Aggregate]
}

// wrongCounts compares every counter, top list and name with brute force.
func (t truth) wrongCounts(s *site) (faults []string) {
	features, now := s.features(), time.Now()
	counters := map[string][]featureclient.Counter{}
	for _, c := range features.Schema().Counters {
		counters[c.Entity] = append(counters[c.Entity], c)
	}
	for entity, defs := range counters {
		groups := t.group(entity)
		if entity == "user+item" { // most pairs have nothing to count, so a sample of those will do
			maps.DeleteFunc(groups, func(id pipeline.ID, events []*ingest.Event) bool { return events[0].Action != "hate" && id%100 > 0 })
		}
		ids, names := slices.Sorted(maps.Keys(groups)), make([]string, len(defs))
		for i, c := range defs {
			names[i] = c.Name
		}
		for i, values := range readAll(s, entity, ids, now, names...) {
			faults = append(faults, wrongValues(s, defs[i], ids, values, groups, now)...)
		}
	}
	items := slices.Collect(maps.Keys(t.genres))
	if !slices.Equal(must(features.Names(s.Context(), idsOf(items))), items) {
		faults = append(faults, "the names of items differ")
	}
	return faults
}

// readAll returns the values of some counters for many ids. It asks for a few at a time, so that
// no read times out on a busy machine.
func readAll(s *site, entity string, ids []pipeline.ID, now time.Time, names ...string) [][]float64 {
	features, values := s.features(), make([][]float64, len(names))
	for some := range slices.Chunk(ids, 200) {
		columns := make([]*pipeline.Data, len(names))
		for i, name := range names {
			columns[i] = &pipeline.Data{Name: name, Type: pipeline.TypeFloat}
		}
		must(0, features.Read(s.Context(), entity, some, now, columns...))
		for i, column := range columns {
			values[i] = append(values[i], column.Floats...)
		}
	}
	return values
}

// wrongValues returns the first fault in the values of a counter, or else in its top list.
func wrongValues(s *site, c featureclient.Counter, ids []pipeline.ID, values []float64, groups map[pipeline.ID][]*ingest.Event, now time.Time) []string {
	var ranked []featureclient.Entry
	for i, id := range ids {
		got, want := values[i], bruteForce(c, groups[id], now)
		if near := c.HalfLife != 0 && math.Abs(got-want) < 1e-5; !near && cmp.Compare(got, want) != 0 {
			return []string{fmt.Sprintf("%s of %s %d is %v, want %v", c.Name, c.Entity, id, got, want)}
		}
		ranked = append(ranked, featureclient.Entry{ID: id, Score: want})
	}
	if !c.Ranked || c.HalfLife != 0 { // Rounding decides the order of values that have faded.
		return nil
	}
	got := slices.Collect(must(s.features().Top(s.Context(), c.Name, now)))
	slices.SortStableFunc(ranked, func(a, b featureclient.Entry) int { return cmp.Compare(b.Score, a.Score) })
	if c.Window > 0 { // Only so many cannot have been crowded out of a full shard.
		ranked = ranked[:min(len(ranked), 500)]
	}
	for i, e := range ranked {
		if e.Score > 0 && (i >= len(got) || got[i] != e) {
			return []string{fmt.Sprintf("the top list by %s has %v from place %d, want %v", c.Name, got[min(i, len(got)):min(i+3, len(got))], i, e)}
		}
	}
	return nil
}

// checkViewed compares each user's viewed items with those of their events.
func (t truth) checkViewed(s *site) {
	for user, events := range t.group("user") {
		var want []pipeline.ID
		for _, e := range events {
			want = append(want, pipeline.IDOf(e.Item))
		}
		got := slices.Concat(s.rows(decimal(user), dedupclient.Viewed)...)
		slices.Sort(got)
		slices.Sort(want)
		if got, want = slices.Compact(got), slices.Compact(want); !slices.Equal(got, want) {
			s.Fatalf("user %d has viewed %v, want %v", user, got, want)
		}
	}
}
