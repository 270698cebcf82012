package ingest_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

func listsSchema(by ...string) featureclient.Schema {
	s := featureclient.Schema{
		Counters:   []featureclient.Counter{{Name: "all", Ranked: true}, {Name: "hour", Window: time.Hour, Ranked: true}},
		Attributes: []featureclient.Attribute{{Name: "tags", Type: pipeline.TypeList}},
	}
	for _, attribute := range by {
		s.Lists = append(s.Lists, featureclient.AttributeLists{By: attribute})
	}
	return s
}

func listBy(r *rig, features *featureclient.Client, of, by string, values []string, at time.Time) (entries []featureclient.Entry, err error) {
	for e, err := range must(features.ListBy(r.Context(), of, by, idsOf(values...), at)) {
		if err != nil {
			return entries, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// A listsModel works out lists by attribute from all that was written.
type listsModel struct {
	values    map[string]map[string][]string // by attribute and item
	published map[string]time.Time
	events    []ingest.Event
}

func (m *listsModel) list(of, by string, values []string, at time.Time) []featureclient.Entry {
	scores := map[pipeline.ID]float64{}
	has := func(item string) bool {
		return slices.ContainsFunc(m.values[by][item], func(v string) bool { return slices.Contains(values, v) })
	}
	for item, published := range m.published {
		if has(item) && of == "newest" {
			scores[pipeline.IDOf(item)] = float64(published.Unix())
		} else if has(item) && of == "all" {
			scores[pipeline.IDOf(item)] = 0
		}
	}
	from := at.Truncate(time.Minute).Add(-time.Hour)
	for _, e := range m.events {
		if has(e.Item) && (of == "all" || of == "hour" && !e.Time.Before(from)) {
			scores[pipeline.IDOf(e.Item)]++
		}
	}
	return ranked(scores)
}

func TestListsByAttributeAndSetsMatchAModel(t *testing.T) { testListsBy(t, newMemoryShared(t), 60) }

// testListsBy changes items, events and sets at random, through crashes, changes of the schema
// and spells with no shared store. It reads both the writer's store and the shared one.
func testListsBy(t *testing.T, shared ingest.Shared, steps int) {
	rng := rand.New(rand.NewPCG(1, 2))
	p := newSite(t, shared).process()
	clock := newListsClock(time.Now().Truncate(time.Second))
	schema, items := listsSchema("language", "tags"), texts("i", 700)
	labels := []string{"en", "hi", "7", "ta"}
	m := &listsModel{values: map[string]map[string][]string{"language": {}, "tags": {}}, published: map[string]time.Time{}}
	follows := map[string]bool{}

	change := func(items []string, languages []string) error {
		var puts []ingest.Item
		for _, id := range items {
			item := ingest.Item{ID: id, Published: clock.now().Add(-time.Duration(rng.IntN(500)) * time.Second)}
			if m.published[id] = item.Published; len(languages) == 1 || rng.IntN(4) > 0 {
				language, tags := pick(rng, languages...), labels[rng.IntN(3):][:rng.IntN(3)]
				item.Attributes = map[string]string{"language": language, "tags": strings.Join(tags, "|")}
				m.values["language"][id], m.values["tags"][id] = []string{language}, tags
			}
			puts = append(puts, item)
		}
		return p.writer.PutItems(p.Context(), puts)
	}
	changeSome := func() error {
		switch rng.IntN(4) {
		case 0:
			return change(items[rng.IntN(600):][:20], []string{"en", "hi", "7", ""})
		case 1: // The only item in a language comes and goes.
			return change(items[699:], []string{pick(rng, "ta", "en")})
		case 2:
			add, remove := pick(rng, labels[:2]...), pick(rng, labels[2:]...)
			if rng.IntN(2) == 0 {
				add, remove = remove, add
			}
			follows[add], follows[remove] = true, false
			return p.writer.EditSets(p.Context(), []ingest.SetEdit{{Name: "follows/u1", Add: []string{add}, Remove: []string{remove}}})
		}
		var events []ingest.Event
		for range 300 {
			e := view("u1", pick(rng, items...), clock.now().Add(-time.Duration(rng.IntN(5000))*time.Second))
			e.ID = strconv.Itoa(len(m.events))
			events, m.events = append(events, e), append(m.events, e)
		}
		return p.send(events)
	}
	opts := []ingest.Option{ingest.WithClock(clock.now), ingest.WithSimilarActions("none")}
	p.check(p.start("p", listsSchema(), opts...))
	p.check(change(items, []string{"en"}))
	p.check(p.start("p", schema, opts...))

	for step := range steps {
		switch clock.advance(time.Duration(rng.IntN(400)) * time.Second); step % 12 {
		case 3, 4, 5: // The change is stored, and the process dies before the shared store has it.
			p.left = 0
			if err := changeSome(); err != nil && !errors.Is(err, errCrash) {
				t.Fatal(err)
			}
			p.left = -1
			p.check(p.start("p", schema, opts...))
		case 8: // The shared store is left behind.
			p.check(change(items[699:], []string{"ta"}))
			p.reopen()
			p.writer = must(ingest.NewWriter(p.Context(), p.local, must(featureclient.New(p.local, schema)), opts...))
			p.check(errors.Join(changeSome(), change(items[699:], []string{"hi"})))
			p.check(p.start("p", schema, opts...))
		case 11: // The lists are dropped for a while.
			p.check(change(items[699:], []string{"ta"}))
			p.check(p.start("p", listsSchema("tags"), opts...))
			p.check(errors.Join(changeSome(), change(items[699:], []string{"hi"})))
			p.check(p.start("p", schema, opts...))
		default:
			p.check(changeSome())
		}
		for name, store := range map[string]featureclient.Store{"embedded": p.local, "shared": shared} {
			features := must(featureclient.New(store, schema))
			for _, of := range []string{"newest", "all", "hour"} {
				at := clock.now().Add(time.Duration(step%2) * 20 * time.Minute)
				for by, values := range map[string][]string{"language": {labels[step%4], "ta"}, "tags": labels[step%3:]} {
					what := fmt.Sprintf("step %d: %s by %s %v on the %s store", step, of, by, values, name)
					p.equal(what, must(listBy(p.rig, features, of, by, values, at)), m.list(of, by, values, at))
				}
			}
			set := must(features.Set(p.Context(), "follows/u1"))
			for _, label := range labels {
				p.equal(fmt.Sprintf("step %d: %s followed on the %s store", step, label, name), set.Contains(pipeline.IDOf(label)), follows[label])
			}
		}
	}
}

func TestALongListByAttributeEndsOrSaysThatItWasCut(t *testing.T) {
	p, schema := newSite(t, newMemoryShared(t)).process(), listsSchema("language")
	p.check(p.start("p", schema))
	var items []ingest.Item
	for _, id := range texts("i", 20_000) {
		items = append(items, ingest.Item{ID: id, Attributes: map[string]string{"language": "en"}})
	}
	p.check(p.writer.PutItems(p.Context(), items))

	entries, err := listBy(p.rig, must(featureclient.New(p.local, schema)), "all", "language", []string{"en"}, p.now)
	p.equal("the embedded store", []any{len(entries), err}, []any{20_000, nil})
	shared, err := listBy(p.rig, must(featureclient.New(p.shared, schema)), "all", "language", []string{"en"}, p.now)
	p.equal("the shared store", []any{shared, err}, []any{entries[:4096], featureclient.ErrListCut})

	_, err = must(featureclient.New(p.shared, listsSchema("tags"))).ListBy(p.Context(), "all", "tags", nil, p.now)
	p.equal("lists that no writer keeps are not built", errors.Is(err, featureclient.ErrNotBuilt), true)
}

// A listsClock is safe to read while the test moves it.
type listsClock struct{ millis atomic.Int64 }

func newListsClock(start time.Time) *listsClock {
	c := &listsClock{}
	c.millis.Store(start.UnixMilli())
	return c
}

func (c *listsClock) now() time.Time          { return time.UnixMilli(c.millis.Load()) }
func (c *listsClock) advance(d time.Duration) { c.millis.Add(d.Milliseconds()) }
