package ledger

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// A marker stands for the identity of an event that has been counted.
type marker [16]byte

func markerOf(key string) marker {
	var short [64]byte // Most keys fit, and are then hashed with no allocation.
	sum := sha256.Sum256(append(short[:0], key...))
	return marker(sum[:])
}

func (m *marker) key(dst []byte) []byte { return append(append(dst, keys.Markers), m[:]...) }

// A markerFilter is a Bloom filter of every marker in the store. A bulk load into an empty store
// has one, since nearly all of its events are new and a lookup in Pebble costs more with each
// file. Its size is fixed: it passes one new marker in 1,000 at 10 million, and more as it fills.
// The nil filter passes all.
type markerFilter []uint64

const filterWords = 1 << 22

// locate needs no hash, since a marker is one. Markers that are in order get words that are.
func (f markerFilter) locate(m *marker) (word *uint64, bits uint64) {
	for _, b := range m[8:13] {
		bits |= 1 << (b % 64)
	}
	return &f[binary.BigEndian.Uint32(m[:])/(1<<32/filterWords)], bits
}

func (f markerFilter) passes(m *marker) bool {
	if f == nil {
		return true
	}
	word, bits := f.locate(m)
	return *word&bits == bits
}

// mark adds markers to a batch.
func (l *Ledger) mark(b *kv.Batch, markers []marker) {
	for i := range markers {
		if b.Set(markers[i].key(b.Key), nil); l.filter != nil {
			word, bits := l.filter.locate(&markers[i])
			*word |= bits
		}
	}
}

// findRepeats reports which keys are marked in the store, or came earlier in the slice. It
// returns the markers of the others, in order. An empty key is never a repeat.
func (s *state) findRepeats(ctx context.Context, eventKeys []string) (repeats []bool, fresh []marker, err error) {
	markers := make([]marker, len(eventKeys))
	inParallel(len(eventKeys), func(from, to int) {
		for i := from; i < to; i++ {
			markers[i] = markerOf(eventKeys[i])
		}
	})
	order := sortMarkers(markers)

	repeats = make([]bool, len(eventKeys))
	var doubtful []uint32
	for n, i := range order {
		switch {
		case eventKeys[i] == "":
		case n > 0 && markers[i] == markers[order[n-1]]:
			repeats[i] = true
		case s.filter.passes(&markers[i]):
			doubtful = append(doubtful, i)
		}
	}
	err = s.db.Lookup(ctx, len(doubtful),
		func(dst []byte, n int) []byte { return markers[doubtful[n]].key(dst) },
		func(n int, _ []byte) error { repeats[doubtful[n]] = true; return nil })

	fresh = make([]marker, 0, len(markers))
	for _, i := range order {
		if !repeats[i] && eventKeys[i] != "" {
			fresh = append(fresh, markers[i])
		}
	}
	return repeats, fresh, err
}

// sortMarkers returns the indexes of markers in order, and those of equal ones from the first.
func sortMarkers(markers []marker) []uint32 {
	// Sorting plain numbers is several times quicker, and leaves few markers to compare.
	numbers := make([]uint64, len(markers))
	for i := range markers {
		numbers[i] = uint64(binary.BigEndian.Uint32(markers[i][:]))<<32 | uint64(i)
	}
	slices.Sort(numbers)
	order := make([]uint32, len(markers))
	for from, to := 0, 0; from < len(numbers); from = to {
		for ; to < len(numbers) && numbers[to]>>32 == numbers[from]>>32; to++ {
			order[to] = uint32(numbers[to])
		}
		if to-from > 1 {
			slices.SortFunc(order[from:to], func(a, b uint32) int { return cmp.Or(bytes.Compare(markers[a][:], markers[b][:]), cmp.Compare(a, b)) })
		}
	}
	return order
}

// Mark implements [ingest.Ledger].
func (c *claim) Mark(ctx context.Context, marked []string) error {
	markers := make([]marker, len(marked))
	for i, key := range marked {
		markers[i] = markerOf(key)
	}
	return c.change(ctx, func(ctx context.Context, s *state) error {
		return harmless(s.db.Write(ctx, func(b *kv.Batch) error {
			s.mark(b, markers)
			return nil
		}))
	})
}

// Marked implements [ingest.Ledger].
func (c *claim) Marked(ctx context.Context, asked []string) ([]bool, error) {
	marked := make([]bool, len(asked))
	return marked, c.ledger.db.Lookup(ctx, len(asked),
		func(dst []byte, i int) []byte { m := markerOf(asked[i]); return m.key(dst) },
		func(i int, _ []byte) error { marked[i] = true; return nil })
}
