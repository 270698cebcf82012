package featureclient_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// A stillStore is slow, and never changes. Each item has had one event in every minute of the
// two hours before start, and the top lists are from that time.
type stillStore struct {
	featureclient.Store
	schema    featureclient.Schema
	start     int64 // a minute
	tileReads atomic.Int64
}

const stillDelay = 20 * time.Millisecond

func newStillStore() *stillStore {
	return &stillStore{
		schema: featureclient.Schema{Counters: []featureclient.Counter{{Name: "views_1h", Window: time.Hour, Ranked: true}}},
		start:  tile.Minute(time.Now()),
	}
}

func (s *stillStore) ReadTiles(_ context.Context, _ string, ids []pipeline.ID, tiles []featureclient.Tile, yield func(int, int, []byte) error) error {
	s.tileReads.Add(int64(len(ids)))
	time.Sleep(stillDelay)
	for t, key := range tiles {
		count := min(key.Start+key.Size, s.start) - max(key.Start, s.start-120)
		for i := 0; i < len(ids) && count > 0; i++ {
			check(yield(i, t, tile.AppendRow(nil, []tile.Cell{{Filter: tile.Filter{}.Hash(), Count: uint64(count)}})))
		}
	}
	return nil
}

func (s *stillStore) ReadLists(_ context.Context, names []string) ([][]byte, error) {
	time.Sleep(stillDelay)
	lists := make([][]byte, len(names))
	for i, name := range names {
		if name == manifest.Name {
			lists[i] = s.manifest().Encode()
		} else if strings.HasSuffix(name, "/00") {
			lists[i] = ranking.List{Minute: s.start, Entries: []featureclient.Entry{{ID: 1, Score: 60}}}.Encode()
		}
	}
	return lists, nil
}

func (s *stillStore) manifest() *manifest.Manifest {
	sizes, filter, retention := []int64{1, 5, 30, 180, 1440, 7200}, tile.Filter{}.Hash(), tile.Retention{}
	retention.Need(sizes, 60, true)
	return &manifest.Manifest{
		Tiles: map[string]manifest.Tiles{featureclient.Item: {Filters: []uint64{filter}, Sizes: sizes, Retention: retention}},
		Tops:  []string{ranking.TopName(filter, 60)},
	}
}

// want returns an item's views in the hour before a time.
func (s *stillStore) want(at time.Time) float64 { return float64(max(0, 60-(tile.Minute(at)-s.start))) }

// A loggedStore is a stillStore with a log, in which there is nothing.
type loggedStore struct {
	*stillStore
	down atomic.Bool
}

func (s *loggedStore) ReadStampedTiles(ctx context.Context, entity string, ids []pipeline.ID, tiles []featureclient.Tile, yield func(int, int, []byte, int64) error) error {
	return s.ReadTiles(ctx, entity, ids, tiles, func(id, t int, row []byte) error { return yield(id, t, row, 1) })
}

func (s *loggedStore) Follow() func(context.Context) (featureclient.Changes, error) {
	return func(context.Context) (featureclient.Changes, error) {
		time.Sleep(stillDelay)
		if s.down.Load() {
			return featureclient.Changes{}, pipeline.ErrUnavailable
		}
		return featureclient.Changes{Logged: true}, nil
	}
}

// readSteadily reads a counter and its top list every second. Only the first read may wait.
func readSteadily(t *testing.T, s *stillStore, c *featureclient.Client, items int, length time.Duration) {
	for second := range int(length.Seconds()) {
		now, views := time.Now(), pipeline.Data{Name: "views_1h"}
		check(c.Read(t.Context(), featureclient.Item, sequence(1, items), now, &views))
		top := 0.0
		for entry := range must(c.Top(t.Context(), "views_1h", now)) {
			top = entry.Score
		}
		for _, got := range append(views.Floats, top) {
			if got != s.want(now) && got != s.want(now.Add(-10*time.Second)) {
				t.Fatalf("got %v views after %d s, want %v", got, second, s.want(now))
			}
		}
		if waited := time.Since(now); second > 0 && waited > 0 {
			t.Fatalf("a read waited %v for the store, after %d s", waited, second)
		}
		time.Sleep(time.Second)
	}
	time.Sleep(2 * time.Minute) // The client's background work ends by itself.
}

func TestWindowsMoveOnWithFewQueriesAndNoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &loggedStore{stillStore: newStillStore()}
		readSteadily(t, store.stillStore, must(featureclient.New(store, store.schema)), 20, 70*time.Minute)
		if reads := store.tileReads.Load(); reads < 2*20 || reads > 4*20 {
			t.Errorf("20 items took %d reads of tiles in 70 minutes, want 2 to 4 each", reads)
		}
	})
}

func TestTopListsAreRescoredBehindRequestsWithNoLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStillStore()
		readSteadily(t, store, must(featureclient.New(store, store.schema)), 1, 5*time.Minute)
	})
}

// A rankingStore has a writer that sends the top lists of each minute two seconds into it.
type rankingStore struct{ *stillStore }

func (s rankingStore) ReadLists(ctx context.Context, names []string) ([][]byte, error) {
	lists, err := s.stillStore.ReadLists(ctx, names)
	written := time.Now().Add(-2 * time.Second)
	for i, name := range names {
		if strings.HasSuffix(name, "/00") {
			lists[i] = ranking.List{Minute: tile.Minute(written), Entries: []featureclient.Entry{{ID: 1, Score: s.want(written)}}}.Encode()
		}
	}
	return lists, err
}

func TestTopListsThatTheWriterKeepsCurrentAreNotRescored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := rankingStore{newStillStore()}
		time.Sleep(30 * time.Second)
		c := must(featureclient.New(store, store.schema))
		for range 5 * 60 {
			for entry := range must(c.Top(t.Context(), "views_1h", time.Now())) {
				if entry.Score != store.want(time.Now()) && entry.Score != store.want(time.Now().Add(-10*time.Second)) {
					t.Fatalf("the score is %v at %v", entry.Score, time.Now())
				}
			}
			time.Sleep(time.Second)
		}
		if reads := store.tileReads.Load(); reads != 0 {
			t.Errorf("tiles were read %d times", reads)
		}
	})
}

func TestALogThatCannotBeReadBoundsTheStaleness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &loggedStore{stillStore: newStillStore()}
		c := must(featureclient.New(store, store.schema))
		read := func() error {
			return c.Read(t.Context(), featureclient.Item, sequence(1, 1), time.Now(), &pipeline.Data{Name: "views_1h"})
		}
		check(read())
		store.down.Store(true)
		time.Sleep(9 * time.Second)
		check(read())
		time.Sleep(2 * time.Second)
		if err := read(); !errors.Is(err, pipeline.ErrUnavailable) {
			t.Errorf("got %v past the staleness, want the log's error", err)
		}
		store.down.Store(false)
		check(read())
		if reads := store.tileReads.Load(); reads != 1 {
			t.Errorf("the item was read %d times, though the log had no gap", reads)
		}
		time.Sleep(2 * time.Minute)
	})
}

// A shrinkingStore drops its one counter, and tells of that in the next stretch of its log.
type shrinkingStore struct {
	*loggedStore
	dropped atomic.Bool
	change  chan featureclient.Changes
}

func (s *shrinkingStore) ReadLists(ctx context.Context, names []string) ([][]byte, error) {
	if s.dropped.Load() && names[0] == manifest.Name {
		return [][]byte{(&manifest.Manifest{}).Encode()}, nil
	}
	return s.loggedStore.ReadLists(ctx, names)
}

func (s *shrinkingStore) Follow() func(context.Context) (featureclient.Changes, error) {
	return func(context.Context) (featureclient.Changes, error) {
		time.Sleep(stillDelay)
		select {
		case changes := <-s.change:
			return changes, nil
		default:
			return featureclient.Changes{Logged: true}, nil
		}
	}
}

func (s *shrinkingStore) dropCounter(item pipeline.ID) {
	emptied := featureclient.ChangedTiles{Entity: featureclient.Item, ID: item, Stamp: 2}
	for _, size := range s.manifest().Tiles[featureclient.Item].Sizes {
		for minute := s.start - 120; minute < s.start; minute++ {
			emptied.Tiles, emptied.Rows = append(emptied.Tiles, tile.At(size, minute)), append(emptied.Rows, nil)
		}
	}
	s.dropped.Store(true)
	s.change <- featureclient.Changes{Logged: true, Tiles: []featureclient.ChangedTiles{emptied}, Lists: []uint64{xxhash.Sum64String(manifest.Name)}}
}

func TestADroppedCounterIsMissingAndNeverZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &shrinkingStore{loggedStore: &loggedStore{stillStore: newStillStore()}, change: make(chan featureclient.Changes)}
		c := must(featureclient.New(store, store.schema))
		read := func() float64 {
			views := pipeline.Data{Name: "views_1h"}
			check(c.Read(t.Context(), featureclient.Item, sequence(1, 1), time.Now(), &views))
			return views.Floats[0]
		}
		before := read()
		store.dropCounter(1)
		synctest.Wait()
		if after := read(); before != 60 || !math.IsNaN(after) {
			t.Errorf("got %v and then %v, want 60 and then a missing value", before, after)
		}
		time.Sleep(2 * time.Minute)
	})
}
