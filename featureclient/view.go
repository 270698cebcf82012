package featureclient

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// maxViews bounds the views that callers of the API can make a client remember.
const maxViews = 1024

// A view is a set of columns that is read together, as by one Fetch stage. The
// cache holds finished rows of a view, so a hit needs no decoding and no sums.
type view struct {
	entity   string
	columns  []pipeline.Data // names and types
	family   []bool          // by column
	entityID uint64
	holds    rowKind

	byMinute bool // it has counters
	byTime   bool // it has values that expire
	shared   bool // another process can change it, so only time bounds staleness
}

// A rowKind says what the rows of a view are. See [storedCopy] for copies.
type rowKind uint8

const (
	finishedRows rowKind = iota
	tileCopies
	attributeCopies
)

func (c *Client) viewOf(ctx context.Context, entity string, into []*pipeline.Data) (*view, error) {
	key := wire.AppendString(make([]byte, 0, 2048), entity)
	for _, d := range into {
		if d.Type == 0 {
			if _, err := c.resolveColumn(ctx, entity, d); err != nil {
				return nil, err
			}
		}
		key = append(wire.AppendString(key, d.Name), byte(d.Type))
	}
	if v, ok := c.views.Get(string(key)); ok {
		return v, nil
	}
	v := &view{entity: entity, entityID: xxhash.Sum64String(entity), shared: !c.exclusive}
	for _, d := range into {
		f, err := c.resolveColumn(ctx, entity, d)
		if err != nil {
			return nil, err
		}
		_, family := c.familyType(f)
		v.columns, v.family = append(v.columns, pipeline.Data{Name: f.name, Type: d.Type}), append(v.family, family)
		v.byMinute = v.byMinute || c.counters[f] != nil
		v.byTime, v.shared = v.byTime || family, v.shared || family
	}
	if first, raced, _ := c.views.PeekOrAdd(string(key), v); raced {
		return first, nil
	}
	return v, nil
}

// resolveColumn returns the feature that d names, and checks that d can hold it.
func (c *Client) resolveColumn(ctx context.Context, entity string, d *pipeline.Data) (feature, error) {
	f, err := c.resolve(ctx, feature{entity, d.Name})
	if err != nil {
		return f, err
	}
	return f, c.checkColumn(ctx, f, d)
}

// A row is one id's values in a view. Only its atomic fields change once it is shared.
// What every hit looks at comes first, so that it lies in one cache line.
type row struct {
	key  uint64
	view *view
	asOf
	// refresh and expires count from the client's start, on the monotonic clock.
	refresh time.Duration
	used    atomic.Bool // since the cache last looked for rows to evict
	// refreshing says that a load of a newer row has been started.
	refreshing atomic.Bool
	expires    time.Duration
	next       atomic.Pointer[row] // in the cache's chain

	numbers []float64 // floats, and the bits of ints, in the order of the columns
	labels  []string
	rest    *rest // nil in a finished row with no lists or vectors
}

type rest struct {
	lists   [][]pipeline.ID
	vectors [][]float32
	stored  *storedCopy // all that the row of a copy has
}

// newRow copies out slot i of columns. Each row has memory of its own, or one
// that stayed in the cache would keep its whole batch alive.
func newRow(columns []*pipeline.Data, i int) *row {
	var numbers, labels int
	for _, d := range columns {
		if isNumber(d) {
			numbers++
		} else if d.Type == pipeline.TypeLabel {
			labels++
		}
	}
	r := &row{numbers: make([]float64, 0, numbers), labels: make([]string, 0, labels)}
	if numbers+labels < len(columns) {
		r.rest = &rest{}
	}
	for _, d := range columns {
		switch d.Type {
		case pipeline.TypeFloat:
			r.numbers = append(r.numbers, d.Floats[i])
		case pipeline.TypeInt:
			r.numbers = append(r.numbers, math.Float64frombits(uint64(d.Ints[i])))
		case pipeline.TypeLabel:
			r.labels = append(r.labels, d.Labels[i])
		case pipeline.TypeList:
			r.rest.lists = append(r.rest.lists, slices.Clone(d.Lists[i]))
		case pipeline.TypeVector:
			r.rest.vectors = append(r.rest.vectors, slices.Clone(d.Vectors[i]))
		}
	}
	return r
}

func isNumber(d *pipeline.Data) bool {
	return d.Type == pipeline.TypeFloat || d.Type == pipeline.TypeInt
}

// weight is about the bytes that r takes in the cache.
func (r *row) weight() int {
	const overhead, header = 192, 32 // the row and its buckets; a slice or string
	n := overhead + 8*len(r.numbers)
	for _, label := range r.labels {
		n += header + len(label)
	}
	if r.rest != nil {
		n += 2 * header
		if r.rest.stored != nil {
			n += 2*header + cap(r.rest.stored.data)
		}
		for _, list := range r.rest.lists {
			n += header + 8*len(list)
		}
		for _, vector := range r.rest.vectors {
			n += header + 4*len(vector)
		}
	}
	return n
}

// missingRow returns the row of an id that could not be read.
func (v *view) missingRow() *row { return newRow(v.blank(1), 0) }

// blank returns the view's columns with n missing values.
func (v *view) blank(n int) []*pipeline.Data {
	data, columns := slices.Clone(v.columns), make([]*pipeline.Data, len(v.columns))
	for i := range data {
		columns[i] = &data[i]
		columns[i].Reset(n)
	}
	return columns
}

// scatter turns rows into columns.
func scatter(rows []*row, into []*pipeline.Data) {
	for _, d := range into {
		if d.Len() != len(rows) {
			d.Reset(len(rows))
		}
	}
	// Eight rows at a time fill a whole cache line of each float column.
	const block = 8
	whole := len(rows) / block * block
	for at := 0; at < whole; at += block {
		r := (*[block]*row)(rows[at:])
		r0 := r[0].numbers
		n, j := len(r0), 0
		r1, r2, r3, r4, r5, r6, r7 := r[1].numbers[:n], r[2].numbers[:n], r[3].numbers[:n], r[4].numbers[:n], r[5].numbers[:n], r[6].numbers[:n], r[7].numbers[:n]
		for _, d := range into {
			if d.Type == pipeline.TypeFloat {
				out := d.Floats[at : at+block]
				out[0], out[1], out[2], out[3] = r0[j], r1[j], r2[j], r3[j]
				out[4], out[5], out[6], out[7] = r4[j], r5[j], r6[j], r7[j]
			}
			if isNumber(d) {
				j++
			}
		}
	}
	var numbers, labels, lists, vectors int
	for _, d := range into {
		switch d.Type {
		case pipeline.TypeFloat:
			for i := whole; i < len(rows); i++ {
				d.Floats[i] = rows[i].numbers[numbers]
			}
			numbers++
		case pipeline.TypeInt:
			for i, r := range rows {
				d.Ints[i] = int64(math.Float64bits(r.numbers[numbers]))
			}
			numbers++
		case pipeline.TypeLabel:
			for i, r := range rows {
				d.Labels[i] = r.labels[labels]
			}
			labels++
		case pipeline.TypeList:
			for i, r := range rows {
				d.Lists[i] = r.rest.lists[lists]
			}
			lists++
		case pipeline.TypeVector:
			for i, r := range rows {
				d.Vectors[i] = r.rest.vectors[vectors]
			}
			vectors++
		}
	}
}
