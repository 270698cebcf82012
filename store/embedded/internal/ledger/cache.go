package ledger

// A cache keeps values up to a total size. It evicts at random, which costs a hit nothing.
// The values that are used most are put back soonest, so they are nearly always there.
type cache[K comparable, V any] struct {
	entries     map[K]cached[V]
	size, limit int
}

type cached[V any] struct {
	value V
	size  int
}

func newCache[K comparable, V any](limit int) cache[K, V] {
	return cache[K, V]{entries: map[K]cached[V]{}, limit: limit}
}

// get returns the zero value for a key that is not cached.
func (c *cache[K, V]) get(key K) V { return c.entries[key].value }

func (c *cache[K, V]) put(key K, value V, size int) {
	c.remove(key)
	for victim := range c.entries { // Go starts each range over a map at a random entry.
		if c.size+size <= c.limit {
			break
		}
		c.remove(victim)
	}
	c.entries[key] = cached[V]{value, size}
	c.size += size
}

func (c *cache[K, V]) remove(key K) {
	c.size -= c.entries[key].size
	delete(c.entries, key)
}

func (c *cache[K, V]) clear() { *c = newCache[K, V](c.limit) }
