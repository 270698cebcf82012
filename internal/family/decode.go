package family

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/klauspost/compress/snappy"

	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// A Column is where a feature goes. Into is of the feature's type, or is a float
// column for an int, and starts out missing.
type Column struct {
	Feature
	Into *pipeline.Data
}

// A Decoder fills the slots of columns.
type Decoder struct {
	Columns []Column
	// Oldest is the earliest event time that has not expired, in Unix microseconds.
	Oldest int64
	// Layouts has the layout of every packed row that has not expired.
	Layouts map[pipeline.ID]*Layout

	plans   map[pipeline.ID]*plan
	last    *plan
	parts   [][]byte
	scratch []byte
}

// A plan takes the rows of one layout to the columns.
type plan struct {
	layout *Layout
	floats []floatStep // the common case, kept apart for a tight loop
	others []step
}

type floatStep struct {
	offset int
	into   []float64
}

type step struct {
	feature int
	column  *Column
}

func (d *Decoder) planFor(id pipeline.ID) *plan {
	if p := d.plans[id]; p != nil {
		return p
	}
	p := &plan{layout: d.Layouts[id], floats: make([]floatStep, 0, len(d.Columns))}
	for i := range d.Columns {
		c := &d.Columns[i]
		switch at := slices.Index(p.layout.features, c.Feature); {
		case at < 0:
		case c.Type == pipeline.TypeFloat:
			p.floats = append(p.floats, floatStep{8 * at, c.Into.Floats})
		default:
			p.others = append(p.others, step{at, c})
		}
	}
	if d.plans == nil {
		d.plans = map[pipeline.ID]*plan{}
	}
	d.plans[id] = p
	return p
}

// Row decodes a packed row into a slot of every column.
func (d *Decoder) Row(slot int, row []byte) error {
	id, micros, err := LayoutOf(row)
	if err != nil || micros < d.Oldest {
		return err
	}
	if d.last == nil || d.last.layout.ID != id {
		d.last = d.planFor(id)
	}
	l, body := d.last.layout, row[packedHead:]
	if len(body) < 8*l.numbers {
		return wire.ErrCorrupt
	}
	rest := body[8*l.numbers:]
	d.parts = d.parts[:0]
	for range len(l.features) - l.numbers {
		size, n := binary.Uvarint(rest)
		if n <= 0 || size > uint64(len(rest)-n) {
			return wire.ErrCorrupt
		}
		d.parts, rest = append(d.parts, rest[n:n+int(size)]), rest[n+int(size):]
	}
	if len(rest) > 0 {
		return wire.ErrCorrupt
	}
	for _, s := range d.last.floats {
		s.into[slot] = math.Float64frombits(binary.LittleEndian.Uint64(body[s.offset:]))
	}
	for _, s := range d.last.others {
		if s.feature < l.numbers {
			s.column.setInt(slot, int64(binary.LittleEndian.Uint64(body[8*s.feature:])))
		} else if err := d.set(s.column, slot, d.parts[s.feature-l.numbers]); err != nil {
			return err
		}
	}
	return nil
}

// Cell decodes a value of the hash layout into a slot of one column.
func (d *Decoder) Cell(slot, column int, cell []byte) error {
	micros, err := openHead(cell, headSize+1)
	if err != nil {
		return err
	}
	c, typ := &d.Columns[column], pipeline.Type(cell[headSize])
	if typ < pipeline.TypeFloat || typ > pipeline.TypeVector {
		return wire.ErrCorrupt
	}
	if micros < d.Oldest || typ != c.Type {
		return nil
	}
	return d.set(c, slot, cell[headSize+1:])
}

func (c *Column) setInt(slot int, n int64) {
	if c.Into.Type == pipeline.TypeInt {
		c.Into.Ints[slot] = n
	} else if n != pipeline.MissingInt {
		c.Into.Floats[slot] = float64(n)
	}
}

func (d *Decoder) set(c *Column, slot int, value []byte) (err error) {
	switch {
	case len(value) == 0:
	case c.number() && len(value) != 8:
		return wire.ErrCorrupt
	case c.Type == pipeline.TypeFloat:
		c.Into.Floats[slot] = math.Float64frombits(binary.LittleEndian.Uint64(value))
	case c.Type == pipeline.TypeInt:
		c.setInt(slot, int64(binary.LittleEndian.Uint64(value)))
	case c.Type == pipeline.TypeLabel:
		c.Into.Labels[slot] = string(value)
	case c.Type == pipeline.TypeList:
		c.Into.Lists[slot], err = d.list(value)
	default:
		c.Into.Vectors[slot], err = vector(value, c.Dimension)
	}
	return err
}

func (d *Decoder) list(value []byte) ([]pipeline.ID, error) {
	mode, value := value[0], value[1:]
	if mode == snappyList {
		size, err := snappy.DecodedLen(value)
		if err != nil || size > (maxList+1)*binary.MaxVarintLen64 {
			return nil, wire.ErrCorrupt
		}
		if d.scratch, err = snappy.Decode(d.scratch[:cap(d.scratch)], value); err != nil {
			return nil, wire.ErrCorrupt
		}
		value = d.scratch
	}
	count, n := binary.Uvarint(value)
	if mode > snappyList || n <= 0 || count > uint64(len(value)) {
		return nil, wire.ErrCorrupt
	}
	ids, last := make([]pipeline.ID, count), pipeline.ID(0)
	for i := range ids {
		value = value[n:]
		var step int64
		if step, n = binary.Varint(value); n <= 0 {
			return nil, wire.ErrCorrupt
		}
		last += pipeline.ID(step)
		ids[i] = last
	}
	if n != len(value) {
		return nil, wire.ErrCorrupt
	}
	return ids, nil
}

func vector(value []byte, dimension int) ([]float32, error) {
	stored, n := binary.Uvarint(value)
	if n <= 0 || stored > MaxDimension || len(value)-n != 4*int(stored) {
		return nil, wire.ErrCorrupt
	}
	if int(stored) != dimension {
		return nil, nil
	}
	v := make([]float32, dimension)
	for i := range v {
		v[i] = math.Float32frombits(binary.LittleEndian.Uint32(value[n+4*i:]))
	}
	return v, nil
}
