// Package idset holds hash tables of 64-bit ids that are built, probed and
// thrown away once a request. Unlike a Go map they reset to the size of the
// next job, and hardly ever take a branch that is hard to predict. It also has the sort
// that puts a request's ids in order.
//
// A table may be read concurrently, but not while it is written.
package idset

import (
	"math/bits"
	"math/rand/v2"
	"slices"
)

// A table chains ids by hash. Positions count from 1, and 0 ends a chain.
//
// The low half of a bucket's head is the position where its chain starts. In the
// high half each id of the chain sets one bit, so that nearly every id which is
// not there is turned away without a look at the chain.
type table[K ~uint64] struct {
	ids   []K
	next  []uint32 // by id
	heads []uint64
	seed  K // random, so that nobody can choose ids that collide
}

const markBits = 0xFFFFFFFF << 32

func (t *table[K]) reset(n int) {
	size := 1 << bits.Len(uint(max(n, 7)))
	t.heads = slices.Grow(t.heads[:0], size)[:size]
	clear(t.heads)
	t.ids, t.next, t.seed = t.ids[:0], t.next[:0], K(rand.Uint64())
}

// locate returns id's bucket among n, and its bit in that bucket's head.
func locate[K ~uint64](id, seed K, n int) (bucket int, mark uint64) {
	h := bits.ReverseBytes64(uint64(id^seed) * 0x9E3779B97F4A7C15) // its high bits are the best mixed
	return int(h>>5) & (n - 1), 1 << (h&63 | 32)
}

// follow returns the position of id in the chain from at on, or 0.
func (t *table[K]) follow(at uint32, id K) uint32 {
	for at != 0 && t.ids[at-1] != id {
		at = t.next[at-1]
	}
	return at
}

// IDs returns a Set's ids as they were added, repeats and all, or an Index's by number.
// The slice must not be changed.
func (t *table[K]) IDs() []K { return t.ids }

// A Set is a set of ids. The zero Set is empty and ready for use.
type Set[K ~uint64] struct {
	table[K]
	repeats int
}

// Reset empties the set and makes room for n ids.
func (s *Set[K]) Reset(n int) {
	s.reset(n)
	s.repeats = 0
}

// Len returns the number of distinct ids in the set.
func (s *Set[K]) Len() int { return len(s.ids) - s.repeats }

// Contains reports whether id is in the set.
func (s *Set[K]) Contains(id K) bool { return len(s.ids) > 0 && s.probe(id) }

func (s *Set[K]) probe(id K) bool {
	bucket, mark := locate(id, s.seed, len(s.heads))
	head := s.heads[bucket]
	return head&mark != 0 && s.follow(uint32(head), id) != 0
}

// Add puts ids in the set.
func (s *Set[K]) Add(ids ...K) {
	from := len(s.ids)
	all := append(s.ids, ids...) //nolint:gocritic // assigned below, after any reset
	if len(all) > len(s.heads) {
		s.Reset(len(all))
		from = 0
	}
	s.ids, s.next = all, slices.Grow(s.next, len(all)-from)[:len(all)]
	for {
		// Only the few ids whose bit was set can be repeats.
		if from = link(s.heads, all, s.next, s.seed, from) + 1; from > len(all) {
			return
		}
		if s.follow(s.next[from-1], all[from-1]) != 0 {
			s.repeats++
		}
	}
}

// link puts ids, from i on, at the heads of their chains. It stops after one whose
// bit was already set, and returns its index, or else the number of ids.
func link[K ~uint64](heads []uint64, ids []K, next []uint32, seed K, i int) int {
	next = next[:len(ids)]
	for ; uint(i) < uint(len(ids)); i++ {
		bucket, mark := locate(ids[i], seed, len(heads))
		was := heads[bucket]
		next[i], heads[bucket] = uint32(was), was&markBits|mark|uint64(i+1)
		if was&mark != 0 {
			break
		}
	}
	return i
}

// An Index numbers ids from 0 in the order that it first meets them.
type Index[K ~uint64] struct{ table[K] }

// Reset empties the index and makes room for n ids. It must come before Number.
func (x *Index[K]) Reset(n int) { x.reset(n) }

// Number returns the number of id, and whether this call gave it out.
func (x *Index[K]) Number(id K) (number int, fresh bool) {
	bucket, mark := locate(id, x.seed, len(x.heads))
	head := x.heads[bucket]
	if head&mark != 0 {
		if at := x.follow(uint32(head), id); at != 0 {
			return int(at - 1), false
		}
	}
	x.ids, x.next = append(x.ids, id), append(x.next, uint32(head))
	x.heads[bucket] = head&markBits | mark | uint64(len(x.ids))
	return len(x.ids) - 1, true
}

// NumberFresh numbers ids until it meets one that has a number, and returns how many
// came before that. It is quicker than a call of Number for each.
func (x *Index[K]) NumberFresh(ids []K) int {
	first := len(x.ids)
	x.ids = append(x.ids, ids...)
	x.next = slices.Grow(x.next, len(ids))[:len(x.ids)]
	for i := first; ; i++ {
		if i = link(x.heads, x.ids, x.next, x.seed, i); i == len(x.ids) {
			return len(ids)
		}
		if x.follow(x.next[i], x.ids[i]) != 0 {
			bucket, _ := locate(x.ids[i], x.seed, len(x.heads))
			x.heads[bucket] = x.heads[bucket]&markBits | uint64(x.next[i])
			x.ids, x.next = x.ids[:i], x.next[:i]
			return i - first
		}
	}
}

// Find returns the number of id, if it has one. It changes nothing.
func (x *Index[K]) Find(id K) (number int, ok bool) {
	bucket, _ := locate(id, x.seed, len(x.heads))
	at := x.follow(uint32(x.heads[bucket]), id)
	return int(at) - 1, at != 0
}
