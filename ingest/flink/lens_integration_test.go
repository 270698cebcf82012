//go:build integration

package flink_test

import (
	"cmp"
	"encoding/csv"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
)

// A lens is MovieLens as events, with its 22 years squeezed into the last 40 days.
type lens struct {
	events   []ingest.Event
	sendings []sending // the events shuffled, and a tenth of them again
	genres   map[string]string
}

type sending struct {
	ingest.Event
	repeat bool
	order  float64
}

func readLens(t testing.TB) lens {
	rows := func(name string) [][]string {
		return must(csv.NewReader(strings.NewReader(string(must(os.ReadFile(testproc.Data(t, "movielens/"+name)))))).ReadAll())[1:]
	}
	item := func(id string) string { // some ids are hashed
		if strings.HasSuffix(id, "7") {
			return "m" + id
		}
		return id
	}
	l := lens{genres: map[string]string{}}
	for _, row := range rows("movies.csv") {
		l.genres[item(row[0])] = row[2]
	}
	const first, last = 828124615, 1537799250
	rng, now := rand.New(rand.NewPCG(7, 0)), time.Now()
	for i, row := range rows("ratings.csv") {
		age := (last - must(strconv.ParseFloat(row[3], 64))) / (last - first) * float64(40*24*time.Hour)
		e := ingest.Event{
			User: row[0], Item: item(row[1]), Time: now.Add(-time.Duration(age)).Truncate(time.Millisecond),
			Value: must(strconv.ParseFloat(row[2], 64)), HasValue: true,
		}
		e.Action = [...]string{"hate", "hate", "view", "view", "like", "like"}[int(e.Value)]
		if i%3 > 0 { // the rest are known by their fields
			e.ID = strconv.Itoa(i)
		}
		order := rng.Float64()
		l.events, l.sendings = append(l.events, e), append(l.sendings, sending{e, false, order})
		if i%10 == 0 {
			l.sendings = append(l.sendings, sending{e, true, order + (1-order)*rng.Float64()})
		}
	}
	slices.SortFunc(l.sendings, func(a, b sending) int { return cmp.Compare(a.order, b.order) })
	return l
}

// splitItems returns the items that some sendings name, and the others.
func (l lens) splitItems(sendings []sending) (named, others []ingest.Item) {
	isNamed := map[string]bool{}
	for _, e := range sendings {
		isNamed[e.Item] = true
	}
	for _, id := range slices.Sorted(maps.Keys(l.genres)) {
		if item := (ingest.Item{ID: id, Attributes: map[string]string{"genres": l.genres[id]}}); isNamed[id] {
			named = append(named, item)
		} else {
			others = append(others, item)
		}
	}
	return named, others
}

// group returns the events of each id of an entity.
func (l lens) group(entity string) map[pipeline.ID][]*ingest.Event {
	by, paired := strings.CutPrefix(entity, "user+")
	groups := map[pipeline.ID][]*ingest.Event{}
	for i := range l.events {
		e := &l.events[i]
		texts := map[string]string{"item": e.Item, "user": e.User, "genres": l.genres[e.Item]}
		for text := range strings.SplitSeq(texts[by], "|") {
			id := pipeline.IDOf(text)
			if paired {
				id = featureclient.PairID(pipeline.IDOf(e.User), id)
			}
			groups[id] = append(groups[id], e)
		}
	}
	return groups
}

func bruteForce(c featureclient.Counter, events []*ingest.Event, now time.Time) float64 {
	var count, sum float64
	least, most := math.Inf(1), math.Inf(-1)
	for _, e := range events {
		if (c.Window == 0 || !e.Time.Before(now.Truncate(time.Minute).Add(-c.Window))) &&
			(len(c.Actions) == 0 || slices.Contains(c.Actions, e.Action)) && (c.MinValue == nil || e.Value >= *c.MinValue) {
			count, sum, least, most = count+1, sum+e.Value, min(least, e.Value), max(most, e.Value)
		}
	}
	if count == 0 {
		least, most = math.NaN(), math.NaN()
	}
	return [...]float64{
		featureclient.Count: count, featureclient.Sum: sum, featureclient.Min: least, featureclient.Max: most, featureclient.Mean: sum / count,
	}[c.Aggregate]
}

// check compares every counter, top list, name and viewed list with brute force.
func (l lens) check(s *site) {
	features, now := s.features(), time.Now()
	counters := map[string][]featureclient.Counter{}
	for _, c := range jobSchema(s.cfg).Counters {
		counters[c.Entity] = append(counters[c.Entity], c)
	}
	for entity, defs := range counters {
		groups := l.group(entity)
		if entity == "user+item" { // most pairs have nothing to count, so a sample of those will do
			maps.DeleteFunc(groups, func(id pipeline.ID, events []*ingest.Event) bool { return events[0].Action != "hate" && id%100 > 0 })
		}
		ids, columns := slices.Sorted(maps.Keys(groups)), make([]*pipeline.Data, len(defs))
		for i, c := range defs {
			columns[i] = &pipeline.Data{Name: c.Name, Type: pipeline.TypeFloat}
		}
		must(0, features.Read(s.Context(), entity, ids, now, columns...))
		for i, c := range defs {
			var ranked []featureclient.Entry
			for j, id := range ids {
				got, want := columns[i].Floats[j], bruteForce(c, groups[id], now)
				if cmp.Compare(got, want) != 0 {
					s.Errorf("%s of %s %d is %v, want %v", c.Name, entity, id, got, want)
					break
				}
				ranked = append(ranked, featureclient.Entry{ID: id, Score: want})
			}
			if c.Ranked {
				checkTop(s, c, ranked, slices.Collect(must(features.Top(s.Context(), c.Name, now))))
			}
		}
	}

	items := slices.Collect(maps.Keys(l.genres))
	ids := make([]pipeline.ID, len(items))
	for i, item := range items {
		ids[i] = pipeline.IDOf(item)
	}
	if !slices.Equal(must(features.Names(s.Context(), ids)), items) {
		s.Error("the names of items differ")
	}
	for user, events := range l.group("user") {
		var want []pipeline.ID
		for _, e := range events {
			want = append(want, pipeline.IDOf(e.Item))
		}
		got := slices.Concat(s.rows(decimal(user), dedupclient.Viewed)...)
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(slices.Compact(got), want) {
			s.Fatalf("user %d has viewed %v, want %v", user, got, want)
		}
	}
}

// checkTop compares all of a list for all time, and of a window the part that no
// full shard can have crowded out.
func checkTop(s *site, c featureclient.Counter, want, got []featureclient.Entry) {
	slices.SortStableFunc(want, func(a, b featureclient.Entry) int { return cmp.Compare(b.Score, a.Score) })
	if c.Window > 0 {
		want = want[:min(len(want), 500)]
	}
	for i, e := range want {
		if e.Score > 0 && (i >= len(got) || got[i] != e) {
			s.Errorf("the top list by %s has %v from place %d, want %v", c.Name, got[min(i, len(got)):min(i+3, len(got))], i, e)
			return
		}
	}
}
