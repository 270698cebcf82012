package embedded

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// The first byte of a key. docs/internals/storage.md has the whole layout.
const (
	attributeSpace = 'a'
	dateSpace      = 'd'
	logSpace       = 'e'
	historySpace   = 'h'
	itemSpace      = 'i'
	listSpace      = 'l'
	markerSpace    = 'm'
	nameSpace      = 'n'
	outboxSpace    = 'o'
	peerSpace      = 'p'
	retentionSpace = 'r'
	tileSpace      = 't'
	userLogSpace   = 'u'
	formatSpace    = 'v'
)

const signBit = 1 << 63

// ascending and descending map a signed number to one whose bytes sort that way.
func ascending(n int64) uint64      { return uint64(n) ^ signBit }
func descending(n int64) uint64     { return ^ascending(n) }
func fromDescending(u uint64) int64 { return int64(^u ^ signBit) }

func appendUint(dst []byte, n uint64) []byte { return binary.BigEndian.AppendUint64(dst, n) }

// tail returns the nth eight bytes from the end of a key, counting from 1.
func tail(key []byte, n int) uint64 { return binary.BigEndian.Uint64(key[len(key)-8*n:]) }

// after returns the least key past all that begin with prefix, or nil for none.
func after(prefix []byte) []byte {
	for i, b := range slices.Backward(prefix) {
		if b != 0xff {
			end := bytes.Clone(prefix[:i+1])
			end[i]++
			return end
		}
	}
	return nil
}

func numberKey(dst []byte, space byte, n uint64) []byte { return appendUint(append(dst, space), n) }

func textKey(dst []byte, space byte, text string) []byte {
	return wire.AppendString(append(dst, space), text)
}

func historyPrefix(dst []byte, kind dedupclient.Kind, user string) []byte {
	return wire.AppendString(append(dst, historySpace, byte(kind)), user)
}

// tilePrefix puts time before id. Then the ids that have no events in a tile cost
// a read nothing, new rows land side by side, and expiry is a range of keys.
func tilePrefix(dst []byte, entity string, t featureclient.Tile) []byte {
	return appendUint(appendUint(textKey(dst, tileSpace, entity), uint64(t.Size)), ascending(t.Start))
}

func attributeKey(dst []byte, entity string, id pipeline.ID) []byte {
	return appendUint(textKey(dst, attributeSpace, entity), uint64(id))
}

func listKey(dst []byte, name string) []byte { return append(append(dst, listSpace), name...) }

func dateKey(dst []byte, date int64, id pipeline.ID) []byte {
	return appendUint(numberKey(dst, dateSpace, descending(date)), uint64(id))
}

// stretchEnd returns where a file that begins with key should end: at the next key space,
// or the next size of tile. The log and the tiles of a size grow at their ends, so files
// that hold nothing else overlap no older ones, and need not be merged with them.
func stretchEnd(key []byte) []byte {
	if key[0] == tileSpace && len(key) > 2*8 {
		return after(key[:len(key)-2*8]) // without the start and the id
	}
	return after(key[:1])
}
