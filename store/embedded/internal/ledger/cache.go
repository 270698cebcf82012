package ledger

// A cache keeps values up to a total size. It picks its victims at random, but passes over one that
// has been used since it was last picked. So a stream of values that are read once does not evict
// the hot ones, which are also the largest and the dearest to read again.
type cache[K comparable, V any] struct {
	entries     map[K]*cached[V]
	size, limit int
}

type cached[V any] struct {
	value V
	size  int
	used  bool
}

func newCache[K comparable, V any](limit int) cache[K, V] {
	return cache[K, V]{entries: map[K]*cached[V]{}, limit: limit}
}

// get returns the zero value for a key that is not cached.
func (c *cache[K, V]) get(key K) (value V) {
	if entry := c.entries[key]; entry != nil {
		value, entry.used = entry.value, true
	}
	return value
}

func (c *cache[K, V]) put(key K, value V, size int) {
	c.remove(key)
	for c.size+size > c.limit && len(c.entries) > 0 {
		c.evictOne()
	}
	c.entries[key] = &cached[V]{value: value, size: size}
	c.size += size
}

// evictOne evicts nothing if every value has been used, but the next call then does.
func (c *cache[K, V]) evictOne() {
	for key, entry := range c.entries { // Go starts each range over a map at a random entry.
		if !entry.used {
			c.remove(key)
			return
		}
		entry.used = false
	}
}

// resize notes that a cached value has grown. The next put makes room for that.
func (c *cache[K, V]) resize(key K, size int) {
	entry := c.entries[key]
	c.size, entry.size = c.size+size-entry.size, size
}

func (c *cache[K, V]) remove(key K) {
	if entry := c.entries[key]; entry != nil {
		c.size -= entry.size
		delete(c.entries, key)
	}
}

func (c *cache[K, V]) clear() { *c = newCache[K, V](c.limit) }
