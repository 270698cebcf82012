// Package keys lays out the embedded store: it has the first byte of each kind of key, and
// builds the rest. The manual's page on stored formats has the same as a table.
//
// Each function that takes dst appends a key to it.
package keys

import (
	"encoding/binary"
	"strings"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// The keys whose values are stored as they are given.
const (
	Attributes = 'a'
	Families   = 'f'
	History    = 'h'
	Lists      = 'l'
	Markers    = 'm'
	Names      = 'n'
	Link       = 'p'
	Tiles      = 't'
	Format     = 'v'
)

// The keys of the ledger that are on disk before a write returns.
const (
	FormerValues = 'B'
	Log          = 'E'
	Items        = 'I'
	Members      = 'M'
	Notes        = 'N'
	UserNames    = 'W'
)

// The keys that record the deletion and merging of users.
const (
	RemovedUsers = 'G'
	Removals     = 'J'
	Purges       = 'Q'
)

// The keys of the ledger that are written at checkpoints.
const (
	Arrears          = 'A'
	Counters         = 'C'
	Checkpoint       = 'K'
	CheckpointNumber = 'k'
	Votes            = 'O'
	ItemIndex        = 'P'
	Recent           = 'R'
	Similar          = 'S'
	Scores           = 'T'
	UserIndex        = 'U'
	Views            = 'V'
)

const signBit = 1 << 63

// Descending maps a signed number to one whose bytes sort with the highest first.
func Descending(n int64) uint64 { return ^(uint64(n) ^ signBit) }

// FromDescending is the inverse of [Descending].
func FromDescending(u uint64) int64 { return int64(^u ^ signBit) }

// Uint appends a number, so that keys sort by it.
func Uint(dst []byte, n uint64) []byte { return binary.BigEndian.AppendUint64(dst, n) }

// Tail returns the nth number from the end of a key, counting from 1.
func Tail(key []byte, n int) uint64 { return binary.BigEndian.Uint64(key[len(key)-8*n:]) }

// Number is the key of a kind that is followed by a number.
func Number(dst []byte, kind byte, n uint64) []byte { return Uint(append(dst, kind), n) }

// Item is the key of a kind that is followed by an item's number.
func Item(dst []byte, kind byte, item uint32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, kind), item)
}

// Text is the key of a kind that is followed by text. The text has its length before it,
// so the keys of one user never begin with those of another.
func Text(dst []byte, kind byte, text string) []byte {
	return wire.AppendString(append(dst, kind), text)
}

// TextAt returns the text that begins at an offset of a key.
func TextAt(key []byte, offset int) string {
	length, width := binary.Uvarint(key[offset:])
	return string(key[offset+width:][:length])
}

// Entity is the key of a kind that is followed by an entity's name and one of its ids.
func Entity(dst []byte, kind byte, entity string, id pipeline.ID) []byte {
	return Uint(Text(dst, kind, entity), uint64(id))
}

// UserHistory begins the keys of one of a user's histories. The kind is History or Views.
func UserHistory(dst []byte, kind byte, history dedupclient.Kind, user string) []byte {
	return wire.AppendString(append(dst, kind, byte(history)), user)
}

// List is the key of a stored list.
func List(dst []byte, name string) []byte { return append(append(dst, Lists), name...) }

// Tile is the key of a tile's row.
func Tile(dst []byte, entity string, t featureclient.Tile, id pipeline.ID) []byte {
	return Uint(Uint(Uint(Text(dst, Tiles, entity), uint64(t.Size)), uint64(t.Start)^signBit), uint64(id))
}

// CompareTexts orders texts as their keys from [Text] are ordered, which have the length first.
func CompareTexts(a, b string) int {
	if len(a) != len(b) {
		return len(a) - len(b)
	}
	return strings.Compare(a, b)
}
