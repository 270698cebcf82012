package scylla

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/gocql/gocql"
)

// encoded is a value already in the protocol's form. It spares the driver's
// reflection for a value that many queries share.
type encoded []byte

func (e encoded) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return e, nil }

// maxIn is how many values ScyllaDB takes in an IN.
const maxIn = 100

// inLists cuts keys into the lists of as few queries as will take them.
func inLists(keys []int64) (lists []any) {
	for chunk := range slices.Chunk(keys, maxIn) {
		lists = append(lists, bigints(chunk))
	}
	return lists
}

// bigints encodes a list<bigint>.
func bigints(list []int64) encoded {
	e := binary.BigEndian.AppendUint32(make([]byte, 0, 4+12*len(list)), uint32(len(list)))
	for _, n := range list {
		e = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(e, 8), uint64(n))
	}
	return e
}

// A result holds a query's columns, row after row, undecoded and in one buffer.
// It is read whole before any of it is passed on, so a retry repeats no row.
type result struct {
	data []byte
	ends []int
}

func (c *result) UnmarshalCQL(_ gocql.TypeInfo, value []byte) error {
	c.data = append(c.data, value...)
	c.ends = append(c.ends, len(c.data))
	return nil
}

func (c *result) extend(more *result) {
	for _, end := range more.ends {
		c.ends = append(c.ends, len(c.data)+end)
	}
	c.data = append(c.data, more.data...)
}

func (c *result) len() int { return len(c.ends) }

func (c *result) at(i int) []byte {
	start := 0
	if i > 0 {
		start = c.ends[i-1]
	}
	return c.data[start:c.ends[i]:c.ends[i]]
}

func (c *result) bigint(i int) int64 {
	if len(c.at(i)) == 0 { // It is null.
		return 0
	}
	return int64(binary.BigEndian.Uint64(c.at(i)))
}

// read replaces buf with the result of a statement.
func (s *Store) read(ctx context.Context, st *statement, buf *result, values ...any) error {
	return s.do(ctx, st, values, func(q *gocql.Query) error {
		buf.data, buf.ends = buf.data[:0], buf.ends[:0]
		iter := q.Iter()
		if iter.NumRows() > 0 || len(iter.PageState()) > 0 {
			columns := make([]any, len(iter.Columns()))
			for i := range columns {
				columns[i] = buf
			}
			for more := true; more; {
				more = iter.Scan(columns...)
			}
		}
		return iter.Close()
	})
}
