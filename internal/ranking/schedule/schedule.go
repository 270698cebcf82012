// Package schedule is the stored record of when items may be served. It has an entry for each
// item that is deleted, expires, or was put before its time of publication. Other items have
// none, so a catalogue that uses none of these has no schedule at all.
//
// The schedule is stored among a store's lists, in shards, so that a change rewrites little.
// A head holds the hash of each shard, so that a reader learns from one small read whether
// anything has changed, and reads only that.
package schedule

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// HeadName is the name of the list that holds the head. The shards' names begin with it.
const HeadName = "winnow/schedule"

const shardCount = 256

// The ends of an [Entry] that sets no bound.
const (
	Always = math.MinInt64
	Never  = math.MaxInt64
)

// deleted is the Until of a deleted item.
const deleted = math.MinInt64

// An Entry is the stretch of time in which an item may be served, in Unix milliseconds. It
// includes From and leaves out Until.
type Entry struct{ From, Until int64 }

// unbounded stands for an item that has no entry.
var unbounded = Entry{Always, Never}

// Deletion returns the entry of a deleted item. Only a publication after since brings it back.
func Deletion(since int64) Entry { return Entry{since, deleted} }

// Deleted reports whether the entry is that of a deleted item.
func (e Entry) Deleted() bool { return e.Until == deleted }

// A Source is the part of a store that holds lists.
type Source interface {
	ReadLists(ctx context.Context, names []string) ([][]byte, error)
}

// A Head has the hash of each shard, and 0 for one that was never written.
type Head [shardCount]uint64

// ReadHead reads a store's head, which is all zeros if it has no schedule.
func ReadHead(ctx context.Context, src Source) (head Head, err error) {
	blobs, err := src.ReadLists(ctx, []string{HeadName})
	if err != nil || blobs[0] == nil {
		return head, err
	}
	in := wire.Open(blobs[0])
	for i := range head {
		head[i] = in.Uint64()
	}
	if err := in.End(); err != nil {
		return Head{}, fmt.Errorf("list %s: %w", HeadName, err)
	}
	return head, nil
}

// Encode returns the stored form of the head.
func (h *Head) Encode() []byte {
	blob := []byte{wire.Version}
	for _, hash := range h {
		blob = binary.LittleEndian.AppendUint64(blob, hash)
	}
	return blob
}

// ShardName returns the name of the list that holds a shard.
func ShardName(shard int) string { return fmt.Sprintf("%s/%03d", HeadName, shard) }

// shardOf takes the top byte of a Fibonacci hash, which spreads ids that step by any constant.
func shardOf(id pipeline.ID) int { return int(uint64(id) * 0x9E3779B97F4A7C15 >> 56) }

// decodeShard passes each entry of a stored shard to visit.
func decodeShard(shard int, blob []byte, visit func(pipeline.ID, Entry)) error {
	in := wire.Open(blob)
	for id := pipeline.ID(0); in.More(); {
		id += pipeline.ID(in.Uvarint())
		entry, flags := unbounded, in.Uvarint()
		if flags&hasFrom != 0 {
			entry.From = in.Varint()
		}
		if flags&hasUntil != 0 {
			entry.Until = in.Varint()
		}
		if flags&isDeleted != 0 {
			entry.Until = deleted
		}
		visit(id, entry)
	}
	if err := in.Err(); err != nil {
		return fmt.Errorf("list %s: %w", ShardName(shard), err)
	}
	return nil
}

// The flags of a stored entry.
const (
	hasFrom = 1 << iota
	hasUntil
	isDeleted
)

func encodeShard(entries map[pipeline.ID]Entry) []byte {
	blob, last := []byte{wire.Version}, pipeline.ID(0)
	for _, id := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[id]
		blob, last = append(binary.AppendUvarint(blob, uint64(id-last)), 0), id
		flags := len(blob) - 1
		if entry.From != Always {
			blob = binary.AppendVarint(blob, entry.From)
			blob[flags] |= hasFrom
		}
		if entry.Deleted() {
			blob[flags] |= isDeleted
		} else if entry.Until != Never {
			blob = binary.AppendVarint(blob, entry.Until)
			blob[flags] |= hasUntil
		}
	}
	return blob
}

// An Edit is a change to a schedule. It reads only the shards that it needs. The caller must be
// the store's only writer until it has stored [Edit.Lists].
type Edit struct {
	src     Source
	head    Head
	shards  map[int]map[pipeline.ID]Entry
	changed map[int]bool
}

// NewEdit begins a change to the schedule of a store.
func NewEdit(ctx context.Context, src Source) (*Edit, error) {
	head, err := ReadHead(ctx, src)
	if err != nil {
		return nil, err
	}
	return &Edit{src, head, map[int]map[pipeline.ID]Entry{}, map[int]bool{}}, nil
}

// Update replaces an item's entry with what change makes of it.
func (e *Edit) Update(ctx context.Context, id pipeline.ID, change func(Entry) Entry) error {
	shard := shardOf(id)
	entries, err := e.shard(ctx, shard)
	if err != nil {
		return err
	}
	was, ok := entries[id]
	if !ok {
		was = unbounded
	}
	if next := change(was); next != was {
		entries[id], e.changed[shard] = next, true
	}
	return nil
}

func (e *Edit) shard(ctx context.Context, shard int) (map[pipeline.ID]Entry, error) {
	if entries, ok := e.shards[shard]; ok {
		return entries, nil
	}
	entries := map[pipeline.ID]Entry{}
	if e.head[shard] != 0 {
		blobs, err := e.src.ReadLists(ctx, []string{ShardName(shard)})
		if err != nil {
			return nil, err
		}
		if err := decodeShard(shard, blobs[0], func(id pipeline.ID, entry Entry) { entries[id] = entry }); err != nil {
			return nil, err
		}
	}
	e.shards[shard] = entries
	return entries, nil
}

// Lists returns the lists that the edit changes, or nil if there are none. They leave out the
// entries that no longer matter, those of items that were published long enough before now
// that no replica's clock can still be short of the time.
func (e *Edit) Lists(now time.Time) map[string][]byte {
	if len(e.changed) == 0 {
		return nil
	}
	lists, longAgo := map[string][]byte{}, now.Add(-24*time.Hour).UnixMilli()
	for shard := range e.changed {
		maps.DeleteFunc(e.shards[shard], func(_ pipeline.ID, entry Entry) bool { return entry.Until == Never && entry.From < longAgo })
		blob := encodeShard(e.shards[shard])
		lists[ShardName(shard)], e.head[shard] = blob, xxhash.Sum64(blob)
	}
	lists[HeadName] = e.head.Encode()
	return lists
}
