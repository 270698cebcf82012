package featureclient

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

const (
	shardBits    = 6
	leastBuckets = 16
)

// A rowCache holds rows up to a total size in bytes.
//
// A feed looks up thousands of rows, so a hit takes no lock and, as a rule, writes nothing. Each
// shard is a hash table whose chains are atomic pointers, and only changes take its mutex. A
// reader that races with a change may miss a row that is there, so it looks again under the mutex.
//
// An id has a row in each view that read it. They share a key, so that a write finds them all.
type rowCache struct {
	limit int
	// tables has each shard's buckets. They are kept apart from the shards, which change often,
	// so that they stay in every processor's cache.
	tables [1 << shardBits]atomic.Pointer[buckets]
	shards [1 << shardBits]shard
}

// buckets are the heads of chains of rows. Their number is a power of two.
type buckets []atomic.Pointer[row]

type shard struct {
	mu    sync.Mutex
	table *atomic.Pointer[buckets]
	rows  int
	bytes int
	hand  int // the next bucket to evict from
	// loading has the loads under way whose rows may be cached, at most one for each view.
	loading map[uint64][]ticket
	_       [16]byte // so that two shards never share a cache line
}

func newRowCache() *rowCache {
	c := &rowCache{}
	for i := range c.shards {
		c.shards[i].table = &c.tables[i]
		c.shards[i].reset()
	}
	return c
}

// keyOf is a bijection for each entity, so two ids of one view never share a key.
func keyOf(entityID uint64, id pipeline.ID) uint64 {
	return (entityID ^ uint64(id)) * 0x9E3779B97F4A7C15
}

func (c *rowCache) shardOf(key uint64) *shard { return &c.shards[key>>(64-shardBits)] }

// head returns the start of a key's chain. The low bits of a key are poorly mixed.
func (b buckets) head(key uint64) *atomic.Pointer[row] {
	return &b[(key<<shardBits>>32)*uint64(len(b))>>32]
}

// first returns the first row in a key's chain, or nil.
func (c *rowCache) first(key uint64) *row {
	return c.tables[key>>(64-shardBits)].Load().head(key).Load()
}

// find returns the row of a key in a view, or nil, in the chain from r on.
func (r *row) find(v *view, key uint64) *row {
	for r != nil && (r.key != key || r.view != v) {
		r = r.next.Load()
	}
	return r
}

// forget drops a key's rows, and keeps the loads under way from caching theirs.
func (c *rowCache) forget(key uint64) { c.revise(key, func(*row) *row { return nil }) }

// revise puts in the place of each of a key's rows what change returns, and drops the row if that
// is nil. The loads under way may have missed the change, so they do not cache their rows.
func (c *rowCache) revise(key uint64, change func(*row) *row) {
	s := c.shardOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.loading, key)
	var replacements []*row
	s.remove(s.table.Load().head(key), func(r *row) bool {
		if r.key != key {
			return false
		}
		next := change(r)
		if next != nil && next != r {
			replacements = append(replacements, next)
		}
		return next != r
	})
	for _, r := range replacements {
		s.put(r, c.limit>>shardBits)
	}
}

// forgetWhere drops the rows that outdated picks, and keeps every load under way from caching its own.
func (c *rowCache) forgetWhere(outdated func(*row) bool) {
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		clear(s.loading)
		table := *s.table.Load()
		for b := range table {
			s.remove(&table[b], outdated)
		}
		s.mu.Unlock()
	}
}

// disownLoads keeps every load under way from caching its rows.
func (c *rowCache) disownLoads() {
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		clear(s.loading)
		s.mu.Unlock()
	}
}

func (c *rowCache) forgetAll() {
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		s.reset()
		s.mu.Unlock()
	}
}

func (c *rowCache) size() (rows, bytes int) {
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		rows, bytes = rows+s.rows, bytes+s.bytes
		s.mu.Unlock()
	}
	return rows, bytes
}

// The caller of each method of a shard holds its mutex.

func (s *shard) reset() {
	empty := make(buckets, leastBuckets)
	s.table.Store(&empty)
	s.rows, s.bytes, s.loading = 0, 0, map[uint64][]ticket{}
}

// remove unlinks the rows of a chain that drop picks. A reader that is on one can still go on.
func (s *shard) remove(link *atomic.Pointer[row], drop func(*row) bool) {
	for r := link.Load(); r != nil; r = link.Load() {
		if drop(r) {
			link.Store(r.next.Load())
			s.rows, s.bytes = s.rows-1, s.bytes-r.weight()
		} else {
			link = &r.next
		}
	}
}

// put adds a row in place of any older one, and evicts down to limit bytes.
func (s *shard) put(r *row, limit int) {
	if 4*s.rows >= len(*s.table.Load()) { // Few rows then share a chain.
		s.grow()
	}
	table := *s.table.Load()
	s.remove(table.head(r.key), func(old *row) bool { return old.key == r.key && old.view == r.view })
	table.push(r)
	s.rows, s.bytes = s.rows+1, s.bytes+r.weight()

	// This is the CLOCK rule: a row stays if it has been used since the hand last passed.
	for s.bytes > limit {
		s.hand = (s.hand + 1) % len(table)
		s.remove(&table[s.hand], func(r *row) bool { return !r.used.Swap(false) })
	}
}

func (b buckets) push(r *row) {
	head := b.head(r.key)
	r.next.Store(head.Load())
	head.Store(r)
}

func (s *shard) grow() {
	old := *s.table.Load()
	larger := make(buckets, 2*len(old))
	for i := range old {
		for r := old[i].Load(); r != nil; {
			next := r.next.Load()
			larger.push(r)
			r = next
		}
	}
	s.table.Store(&larger)
}

// ticketOf returns the ticket of the latest load of a key in a view, if one is under way.
func (s *shard) ticketOf(v *view, key uint64) (ticket, bool) {
	for _, t := range s.loading[key] {
		if t.load.view == v {
			return t, true
		}
	}
	return ticket{}, false
}

// beginLoad makes t the ticket of its key and view.
func (s *shard) beginLoad(key uint64, t ticket) {
	others := slices.DeleteFunc(s.loading[key], func(old ticket) bool { return old.load.view == t.load.view })
	s.loading[key] = append(others, t)
}

// endLoad reports whether a load may cache its row of a key. It may not if a write has come
// meanwhile, or a later load has taken over.
func (s *shard) endLoad(key uint64, l *load) bool {
	tickets := s.loading[key]
	others := slices.DeleteFunc(tickets, func(t ticket) bool { return t.load == l })
	if len(others) == 0 {
		delete(s.loading, key)
	} else {
		s.loading[key] = others
	}
	return len(others) < len(tickets)
}

// asOf is the time that a caller reads at, which need not be the real one.
type asOf struct {
	minute, millis int64
	span           *span // only for copies of tiles
}

// serves reports whether values as of a will do for a read as of b.
func (v *view) serves(a, b asOf, staleness time.Duration) bool {
	if a.span != nil {
		return a.span.first <= b.minute && b.minute <= a.span.last
	}
	near := v.shared && max(a.millis-b.millis, b.millis-a.millis) <= staleness.Milliseconds()
	return near || !v.byTime && (!v.byMinute || a.minute == b.minute)
}
