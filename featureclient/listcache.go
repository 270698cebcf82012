package featureclient

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/winnowfeed/winnow/internal/ranking"
)

// A cachedList is a stored list, which nobody changes once it is shared.
type cachedList struct {
	ranking.List
	lease
	name string
	// hash is that of the stored bytes.
	hash uint64
	// rescored is the list as of a later minute. It lasts until the list changes.
	rescored atomic.Pointer[ranking.List]
}

// A listCache is an LRU of lists, absent ones included, bounded in bytes.
//
// A reader can load a list, lose the processor to a write, and come back with a
// stale value. So each forget moves a version on, and a list is cached only if its
// version has not moved since before the load. Names share a fixed set of versions.
type listCache struct {
	limit int

	mu       sync.Mutex
	lru      *simplelru.LRU[uint64, *cachedList] // by the xxHash64 of the name, which is what the log has
	bytes    int
	versions [4096]listVersion
}

// A listVersion counts the writes that a client has made to some lists, and the changes that it
// has learnt of from the log. The first must show at once, and the second within the staleness.
type listVersion struct{ writes, changes uint64 }

func newListCache(limit int) *listCache {
	c := &listCache{limit: limit}
	// NewLRU fails only for a size below 1.
	c.lru, _ = simplelru.NewLRU(math.MaxInt, func(_ uint64, l *cachedList) { c.bytes -= l.weight() })
	return c
}

func (l *cachedList) weight() int {
	const overhead, entry = 192, 16
	return overhead + len(l.name) + entry*len(l.Entries)
}

func (c *listCache) version(key uint64) *listVersion {
	return &c.versions[key%uint64(len(c.versions))]
}

// A miss is a list that get did not find.
type miss struct {
	index   int
	version listVersion
}

// get fills the slots of the lists that are cached, and returns those to load.
func (c *listCache) get(names []string, into []*cachedList, now time.Duration) (misses []miss) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, name := range names {
		key := xxhash.Sum64String(name)
		if l, ok := c.lru.Get(key); ok && l.name == name {
			usable, renew := l.check(now)
			if usable {
				into[i] = l
			}
			if usable && !renew {
				continue
			}
		}
		misses = append(misses, miss{i, *c.version(key)})
	}
	return misses
}

// missAll is get for lists that are to be loaded whether or not they are cached.
func (c *listCache) missAll(names []string) []miss {
	c.mu.Lock()
	defer c.mu.Unlock()
	misses := make([]miss, len(names))
	for i, name := range names {
		misses[i] = miss{i, *c.version(xxhash.Sum64String(name))}
	}
	return misses
}

// put caches the lists that were loaded for misses. If the log is followed, a built-in list that
// it has not named meanwhile needs no lease.
func (c *listCache) put(lists []*cachedList, misses []miss, followed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, m := range misses {
		list, key := lists[i], xxhash.Sum64String(lists[i].name)
		if c.version(key).writes != m.version.writes {
			continue
		}
		if followed && reserved(list.name) && *c.version(key) == m.version {
			list.refresh, list.expires = 0, 0
		}
		if old, ok := c.lru.Peek(key); ok && old.hash == list.hash {
			list.rescored.Store(old.rescored.Load())
		}
		c.lru.Remove(key)
		c.lru.Add(key, list)
		c.bytes += list.weight()
	}
	for c.bytes > max(c.limit, 0) {
		c.lru.RemoveOldest()
	}
}

// outdate has grant limit the life of lists that another process has changed. One that is used
// before then is read again in the background.
func (c *listCache) outdate(keys []uint64, grant func(*lease)) {
	// Requests need the lock too, so a long run of keys lets go of it now and then.
	for some := range slices.Chunk(keys, 256) {
		c.mu.Lock()
		for _, key := range some {
			c.version(key).changes++
			if l, ok := c.lru.Peek(key); ok && l.expires == 0 {
				grant(&l.lease)
			}
		}
		c.mu.Unlock()
	}
}

// forget drops the named lists, or all if none is named.
func (c *listCache) forget(names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(names) == 0 {
		c.lru.Purge()
		for i := range c.versions {
			c.versions[i].writes++
		}
	}
	for _, name := range names {
		key := xxhash.Sum64String(name)
		c.lru.Remove(key)
		c.version(key).writes++
	}
}
