package table

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"
)

// A Type is what a written column holds.
type Type uint8

// The types, whose values are a string, a float64 and a [time.Time].
const (
	Text Type = iota
	Number
	Time
)

// A Heading names a column that is written.
type Heading struct {
	Name string
	Type Type
}

// A Writer writes rows that a [Reader] reads back unchanged. Times keep their milliseconds.
type Writer interface {
	// Write adds a row, with a value of its type or nil for each column.
	Write(row []any) error
	// Close ends the table. It does not close the output.
	Close() error
}

type csvWriter struct {
	out      *bufio.Writer
	headings []Heading
	line     []byte
}

// NewCSVWriter returns a writer of CSV in which no cell is a formula to a spreadsheet. It
// refuses the few rows that would not be read back as they are.
func NewCSVWriter(out io.Writer, headings []Heading) (Writer, error) {
	w := &csvWriter{out: bufio.NewWriterSize(out, 64<<10), headings: headings}
	names := make([]any, len(headings))
	for i, h := range headings {
		names[i] = h.Name
	}
	return w, w.writeLine(names)
}

func (w *csvWriter) Write(row []any) error {
	if len(row) > 1 && slices.EqualFunc(row, w.headings, func(value any, h Heading) bool { return value == h.Name }) {
		return errors.New("the row is the same as the header, and would be taken for it; use Parquet")
	}
	return w.writeLine(row)
}

func (w *csvWriter) writeLine(row []any) error {
	line := w.line[:0]
	for i, value := range row {
		if i > 0 {
			line = append(line, ',')
		}
		switch value := value.(type) {
		case float64:
			line = strconv.AppendFloat(line, value, 'g', -1, 64)
		case time.Time:
			line = value.UTC().AppendFormat(line, "2006-01-02T15:04:05.000Z")
		case string:
			if strings.ContainsAny(value, "\r\x00") || strings.Contains(value, "\n\ufeff") {
				return fmt.Errorf("column %s has a carriage return, a NUL or a byte-order mark, which CSV would not keep; use Parquet", Quote(w.headings[i].Name))
			}
			// All text is in quotes, so that NA is a word and no other separator splits a cell.
			if line = append(line, '"'); needsMark(value) {
				line = append(line, literalMark...)
			}
			line = append(append(line, strings.ReplaceAll(value, `"`, `""`)...), '"')
		}
	}
	if len(line) > maxRowBytes {
		return fmt.Errorf("%w; use Parquet", errLongRow)
	}
	line = append(line, '\n')
	w.line = line
	_, err := w.out.Write(w.line)
	return err
}

func (w *csvWriter) Close() error { return w.out.Flush() }

// rowGroupBytes bounds the values that a Parquet writer holds in memory.
const rowGroupBytes = 64 << 20

type parquetWriter struct {
	out  *parquet.GenericWriter[any]
	row  parquet.Row
	held int // bytes since the last row group
}

// orderedGroup keeps its fields in order, where parquet.Group sorts them.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g *orderedGroup) Fields() []parquet.Field { return g.fields }

// NewParquetWriter returns a writer of Parquet. The names of the columns must differ.
func NewParquetWriter(out io.Writer, headings []Heading) Writer {
	nodes := map[Type]parquet.Node{Text: parquet.String(), Number: parquet.Leaf(parquet.DoubleType), Time: parquet.Timestamp(parquet.Millisecond)}
	root := &orderedGroup{Group: parquet.Group{}}
	for _, h := range headings {
		node := parquet.Optional(nodes[h.Type])
		root.Group[h.Name], root.fields = node, append(root.fields, parquet.Group{h.Name: node}.Fields()...)
	}
	return &parquetWriter{out: parquet.NewGenericWriter[any](out,
		parquet.NewSchema("rows", root), parquet.Compression(&parquet.Zstd), parquet.KeyValueMetadata(literalKey, "true"))}
}

func (w *parquetWriter) Write(row []any) error {
	w.row = w.row[:0]
	for i, value := range row {
		cell, defined := parquet.NullValue(), 1
		switch value := value.(type) {
		case float64:
			cell = parquet.DoubleValue(value)
		case time.Time:
			cell = parquet.Int64Value(value.UnixMilli())
		case string:
			cell, w.held = parquet.ByteArrayValue([]byte(value)), w.held+len(value)
		default:
			defined = 0
		}
		w.row, w.held = append(w.row, cell.Level(0, defined, i)), w.held+8
	}
	if _, err := w.out.WriteRows([]parquet.Row{w.row}); err != nil || w.held < rowGroupBytes {
		return err
	}
	w.held = 0
	return w.out.Flush()
}

func (w *parquetWriter) Close() error { return w.out.Close() }
