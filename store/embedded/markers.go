package embedded

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/winnowfeed/winnow/ingest/ledger"
)

// A markerFilter is a Bloom filter of every marker in the store. A lookup in Pebble costs
// more with each level, and nearly every event of a bulk load is new. The filter has a
// fixed size: it passes one new marker in 1,000 at 10 million, and more as it fills.
// The nil filter passes all.
type markerFilter []uint64

// filterMarkers gives a store that has no markers yet its filter.
func (s *Store) filterMarkers() error {
	return s.scan(context.Background(), []byte{markerSpace}, func(it *pebble.Iterator) error {
		if !it.First() {
			s.markers = make(markerFilter, 1<<22)
		}
		return nil
	})
}

// locate needs no hash, since a marker is one.
func (f markerFilter) locate(m ledger.Marker) (word *uint64, bits uint64) {
	for _, b := range m[8:13] {
		bits |= 1 << (b % 64)
	}
	return &f[binary.LittleEndian.Uint64(m[:])%uint64(len(f))], bits
}

func (f markerFilter) add(m ledger.Marker) {
	if f != nil {
		word, bits := f.locate(m)
		*word |= bits
	}
}

func (f markerFilter) passes(m ledger.Marker) bool {
	if f == nil {
		return true
	}
	word, bits := f.locate(m)
	return *word&bits == bits
}

// Marked implements ingest.Store.
func (s *Store) Marked(ctx context.Context, markers []ledger.Marker) ([]bool, error) {
	var doubtful []int
	s.ledger.Lock()
	for i, m := range markers {
		if s.markers.passes(m) {
			doubtful = append(doubtful, i)
		}
	}
	s.ledger.Unlock()
	slices.SortFunc(doubtful, func(a, b int) int { return bytes.Compare(markers[a][:], markers[b][:]) })
	marked := make([]bool, len(markers))
	return marked, s.lookup(ctx, markerSpace, len(doubtful),
		func(dst []byte, i int) []byte { return append(append(dst, markerSpace), markers[doubtful[i]][:]...) },
		func(i int, _ []byte) error {
			marked[doubtful[i]] = true
			return nil
		})
}
