package pipeline

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/internal/idset"
)

// A Detail is how much a page tells of its making.
type Detail uint8

// The levels of detail, each with those before it.
const (
	DetailItems   Detail = iota
	DetailColumns        // [Page.Columns], as for a log to train on
	DetailAll            // [Page.Candidates] and [Span.IDs], to explain a page
)

// A Table is a copy of a batch.
type Table struct {
	IDs     []ID
	Scores  []float64
	Columns []Data // by name
}

type rowsKey struct{}

// CountRows adds n to [Page.RowsRead] of the request that ctx belongs to, if any.
// Clients call it for each history row, list and entity that they ask a store for.
func CountRows(ctx context.Context, n int) {
	if rows, ok := ctx.Value(rowsKey{}).(*atomic.Int64); ok {
		rows.Add(int64(n))
	}
}

func (r *run) snapshot() *Table {
	return &Table{IDs: slices.Clone(r.table.ids), Scores: slices.Clone(r.table.scores), Columns: r.columns(r.identity(len(r.table.ids)))}
}

// columns copies the given rows of every column.
func (r *run) columns(rows []int) (columns []Data) {
	for _, sl := range r.slots {
		if sl.typ != typeValue {
			d := Data{Name: sl.name, Type: sl.typ}
			d.gather(r.table.get(sl), rows)
			columns = append(columns, d)
		}
	}
	slices.SortFunc(columns, func(a, b Data) int { return strings.Compare(a.Name, b.Name) })
	return columns
}

func (r *run) addDetail(page *Page) {
	if r.req.Detail >= DetailColumns {
		page.Columns = r.snapshot().Columns
	}
	if r.req.Detail < DetailAll {
		return
	}
	page.Candidates = r.scored
	if r.req.Follow != "" {
		page.Trail = withEvidence(r.wholeTrail())
		page.Misses = withEvidence(r.misses(page.Trail))
	}
	var offered []ID
	for i, t := range r.tasks.taken() {
		if t.succeeded && t.step.kind == KindSource {
			page.Trace[i].IDs = t.candidates.all
		}
	}
	for _, c := range r.offers { // of the last round
		if c != nil {
			offered = append(offered, c.all...)
		}
	}
	slices.Sort(offered)
	offered = slices.Compact(offered)
	for i, t := range r.tasks.taken() {
		if t.succeeded && t.set != nil {
			span := &page.Trace[i]
			span.IDs = slices.DeleteFunc(slices.Clone(offered), func(id ID) bool { return !t.set.Contains(id) })
			span.In, span.Out = len(offered), len(offered)-len(span.IDs)
			offered = without(offered, span.IDs)
		}
	}
}

// addTrace gives the error of a failed run the spans so far.
func (r *run) addTrace(err error) {
	failure, ok := errors.AsType[*StageError](err)
	if !ok {
		return
	}
	var trace []Span
	for _, t := range r.tasks.taken() {
		span := t.span
		if !t.settled {
			span.Duration, span.Unfinished = time.Since(r.began)-span.Start, true
		}
		if span.Stage == failure.Stage && t == r.latest[t.step.index] {
			span.Err = failure.Err
		}
		trace = append(trace, span)
	}
	failure.Trace = trace
}

// without returns the ids of all that are not in some.
func without(all, some []ID) []ID {
	var set idset.Set[ID]
	set.Add(some...)
	return slices.DeleteFunc(slices.Clone(all), set.Contains)
}
