package pipeline

import (
	"fmt"
	"slices"
	"sync/atomic"
)

// A Batch is a stage's view of the candidates: a slice of ids and, row for row,
// the columns that the stage declared. [Column.In] reaches a column.
type Batch struct {
	step     *step
	ids      []ID
	scores   []float64
	sources  []uint64
	columns  []*Data // in the order of step.uses
	ranked   bool
	followed int                                // the row of the item in Request.Follow, counted from 1; 0 is none
	ruledOut []ID                               // by RuleOut
	unknown  atomic.Pointer[unknownSourceError] // set by From
}

// Len returns the number of candidates.
func (b *Batch) Len() int { return len(b.ids) }

// IDs returns the candidates. The slice must not be changed.
func (b *Batch) IDs() []ID { return b.ids }

// Scores returns the scores so far. The slice must not be changed.
func (b *Batch) Scores() []float64 { return b.scores }

// From reports whether the named source offered the candidate in row. A name that no
// source has fails the request once the stage returns. To have [New] refuse it instead,
// list its [SourceScore] in the stage's Reads.
func (b *Batch) From(row int, source string) bool {
	for _, s := range b.step.pipeline.sources {
		if s.name == source {
			return b.sources[row]&s.bit != 0
		}
	}
	if b.unknown.Load() == nil {
		b.unknown.Store(&unknownSourceError{source, b.step.pipeline})
	}
	return false
}

// RuleOut is for a selector that drops the candidate in row because it is not eligible at all,
// and not just because others are better. When a page is short, the engine then treats the
// candidate as it does one that a filter rejected.
func (b *Batch) RuleOut(row int) { b.ruledOut = append(b.ruledOut, b.ids[row]) }

// An unknownSourceError is a bug in a stage, so it fails the request even if the
// stage is optional.
type unknownSourceError struct {
	source   string
	pipeline *Pipeline
}

func (e *unknownSourceError) Error() string {
	var names []string
	for _, s := range e.pipeline.sources {
		names = append(names, s.name)
	}
	return fmt.Sprintf("there is no source %q; the sources are %s", e.source, listOf(slices.Values(names)))
}

// Data is [Column.In] for a key of any type.
func (b *Batch) Data(k Key) *Data { return b.columns[b.step.mustFind(key{k.Name(), k.Type()})] }
