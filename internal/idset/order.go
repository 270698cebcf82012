package idset

import (
	"math"
	"math/bits"
	"slices"
)

// ScoreKey maps scores to integers that rise as the score falls, with NaN highest.
func ScoreKey(score float64) uint64 {
	if math.IsNaN(score) {
		return math.MaxUint64
	}
	b := math.Float64bits(score + 0) // -0 + 0 is 0
	return b ^ (^uint64(int64(b)>>63) >> 1)
}

// A Sorter orders scored ids: highest score first, NaN last, and equal scores by id. It deals
// them into buckets, since on a few thousand ids a comparison sort would cost more than the rest of
// a request. The zero Sorter is ready for use, and keeps its memory from one use to the next.
type Sorter[K ~uint64] struct {
	entries, spare []sortEntry
	// counts is a stack, with the sizes of the buckets at each depth.
	counts []uint32
}

type sortEntry struct {
	key uint64 // the score's, or the id once the entries around have the same score
	row uint32
}

// Order fills rows with the indexes of the ids, in order. The three slices have one length.
func (s *Sorter[K]) Order(rows []int, scores []float64, ids []K) []int {
	n := len(rows)
	s.entries, s.spare = slices.Grow(s.entries[:0], n)[:n], slices.Grow(s.spare[:0], n)[:n]
	for row, score := range scores {
		s.entries[row] = sortEntry{ScoreKey(score), uint32(row)}
	}
	s.sort(s.entries)
	for start, end := 0, 0; start < n; start = end {
		for end++; end < n && s.entries[end].key == s.entries[start].key; {
			end++
		}
		if ties := s.entries[start:end]; len(ties) > 1 {
			for i := range ties {
				ties[i].key = uint64(ids[ties[i].row])
			}
			s.sort(ties)
		}
	}
	for i, e := range s.entries {
		rows[i] = int(e.row)
	}
	return rows
}

// fewEntries is the most that are quicker to sort by insertion.
const fewEntries = 12

// sort orders entries by key.
func (s *Sorter[K]) sort(entries []sortEntry) {
	if len(entries) > fewEntries {
		s.deal(entries)
	}
	for i := 1; i < len(entries); i++ {
		e, at := entries[i], i
		for ; at > 0 && entries[at-1].key > e.key; at-- {
			entries[at] = entries[at-1]
		}
		entries[at] = e
	}
}

// deal leaves each entry within fewEntries of its place. It cuts the range of the keys into about
// as many equal buckets as there are entries, and does the same within each bucket that is crowded.
func (s *Sorter[K]) deal(entries []sortEntry) {
	low, high := uint64(math.MaxUint64), uint64(0)
	for _, e := range entries {
		low, high = min(low, e.key), max(high, e.key)
	}
	if low == high {
		return
	}
	shift := max(bits.Len64(high-low)-bits.Len(uint(len(entries))), 0) & 63
	base, buckets := len(s.counts), int((high-low)>>shift)+1
	s.counts = append(s.counts, make([]uint32, buckets)...)
	next := s.counts[base:]
	for _, e := range entries {
		next[(e.key-low)>>shift]++
	}
	var total, largest uint32
	for bucket, count := range next {
		next[bucket], total, largest = total, total+count, max(largest, count)
	}
	for _, e := range entries {
		bucket := (e.key - low) >> shift
		s.spare[next[bucket]] = e
		next[bucket]++
	}
	copy(entries, s.spare)
	if largest > fewEntries {
		start := uint32(0)
		for _, end := range next {
			if end-start > fewEntries {
				s.deal(entries[start:end])
			}
			start = end
		}
	}
	s.counts = s.counts[:base]
}
