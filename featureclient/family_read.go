package featureclient

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/internal/family"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

const (
	// decodeShare is the least work, in stored bytes, that repays a goroutine.
	// BenchmarkFamilyDecode measures it.
	decodeShare = 256 << 10
	// familiesAtOnce bounds the families that one call reads side by side.
	familiesAtOnce = 8
)

// FamilyStats are the totals of a client's reads of families, since it was made.
type FamilyStats struct {
	// Reads counts the batches asked of the store, one for each family in a call,
	// and Failures those that gave an error.
	Reads, Failures int64
	// Rows counts the ids asked for, and Bytes what came back.
	Rows, Bytes int64
	// Network is the time spent waiting for the store, and Decode that spent
	// turning its bytes into columns.
	Network, Decode time.Duration
}

type familyMeter struct{ reads, failures, rows, bytes, network, decode atomic.Int64 }

// FamilyStats returns the totals so far.
func (c *Client) FamilyStats() FamilyStats {
	m := &c.familyMeter
	return FamilyStats{
		Reads: m.reads.Load(), Failures: m.failures.Load(), Rows: m.rows.Load(), Bytes: m.bytes.Load(),
		Network: time.Duration(m.network.Load()), Decode: time.Duration(m.decode.Load()),
	}
}

// FanOut follows a list feature of one key, such as a user's last items, to the
// items on it. It returns the first limit of them, or all if limit is 0, and fills
// the columns with their features as [Client.Read] does. A missing list has no items.
func (c *Client) FanOut(ctx context.Context, entity string, key pipeline.ID, list string, limit int, at time.Time, into ...*pipeline.Data) ([]pipeline.ID, error) {
	lists := pipeline.Data{Name: list, Type: pipeline.TypeList}
	if err := c.Read(ctx, entity, []pipeline.ID{key}, at, &lists); err != nil {
		for _, d := range into {
			d.Reset(0)
		}
		return nil, err
	}
	ids := lists.Lists[0]
	if limit > 0 {
		ids = ids[:min(limit, len(ids))]
	}
	return slices.Clone(ids), c.Read(ctx, Item, ids, at, into...)
}

// readFamilies fills columns, all of which are family features and already reset.
// After an error they are all missing.
func (c *Client) readFamilies(ctx context.Context, entity string, ids []pipeline.ID, at time.Time, columns []*pipeline.Data) error {
	if len(ids) == 0 {
		return nil
	}
	if c.familyStore == nil {
		return errNoFamilyStore
	}
	wanted := map[*familyTable][]family.Column{}
	for _, d := range columns {
		t := c.familyMembers[feature{entity, d.Name}]
		wanted[t] = append(wanted[t], family.Column{Feature: t.features[d.Name], Into: d})
	}
	var group errgroup.Group
	group.SetLimit(familiesAtOnce)
	var err error
	left := len(wanted)
	for t, columns := range wanted {
		read := func() (err error) {
			defer pipeline.Recover(&err)
			metered(ctx, &c.familyMeter).reads.Add(1)
			if err := c.readFamily(ctx, t, ids, at, columns); err != nil {
				metered(ctx, &c.familyMeter).failures.Add(1)
				return fmt.Errorf("family %s: %w", t.Name, err)
			}
			return nil
		}
		if left--; left > 0 {
			group.Go(read)
		} else {
			err = read() // so that the usual read, of one family, starts no goroutine
		}
	}
	if err = errors.Join(err, group.Wait()); err != nil {
		for _, d := range columns {
			d.Reset(len(ids))
		}
	}
	return err
}

func (c *Client) readFamily(ctx context.Context, t *familyTable, ids []pipeline.ID, at time.Time, columns []family.Column) error {
	r := familyRead{ids: ids, fields: []uint32{PackedField}, decoder: family.Decoder{Columns: columns}}
	if t.TTL > 0 {
		r.decoder.Oldest = at.Add(-t.TTL).UnixMicro() + 1
	}
	if t.Layout == Hash {
		r.fields, r.fieldOf = nil, make([]int, len(columns))
		for i, column := range columns {
			field := family.Field(column.Name)
			if r.fieldOf[i] = slices.Index(r.fields, field); r.fieldOf[i] < 0 {
				r.fieldOf[i], r.fields = len(r.fields), append(r.fields, field)
			}
		}
	}
	var err error
	metered(ctx, &c.familyMeter).rows.Add(int64(len(ids)))
	if r.values, err = c.readCells(ctx, t.table, ids, r.fields); err != nil {
		return err
	}
	if t.Layout == Packed {
		if err := c.findLayouts(ctx, t, &r); err != nil {
			return err
		}
	}
	start, size := time.Now(), 0
	for _, value := range r.values {
		size += len(value)
	}
	err = r.decodeOn(min(size/decodeShare, runtime.GOMAXPROCS(0), len(ids)))
	metered(ctx, &c.familyMeter).bytes.Add(int64(size))
	metered(ctx, &c.familyMeter).decode.Add(int64(time.Since(start)))
	return err
}

func (c *Client) readCells(ctx context.Context, table string, ids []pipeline.ID, fields []uint32) ([][]byte, error) {
	start := time.Now()
	values, err := c.familyStore.ReadCells(ctx, table, ids, fields)
	metered(ctx, &c.familyMeter).network.Add(int64(time.Since(start)))
	return values, err
}

// findLayouts gives the decoder the layout of each row that it will need one for.
func (c *Client) findLayouts(ctx context.Context, t *familyTable, r *familyRead) error {
	layouts := map[pipeline.ID]*family.Layout{t.layout.ID: t.layout}
	r.decoder.Layouts = layouts
	for i, row := range r.values {
		if row == nil {
			continue
		}
		id, micros, err := family.LayoutOf(row)
		if err == nil && id != t.layout.ID && micros >= r.decoder.Oldest && layouts[id] == nil {
			layouts[id], err = c.familyLayout(ctx, id)
		}
		if err != nil {
			return fmt.Errorf("row of id %d: %w", r.ids[i], err)
		}
	}
	return nil
}

func (c *Client) familyLayout(ctx context.Context, id pipeline.ID) (*family.Layout, error) {
	if known, ok := c.familyLayouts.Load(id); ok {
		return known.(*family.Layout), nil
	}
	stored, err := c.readCells(ctx, layoutTable, []pipeline.ID{id}, []uint32{PackedField})
	if err != nil {
		return nil, err
	}
	if stored[0] == nil {
		return nil, fmt.Errorf("%w: its layout %x is not in the store", wire.ErrCorrupt, id)
	}
	layout, err := family.ParseLayout(id, stored[0])
	if err != nil {
		return nil, fmt.Errorf("layout %x: %w", id, err)
	}
	c.familyLayouts.Store(id, layout)
	return layout, nil
}

// A familyRead is what the store returned for one family.
type familyRead struct {
	ids     []pipeline.ID
	fields  []uint32
	fieldOf []int // each column's place in fields; nil for packed rows
	values  [][]byte
	decoder family.Decoder // each goroutine takes a copy
}

// decodeOn shares the rows among so many goroutines.
func (r *familyRead) decodeOn(workers int) error {
	n := len(r.ids)
	if workers < 2 {
		return r.decode(0, n)
	}
	var group errgroup.Group
	for w := 1; w < workers; w++ {
		group.Go(func() error { return r.decode(n*w/workers, n*(w+1)/workers) })
	}
	return errors.Join(r.decode(0, n/workers), group.Wait())
}

func (r *familyRead) decode(from, to int) (err error) {
	defer pipeline.Recover(&err)
	d := r.decoder
	for i := from; i < to; i++ {
		cells := r.values[i*len(r.fields):]
		if r.fieldOf == nil && cells[0] != nil {
			if err := d.Row(i, cells[0]); err != nil {
				return fmt.Errorf("row of id %d: %w", r.ids[i], err)
			}
		}
		for column, f := range r.fieldOf {
			if cells[f] == nil {
				continue
			}
			if err := d.Cell(i, column, cells[f]); err != nil {
				return fmt.Errorf("%s of id %d: %w", d.Columns[column].Name, r.ids[i], err)
			}
		}
	}
	return nil
}
