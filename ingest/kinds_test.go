package ingest_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

// kindsSchema has decayed, once-a-user and undone counters, and ranked sums, on each kind of entity.
func kindsSchema() featureclient.Schema {
	like, unlike := []string{"Like"}, []string{"UNLIKE"}
	s := featureclient.Schema{Lists: []featureclient.AttributeLists{{By: "author"}}}
	for _, entity := range []string{"item", "author", "user", "user+author"} {
		for _, c := range []featureclient.Counter{
			{Name: "fast", HalfLife: 7 * time.Minute},
			{Name: "fading_sum", HalfLife: day, Aggregate: featureclient.Sum},
			{Name: "users", OncePerUser: true},
			{Name: "fading_users", HalfLife: 3 * time.Hour, UndoneBy: unlike},
			{Name: "likes", Actions: like, UndoneBy: unlike},
			{Name: "likes_1d", Actions: like, UndoneBy: unlike, Window: day},
			{Name: "fading_likes", Actions: like, UndoneBy: unlike, HalfLife: 400 * day},
			{Name: "good", MinValue: new(2.0), OncePerUser: true},
			{Name: "rating", Aggregate: featureclient.Mean, OncePerUser: true},
			{Name: "sum", Aggregate: featureclient.Sum},
			{Name: "sum_1d", Aggregate: featureclient.Sum, MinValue: new(0.0), Window: day},
		} {
			c.Entity, c.Ranked = entity, entity == "item" && c.Aggregate != featureclient.Mean
			s.Counters = append(s.Counters, c)
		}
	}
	return s
}

// A kindsModel writes to a ledger, and remembers enough to count everything again by brute force.
type kindsModel struct {
	*process
	rng      *rand.Rand
	mirrored bool
	schema   featureclient.Schema
	log      []ingest.Event // a deleted user's have no user
	users    []string
	authors  map[string]string
}

var kindsAuthors = []string{"ann", "bob", "cy"}

// restart begins a new process. The last one leaves as in a crash if it has a mirror.
func (m *kindsModel) restart(schema featureclient.Schema) {
	clock := ingest.WithClock(func() time.Time { return m.now })
	if m.schema = schema; m.mirrored {
		m.check(m.start("kinds", schema, clock))
		return
	}
	m.reopen()
	m.features = must(featureclient.New(m.local, schema))
	m.writer = must(ingest.NewWriter(m.Context(), m.local, m.features, clock))
}

// writeEvents sends new events, many of them late or at the same instant, shuffled among repeats.
func (m *kindsModel) writeEvents() {
	var batch []ingest.Event
	for range 40 {
		age := time.Duration(m.rng.Int64N(int64(pick(m.rng, time.Minute, 2*time.Hour, 3*day))))
		e := ingest.Event{
			ID: fmt.Sprint(len(m.log)), User: pick(m.rng, m.users...), Item: pick(m.rng, m.items...), Action: pick(m.rng, "view", "like", "like", "unlike"),
			Time: m.now.Add(-age).Truncate(pick(m.rng, time.Millisecond, time.Hour)),
		}
		if m.rng.IntN(4) > 0 {
			e.Value, e.HasValue = float64(m.rng.IntN(12)-3)/2, true
		}
		m.log = append(m.log, e)
		if batch = append(batch, e); m.rng.IntN(3) == 0 {
			again := pick(m.rng, m.log...)
			again.User = cmp.Or(again.User, "gone")
			batch = append(batch, again)
		}
	}
	m.rng.Shuffle(len(batch), func(i, j int) { batch[i], batch[j] = batch[j], batch[i] })
	m.check(m.send(batch))
}

func (m *kindsModel) setAuthor(item string) {
	m.authors[item] = pick(m.rng, kindsAuthors...)
	m.check(m.writer.PutItems(m.Context(), []ingest.Item{{ID: item, Attributes: map[string]string{"author": m.authors[item]}}}))
}

// removeUser merges the first user into an heir, or with none deletes them. A new user takes their place.
func (m *kindsModel) removeUser(heir string) {
	user := m.users[0]
	if heir == "" {
		m.check(m.writer.DeleteUsers(m.Context(), []string{user}))
	} else {
		m.check(m.writer.MergeUser(m.Context(), user, heir))
	}
	for i := range m.log {
		if m.log[i].User == user {
			m.log[i].User = heir
		}
	}
	m.users = append(m.users[1:], user+"x")
}

// counted returns the events that a counter counts, whatever their age.
func (m *kindsModel) counted(c featureclient.Counter) (events []ingest.Event) {
	needsValue := c.MinValue != nil || c.Aggregate != featureclient.Count
	undoes := func(e ingest.Event) bool { return c.UndoneBy != nil && e.Action == "unlike" }
	for _, e := range m.log {
		if undoes(e) || (c.Actions == nil || e.Action == "like") && (e.HasValue || !needsValue) {
			events = append(events, e)
		}
	}
	if c.OncePerUser || c.UndoneBy != nil {
		strength := func(e ingest.Event) float64 {
			if undoes(e) {
				return math.Inf(1)
			}
			return e.Value
		}
		slices.SortFunc(events, func(a, b ingest.Event) int {
			return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Item, b.Item), b.Time.Compare(a.Time), cmp.Compare(strength(b), strength(a)))
		})
		events = slices.CompactFunc(events, func(a, b ingest.Event) bool { return a.User == b.User && a.Item == b.Item })
		events = slices.DeleteFunc(events, func(e ingest.Event) bool { return e.User == "" || undoes(e) })
	}
	return slices.DeleteFunc(events, func(e ingest.Event) bool { return c.MinValue != nil && e.Value < *c.MinValue })
}

func (m *kindsModel) idOf(entity, user, item string) pipeline.ID {
	if entity == "user+author" {
		return featureclient.PairID(pipeline.IDOf(user), pipeline.IDOf(m.authors[item]))
	}
	return pipeline.IDOf(map[string]string{"item": item, "user": user, "author": m.authors[item]}[entity])
}

func (m *kindsModel) bruteForce(c featureclient.Counter) map[pipeline.ID]float64 {
	minute, totals, counts := m.now.Truncate(time.Minute), map[pipeline.ID]float64{}, map[pipeline.ID]float64{}
	for _, e := range m.counted(c) {
		if c.Window > 0 && e.Time.Before(minute.Add(-c.Window)) {
			continue
		}
		weight := 1.0
		if c.Aggregate != featureclient.Count {
			weight = e.Value
		}
		if c.HalfLife > 0 {
			weight *= math.Pow(0.5, float64(minute.Add(time.Minute).Sub(e.Time))/float64(c.HalfLife))
		}
		id := m.idOf(c.Entity, e.User, e.Item)
		totals[id] += weight
		counts[id]++
	}
	if c.Aggregate == featureclient.Mean {
		for id := range totals {
			totals[id] /= counts[id]
		}
	}
	return totals
}

// agrees allows for the rounding of each weight to nine places. Counts have no terms that cancel,
// so they must agree however far they have faded.
func agrees(c featureclient.Counter, got, want float64) bool {
	scale := math.Abs(want)
	if c.Aggregate != featureclient.Count {
		scale++
	}
	return math.Abs(got-want) <= 1e-7*scale+1e-300
}

func (m *kindsModel) verify(after string) {
	if m.mirrored {
		m.features = must(featureclient.New(m.shared, m.schema))
	}
	for _, c := range m.schema.Counters {
		var ids []pipeline.ID
		for _, user := range m.users {
			for _, item := range m.items {
				ids = append(ids, m.idOf(c.Entity, user, item))
			}
		}
		slices.Sort(ids)
		ids = slices.Compact(ids)
		want, column := m.bruteForce(c), pipeline.Data{Name: c.Name}
		m.check(m.features.Read(m.Context(), c.Entity, ids, m.now, &column))
		for i, got := range column.Floats {
			value, hasEvents := want[ids[i]]
			if missing := c.Aggregate == featureclient.Mean && !hasEvents; missing != math.IsNaN(got) || !missing && !agrees(c, got, value) {
				m.Fatalf("after %s, %s of %s %d is %v, want %v", after, c.Name, c.Entity, ids[i], got, value)
			}
		}
		if !c.Ranked {
			continue
		}
		m.verifyList(after, c, want, m.items, m.top(c.Name))
		var listed []featureclient.Entry
		for e, err := range must(m.features.ListBy(m.Context(), c.Name, "author", idsOf("ann"), m.now)) {
			m.check(err)
			listed = append(listed, e)
		}
		m.verifyList(after, c, want, slices.DeleteFunc(slices.Clone(m.items), func(item string) bool { return m.authors[item] != "ann" }), listed)
	}
}

func (m *kindsModel) verifyList(after string, c featureclient.Counter, values map[pipeline.ID]float64, items []string, got []featureclient.Entry) {
	scores := map[pipeline.ID]float64{}
	for _, id := range idsOf(items...) {
		if values[id] > 0 || c.Window+c.HalfLife == 0 {
			scores[id] = values[id]
		}
	}
	want := ranked(scores)
	if !slices.EqualFunc(got, want, func(a, b featureclient.Entry) bool { return a.ID == b.ID && agrees(c, a.Score, b.Score) }) {
		m.Fatalf("after %s, the list of %s is\n%v, want\n%v", after, c.Name, got, want)
	}
}

// testKinds reads from the shared store, or from the ledger if that is nil.
func testKinds(t *testing.T, shared ingest.Shared, seed uint64, rounds int) {
	m := &kindsModel{
		process: newSite(t, shared).process(), rng: rand.New(rand.NewPCG(seed, 0)), mirrored: shared != nil,
		users: []string{"a", "b", "c", "d"}, authors: map[string]string{},
	}
	// The run lies in the future, so that a server's own clock expires nothing.
	m.now = time.Date(time.Now().Year()+1, 6, 1, 15, 37, 20, 0, time.UTC)
	m.restart(kindsSchema())
	for _, item := range m.items {
		m.setAuthor(item)
	}
	steps := []struct {
		name string
		do   func()
	}{
		{"a move", func() { m.setAuthor(pick(m.rng, m.items...)) }},
		{"a move and a restart", func() { m.setAuthor(pick(m.rng, m.items...)); m.restart(m.schema) }},
		{"a merge", func() { m.removeUser(m.users[1]) }},
		{"a deletion", func() { m.removeUser("") }},
		{"a sweep", func() { m.check(m.writer.Sweep(m.Context())) }},
		{"a build", func() {
			fewer := kindsSchema()
			fewer.Counters = slices.DeleteFunc(fewer.Counters, func(featureclient.Counter) bool { return m.rng.IntN(2) == 0 })
			m.restart(fewer)
			m.writeEvents()
			m.restart(kindsSchema())
		}},
	}
	for range rounds {
		for _, i := range m.rng.Perm(len(steps)) {
			m.writeEvents()
			m.verify("a write")
			m.now = m.now.Add(pick(m.rng, time.Second, 20*time.Minute, 11*time.Hour))
			steps[i].do()
			m.verify(steps[i].name)
		}
	}
}

func TestCounterKindsEqualBruteForce(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("embedded/", seed), func(t *testing.T) { testKinds(t, nil, seed, 3) })
		t.Run(fmt.Sprint("shared/", seed), func(t *testing.T) { testKinds(t, newMemoryShared(t), seed, 2) })
	}
}

func TestOneUserCannotLiftAnItem(t *testing.T) {
	r := newRig(t, featureclient.Schema{Counters: []featureclient.Counter{{Name: "hot", HalfLife: time.Hour, OncePerUser: true, Ranked: true}}})
	events := []ingest.Event{view("ann", "1", r.now.Add(-time.Minute)), view("bob", "1", r.now.Add(-time.Minute))}
	for i := range 10_000 {
		events = append(events, view("bot", "2", r.now.Add(-time.Duration(i)*time.Millisecond)))
	}
	r.write(events...)
	for _, wait := range []time.Duration{0, 3650 * day} { // The order outlasts what a float can hold.
		r.now = r.now.Add(wait)
		top := r.top("hot")
		if len(top) != 2 || top[0].ID != 1 || top[1].Score > 1 {
			t.Fatalf("after %s, the list is %v", wait, top)
		}
	}
}
