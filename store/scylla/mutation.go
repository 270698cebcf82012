package scylla

import (
	"context"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

const (
	// maxRow is the bytes in a value, and in a batch: half of what servers take in a mutation.
	maxRow = 8 << 20
	// maxBatchRows keeps a batch well within the protocol's 65,535 statements.
	maxBatchRows = 20_000
)

// A mutation is one statement, run for rows of one partition or a few. It owns its
// values, since a speculative attempt may outlive the call.
type mutation struct {
	st   *statement
	rows [][]any
}

func one(st *statement, values ...any) mutation { return mutation{st, [][]any{values}} }

// batches gathers rows into a mutation for each partition, or into several where no
// server would take it as one.
type batches struct {
	st        *statement
	mutations []mutation
	size      int // of the last
}

func (b *batches) add(joins bool, size int, values ...any) {
	const overhead = 64
	if b.size += size + overhead; !joins || b.size > maxRow || len(b.mutations[len(b.mutations)-1].rows) == maxBatchRows {
		b.mutations, b.size = append(b.mutations, mutation{st: b.st}), size+overhead
	}
	last := &b.mutations[len(b.mutations)-1]
	last.rows = append(last.rows, values)
}

func (s *Store) apply(ctx context.Context, all []mutation, at time.Time) error {
	all = shareRequests(all)
	return s.features.writes.each(ctx, len(all), func(ctx context.Context, i int, _ *result) error {
		return s.writeAll(ctx, all[i].st, at, all[i].rows)
	})
}

// shareRequests joins small mutations, as a large append of history does, since a request costs a
// server far more than a small row. It leaves enough of them to keep the lane full. The rows of a
// partition stay together, and so are still applied atomically.
func shareRequests(all []mutation) []mutation {
	most := min(len(all)/featureWrites, sharedPartitions)
	if most < 2 {
		return all
	}
	var (
		joined           []mutation
		partitions, size int // of the last
	)
	for _, m := range all {
		own, last := m.size(), len(joined)-1
		if last < 0 || joined[last].st != m.st || partitions == most || size+own > sharedBytes {
			joined, last, partitions, size = append(joined, mutation{st: m.st}), last+1, 0, 0
		}
		joined[last].rows = append(joined[last].rows, m.rows...)
		partitions, size = partitions+1, size+own
	}
	return joined
}

// size returns about how many bytes a server counts for the mutation.
func (m mutation) size() (n int) {
	for _, row := range m.rows {
		for _, value := range row {
			switch v := value.(type) {
			case []byte:
				n += len(v)
			case string:
				n += len(v)
			}
			n += 8
		}
	}
	return n
}

func checkSize(id pipeline.ID, value []byte) error {
	if len(value) > maxRow {
		return invalid("a value of id %d has %d bytes, over the limit of %d", id, len(value), maxRow)
	}
	return nil
}

// secondsLeft returns a TTL, which is 0 for none. A value that outlasts the longest
// TTL is kept for ever.
func secondsLeft(expires, now time.Time) (ttl int, live bool) {
	left := expires.Sub(now)
	if expires.IsZero() || left > maxTTL {
		return 0, true
	}
	return roundUp(left, time.Second), left > 0
}
