package scylla

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gocql/gocql"
)

// clockSkew is how far apart two stores' readings of the cluster's clock may be.
const clockSkew = 50 * time.Millisecond

// An eraser deletes whole partitions of one table.
type eraser struct{ partition, survivors, row *statement }

// declareEraser takes the condition that names a partition, with sample values for it, the clustering
// columns, which must be 8 bytes each, and a column that every write sets.
func (s *Store) declareEraser(table string, in *lane, partition string, sample []any, clustering []string, column string) eraser {
	declare := func(cql string, sample []any) *statement {
		return s.declare(statement{
			what: "delete from " + table, cql: cql, sample: sample,
			consistency: gocql.LocalQuorum, hedge: hedgeWrites, observer: s.cfg.Observer, lane: in,
		})
	}
	from := fmt.Sprintf("FROM %s WHERE %s", s.cfg.qualify(table), partition)
	return eraser{
		partition: declare("DELETE "+from, sample),
		survivors: declare(fmt.Sprintf("SELECT WRITETIME(%s), %s %s", column, strings.Join(clustering, ", "), from), sample),
		row: declare(fmt.Sprintf("DELETE %s AND %s = ?", from, strings.Join(clustering, " = ? AND ")),
			slices.Concat(sample, slices.Repeat([]any{0}, len(clustering)))),
	}
}

// erase deletes a partition as of a time, and then each row that has outlived that because its
// writer dated it later. Deleting the whole partition at that later time would also hide the
// writes that come next.
func (s *Store) erase(ctx context.Context, e eraser, at time.Time, key ...any) error {
	if err := s.write(ctx, e.partition, at, key...); err != nil {
		return err
	}
	var left result
	if err := s.read(ctx, e.survivors, &left, key...); err != nil {
		return err
	}
	columns := 1 + len(e.row.sample) - len(key)
	for first := 0; first < left.len(); first += columns {
		if len(left.at(first)) == 0 {
			continue // The row has no value, and so no time.
		}
		values := slices.Clone(key)
		for c := first + 1; c < first+columns; c++ {
			values = append(values, encoded(left.at(c)))
		}
		written := time.UnixMicro(int64(binary.BigEndian.Uint64(left.at(first))))
		if err := s.write(ctx, e.row, written, values...); err != nil {
			return err
		}
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
