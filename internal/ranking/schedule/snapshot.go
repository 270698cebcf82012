package schedule

import (
	"context"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
)

// shardsPerRead keeps one answer of a store small, however large the schedule is.
const shardsPerRead = 16

// A Snapshot is a whole schedule in memory. It never changes, so it is safe for concurrent use.
type Snapshot struct {
	head   Head               // of the shards as they were read
	shards [shardCount]*shard // nil where there is no entry
	size   int
}

type shard struct {
	index   idset.Index[pipeline.ID]
	entries []Entry // by the number in index
}

// Load reads the schedule of a store. It takes over from last, unless that is nil, the shards
// that have not changed.
func Load(ctx context.Context, src Source, last *Snapshot) (*Snapshot, error) {
	head, err := ReadHead(ctx, src)
	if err != nil {
		return nil, err
	}
	if last == nil {
		last = &Snapshot{}
	}
	next := *last
	var changed []int
	for i, hash := range head {
		if hash == 0 {
			next.head[i], next.shards[i] = 0, nil
		} else if hash != last.head[i] {
			changed = append(changed, i)
		}
	}
	for shards := range slices.Chunk(changed, shardsPerRead) {
		if err := next.read(ctx, src, shards); err != nil {
			return nil, err
		}
	}
	next.size = 0
	for _, s := range next.shards {
		if s != nil {
			next.size += len(s.entries)
		}
	}
	return &next, nil
}

func (s *Snapshot) read(ctx context.Context, src Source, shards []int) error {
	names := make([]string, len(shards))
	for i, number := range shards {
		names[i] = ShardName(number)
	}
	blobs, err := src.ReadLists(ctx, names)
	if err != nil {
		return err
	}
	for i, number := range shards {
		var ids []pipeline.ID
		loaded := &shard{}
		err := decodeShard(number, blobs[i], func(id pipeline.ID, entry Entry) {
			ids, loaded.entries = append(ids, id), append(loaded.entries, entry)
		})
		if err != nil {
			return err
		}
		loaded.index.Reset(len(ids))
		loaded.index.NumberFresh(ids)
		// The hash is of what was read, which may be newer than the head. The next load then reads it again.
		s.head[number], s.shards[number] = xxhash.Sum64(blobs[i]), loaded
	}
	return nil
}

// Equal reports whether two snapshots have the same entries.
func (s *Snapshot) Equal(other *Snapshot) bool { return s.head == other.head }

// Len returns the number of entries.
func (s *Snapshot) Len() int { return s.size }

// Find returns an item's entry, which sets no bounds if the item has none.
func (s *Snapshot) Find(id pipeline.ID) Entry {
	if shard := s.shards[shardOf(id)]; shard != nil {
		if n, ok := shard.index.Find(id); ok {
			return shard.entries[n]
		}
	}
	return unbounded
}

// Withheld returns the items that must not be served at a time, or nil if the schedule is empty.
func (s *Snapshot) Withheld(at time.Time) pipeline.Set {
	if s.size == 0 {
		return nil
	}
	return &withheld{s, at.UnixMilli()}
}

type withheld struct {
	*Snapshot
	at int64
}

func (w *withheld) Contains(id pipeline.ID) bool {
	entry := w.Find(id)
	return w.at < entry.From || w.at >= entry.Until
}

// Reason implements [pipeline.ReasonedSet].
func (w *withheld) Reason(id pipeline.ID) string {
	format := func(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339) }
	switch entry := w.Find(id); {
	case entry.Deleted():
		return "was deleted"
	case w.at >= entry.Until:
		return "expired at " + format(entry.Until)
	default:
		return "is not published until " + format(entry.From)
	}
}
