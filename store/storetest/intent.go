package storetest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
)

// Intent holds the pools that are read from history equal to a plain reference, for
// signals that arrive in any order and more than once. The history must keep them for
// 45 days. They are events with the actions "intrigued" and "ignored", and go to write,
// or straight to the history if that is nil.
func Intent(t *testing.T, history dedupclient.History, write func(context.Context, []ingest.Event) error) {
	if write == nil {
		write = func(ctx context.Context, events []ingest.Event) error { return history.Append(ctx, signalRows(events)) }
	}
	now := time.Now().Truncate(time.Millisecond) // backends expire rows by their own clocks
	for seed := range uint64(16) {
		rng, user := rand.New(rand.NewPCG(seed, 8)), fmt.Sprint("signaller-", seed)
		rules := dedupclient.IntentRules{Hold: duration.Day, IntriguedFor: 30 * duration.Day, IgnoredFor: 14 * duration.Day, MaxItems: signalledItems}
		if seed >= 2 {
			rules.Hold = oneOf(rng, 0, time.Minute, duration.Day, 7*duration.Day)
			rules.IntriguedFor = oneOf(rng, 0, time.Hour, duration.Day, 3*duration.Day, 30*duration.Day)
			rules.IgnoredFor = oneOf(rng, 0, time.Hour, duration.Day, 3*duration.Day, 30*duration.Day)
		}
		events := randomSignals(rng, user, now, rules)
		arriving := slices.Concat(events, events[:len(events)/3])
		rng.Shuffle(len(arriving), func(i, j int) { arriving[i], arriving[j] = arriving[j], arriving[i] })
		for batch := range slices.Chunk(arriving, 10+rng.IntN(100)) {
			check(t, write(t.Context(), batch))
		}
		for _, later := range []time.Duration{0, time.Millisecond, time.Second, 2 * duration.Day} {
			got, err := dedupclient.ReadIntent(t.Context(), history, user, now.Add(later), rules)
			check(t, err)
			what, want := fmt.Sprintf("seed %d, %+v, %v on", seed, rules, later), applyInOrder(events, now.Add(later), rules)
			for id := range pipeline.ID(signalledItems + 1) {
				equal(t, fmt.Sprintf("%s: item %d", what, id), got.Pool(id), want[id])
			}
			for _, pool := range []dedupclient.Pool{dedupclient.PoolIntrigued, dedupclient.PoolIgnored} {
				members := maps.Clone(want)
				maps.DeleteFunc(members, func(_ pipeline.ID, p dedupclient.Pool) bool { return p != pool })
				equal(t, fmt.Sprintf("%s: the %s", what, pool), slices.Sorted(slices.Values(got.Items(pool))), slices.Sorted(maps.Keys(members)))
			}
		}
	}
}

const signalledItems = 120

func oneOf[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

// randomSignals works back from now, by steps that end on and beside the rules' edges.
func randomSignals(rng *rand.Rand, user string, now time.Time, rules dedupclient.IntentRules) (events []ingest.Event) {
	for item := range signalledItems {
		var age time.Duration
		for range 1 + rng.IntN(5) {
			age += oneOf(rng, 0, rules.Hold, rules.Hold, rules.IntriguedFor, rules.IgnoredFor, time.Duration(rng.IntN(72))*time.Hour)
			age = max(0, age+oneOf(rng, -time.Second, -time.Millisecond, 0, 0, time.Millisecond, time.Second))
			if age < 44*duration.Day {
				events = append(events, ingest.Event{User: user, Item: strconv.Itoa(item), Action: oneOf(rng, "intrigued", "ignored"), Time: now.Add(-age)})
			}
		}
	}
	return events
}

// applyInOrder is the reference: a state for each item, which each signal moves in turn.
func applyInOrder(events []ingest.Event, now time.Time, rules dedupclient.IntentRules) map[pipeline.ID]dedupclient.Pool {
	type state struct {
		pool           dedupclient.Pool
		since, expires time.Time
	}
	states := map[pipeline.ID]state{}
	for _, e := range slices.SortedFunc(slices.Values(events), func(a, b ingest.Event) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(signalKind(a), signalKind(b))) // at one time, intrigued first
	}) {
		id := pipeline.IDOf(e.Item)
		switch s := states[id]; {
		case signalKind(e) == dedupclient.Intrigued:
			states[id] = state{dedupclient.PoolIntrigued, e.Time, e.Time.Add(rules.IntriguedFor)}
		case s.pool == dedupclient.PoolIntrigued && e.Time.Before(s.expires) && e.Time.Sub(s.since) < rules.Hold:
		default:
			states[id] = state{dedupclient.PoolIgnored, e.Time, e.Time.Add(rules.IgnoredFor)}
		}
	}
	pools := map[pipeline.ID]dedupclient.Pool{}
	for id, s := range states {
		if now.Before(s.expires) {
			pools[id] = s.pool
		}
	}
	return pools
}

func signalKind(e ingest.Event) dedupclient.Kind {
	if e.Action == "intrigued" {
		return dedupclient.Intrigued
	}
	return dedupclient.Ignored
}

func signalRows(events []ingest.Event) []dedupclient.Row {
	rows := make([]dedupclient.Row, len(events))
	for i, e := range events {
		rows[i] = dedupclient.NewRow(e.User, signalKind(e), e.Time, []pipeline.ID{pipeline.IDOf(e.Item)})
	}
	return rows
}

// BenchmarkIntent reads the pools of a user with 5,000 signals, a row each, from the last
// week. The baseline scans the same rows, one kind after the other, into maps of times,
// and applies no rules.
func BenchmarkIntent(b *testing.B, store dedupclient.Store) {
	const signals, user = 5000, "busy"
	ctx, now, rng := b.Context(), time.Now(), rand.New(rand.NewPCG(8, 8))
	events := make([]ingest.Event, signals)
	for i, item := range rng.Perm(100_000)[:signals] {
		events[i] = ingest.Event{
			User: user, Item: strconv.Itoa(item), Action: oneOf(rng, "intrigued", "ignored", "ignored", "ignored"), Time: now.Add(-time.Duration(i) * 2 * time.Minute),
		}
	}
	if err := store.AppendHistory(ctx, signalRows(events)); err != nil {
		b.Fatal(err)
	}
	history := dedupclient.New(store, dedupclient.WithRateLimit(0))
	rules := dedupclient.IntentRules{Hold: duration.Day, IntriguedFor: 30 * duration.Day, IgnoredFor: 14 * duration.Day, MaxItems: 100_000}
	b.Run("winnow", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			intent, err := dedupclient.ReadIntent(ctx, history, user, now, rules)
			if err != nil || len(intent.Items(dedupclient.PoolIntrigued))+len(intent.Items(dedupclient.PoolIgnored)) != signals {
				b.Fatalf("signals are missing: %v", err)
			}
		}
	})
	b.Run("baseline", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			found := 0
			for _, kind := range []dedupclient.Kind{dedupclient.Intrigued, dedupclient.Ignored} {
				latest, ids := map[pipeline.ID]time.Time{}, []pipeline.ID(nil)
				err := store.ScanHistory(ctx, user, kind, now.Add(-rules.IntriguedFor), rules.MaxItems, func(row dedupclient.Row) bool {
					ids, _ = dedupclient.Decode(ids[:0], row.Items) // a bad row shows in the count
					for _, id := range ids {
						if row.Time.After(latest[id]) {
							latest[id] = row.Time
						}
					}
					return true
				})
				if found += len(latest); err != nil {
					b.Fatal(err)
				}
			}
			if found != signals {
				b.Fatalf("read %d signals", found)
			}
		}
	})
}
