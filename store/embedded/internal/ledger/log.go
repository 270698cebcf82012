package ledger

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
)

// blockLength is the most events in a block. Finding one event means decoding its block,
// so blocks are short.
const blockLength = 128

// A block is events that were written together. Blocks have the positions 1, 2, 3 and so on.
type block struct {
	position uint64
	records  []record
}

// A record is an event as the log has it: known to be new, and with its final time.
type record struct {
	user   string // empty if the user has been deleted
	action string // folded by [tile.FoldAction]
	// id is what the event is known by. It is empty if the other fields say that, as they
	// do for most events that came without an id.
	id     string
	millis int64
	// sentBy is the hash of the user whom the event named, if they have been merged since, or else 0.
	sentBy pipeline.ID
	value  float64
	item   uint32

	hasValue bool
	// unkeyed says that nothing is known to tell the event from a repeat of it.
	unkeyed bool
	// erased says that the user's history was erased after this event, which must not
	// bring it back.
	erased bool

	// changes are the pending ones of the user, once they have been looked up.
	changes *userChange
}

func (r *record) minute() int64 { return tile.Minute(time.UnixMilli(r.millis)) }

// matches is [tile.Filter.Match] for a filter whose actions are folded.
func (r *record) matches(f *tile.Filter) bool {
	return (len(f.Actions) == 0 || slices.Contains(f.Actions, r.action)) && r.hasValueFor(f)
}

// hasValueFor is the part of matches that looks at the value.
func (r *record) hasValueFor(f *tile.Filter) bool {
	return (f.MinValue == nil || r.hasValue && r.value >= *f.MinValue) && (r.hasValue || !f.Valued)
}

// event returns the event that the record stands for, given the text of its item.
func (r *record) event(item string) ingest.Event {
	return ingest.Event{
		ID: r.id, User: r.user, Item: item, Action: r.action, Time: time.UnixMilli(r.millis).UTC(), Value: r.value, HasValue: r.hasValue,
	}
}

// The bits of the byte that begins a stored record.
const (
	newUser = 1 << iota // otherwise the user is that of the record before
	newAction
	hasID
	hasValue
	isUnkeyed
	isErased
	isMerged
)

func bitIf(condition bool, bit byte) byte {
	if condition {
		return bit
	}
	return 0
}

func appendBlock(dst []byte, records []record) []byte {
	dst = append(dst, wire.Version)
	last := &record{}
	for i := range records {
		r := &records[i]
		flags := bitIf(r.user != last.user, newUser) | bitIf(r.action != last.action, newAction) | bitIf(r.id != "", hasID) |
			bitIf(r.hasValue, hasValue) | bitIf(r.unkeyed, isUnkeyed) | bitIf(r.erased, isErased) | bitIf(r.sentBy != 0, isMerged)
		dst = binary.AppendVarint(binary.AppendUvarint(append(dst, flags), uint64(r.item)), r.millis-last.millis)
		if flags&newUser != 0 {
			dst = wire.AppendString(dst, r.user)
		}
		if flags&newAction != 0 {
			dst = wire.AppendString(dst, r.action)
		}
		if flags&hasID != 0 {
			dst = wire.AppendString(dst, r.id)
		}
		if r.hasValue {
			dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(r.value))
		}
		if flags&isMerged != 0 {
			dst = binary.LittleEndian.AppendUint64(dst, uint64(r.sentBy))
		}
		last = r
	}
	return dst
}

// decode replaces b with a stored block, in a store that has so many items.
func (b *block) decode(position uint64, value []byte, items int) error {
	b.position, b.records = position, b.records[:0]
	in, whole := wire.Open(value), string(value) // All the texts share this one copy.
	text := func() string {
		length := len(in.Bytes())
		end := len(whole) - in.Len()
		return whole[end-length : end]
	}
	for r := (record{}); in.More(); {
		flags := in.Uvarint()
		r = record{
			user: r.user, action: r.action, item: in.Index(items), millis: r.millis + in.Varint(),
			hasValue: flags&hasValue != 0, unkeyed: flags&isUnkeyed != 0, erased: flags&isErased != 0,
		}
		if flags&newUser != 0 {
			r.user = text()
		}
		if flags&newAction != 0 {
			r.action = text()
		}
		if flags&hasID != 0 {
			r.id = text()
		}
		if r.hasValue {
			r.value = math.Float64frombits(in.Uint64())
		}
		if flags&isMerged != 0 {
			r.sentBy = pipeline.ID(in.Uint64())
		}
		b.records = append(b.records, r)
	}
	if err := in.Err(); err != nil {
		return fmt.Errorf("block %d of the log: %w", position, err)
	}
	return nil
}

// scanLog passes the blocks from a position on to visit, until it returns false. A block is
// valid only during the call.
func (s *state) scanLog(ctx context.Context, from uint64, visit func(*block) (more bool, err error)) error {
	var b block
	next := from
	return s.db.Scan(ctx, []byte{keys.Log}, keys.Number(nil, keys.Log, from), func(key, value []byte) (bool, error) {
		if keys.Tail(key, 1) != next {
			return false, fmt.Errorf("%w: block %d of the log is missing", wire.ErrCorrupt, next)
		}
		if err := b.decode(next, value, s.itemCount()); err != nil {
			return false, err
		}
		next++
		return visit(&b)
	})
}
