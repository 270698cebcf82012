package files

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/table"
)

const (
	runBytes    = 16 << 20 // of records, sorted in memory at a time
	mergeBuffer = 32 << 10 // for each run
)

// Sorted holds events in time order. It is not safe for concurrent use.
type Sorted struct {
	count            int
	earliest, latest time.Time
	file             *table.TempFile // of the runs that did not fit in memory
	closed           bool
	runs             []*io.SectionReader
	spilled          int64
}

// Sort reads all of events and orders them by time. Events of one instant are
// ordered by their content, so the order of the input does not matter. What
// exceeds 16 MiB goes to a file in tempDir, or in the system's temporary folder
// if that is "". Sort returns the first error of events as it is, and then
// leaves no file behind.
func Sort(ctx context.Context, events iter.Seq2[ingest.Event, error], tempDir string) (*Sorted, error) {
	s := new(Sorted)
	if err := s.fill(ctx, events, tempDir, runBytes); err != nil {
		_ = s.Close() // the first error is the one to report
		return nil, err
	}
	return s, nil
}

func (s *Sorted) fill(ctx context.Context, events iter.Seq2[ingest.Event, error], tempDir string, limit int) error {
	// One batch is sorted and spilled while the other fills.
	var spilling errgroup.Group
	b, other := &batch{}, &batch{}
	defer func() { _ = spilling.Wait() }() // Only an earlier error leaves one under way.
	for e, err := range events {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if s.count == 0 || e.Time.Before(s.earliest) {
			s.earliest = e.Time.UTC()
		}
		if s.count == 0 || e.Time.After(s.latest) {
			s.latest = e.Time.UTC()
		}
		s.count++
		if b.add(e); len(b.records) >= limit {
			if err := spilling.Wait(); err != nil {
				return fmt.Errorf("sort events: %w", err)
			}
			full := b
			b, other = other, full
			spilling.Go(func() error { return s.spill(full.drain(), tempDir) })
		}
	}
	last := b.drain()
	if err := spilling.Wait(); err != nil {
		return fmt.Errorf("sort events: %w", err)
	}
	s.runs = append(s.runs, io.NewSectionReader(bytes.NewReader(last), 0, int64(len(last))))
	return ctx.Err()
}

func (s *Sorted) spill(run []byte, tempDir string) (err error) {
	if s.file == nil {
		if s.file, err = table.NewTempFile(tempDir); err != nil {
			return err
		}
	}
	if _, err := s.file.Write(run); err != nil {
		return err
	}
	s.runs = append(s.runs, io.NewSectionReader(s.file, s.spilled, int64(len(run))))
	s.spilled += int64(len(run))
	return nil
}

// Len returns the number of events.
func (s *Sorted) Len() int { return s.count }

// Earliest returns the time of the first event, or zero if there is none.
func (s *Sorted) Earliest() time.Time { return s.earliest }

// Latest returns the time of the last event, or zero if there is none.
func (s *Sorted) Latest() time.Time { return s.latest }

// All yields the events in time order, with their times in UTC. It may be
// ranged over any number of times before [Sorted.Close].
func (s *Sorted) All() iter.Seq2[ingest.Event, error] {
	return func(yield func(ingest.Event, error) bool) {
		if err := s.merge(yield); err != nil {
			yield(ingest.Event{}, fmt.Errorf("read sorted events: %w", err))
		}
	}
}

func (s *Sorted) merge(yield func(ingest.Event, error) bool) error {
	if s.closed {
		return os.ErrClosed
	}
	var open cursors
	for _, run := range s.runs {
		if run.Size() == 0 {
			continue
		}
		c := &cursor{in: bufio.NewReaderSize(io.NewSectionReader(run, 0, run.Size()), mergeBuffer), left: run.Size()}
		if err := c.advance(); err != nil {
			return err
		}
		heap.Push(&open, c)
	}
	for len(open) > 0 && yield(decode(open[0].record), nil) {
		if open[0].left == 0 {
			heap.Pop(&open)
			continue
		}
		if err := open[0].advance(); err != nil {
			return err
		}
		heap.Fix(&open, 0)
	}
	return nil
}

// Close frees the events and removes the temporary file. Later calls do nothing.
func (s *Sorted) Close() error {
	file := s.file
	s.file, s.runs, s.closed = nil, nil, true
	if file == nil {
		return nil
	}
	return file.Close()
}

// A batch gathers records for one run. Nothing in it is a pointer for the
// collector to follow, and its buffers serve every run.
type batch struct {
	records, run []byte
	spans        []span
}

type span struct {
	seconds    int64 // settles most comparisons without a look at the record
	start, end int
}

func (b *batch) add(e ingest.Event) {
	start := len(b.records)
	b.records = encode(b.records, e)
	b.spans = append(b.spans, span{e.Time.Unix(), start, len(b.records)})
}

// drain empties the batch into a run: its records in order, each after its
// length. The run is valid until the next call.
func (b *batch) drain() []byte {
	slices.SortFunc(b.spans, func(x, y span) int {
		if x.seconds != y.seconds {
			return cmp.Compare(x.seconds, y.seconds)
		}
		return bytes.Compare(b.records[x.start:x.end], b.records[y.start:y.end])
	})
	b.run = slices.Grow(b.run[:0], len(b.records)+4*len(b.spans))
	for _, s := range b.spans {
		b.run = binary.BigEndian.AppendUint32(b.run, uint32(s.end-s.start))
		b.run = append(b.run, b.records[s.start:s.end]...)
	}
	b.records, b.spans = b.records[:0], b.spans[:0]
	return b.run
}

// encode appends a record whose bytes sort by time. Records never outlive the
// process, so they carry no format version.
func encode(b []byte, e ingest.Event) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(e.Time.Unix())^1<<63)
	b = binary.BigEndian.AppendUint32(b, uint32(e.Time.Nanosecond()))
	for _, text := range [...]string{e.User, e.Item, e.Action, e.ID} {
		b = append(binary.AppendUvarint(b, uint64(len(text))), text...)
	}
	if e.HasValue {
		b = binary.BigEndian.AppendUint64(b, math.Float64bits(e.Value))
	}
	return b
}

func decode(b []byte) ingest.Event {
	var e ingest.Event
	e.Time = time.Unix(int64(binary.BigEndian.Uint64(b)^1<<63), int64(binary.BigEndian.Uint32(b[8:]))).UTC()
	b = b[12:]
	rest := string(b) // one allocation for the four texts
	for _, text := range [...]*string{&e.User, &e.Item, &e.Action, &e.ID} {
		n, size := binary.Uvarint(b)
		end := size + int(n)
		*text, rest, b = rest[size:end], rest[end:], b[end:]
	}
	if len(b) > 0 {
		e.Value, e.HasValue = math.Float64frombits(binary.BigEndian.Uint64(b)), true
	}
	return e
}

// A cursor is the least record of a run that is yet to be yielded.
type cursor struct {
	in     *bufio.Reader
	left   int64
	record []byte
}

func (c *cursor) advance() error {
	size, err := c.in.Peek(4)
	if err != nil {
		return err
	}
	n := int(binary.BigEndian.Uint32(size))
	_, _ = c.in.Discard(4) // cannot fail after Peek
	c.record = slices.Grow(c.record[:0], n)[:n]
	c.left -= int64(4 + n)
	_, err = io.ReadFull(c.in, c.record)
	return err
}

// cursors is a heap.
type cursors []*cursor

func (h *cursors) Len() int           { return len(*h) }
func (h *cursors) Less(i, j int) bool { return bytes.Compare((*h)[i].record, (*h)[j].record) < 0 }
func (h *cursors) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *cursors) Push(c any)         { *h = append(*h, c.(*cursor)) }

func (h *cursors) Pop() any {
	c := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return c
}
