package ledger

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/internal/wire"
)

// A row holds all the counters of one item, user or other id: a timeline for each series
// that it has events in.
//
// Its stored form is a sequence of groups, each of them some minutes of one series. The
// groups add up, in any order, so a change is stored by appending a group to the row.
type row struct{ timelines []timeline }

// A timeline is the minutes in which an id had events of one series. Counts and sums are
// running totals, so any stretch of time is the difference of two of them.
type timeline struct {
	series  uint32
	shape   shape
	minutes []int32
	counts  []int64
	values  []values // empty if there are only counts
}

// A shape says which parts of a cell a series keeps.
type shape uint8

const (
	onlyCounts shape = iota
	withSums
	withExtremes // and sums
)

func (s *series) shape() shape {
	switch {
	case s.Filter.HalfLife > 0:
		return withSums
	case s.Filter.Valued:
		return withExtremes
	}
	return onlyCounts
}

func (t *timeline) valued() bool { return t.shape != onlyCounts }

type values struct {
	sum      tile.Sum // a running total
	min, max float64  // of this minute alone
}

// A cell sums up some events. Its count is negative if it takes events back.
type cell struct {
	count int64
	values
}

// noEvents has extremes that any value replaces.
func noEvents() cell { return cell{values: values{min: math.Inf(1), max: math.Inf(-1)}} }

func (r *record) cell() cell {
	if !r.hasValue {
		return cell{count: 1}
	}
	c := tile.CellOf(r.value)
	return cell{1, values{c.Sum, c.Min, c.Max}}
}

// negated returns the cell that takes back the count and the sum of c. Extremes cannot be
// taken back: see repairExtremes.
func (c cell) negated() cell {
	n := noEvents()
	n.count, n.sum = -c.count, c.sum.Negated()
	return n
}

// find returns nil if the row has no events of the series.
func (r *row) find(series uint32) *timeline {
	for i := range r.timelines {
		if t := &r.timelines[i]; t.series == series {
			return t
		}
	}
	return nil
}

// timeline returns the timeline of a series, to add to. It is valid until the next call.
func (r *row) timeline(series uint32, shape shape) *timeline {
	if t := r.find(series); t != nil {
		return t
	}
	r.timelines = slices.Grow(r.timelines, 1)[:len(r.timelines)+1]
	t := &r.timelines[len(r.timelines)-1] // It may have memory from the row that was decoded before.
	*t = timeline{series, shape, t.minutes[:0], t.counts[:0], t.values[:0]}
	return t
}

// search returns the index of the first minute that is not before the one given.
func (t *timeline) search(minute int64) int {
	if n := len(t.minutes); n == 0 || int64(t.minutes[n-1]) < minute {
		return n
	}
	i, _ := slices.BinarySearch(t.minutes, int32(max(minute, math.MinInt32)))
	return i
}

// before returns the count and the sum of the minutes before index i.
func (t *timeline) before(i int) (count int64, sum tile.Sum) {
	if i == 0 {
		return 0, sum
	}
	if t.valued() {
		sum = t.values[i-1].sum
	}
	return t.counts[i-1], sum
}

func (t *timeline) add(minute int32, c cell) {
	at := t.search(int64(minute))
	if !t.has(at, minute) {
		count, sum := t.before(at)
		t.insert(at, minute, count, sum)
	}
	t.addAt(at, c)
	for i := at + 1; i < len(t.minutes); i++ {
		t.addTotals(i, c.count, c.sum)
	}
}

// gather is add for a timeline that is being decoded. Each of its minutes holds only its own events
// until [timeline.accumulate], so a change to an early one need not touch all the later ones.
func (t *timeline) gather(minute int32, c cell) {
	at := t.search(int64(minute))
	if !t.has(at, minute) {
		t.insert(at, minute, 0, tile.Sum{})
	}
	t.addAt(at, c)
}

// accumulate turns what has been gathered into running totals.
func (t *timeline) accumulate() {
	for i := 1; i < len(t.minutes); i++ {
		count, sum := t.before(i)
		t.addTotals(i, count, sum)
	}
}

func (t *timeline) has(at int, minute int32) bool {
	return at < len(t.minutes) && t.minutes[at] == minute
}

func (t *timeline) insert(at int, minute int32, count int64, sum tile.Sum) {
	t.minutes, t.counts = slices.Insert(t.minutes, at, minute), slices.Insert(t.counts, at, count)
	if t.valued() {
		t.values = slices.Insert(t.values, at, values{sum, math.Inf(1), math.Inf(-1)})
	}
}

func (t *timeline) addAt(at int, c cell) {
	t.addTotals(at, c.count, c.sum)
	if t.valued() {
		t.values[at].min, t.values[at].max = min(t.values[at].min, c.min), max(t.values[at].max, c.max)
	}
}

func (t *timeline) addTotals(at int, count int64, sum tile.Sum) {
	t.counts[at] += count
	if t.valued() {
		t.values[at].sum = t.values[at].sum.Plus(sum)
	}
}

// between sums up the minutes from one up to, but not including, another. Finding the
// extremes means a look at each, so it does that only if asked. The timeline may be nil.
func (t *timeline) between(from, to int64, extremes bool) cell {
	if t == nil {
		return noEvents()
	}
	return t.span(t.search(from), t.search(to), extremes)
}

// span is between for indexes.
func (t *timeline) span(from, to int, extremes bool) cell {
	c := noEvents()
	countBefore, sumBefore := t.before(from)
	c.count, c.sum = t.before(to)
	if c.count -= countBefore; !t.valued() {
		return c
	}
	if c.sum = c.sum.Plus(sumBefore.Negated()); extremes {
		for _, v := range t.values[from:to] {
			c.min, c.max = min(c.min, v.min), max(c.max, v.max)
		}
	}
	return c
}

// size is about the memory that the row takes.
func (r *row) size() int {
	size := entryOverhead
	for i := range r.timelines {
		t := &r.timelines[i]
		size += 96 + 4*cap(t.minutes) + 8*cap(t.counts) + 32*cap(t.values)
	}
	return size
}

// clone returns a copy that has no spare memory.
func (r *row) clone() *row {
	timelines := slices.Clone(r.timelines)
	for i := range timelines {
		t := &timelines[i]
		t.minutes, t.counts, t.values = slices.Clone(t.minutes), slices.Clone(t.counts), slices.Clone(t.values)
	}
	return &row{timelines}
}

// decode replaces r with the sum of the stored parts, and reuses its memory.
func (r *row) decode(parts ...[]byte) error {
	r.timelines = r.timelines[:0]
	for _, part := range parts {
		in := wire.NewReader(part)
		for in.More() {
			series, shape, minutes := readGroupHead(&in)
			t, minute := r.timeline(series, shape), int64(0)
			for range minutes {
				minute += in.Varint()
				c := cell{count: in.Varint()}
				if shape != onlyCounts {
					c.sum = tile.ReadSum(&in)
				}
				if shape == withExtremes {
					c.min, c.max = math.Float64frombits(in.Uint64()), math.Float64frombits(in.Uint64())
				}
				t.gather(int32(minute), c)
			}
		}
		if err := in.Err(); err != nil {
			return err
		}
	}
	for i := range r.timelines {
		r.timelines[i].accumulate()
	}
	return nil
}

// encode appends the stored form of r, with one group for each series.
func (r *row) encode(dst []byte) []byte {
	for i := range r.timelines {
		dst = r.timelines[i].encode(dst, 0)
	}
	return dst
}

// encode appends a group of the minutes from index from on, unless there are none.
func (t *timeline) encode(dst []byte, from int) []byte {
	if from == len(t.minutes) {
		return dst
	}
	dst = appendGroupHead(dst, t.series, t.shape, len(t.minutes)-from)
	var last int32
	for i := from; i < len(t.minutes); i++ {
		dst, last = appendCell(dst, int64(t.minutes[i])-int64(last), t.span(i, i+1, true), t.shape), t.minutes[i]
	}
	return dst
}

// appendGroupHead begins a group. No group is empty, so a 0 before its number of minutes is free
// to say that it has no extremes.
func appendGroupHead(dst []byte, series uint32, shape shape, minutes int) []byte {
	if dst = binary.AppendUvarint(dst, uint64(series)<<1|uint64(bitIf(shape != onlyCounts, 1))); shape == withSums {
		dst = append(dst, 0)
	}
	return binary.AppendUvarint(dst, uint64(minutes))
}

func readGroupHead(in *wire.Reader) (series uint32, _ shape, minutes int) {
	head := in.Uvarint()
	series, minutes = uint32(head>>1), in.Count()
	switch {
	case head&1 == 0:
		return series, onlyCounts, minutes
	case minutes == 0:
		return series, withSums, in.Count()
	}
	return series, withExtremes, minutes
}

// appendCell appends one minute of a group, which is step minutes after the one before.
func appendCell(dst []byte, step int64, c cell, shape shape) []byte {
	dst = binary.AppendVarint(binary.AppendVarint(dst, step), c.count)
	if shape != onlyCounts {
		dst = c.sum.Append(dst)
	}
	if shape == withExtremes {
		dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(c.min))
		dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(c.max))
	}
	return dst
}
