package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/store/embedded"
)

// A sharedCopy keeps the last value that it was sent under each key.
type sharedCopy struct {
	values map[string]string
	parts  int
	down   bool
}

func (c *sharedCopy) send(_ context.Context, u featureclient.Update) error {
	if c.down {
		return errors.New("the shared store is down")
	}
	c.parts++
	set := func(value string, key ...any) {
		if c.values[fmt.Sprintln(key...)] = value; value == "" {
			delete(c.values, fmt.Sprintln(key...))
		}
	}
	for _, t := range u.Tiles {
		set(string(t.Row), "tile", t.Entity, t.ID, t.Tile)
	}
	for _, a := range u.Attributes {
		set(string(a.Row), "attributes", a.Entity, a.ID)
	}
	for name, list := range u.Lists {
		set(string(list), "list", name)
	}
	for id, text := range u.Names {
		set(text, "name", id)
	}
	return nil
}

// Whatever is put off, and through checkpoints and crashes, a shared store must end as a copy of
// everything would leave it.
func TestDeferredChangesSurviveCheckpointsAndCrashes(t *testing.T) {
	ok := func(_ any, err error) { t.Helper(); check(t, err) }
	ctx, at := t.Context(), time.Now()
	schema := featureclient.Schema{
		Counters: []featureclient.Counter{
			{Name: "day", Window: 24 * time.Hour, Ranked: true}, {Name: "users", OncePerUser: true, Ranked: true}, {Name: "all", Entity: featureclient.User},
		},
		Lists: []featureclient.AttributeLists{{By: "author"}},
	}
	for seed := range uint64(4) {
		var (
			store  *embedded.Store
			writer *ingest.Writer
		)
		rng, dir, shared := rand.New(rand.NewPCG(seed, 17)), t.TempDir(), &sharedCopy{values: map[string]string{}}
		start := func() {
			store = open(t, dir, embedded.CheckpointEvery(10))
			ok(store.CopyTo(ctx, shared.send))
			features, err := featureclient.New(store, schema)
			check(t, err)
			writer, err = ingest.NewWriter(ctx, store, features, ingest.WithClock(func() time.Time { return at }))
			check(t, err)
			check(t, writer.Defer(ctx, ingest.DeferAll))
		}
		start()
		for step, partsAtStart := 0, shared.parts; step < 80; step++ {
			item := func() string { return fmt.Sprint("item-", rng.IntN(5+step)) }
			user := fmt.Sprint("user-", rng.IntN(5+step/2))
			events := make([]ingest.Event, 8)
			for i := range events {
				events[i] = ingest.Event{User: user, Item: item(), Action: "view", Time: at.Add(-time.Duration(rng.IntN(600)) * time.Minute)}
			}
			ok(writer.Write(ctx, events))
			if step == 15 && shared.parts != partsAtStart {
				t.Fatalf("seed %d: a checkpoint sent changes that may wait", seed)
			}
			switch choice := rng.IntN(12); {
			case choice < 3:
				check(t, writer.PutItems(ctx, []ingest.Item{{ID: item(), Attributes: map[string]string{"author": fmt.Sprint("author-", rng.IntN(3))}}}))
			case choice == 3:
				check(t, writer.EditSets(ctx, []ingest.SetEdit{{Name: "follows/" + user, Add: []string{item()}}}))
			case step <= 15:
			case choice == 4:
				check(t, writer.Defer(ctx, ingest.Deferral(1+rng.IntN(2))))
			case choice == 5:
				shared.down = true // So closing can take no checkpoint, as in a crash.
				check(t, store.Close())
				shared.down = false
				start()
			}
		}
		check(t, writer.Defer(ctx, ingest.DeferNothing))

		whole := &sharedCopy{values: map[string]string{}}
		check(t, store.MarkAllUnsent(ctx))
		ok(store.CopyTo(ctx, whole.send))
		check(t, store.Close())
		if !maps.Equal(shared.values, whole.values) {
			maps.DeleteFunc(whole.values, func(key, value string) bool { return shared.values[key] == value })
			t.Fatalf("seed %d: the shared store has %d values, and lacks %q", seed, len(shared.values), whole.values)
		}
	}
}
