package pipeline

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/internal/wire"
)

// MarshalBinary encodes what a caller is told of the page: its request and feed, arms, state,
// and items with their scores, sources and fields. The trace and other detail are left out.
func (p *Page) MarshalBinary() ([]byte, error) {
	b := append(make([]byte, 0, 128+64*len(p.Items)), wire.Version)
	b = wire.AppendString(wire.AppendString(b, p.RequestID), p.Feed)
	b = appendEach(appendBool(b, p.Exhausted), p.Degraded, wire.AppendString)
	b = appendEach(b, p.Arms, func(b []byte, arm Arm) []byte {
		b = wire.AppendString(wire.AppendString(b, arm.Experiment), arm.Name)
		return appendBool(appendBool(appendFloat(b, arm.Weight), arm.Control), arm.Forced)
	})
	b = appendEach(b, p.Items, func(b []byte, item Item) []byte {
		return appendEach(appendFloat(wire.AppendString(b, item.ID), item.Score), item.Sources, wire.AppendString)
	})
	return appendEach(b, p.fields, appendField), nil
}

// UnmarshalBinary replaces p with a page that [Page.MarshalBinary] encoded.
func (p *Page) UnmarshalBinary(data []byte) error {
	reader := wire.Open(data)
	in := &reader
	*p = Page{RequestID: readText(in), Feed: readText(in), Exhausted: readBool(in)}
	p.Degraded = readEach(in, readText)
	p.Arms = readEach(in, func(in *wire.Reader) Arm {
		return Arm{Experiment: readText(in), Name: readText(in), Weight: readFloat(in), Control: readBool(in), Forced: readBool(in)}
	})
	p.Items = readEach(in, func(in *wire.Reader) Item {
		return Item{ID: readText(in), Score: readFloat(in), Sources: readEach(in, readText)}
	})
	p.fields = readEach(in, readField)
	if in.Err() == nil && slices.ContainsFunc(p.fields, func(d Data) bool { return d.Len() != len(p.Items) }) {
		in.Fail()
	}
	if err := in.End(); err != nil {
		*p = Page{}
		return fmt.Errorf("decode a page: %w", err)
	}
	for row := 0; row < len(p.Items) && len(p.fields) > 0; row++ {
		p.Items[row].Fields = Fields{&p.fields, row}
	}
	return nil
}

func appendField(b []byte, d Data) []byte {
	b = append(wire.AppendString(b, d.Name), byte(d.Type))
	switch d.Type {
	case TypeFloat:
		return appendEach(b, d.Floats, appendFloat)
	case TypeInt:
		return appendEach(b, d.Ints, binary.AppendVarint)
	case TypeLabel:
		return appendEach(b, d.Labels, wire.AppendString)
	case TypeList:
		return appendEach(b, d.Lists, func(b []byte, list []ID) []byte {
			return appendEach(b, list, func(b []byte, id ID) []byte {
				return wire.AppendString(binary.AppendUvarint(b, uint64(id)), d.Texts[id])
			})
		})
	default:
		return appendEach(b, d.Vectors, func(b []byte, vector []float32) []byte {
			return appendEach(b, vector, func(b []byte, x float32) []byte {
				return binary.AppendUvarint(b, uint64(math.Float32bits(x)))
			})
		})
	}
}

func readField(in *wire.Reader) Data {
	d := Data{Name: readText(in), Type: Type(in.Index(int(typeValue)))}
	switch d.Type {
	case TypeFloat:
		d.Floats = readEach(in, readFloat)
	case TypeInt:
		d.Ints = readEach(in, (*wire.Reader).Varint)
	case TypeLabel:
		d.Labels = readEach(in, readText)
	case TypeList:
		d.Texts = map[ID]string{}
		d.Lists = readEach(in, func(in *wire.Reader) []ID {
			return readEach(in, func(in *wire.Reader) ID {
				id := ID(in.Uvarint())
				d.Texts[id] = readText(in)
				return id
			})
		})
	case TypeVector:
		d.Vectors = readEach(in, func(in *wire.Reader) []float32 {
			return readEach(in, func(in *wire.Reader) float32 { return math.Float32frombits(uint32(in.Uvarint())) })
		})
	default:
		in.Fail()
	}
	return d
}

// appendEach appends a slice. It tells nil from empty, because a nil list is a missing value.
func appendEach[T any](b []byte, values []T, appendOne func([]byte, T) []byte) []byte {
	if values == nil {
		return append(b, 0)
	}
	b = binary.AppendUvarint(b, uint64(len(values))+1)
	for _, v := range values {
		b = appendOne(b, v)
	}
	return b
}

func readEach[T any](in *wire.Reader, readOne func(*wire.Reader) T) []T {
	lengthPlusOne := in.Index(in.Len() + 1) // It and each value take at least a byte.
	if lengthPlusOne == 0 {
		return nil
	}
	values := make([]T, lengthPlusOne-1)
	for i := range values {
		values[i] = readOne(in)
	}
	return values
}

func appendFloat(b []byte, x float64) []byte {
	return binary.LittleEndian.AppendUint64(b, math.Float64bits(x))
}

func appendBool(b []byte, yes bool) []byte {
	if yes {
		return append(b, 1)
	}
	return append(b, 0)
}

func readFloat(in *wire.Reader) float64 { return math.Float64frombits(in.Uint64()) }
func readBool(in *wire.Reader) bool     { return in.Index(2) == 1 }
func readText(in *wire.Reader) string   { return string(in.Bytes()) }
