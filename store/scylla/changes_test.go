//go:build integration

package scylla_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

const followedItems, followedStaleness = 60, 400 * time.Millisecond

// A following is a writer and a replica of one keyspace, with the events that were written.
type following struct {
	*testing.T
	cfg     scylla.Config
	session *gocql.Session
	ledger  *embedded.Store
	writer  *ingest.Writer
	replica *featureclient.Client
	queries *tableCounter // of the replica

	now    time.Time
	rng    *rand.Rand
	events []ingest.Event
}

// A tableCounter counts the queries that read each table.
type tableCounter struct{ tiles, attributes atomic.Int64 }

func (c *tableCounter) ObserveQuery(_ context.Context, q gocql.ObservedQuery) {
	for table, n := range map[string]*atomic.Int64{".tiles": &c.tiles, ".attributes": &c.attributes} {
		if strings.Contains(strings.ReplaceAll(q.Statement, `"`, ""), table) {
			n.Add(1)
		}
	}
}

func newFollowing(t *testing.T) *following {
	addr := storetest.CQL(t).Addr
	f := &following{T: t, cfg: config(t, addr), session: direct(t, addr), queries: &tableCounter{}, now: time.Now(), rng: rand.New(rand.NewPCG(17, 1))}
	migrate(t, f.cfg)
	var err error
	f.ledger, err = embedded.Open("", embedded.InMemory())
	check(t, err)
	t.Cleanup(func() { check(t, f.ledger.Close()) })
	f.startWriter()
	f.putGenres("first")
	f.write(600)

	watched := f.cfg
	watched.Observer = f.queries
	f.replica, err = featureclient.New(open(t, watched), featureclient.DefaultSchema(), featureclient.WithStaleness(followedStaleness))
	check(t, err)
	return f
}

// startWriter starts a run, as a process that has restarted does.
func (f *following) startWriter() {
	shared := open(f.T, f.cfg)
	mirror, err := ingest.Mirror(f.Context(), f.ledger, shared, "writer")
	check(f.T, err)
	features, err := featureclient.New(shared, featureclient.DefaultSchema())
	check(f.T, err)
	f.writer, err = ingest.NewWriter(f.Context(), mirror, features)
	check(f.T, err)
}

func (f *following) putGenres(genre string) {
	items := make([]ingest.Item, followedItems)
	for i := range items {
		items[i] = ingest.Item{ID: fmt.Sprint(i), Attributes: map[string]string{"genre": genre}}
	}
	check(f.T, f.writer.PutItems(f.Context(), items))
}

// write stores events of the last 70 minutes, so that some leave the hour's window every minute.
func (f *following) write(n int) {
	for range n {
		f.events = append(f.events, ingest.Event{
			ID: fmt.Sprint(len(f.events)), User: fmt.Sprint("u", f.rng.IntN(5)), Item: fmt.Sprint(f.rng.IntN(followedItems)),
			Action: "view", Time: f.now.Add(-time.Duration(f.rng.IntN(70*60)) * time.Second),
		})
	}
	_, err := f.writer.Write(f.Context(), f.events[len(f.events)-n:])
	check(f.T, err)
}

// want checks the replica's answers, a staleness from now, against the events.
func (f *following) want(at time.Time, genre string) {
	f.Helper()
	time.Sleep(followedStaleness)
	wantHour, wantAll := make([]float64, followedItems), make([]float64, followedItems)
	for _, e := range f.events {
		id := pipeline.IDOf(e.Item)
		if wantAll[id]++; e.Time.Unix()/60 >= at.Unix()/60-60 {
			wantHour[id]++
		}
	}
	hour, all, genres := pipeline.Data{Name: "events_1h"}, pipeline.Data{Name: "events_all"}, pipeline.Data{Name: "genre"}
	check(f.T, f.replica.Read(f.Context(), featureclient.Item, sequence(followedItems), at, &hour, &all, &genres))
	if !slices.Equal(hour.Floats, wantHour) || !slices.Equal(all.Floats, wantAll) {
		f.Fatalf("got %v in the hour and %v in all,\nwant %v and %v", hour.Floats, all.Floats, wantHour, wantAll)
	}
	if got := slices.Compact(genres.Labels); !slices.Equal(got, []string{genre}) {
		f.Fatalf("got the genres %v, want %s", got, genre)
	}
	top, err := f.replica.Top(f.Context(), "events_all", at)
	check(f.T, err)
	for entry := range top {
		if entry.Score != wantAll[entry.ID] {
			f.Fatalf("the top list has %v, want a score of %v", entry, wantAll[entry.ID])
		}
	}
}

func (f *following) wantQueries(tiles, attributes int64) {
	f.Helper()
	if gotTiles, gotAttributes := f.queries.tiles.Swap(0), f.queries.attributes.Swap(0); gotTiles != tiles || gotAttributes != attributes {
		f.Errorf("the replica made %d queries of tiles and %d of attributes, want %d and %d", gotTiles, gotAttributes, tiles, attributes)
	}
}

func (f *following) exec(cql string) {
	f.Helper()
	check(f.T, f.session.Query(strings.ReplaceAll(cql, "KEYSPACE", f.cfg.Keyspace)).Exec())
}

func TestIntegrationReplicaReadsEachRowOnce(t *testing.T) {
	f := newFollowing(t)
	f.want(f.now, "first")
	f.wantQueries(followedItems, followedItems)

	for minute := range 6 { // Events come, windows move on, and the writer restarts.
		f.write(40)
		f.want(f.now.Add(time.Duration(minute)*time.Minute), "first")
		if minute == 3 {
			f.startWriter()
		}
	}
	f.wantQueries(0, 0)

	f.putGenres("second")
	f.want(f.now.Add(5*time.Minute), "second")
	f.wantQueries(0, followedItems)

	f.want(f.now.Add(65*time.Minute), "second") // This is past what the replica has read ahead.
	f.wantQueries(followedItems, 0)
}

func TestIntegrationReplicaStaysRightWithoutTheLog(t *testing.T) {
	f := newFollowing(t)
	f.want(f.now, "first")

	// A head runs past entries that are gone, and a tile has changed that no entry names.
	f.exec("DELETE FROM KEYSPACE.tiles WHERE entity = 'item' AND id = 7")
	f.exec("UPDATE KEYSPACE.change_heads SET number = 3 WHERE scope = 'streams' AND stream = 1")
	withoutItem := func(item string) []float64 {
		time.Sleep(followedStaleness)
		all := pipeline.Data{Name: "events_all"}
		check(t, f.replica.Read(t.Context(), featureclient.Item, sequence(followedItems), f.now, &all))
		if got := all.Floats[pipeline.IDOf(item)]; got != 0 {
			t.Errorf("item %s has %v events after its tiles were deleted", item, got)
		}
		return all.Floats
	}
	if counts := withoutItem("7"); counts[8] == 0 {
		t.Fatal("item 8 has no events to lose")
	}

	// A writer that knows nothing of the log takes over.
	f.exec("UPDATE KEYSPACE.owner SET run = 'another' WHERE scope = 'counters' IF EXISTS")
	withoutItem("7")
	f.exec("DELETE FROM KEYSPACE.tiles WHERE entity = 'item' AND id = 8")
	withoutItem("8")
}

// Readers that miss the cache race with the log. An entry that is older than what they read from
// the store must not undo it.
func TestIntegrationFollowedTotalsNeverFall(t *testing.T) {
	f := newFollowing(t)
	var (
		readers sync.WaitGroup
		done    atomic.Bool
	)
	for reader := range 3 {
		readers.Go(func() {
			id, highest := []pipeline.ID{pipeline.ID(reader)}, 0.0
			for i := 0; !done.Load(); i++ {
				if i%20 == 0 {
					f.replica.Forget(featureclient.Item, id)
				}
				all := pipeline.Data{Name: "events_all"}
				if err := f.replica.Read(t.Context(), featureclient.Item, id, f.now, &all); err != nil || all.Floats[0] < highest {
					t.Errorf("item %d has %v events (%v), after %v", reader, all.Floats, err, highest)
					return
				}
				highest = all.Floats[0]
				time.Sleep(time.Millisecond)
			}
		})
	}
	for range 60 {
		f.write(60)
	}
	done.Store(true)
	readers.Wait()
	f.want(f.now, "first")
}
