package featureclient_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// A sharedStore stands for one that other processes write. Attribute f of an id is
// id + f + offset; ids from a million on are unknown.
type sharedStore struct {
	featureclient.Store
	features int
	delay    time.Duration
	offset   atomic.Int64
	failing  func(ids []pipeline.ID) bool

	reads, listReads, running, mostRunning atomic.Int64
}

func featureName(f int) string { return fmt.Sprintf("f%02d", f) }

func (s *sharedStore) ReadAttributes(_ context.Context, _ string, ids []pipeline.ID, yield func(int, []byte) error) error {
	s.reads.Add(int64(len(ids)))
	if n := s.running.Add(1); n > s.mostRunning.Load() {
		s.mostRunning.Store(n)
	}
	defer s.running.Add(-1)
	offset := int(s.offset.Load())
	time.Sleep(s.delay)
	if s.failing != nil && s.failing(ids) {
		return pipeline.ErrUnavailable
	}
	for i, id := range ids {
		row := []byte{wire.Version}
		for f := range s.features {
			row = wire.AppendString(wire.AppendString(row, featureName(f)), strconv.Itoa(int(id)+f+offset))
		}
		if id < 1e6 {
			check(yield(i, row))
		}
	}
	return nil
}

func (s *sharedStore) ReadLists(_ context.Context, names []string) ([][]byte, error) {
	if names[0] != "picks" {
		return make([][]byte, len(names)), nil
	}
	s.listReads.Add(1)
	list := ranking.List{Entries: []featureclient.Entry{{ID: pipeline.ID(s.offset.Load())}}}
	time.Sleep(s.delay)
	return [][]byte{list.Encode()}, nil
}

func (s *sharedStore) client(opts ...featureclient.Option) *featureclient.Client {
	var schema featureclient.Schema
	for f := range s.features {
		schema.Attributes = append(schema.Attributes, featureclient.Attribute{Name: featureName(f), Type: pipeline.TypeFloat})
	}
	return must(featureclient.New(s, schema, opts...))
}

func sequence(from, n int) (ids []pipeline.ID) {
	for i := range n {
		ids = append(ids, pipeline.ID(from+i))
	}
	return ids
}

func readFirst(ctx context.Context, c *featureclient.Client, ids ...pipeline.ID) ([]float64, error) {
	d := pipeline.Data{Name: featureName(0)}
	err := c.Read(ctx, featureclient.Item, ids, time.Now(), &d)
	return d.Floats, err
}

func TestColdRequestsShareTheirMisses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &sharedStore{features: 1, delay: time.Second}
		c := store.client()
		var wg sync.WaitGroup
		for i := range 100 {
			wg.Go(func() {
				ids := sequence(0, 2000)
				rand.New(rand.NewPCG(1, uint64(i))).Shuffle(len(ids), func(a, b int) { ids[a], ids[b] = ids[b], ids[a] })
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i%2)*time.Minute+time.Millisecond)
				defer cancel()
				got, err := readFirst(ctx, c, ids...)
				if i%2 == 0 { // half give up, among them those that began the loads
					if !errors.Is(err, context.DeadlineExceeded) || !math.IsNaN(got[0]) {
						t.Errorf("a caller that left got %v, %v", got[0], err)
					}
				} else if err != nil || !slices.EqualFunc(got, ids, func(x float64, id pipeline.ID) bool { return x == float64(id) }) {
					t.Errorf("a caller that stayed got wrong values, or %v", err)
				}
			})
			if i == 0 {
				synctest.Wait()
			}
		}
		wg.Wait()
		prints(t, store.reads.Load(), "2000")
	})
}

func TestFanOutIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &sharedStore{features: 1, delay: time.Millisecond}
		must(readFirst(t.Context(), store.client(), sequence(0, 20_000)...))
		if most := store.mostRunning.Load(); most < 16 || most > 32 {
			t.Errorf("%d reads ran at once", most)
		}
	})
}

func TestStalenessIsBoundedAndRefreshedAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const staleness, step = 100, 10 * time.Millisecond
		store := &sharedStore{features: 1, delay: 5 * step}
		c, ids := store.client(featureclient.WithStaleness(staleness*step)), append(sequence(0, 200), 1e6)
		must(readFirst(t.Context(), c, ids...))
		must(c.Lists(t.Context(), "picks"))
		for tick := 5; tick < 1000; tick++ {
			store.offset.Store(int64(tick))
			began := time.Now()
			got, picks := must(readFirst(t.Context(), c, ids...)), must(c.Lists(t.Context(), "picks"))
			if time.Since(began) > 0 {
				t.Fatalf("at step %d a read waited for the store", tick)
			}
			for id, x := range got[:200] {
				if age := max(tick-(int(x)-id), tick-int(picks[0][0].ID)); age > staleness {
					t.Fatalf("at step %d a value is %d steps old", tick, age)
				}
			}
			time.Sleep(step)
		}
		// A row lives 60% to 75% of the staleness before it is read again; so does the unknown id's.
		if each := store.reads.Load() / 201; each < 12 || each > 17 || store.listReads.Load() > 15 {
			t.Errorf("each id was read %d times, and the list %d", each, store.listReads.Load())
		}
		time.Sleep(staleness * step)
		store.offset.Store(5000)
		prints(t, must(readFirst(t.Context(), c, 0, 1e6)), "[5000 NaN]")
		prints(t, must(c.Lists(t.Context(), "picks")), "[[{5000 0}]]")
	})
}

func TestFailedReadsAreMissingAndNotRemembered(t *testing.T) {
	store := &sharedStore{features: 1, failing: func(ids []pipeline.ID) bool { return ids[0] == 256 }}
	c := store.client()
	got, err := readFirst(t.Context(), c, sequence(0, 600)...)
	if !errors.Is(err, featureclient.ErrPartial) || !errors.Is(err, pipeline.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	prints(t, []float64{got[255], got[256], got[511], got[512]}, "[255 NaN NaN 512]")
	if _, err := readFirst(t.Context(), c, 256); errors.Is(err, featureclient.ErrPartial) || !errors.Is(err, pipeline.ErrUnavailable) {
		t.Errorf("with nothing read, got %v", err)
	}
	store.failing = nil
	prints(t, must(readFirst(t.Context(), c, 256, 1e6, 256)), "[256 NaN 256]")
}

func TestHotEntityIsRateLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &sharedStore{features: 1}
		c := store.client(featureclient.WithStaleness(0), featureclient.WithRateLimit(5))
		var wg sync.WaitGroup
		for i := range 1000 {
			store.offset.Store(int64(i))
			wg.Go(func() {
				if got := must(readFirst(t.Context(), c, 0)); got[0] < float64(i) {
					t.Errorf("read %d got the older value %v", i, got)
				}
			})
			time.Sleep(2 * time.Millisecond)
		}
		wg.Wait()
		if reads := store.reads.Load(); reads > 5+2*5+1 {
			t.Errorf("the entity was read %d times in 2 s", reads)
		}
	})
}

func TestMemoryStaysFlatPastTheCachesSize(t *testing.T) {
	const size, rowsThatFit = 2 << 20, 8000
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	c := (&sharedStore{features: 1}).client(featureclient.WithCacheSize(size), featureclient.WithRateLimit(0))
	before := heap()
	var used []int
	for round := range 10 {
		must(readFirst(t.Context(), c, sequence(round*rowsThatFit, rowsThatFit)...))
		used = append(used, heap()-before)
	}
	t.Logf("heap in use after each cache's worth of keys: %v", used)
	if stats := c.Stats(); stats.Bytes > size || stats.Rows < rowsThatFit*9/10 || used[9] > 2*size {
		t.Errorf("the cache is at %+v", stats)
	}
}

// warmInput is 2,000 candidates out of 10,000 cached entities with 50 features.
type warmInput struct {
	client  *featureclient.Client
	plain   map[pipeline.ID][]float64
	ids     []pipeline.ID
	columns []*pipeline.Data
}

func newWarmInput(ctx context.Context, entities, candidates int) *warmInput {
	in := &warmInput{client: (&sharedStore{features: 50}).client(featureclient.WithStaleness(time.Hour)), plain: map[pipeline.ID][]float64{}}
	for f := range 50 {
		in.columns = append(in.columns, &pipeline.Data{Name: featureName(f)})
	}
	check(in.client.Read(ctx, featureclient.Item, sequence(0, entities), now, in.columns...))
	for _, id := range rand.New(rand.NewPCG(8, 8)).Perm(entities) {
		in.ids, in.plain[pipeline.ID(id)] = append(in.ids, pipeline.ID(id)), make([]float64, 50)
		for f := range 50 {
			in.plain[pipeline.ID(id)][f] = float64(id + f)
		}
	}
	in.ids = in.ids[:candidates]
	return in
}

func (in *warmInput) fromMap(columns [][]float64) [][]float64 {
	for i, id := range in.ids {
		for f, x := range in.plain[id] {
			columns[f][i] = x
		}
	}
	return columns
}

func (in *warmInput) blank() (columns [][]float64) {
	for range in.columns {
		columns = append(columns, make([]float64, len(in.ids)))
	}
	return columns
}

func TestWarmReadAgreesWithAMap(t *testing.T) {
	in := newWarmInput(t.Context(), 300, 203)
	check(in.client.Read(t.Context(), featureclient.Item, in.ids, now, in.columns...))
	for f, want := range in.fromMap(in.blank()) {
		if !slices.Equal(in.columns[f].Floats, want) {
			t.Fatalf("feature %d is %v, want %v", f, in.columns[f].Floats, want)
		}
	}
	prints(t, in.client.Stats().Hits, "203")
}

func BenchmarkWarmRead(b *testing.B) {
	in := newWarmInput(b.Context(), 10_000, 2000)
	run := func(read func()) func(*testing.B) {
		return func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				read()
			}
			b.ReportMetric(float64(b.N)*2000*50/b.Elapsed().Seconds(), "values/s")
		}
	}
	columns := in.blank()
	b.Run("winnow", run(func() { check(in.client.Read(b.Context(), featureclient.Item, in.ids, now, in.columns...)) }))
	b.Run("baseline", run(func() { in.fromMap(columns) }))
}

// The cache is small, so that rows are also evicted and tables grow while they are being read.
func TestWriteShowsInEveryViewWhileOthersRead(t *testing.T) {
	store := &sharedStore{features: 2}
	c := store.client(featureclient.WithStaleness(time.Hour), featureclient.WithRateLimit(0), featureclient.WithCacheSize(256<<10))
	read := func(feature int, ids ...pipeline.ID) []float64 {
		column := pipeline.Data{Name: featureName(feature)}
		check(c.Read(context.Background(), featureclient.Item, ids, now, &column))
		return column.Floats
	}
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for feature := range store.features {
		readers.Go(func() {
			for round := 0; ctx.Err() == nil; round++ {
				read(feature, sequence(0, 1+round*37%1000)...)
				runtime.Gosched()
			}
		})
	}
	first := []float64{read(0, 0)[0], read(1, 0)[0]}
	for written := range 100 {
		store.offset.Store(int64(written))
		c.Forget(featureclient.Item, []pipeline.ID{0})
		for feature, base := range first {
			if got, want := read(feature, 0)[0], base+float64(written); got != want {
				t.Fatalf("after write %d, feature %d is %v, want %v", written, feature, got, want)
			}
		}
	}
}
