//go:build integration

package flink_test

import (
	"cmp"
	"encoding/csv"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

// A lens is the ratings of MovieLens's first users as events, with its 22 years squeezed into the
// last 40 days.
type lens struct {
	truth
	sendings []sending // the events shuffled, and a tenth of them again
}

// lensRatings is as many as a busy machine gets through in a few minutes.
const lensRatings = 20_000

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
	l, genres := lens{truth: truth{genres: map[string]string{}}}, map[string]string{}
	for _, row := range rows("movies.csv") {
		genres[item(row[0])] = row[2]
	}
	const first, last = 828124615, 1537799250
	rng, now := rand.New(rand.NewPCG(7, 0)), time.Now()
	for i, row := range rows("ratings.csv")[:lensRatings] {
		age := (last - must(strconv.ParseFloat(row[3], 64))) / (last - first) * float64(40*24*time.Hour)
		e := ingest.Event{
			User: row[0], Item: item(row[1]), Time: now.Add(-time.Duration(age)).Truncate(time.Millisecond),
			Value: must(strconv.ParseFloat(row[2], 64)), HasValue: true,
		}
		l.genres[e.Item] = genres[e.Item]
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
