package ingest_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

func TestSimilarCountsSharedUsers(t *testing.T) {
	r, rng := newRig(t, featureclient.Schema{}, ingest.WithSimilarActions("like"), ingest.WithSimilarMinValue(2)), rand.New(rand.NewPCG(1, 0))
	users, items := texts("u", 30), texts("i", 21) // so few that every pair of a user's is near
	liked := map[[2]string]bool{}
	for range 20 {
		var events []ingest.Event
		for range 100 {
			e := randomEvent(rng, start, users, items)
			if events = append(events, e); e.Action == "like" && e.HasValue && e.Value >= 2 {
				liked[[2]string{e.User, e.Item}] = true
			}
		}
		r.write(events...)
	}
	for _, item := range items {
		want := map[pipeline.ID]float64{}
		for pair := range liked {
			if pair[1] != item && liked[[2]string{pair[0], item}] {
				want[pipeline.IDOf(pair[1])]++
			}
		}
		r.equal(item, r.list(featureclient.SimilarList(pipeline.IDOf(item))), ranked(want))
	}
}

func TestSimilarFades(t *testing.T) {
	const halfLife = 16 * time.Minute // Its ticks are minutes.
	p, rng := newSite(t, newMemoryShared(t)).process(), rand.New(rand.NewPCG(3, 0))
	users, items := texts("u", 12), texts("i", 21) // so few that every pair of a user's is near
	var events []ingest.Event
	for _, user := range users {
		for _, item := range items {
			if rng.IntN(2) == 0 {
				events = append(events, view(user, item, start.Add(-time.Duration(rng.IntN(700))*time.Minute)))
			}
		}
	}
	rng.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	// The first part is counted without fading, so the lists are built again.
	for i, h := range []time.Duration{0, halfLife, halfLife} {
		p.check(p.start("p", featureclient.Schema{}, ingest.WithSimilarHalfLife(h)))
		p.check(p.send(events[i*len(events)/3 : (i+1)*len(events)/3]))
	}

	for _, item := range items {
		want, latest := map[pipeline.ID]float64{}, 0.0
		for _, a := range events {
			for _, b := range events {
				if a.User == b.User && a.Item == item && b.Item != item {
					weight := math.Exp2(float64(max(a.Time.Sub(start), b.Time.Sub(start))) / float64(halfLife))
					want[pipeline.IDOf(b.Item)] += weight
					latest = max(latest, weight)
				}
			}
		}
		for _, store := range []featureclient.Store{p.local, p.shared} {
			p.features = must(featureclient.New(store, featureclient.Schema{}))
			list := p.list(featureclient.SimilarList(pipeline.IDOf(item)))
			p.equal("neighbours of "+item, len(list), len(want))
			for _, e := range list {
				if math.Abs(e.Score/(want[e.ID]/latest)-1) > 1e-5 {
					t.Fatalf("item %s has met %d with a weight of %v, want %v", item, e.ID, e.Score, want[e.ID]/latest)
				}
			}
		}
	}
	err := p.start("p", featureclient.Schema{}, ingest.WithSimilarHalfLife(time.Second))
	p.equal("a second is refused", errors.Is(err, pipeline.ErrInvalid), true)
}

func TestFadingLetsNewNeighboursReplaceAFullList(t *testing.T) {
	r := newRig(t, featureclient.Schema{}, ingest.WithSimilarHalfLife(day))
	var events []ingest.Event
	meet := func(other int, at time.Time) {
		user := fmt.Sprint(len(events))
		events = append(events, view(user, "0", at), view(user, strconv.Itoa(other), at))
	}
	for i := range 200 * 10 {
		meet(1+i%200, start.Add(-30*day))
	}
	for i := range 50 {
		meet(1000+i, start)
	}
	r.write(events...)
	for _, e := range r.list(featureclient.SimilarList(0))[:50] {
		if e.ID < 1000 || math.Abs(e.Score-1) > 1e-5 {
			t.Fatalf("%v is among the best 50, which should be today's with a weight of 1", e)
		}
	}
}

func TestRecentIsTheLastFiftyByEventTime(t *testing.T) {
	r, rng := newRig(t, featureclient.Schema{}), rand.New(rand.NewPCG(2, 0))
	latest := map[pipeline.ID]float64{}
	for _, ago := range rng.Perm(200) {
		id, at := rng.IntN(90), start.Add(-time.Duration(ago)*time.Second)
		r.write(view("u", strconv.Itoa(id), at))
		latest[pipeline.ID(id)] = max(latest[pipeline.ID(id)], float64(at.Unix()))
		r.equal("recent", r.list(featureclient.RecentList("u")), ranked(latest)[:min(50, len(latest))])
	}
}

func TestNewNeighbourEntersAFullList(t *testing.T) {
	r := newRig(t, featureclient.Schema{})
	var events []ingest.Event
	meet := func(other int) {
		user := fmt.Sprint(len(events))
		events = append(events, view(user, "0", start), view(user, strconv.Itoa(other), start))
	}
	for i := range 200 * 5 {
		meet(1 + i%200)
	}
	for i := range 1000 {
		if meet(1000 + i); i%10 == 0 { // a frequent newcomer, among many met once
			meet(999)
		}
	}
	r.write(events...)
	list := r.list(featureclient.SimilarList(0))
	if len(list) != 200 || list[0].ID != 999 || list[0].Score < 75 || list[0].Score > 110 {
		t.Errorf("%d neighbours, led by %v; want 200, led by 999 at about 100", len(list), list[0])
	}
}
