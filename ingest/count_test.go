package ingest_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

// bruteForce counts events, whose times are already clamped, from the definition.
func bruteForce(events []ingest.Event, c featureclient.Counter, now time.Time) map[pipeline.ID]float64 {
	counts := map[pipeline.ID]float64{}
	for _, e := range events {
		id := pipeline.IDOf(e.Item)
		if c.Entity == featureclient.User {
			id = pipeline.IDOf(e.User)
		}
		if (c.Window == 0 || !e.Time.Before(now.Truncate(time.Minute).Add(-c.Window))) &&
			(c.Actions == nil || slices.Contains(c.Actions, e.Action)) &&
			(c.MinValue == nil || e.HasValue && e.Value >= *c.MinValue) {
			counts[id]++
		} else if c.Window == 0 {
			counts[id] += 0 // a ranking for all time holds every item
		}
	}
	return counts
}

func (r *rig) matchBruteForce(events []ingest.Event, users, items []string) {
	r.Helper()
	for _, c := range r.features.Schema().Counters {
		counts := bruteForce(events, c, r.now)
		asked := append([]string{"unknown"}, items...)
		if c.Entity == featureclient.User {
			asked = users
		}
		var want []float64
		for _, id := range idsOf(asked...) {
			want = append(want, counts[id])
		}
		r.equal(fmt.Sprint(c.Name, " at ", r.now), r.read(c.Entity, c.Name, asked...), want)
		if c.Ranked {
			r.equal(fmt.Sprint("top by ", c.Name, " at ", r.now), r.top(c.Name), ranked(counts))
		}
	}
}

func TestCountsAndTopListsEqualBruteForce(t *testing.T) {
	users, items := texts("u", 6), texts("i", 40)
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, schema := rand.New(rand.NewPCG(seed, 0)), richSchema()
			r := newRig(t, schema)
			if seed%2 == 1 {
				schema.Tiles = []time.Duration{time.Minute, 7 * time.Minute, 91 * time.Minute, 910 * time.Minute}
				r.now = time.Date(1969, 12, 20, 0, 0, 0, 0, time.UTC)
				r.check(r.restart(r.store, schema))
			}
			var sent, counted []ingest.Event
			known := map[ingest.Event]bool{}
			for step := range 40 {
				var batch []ingest.Event
				var want ingest.Result
				for i := range rng.IntN(30) {
					e := randomEvent(rng, r.now, users, items)
					if !e.HasValue {
						e.Value = 0
					}
					if rng.IntN(2) == 0 {
						e.ID = fmt.Sprint(step, "-", i)
					}
					if len(sent) > 0 && rng.IntN(4) == 0 {
						e = pick(rng, sent[len(sent)-1], pick(rng, sent...))
					}
					if batch, sent = append(batch, e), append(sent, e); known[e] {
						want.Duplicates++
						continue
					}
					if known[e] = true; e.Time.After(r.now) {
						e.Time = r.now
					}
					if want.Accepted++; e.Time.Before(r.now.Truncate(time.Minute).Add(-30 * day)) {
						want.TooOld++
					}
					counted = append(counted, e)
				}
				r.equal("result", r.write(batch...), want)
				r.matchBruteForce(counted, users, items)

				r.now = r.now.Add(time.Duration(rng.Int64N(int64(pick(rng, time.Second, 2*time.Minute, 3*time.Hour, 9*day)))))
				switch rng.IntN(6) {
				case 0, 1:
					r.check(r.writer.Sweep(t.Context()))
				case 2:
					r.check(r.restart(r.store, schema, ingest.WithBuildProgress(func(ingest.BuildProgress) { t.Error("a plain restart rebuilt") })))
				}
				r.matchBruteForce(counted, users, items)
			}
		})
	}
}

func TestLateMinuteInFiveBatches(t *testing.T) {
	r := newRig(t, richSchema())
	at := start.Add(-20 * time.Minute)
	for batch := range 5 {
		var events []ingest.Event
		for i := range 100 {
			events = append(events, view(fmt.Sprint(batch, "-", i), "a", at))
		}
		r.write(events...)
	}
	r.equal("count", r.count("events_1h", "a"), 500)
}

func TestEventAtTheTimeOfTheReadCounts(t *testing.T) {
	r := newRig(t, richSchema())
	r.now = time.Unix(0, 0).Add(4100 * 5 * day) // where a tile of every size begins
	r.write(ingest.Event{User: "u", Item: "a", Action: "like", Time: r.now})
	for _, counter := range []string{"events_1h", "likes_6h", "likes_12h", "events_30d", "events_all"} {
		r.equal(counter, r.count(counter, "a"), 1)
	}
}

func TestSweepDeletesExpiredTiles(t *testing.T) {
	r := newRig(t, featureclient.DefaultSchema())
	r.write(view("u", "1", start))
	tiles := []featureclient.Tile{{}}
	for _, d := range r.features.Schema().Tiles {
		size := int64(d / time.Minute)
		tiles = append(tiles, featureclient.Tile{Size: size, Start: start.Unix() / 60 / size * size})
	}
	stored := func() (n int) {
		r.check(r.writer.Sweep(t.Context()))
		r.check(r.store.ReadTiles(t.Context(), featureclient.Item, idsOf("1"), tiles, func(int, int, []byte) error { n++; return nil }))
		return n
	}
	r.equal("tiles while young", stored(), 7)
	r.now = start.Add(35*day + 3*time.Hour)
	r.equal("tiles once old", stored(), 1)
	r.equal("all time", r.count("events_all", "1"), 1)

	r.now = start
	r.equal("a count whose tiles are gone is missing", math.IsNaN(r.read(featureclient.Item, "events_30d", "1")[0]), true)
	r.check(r.restart(r.store, featureclient.DefaultSchema()))
	r.equal("and is rebuilt for a clock that was set back", r.count("events_30d", "1"), 1)
}

func TestAFullListKeepsTheBest(t *testing.T) {
	schema := featureclient.Schema{Counters: []featureclient.Counter{{Name: "minute", Window: time.Minute, Ranked: true}}}
	r, rng := newRig(t, schema), rand.New(rand.NewPCG(7, 0))
	var events []ingest.Event
	for i := range 9000 {
		events = append(events, view(strconv.Itoa(i), strconv.Itoa(rng.IntN(7000)), start))
	}
	for batch := range slices.Chunk(events, 3000) {
		r.write(batch...)
	}
	got := r.top("minute")
	r.equal("length", len(got), 4096)
	r.equal("the best", got, ranked(bruteForce(events, schema.Counters[0], start))[:4096])
}

func TestItemsThatWereCrowdedOutReturnWhenOthersFade(t *testing.T) {
	r := newRig(t, featureclient.DefaultSchema())
	var events []ingest.Event
	for item := range 8500 {
		n, at := 4, start.Add(-day+5*time.Minute)
		if item >= 8000 {
			n, at = 3, start
		}
		for user := range n {
			events = append(events, view(strconv.Itoa(user), strconv.Itoa(item), at))
		}
		if item%3 == 0 { // so that its fading cannot be told without reading its row
			events = append(events, view("late", strconv.Itoa(item), start))
		}
	}
	r.write(events...)
	counter := featureclient.Counter{Window: day}
	best := func(at time.Time) []featureclient.Entry {
		all := ranked(bruteForce(events, counter, at))
		return all[:min(4096, len(all))]
	}
	later := start.Add(10 * time.Minute)
	r.equal("read ahead of the clock", slices.Collect(must(r.features.Top(t.Context(), "events_1d", later))), best(later))
	r.equal("before they fade", r.top("events_1d"), best(start))
	r.now = later
	r.equal("after", r.top("events_1d"), best(later))
}

func TestAnAllTimeListReachesEveryItem(t *testing.T) {
	r, rng := newRig(t, featureclient.DefaultSchema()), rand.New(rand.NewPCG(11, 0))
	var events []ingest.Event
	for round := range 4 {
		for i := range 6000 {
			events = append(events, view(fmt.Sprint(round, "-", i), strconv.Itoa(rng.IntN(1+rng.IntN(40_000))), start))
		}
		r.write(events[len(events)-6000:]...)
		r.equal("the list", r.top("events_all"), ranked(bruteForce(events, featureclient.Counter{}, start)))
	}
}

func TestNewestEqualsBruteForce(t *testing.T) {
	r, rng := newRig(t, featureclient.Schema{}), rand.New(rand.NewPCG(3, 0))
	items := texts("i", 3000)
	published, first := map[pipeline.ID]float64{}, map[pipeline.ID]float64{}
	for round := range 6 {
		var events []ingest.Event
		var puts []ingest.Item
		for i := range 1000 {
			item, at := pick(rng, items...), start.Add(-time.Duration(rng.IntN(5000))*time.Second)
			events = append(events, view(fmt.Sprint(round, "-", i), item, at))
			if was, ok := first[pipeline.IDOf(item)]; !ok || float64(at.Unix()) < was {
				first[pipeline.IDOf(item)] = float64(at.Unix())
			}
			if i%4 == 0 {
				item = pick(rng, items...)
				puts = append(puts, ingest.Item{ID: item, Published: at.Add(-time.Hour)}, ingest.Item{ID: pick(rng, items...)})
				published[pipeline.IDOf(item)] = float64(at.Add(-time.Hour).Unix())
			}
		}
		r.write(events...)
		r.check(r.writer.PutItems(t.Context(), puts))
		dates := maps.Clone(first)
		maps.Copy(dates, published)
		r.equal("newest", r.list(featureclient.NewestList), ranked(dates)[:min(2048, len(dates))])
	}
}
