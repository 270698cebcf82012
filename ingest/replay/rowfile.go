package replay

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/winnowfeed/winnow/pipeline"
)

// rowGroup bounds the rows that are held in memory.
const rowGroup = 100_000

// A RowFile is a Parquet file of training rows. Until [RowFile.Commit] it has
// another name, so a run that fails leaves an earlier file as it was.
type RowFile struct {
	path    string
	file    *os.File
	writer  *parquet.GenericWriter[any]
	pending []parquet.Row
	used    int

	// Rows counts what was written, and Positive those with a label above 0.
	Rows, Positive int
}

// A column is a feature. Ints are floats, since the exposure log cannot tell them apart.
type column struct {
	name string
	typ  pipeline.Type
}

func columnsOf(data []pipeline.Data) []column {
	columns := make([]column, len(data))
	for i, d := range data {
		columns[i] = column{d.Name, d.Type}
	}
	return columns
}

type row struct {
	request, user, item string
	time                time.Time
	position            int   // 0 if it was not on the page
	grade               int   // 0 if it was not relevant
	features            []any // by column, as an exposure.Item holds them
}

// CreateRows starts a file that will be at path. The caller must close it.
func CreateRows(path string) (*RowFile, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("rows cannot go to %s, which is not a regular file", path)
	}
	file, err := os.OpenFile(path+"."+rand.Text()[:8]+".tmp", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return nil, fmt.Errorf("create %s: %w", path, err)
	}
	return &RowFile{path: path, file: file}, nil
}

// ordered is a group that keeps its fields in order, where parquet.Group sorts them.
type ordered struct {
	parquet.Group
	fields []parquet.Field
}

func (o *ordered) Fields() []parquet.Field { return o.fields }

func (o *ordered) add(name string, node parquet.Node) {
	o.Group[name], o.fields = node, append(o.fields, parquet.Group{name: node}.Fields()...)
}

// start fixes the features, unless that is done.
func (f *RowFile) start(columns []column) error {
	if f.writer != nil {
		return nil
	}
	text := parquet.Encoded(parquet.String(), &parquet.RLEDictionary)
	root := &ordered{Group: parquet.Group{}}
	root.add("request_id", text)
	root.add("user", text)
	root.add("item", text)
	root.add("time", parquet.Timestamp(parquet.Microsecond))
	root.add("position", parquet.Optional(parquet.Int(32)))
	root.add("label", parquet.Int(32))
	for _, c := range columns {
		if root.Group[c.name] != nil {
			return fmt.Errorf("the feature %q has the name of a column that every training row has: rename it", c.name)
		}
		node := parquet.Leaf(parquet.DoubleType)
		switch c.typ {
		case pipeline.TypeLabel:
			node = text
		case pipeline.TypeList:
			node = parquet.List(text)
		case pipeline.TypeVector:
			node = parquet.List(parquet.Leaf(parquet.FloatType))
		}
		root.add(c.name, parquet.Optional(node))
	}
	f.pending = make([]parquet.Row, 256)
	f.writer = parquet.NewGenericWriter[any](f.file, parquet.NewSchema("rows", root), parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(rowGroup))
	return nil
}

func (f *RowFile) write(r *row) error {
	position := parquet.NullValue().Level(0, 0, 4)
	if r.position > 0 {
		position = parquet.Int32Value(int32(r.position)).Level(0, 1, 4)
	}
	if f.Rows++; r.grade > 0 {
		f.Positive++
	}
	out := f.pending[f.used][:0]
	out = append(out,
		textValue(r.request).Level(0, 0, 0), textValue(r.user).Level(0, 0, 1), textValue(r.item).Level(0, 0, 2),
		parquet.Int64Value(r.time.UnixMicro()).Level(0, 0, 3), position, parquet.Int32Value(int32(r.grade)).Level(0, 0, 5))
	first := len(out)
	for i, feature := range r.features {
		out = appendFeature(out, feature, first+i)
	}
	if f.pending[f.used], f.used = out, f.used+1; f.used < len(f.pending) {
		return nil
	}
	return f.flush()
}

func textValue(s string) parquet.Value { return parquet.ByteArrayValue([]byte(s)) }

func appendFeature(out parquet.Row, feature any, column int) parquet.Row {
	switch v := feature.(type) {
	case float64:
		return append(out, parquet.DoubleValue(v).Level(0, 1, column))
	case int64:
		return append(out, parquet.DoubleValue(float64(v)).Level(0, 1, column))
	case string:
		return append(out, textValue(v).Level(0, 1, column))
	case []string:
		return appendList(out, v, textValue, column)
	case []float32:
		return appendList(out, v, parquet.FloatValue, column)
	case []any: // as read from JSON
		return appendList(out, v, func(element any) parquet.Value {
			if x, ok := element.(float64); ok {
				return parquet.FloatValue(float32(x))
			}
			return textValue(fmt.Sprint(element))
		}, column)
	}
	return append(out, parquet.NullValue().Level(0, 0, column))
}

// appendList uses the definition levels of an optional list: 1 is empty, and 2 an element.
func appendList[T any](out parquet.Row, list []T, value func(T) parquet.Value, column int) parquet.Row {
	if len(list) == 0 {
		return append(out, parquet.NullValue().Level(0, 1, column))
	}
	out = slices.Grow(out, len(list))
	for i, element := range list {
		out = append(out, value(element).Level(min(i, 1), 2, column))
	}
	return out
}

func (f *RowFile) flush() error {
	_, err := f.writer.WriteRows(f.pending[:f.used])
	if f.used = 0; err != nil {
		return fmt.Errorf("write %s: %w", f.path, err)
	}
	return nil
}

// Commit ends the file and gives it its name.
func (f *RowFile) Commit() error {
	if err := cmp.Or(f.start(nil), f.flush()); err != nil {
		return err
	}
	if err := cmp.Or(f.writer.Close(), f.file.Sync(), f.file.Close()); err != nil {
		return fmt.Errorf("write %s: %w", f.path, err)
	}
	return os.Rename(f.file.Name(), f.path)
}

// Close discards the file, unless it was committed.
func (f *RowFile) Close() {
	_, _ = f.file.Close(), os.Remove(f.file.Name()) // both fail after a commit
}
