package dedupclient

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
)

func TestCodecIsLossless(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for range 500 {
		ids := []pipeline.ID{0, math.MaxUint64}[:rng.IntN(3)]
		for range rng.IntN(50) {
			ids = append(ids, pipeline.ID(rng.Uint64()>>rng.IntN(64)))
		}
		got, err := Decode([]pipeline.ID{7}, encode(ids))
		if want := append([]pipeline.ID{7}, slices.Compact(slices.Sorted(slices.Values(ids)))...); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	}
}

func TestDecodeRefusesDamage(t *testing.T) {
	row := encode([]pipeline.ID{3, 900, 70_000, 1 << 40})
	refused := func(damaged []byte) {
		if ids, err := Decode(nil, damaged); !errors.Is(err, ErrCorrupt) || len(ids) > 0 {
			t.Errorf("%x gave %v, %v", damaged, ids, err)
		}
	}
	for i := range row {
		refused(row[:i])
		for bit := range 8 {
			flipped := bytes.Clone(row)
			flipped[i] ^= 1 << bit
			refused(flipped)
		}
	}
}

// plainDecode is docs/internals/storage.md, a byte at a time.
func plainDecode(body []byte) (ids []pipeline.ID, ok bool) {
	r := bytes.NewReader(body)
	shortest, _ := r.ReadByte()
	count, err := binary.ReadUvarint(r)
	if err != nil || shortest < 1 || shortest > 5 || count == 0 || count > uint64(len(body)) {
		return nil, err == nil && shortest >= 1 && shortest <= 5 && count == 0 && r.Len() == 0
	}
	last, err := binary.ReadUvarint(r)
	lengths := make([]byte, (count+2)/4)
	if _, short := io.ReadFull(r, lengths); err != nil || short != nil {
		return nil, false
	}
	ids = append(ids, pipeline.ID(last))
	for i := range count - 1 {
		var gap [8]byte
		_, err := io.ReadFull(r, gap[:shortest+lengths[i/4]>>(i%4*2)&3])
		id := last + 1 + binary.LittleEndian.Uint64(gap[:])
		if err != nil || id <= last {
			return nil, false
		}
		ids, last = append(ids, pipeline.ID(id)), id
	}
	return ids, r.Len() == 0
}

// FuzzDecode signs its input, or nearly all of it would stop at the checksum.
func FuzzDecode(f *testing.F) {
	f.Add([]byte{1, 2, 7, 0, 0})
	f.Add([]byte{1, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f})
	for _, ids := range [][]pipeline.ID{{}, {1, 200, 40_000, 5e6, 1 << 55, 1 << 57, math.MaxUint64}, codecRows(40)[0]} {
		row := encode(ids)
		f.Add(row[1 : len(row)-checkSize])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		row := append([]byte{codecVersion}, body...)
		got, err := Decode(nil, binary.LittleEndian.AppendUint32(row, checksum(row)))
		if want, ok := plainDecode(body); ok && (err != nil || !slices.Equal(got, want)) || !ok && !errors.Is(err, ErrCorrupt) {
			t.Fatalf("got %v, %v; want %v, %t", got, err, want, ok)
		}
	})
}
