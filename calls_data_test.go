//go:build integration

package winnow_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
)

var shopItems = flag.Int("calls.items", 300_000, "items in the catalogue of BenchmarkCalls; it has a tenth as many users and twice as many events")

// shopConfig has a feed for each kind of stage that needs no other server.
const shopConfig = `
data: data
features:
  attributes: [{name: lang, type: label}, {name: author, type: label}, {name: original, type: label}, {name: title, type: label}]
  counters:
    - {name: author_events_1d, entity: author, window: 1d}
    - {name: my_author_events, entity: user+author, window: 30d}
  lists: [{by: lang}, {by: author, of: [newest]}]
  families: [{name: content, features: [{name: embedding, type: vector, dimension: 32}]}]
feeds:
  plain: {pipeline: [trending, popular, drop_seen, top, mark_sent]}
  fields: {pipeline: [popular, drop_seen, {stage: fetch, features: [title, author, events_1d]}, top, mark_sent], fields: [title, author, events_1d]}
  similar: {pipeline: [similar, popular, drop_seen, top, mark_sent]}
  seeds: {pipeline: [{stage: similar, to: seeds}, popular, drop_seen, top, mark_sent]}
  given: {pipeline: [given, {stage: fetch, features: [events_1d, events_all]}, {stage: score, expr: 'log1p(events_1d) + 0.1 * log1p(events_all)'}, top]}
  pairs: {pipeline: [popular, drop_seen, {stage: fetch, features: [author_events_1d, my_author_events]}, {stage: score, expr: my_author_events + log1p(author_events_1d)}, top, mark_sent]}
  language: {pipeline: [{stage: trending, by: lang, from: [request.lang]}, {stage: popular, by: lang, from: [request.lang]}, drop_seen, top, mark_sent]}
  filter: {pipeline: [popular, drop_seen, {stage: fetch, features: [lang]}, {stage: where, column: lang, in: [lang-7]}, top, mark_sent]}
  following: {pipeline: [following, popular, drop_seen, {stage: fetch, features: [author]}, {stage: not_in_set, set: 'mutes/{user}', column: author}, top, mark_sent]}
  caps: {pipeline: [popular, drop_seen, {stage: drop_related, by: original}, {stage: cap, by: author, max: 3, within: 1d}, top, mark_sent]}
  arrange:
    pipeline:
      - popular
      - newest
      - {stage: new_items, views: 100}
      - drop_seen
      - {stage: fetch, features: [author]}
      - {stage: arrange, rules: [{rule: slots, source: new_items, slots: [7]}, {rule: quota, source: newest, min: 0.1, max: 0.3}, {rule: space, column: author, window: 5}]}
      - mark_sent
  nearest: {pipeline: [pool, nearest, popular, drop_seen, {stage: fetch, features: [embedding]}, cosine, top, mark_sent]}
`

// A shop draws generated data: items by Zipf's law with an exponent of 1.05, and users evenly.
type shop struct {
	*rand.Rand
	zipf   *rand.Zipf
	serial int // of the last id that was made up
}

func newShop(seed uint64) *shop {
	rng := rand.New(rand.NewPCG(seed, 18))
	return &shop{Rand: rng, zipf: rand.NewZipf(rng, 1.05, 10, uint64(*shopItems-1))}
}

func shopItem(rank uint64) string { return "v_" + strconv.FormatUint(rank*0x9E3779B97F4A7C15>>8, 36) }
func shopUser(n int) string       { return fmt.Sprintf("u%d@example.com", n) }

func (s *shop) item() string   { return shopItem(s.zipf.Uint64()) }
func (s *shop) user() string   { return shopUser(s.IntN(*shopItems / 10)) }
func (s *shop) author() string { return fmt.Sprint("author-", s.IntN(*shopItems/30)) }

func (s *shop) newID() string {
	s.serial++
	return fmt.Sprint("new-", s.serial)
}

func (s *shop) attributes() map[string]string {
	attributes := map[string]string{"lang": fmt.Sprint("lang-", s.IntN(20)), "author": s.author(), "title": fmt.Sprint("Episode ", s.Uint32())}
	if s.IntN(10) == 0 {
		attributes["original"] = s.item()
	}
	return attributes
}

// vector is near one of 32 axes.
func (s *shop) vector() []float32 {
	v := draw(32, func() float32 { return float32(s.NormFloat64()) / 10 })
	v[s.IntN(len(v))]++
	return v
}

func (s *shop) view(user string, at time.Time) ingest.Event {
	return ingest.Event{ID: fmt.Sprint(s.Uint64()), User: user, Item: s.item(), Action: "view", Time: at}
}

func draw[T any](n int, next func() T) []T {
	all := make([]T, n)
	for i := range all {
		all[i] = next()
	}
	return all
}

// openShop fills a store on disk and serves it. Until the benchmark ends, 200 events a second arrive.
func openShop(b *testing.B) *winnow.Service {
	cfg, _ := configFile(b, shopConfig)
	filling := openService(b, cfg)
	newShop(1).fill(b, filling)
	noError(b, filling.Close()) // The next service starts with the vectors in its index.
	svc := startService(b, cfg)

	stopped := make(chan struct{})
	b.Cleanup(func() { <-stopped })
	go func() {
		defer close(stopped)
		for s, ctx := newShop(2), b.Context(); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			user := s.user()
			if _, err := svc.Events().Write(ctx, draw(20, func() ingest.Event { return s.view(user, time.Now()) })); err != nil && ctx.Err() == nil {
				b.Error(err)
			}
		}
	}()
	return svc
}

func (s *shop) fill(b *testing.B, svc *winnow.Service) {
	const batch = 10_000
	ctx, now := b.Context(), time.Now()
	for first := 0; first < *shopItems; first += batch {
		var items []ingest.Item
		var vectors []featureclient.FamilyRow
		for rank := first; rank < min(first+batch, *shopItems); rank++ {
			id := shopItem(uint64(rank))
			items = append(items, ingest.Item{ID: id, Published: now.Add(-time.Duration(s.Int64N(int64(30 * 24 * time.Hour)))), Attributes: s.attributes()})
			vectors = append(vectors, featureclient.FamilyRow{ID: id, Values: map[string]any{"embedding": s.vector()}})
		}
		noError(b, svc.Events().PutItems(ctx, items))
		noError(b, svc.Features().PutFamily(ctx, "content", now, vectors))
	}

	at, step := now.Add(-72*time.Hour), 72*time.Hour/time.Duration(2**shopItems)
	events := draw(2**shopItems, func() ingest.Event {
		at = at.Add(step)
		return s.view(s.user(), at)
	})
	for some := range slices.Chunk(events, batch) {
		_, err := svc.Events().Write(ctx, some)
		noError(b, err)
	}

	var follows []ingest.SetEdit
	for n := range *shopItems / 10 {
		follows = append(follows, ingest.SetEdit{Name: "follows/" + shopUser(n), Add: draw(30, s.author)})
	}
	for some := range slices.Chunk(follows, 1000) {
		noError(b, svc.Sets().EditSets(ctx, some))
	}
}
