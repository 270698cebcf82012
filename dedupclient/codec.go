package dedupclient

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/pipeline"
)

// ErrCorrupt marks a stored row that cannot be decoded.
var ErrCorrupt = errors.New("corrupt history row")

// A row holds its ids sorted, as the first and then the gaps between neighbours,
// which are far smaller than differences from one reference id. The gaps are
// group varints: their lengths come first, two bits each, so that decoding never
// waits for one gap to find the next. docs/internals/storage.md has the layout.
const (
	codecVersion = 1
	headerSize   = 2 // the version, and the shortest length of a gap
	checkSize    = 4
)

// NewRow returns the row that records ids. Its Tie follows from the ids, so
// making and storing it again changes nothing.
func NewRow(user string, kind Kind, at time.Time, ids []pipeline.ID) Row {
	items := encode(ids)
	return Row{User: user, Kind: kind, Time: time.UnixMilli(at.UnixMilli()).UTC(), Tie: xxhash.Sum64(items), Items: items}
}

func checksum(b []byte) uint32 { return uint32(xxhash.Sum64(b)) }

func byteLen(gap pipeline.ID) int { return (bits.Len64(uint64(gap)) + 7) / 8 }

func encode(ids []pipeline.ID) []byte {
	ids = slices.Clone(ids)
	slices.Sort(ids)
	ids = slices.Compact(ids)
	shortest := 1
	for i := len(ids) - 1; i > 0; i-- {
		ids[i] -= ids[i-1] + 1
		shortest = max(shortest, byteLen(ids[i])-3)
	}
	buf := append(make([]byte, 0, 32+(shortest+3)*len(ids)), codecVersion, byte(shortest))
	buf = binary.AppendUvarint(buf, uint64(len(ids)))
	if len(ids) > 0 {
		buf = binary.AppendUvarint(buf, uint64(ids[0]))
		lengths, gaps := len(buf), ids[1:]
		buf = append(buf, make([]byte, (len(gaps)+3)/4)...)
		for i, gap := range gaps {
			size := max(byteLen(gap), shortest)
			buf[lengths+i/4] |= byte(size-shortest) << (i % 4 * 2)
			buf = binary.LittleEndian.AppendUint64(buf, uint64(gap))[:len(buf)+size]
		}
	}
	return binary.LittleEndian.AppendUint32(buf, checksum(buf))
}

// Decode appends the ids in a row's Items to dst, in rising order. Its error
// wraps [ErrCorrupt].
func Decode(dst []pipeline.ID, items []byte) ([]pipeline.ID, error) {
	end := len(items) - checkSize
	switch {
	case end <= headerSize:
		return dst, fmt.Errorf("%w: it has only %d bytes", ErrCorrupt, len(items))
	case items[0] != codecVersion:
		return dst, fmt.Errorf("%w: its format version is %d, and this program reads %d", ErrCorrupt, items[0], codecVersion)
	case binary.LittleEndian.Uint32(items[end:]) != checksum(items[:end]):
		return dst, fmt.Errorf("%w: its checksum does not match", ErrCorrupt)
	}
	shortest, body := int(items[1]), items[headerSize:end]
	count, size := binary.Uvarint(body)
	if shortest < 1 || shortest > 5 || size <= 0 || count > uint64(len(body)-size) {
		return dst, fmt.Errorf("%w: its header does not fit it", ErrCorrupt)
	}
	all := slices.Grow(dst, int(count))[:len(dst)+int(count)]
	if !decodeIDs(all[len(dst):], items[headerSize+size:], shortest) {
		return dst, fmt.Errorf("%w: it does not hold %d rising ids", ErrCorrupt, count)
	}
	return all, nil
}

// decodeIDs fills ids, and reports whether that used up body exactly. The checksum
// is still at its end, which lets every gap be loaded four bytes at a time.
func decodeIDs(ids []pipeline.ID, body []byte, shortest int) bool {
	if len(ids) == 0 {
		return len(body) == checkSize
	}
	first, size := binary.Uvarint(body)
	groups := (len(ids) + 2) / 4
	if size <= 0 || size+groups > len(body)-checkSize {
		return false
	}
	ids[0] = pipeline.ID(first)
	lengths, gaps := body[size:size+groups], body[size+groups:]
	done, used := 0, 0
	if shortest == 1 {
		done, used = decodeGroups(ids, lengths, gaps)
	}
	for i := done; i < len(ids)-1; i++ {
		size := shortest + int(lengths[i/4]>>(i%4*2)&3)
		if used+size > len(gaps)-checkSize {
			return false
		}
		gap := uint64(binary.LittleEndian.Uint32(gaps[used:]))
		if size > 4 {
			gap = binary.LittleEndian.Uint64(gaps[used:])
		}
		if ids[i+1], used = ids[i]+1+pipeline.ID(gap&(1<<(8*size)-1)), used+size; ids[i+1] <= ids[i] {
			return false
		}
	}
	return used == len(gaps)-checkSize
}

// A layout is where the four gaps of one byte of lengths lie.
type layout struct {
	masks [4]uint32
	ends  [4]uint8
}

var layouts = func() (all [256]layout) {
	for lengths := range all {
		end := 0
		for i := range 4 {
			size := lengths>>(2*i)&3 + 1
			end += size
			all[lengths].masks[i], all[lengths].ends[i] = 1<<(8*size)-1, uint8(end)
		}
	}
	return all
}()

// decodeGroups is the fast path, for gaps of up to four bytes. It decodes whole
// groups after ids[0] while it can load past their ends and no sum overflows, and
// returns how many gaps and bytes that took.
func decodeGroups(ids []pipeline.ID, lengths, gaps []byte) (done, used int) {
	const reach = 15 + 4 // a masked offset and a load, so that none needs a bounds check
	last, ids := ids[0], ids[1:]
	for _, b := range lengths[:len(ids)/4] {
		if used+reach > len(gaps) {
			break
		}
		l, window, out := &layouts[b], (*[reach]byte)(gaps[used:used+reach]), ids[done:done+4]
		next := func(at uint8, mask uint32) pipeline.ID {
			at &= 15
			last += 1 + pipeline.ID(binary.LittleEndian.Uint32(window[at:])&mask)
			return last
		}
		before := last
		out[0] = next(0, l.masks[0])
		out[1] = next(l.ends[0], l.masks[1])
		out[2] = next(l.ends[1], l.masks[2])
		if out[3] = next(l.ends[2], l.masks[3]); last < before {
			break
		}
		done, used = done+4, used+int(l.ends[3])
	}
	return done, used
}
