package table

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// A parquetTable reads the columns that were asked for, and no others.
type parquetTable struct {
	r       *Reader
	rows    int64
	columns []cellSource // in the order of the Reader's names
	wanted  []int
}

// A cellSource yields the cells of one column, row by row.
type cellSource interface {
	next() (cell, error)
}

// pandasIndex matches what pandas calls an index that has no name.
var pandasIndex = regexp.MustCompile(`^__index_level_\d+__$`)

// openParquet reads whole or, if that is nil, a copy of stream: Parquet keeps
// its table of contents at the end.
func (r *Reader) openParquet(whole *io.SectionReader, stream io.Reader) (err error) {
	if r.opts.Header != nil {
		return errors.New("a header was given, but Parquet names its own columns")
	}
	if whole == nil {
		copied, err := NewTempFile("")
		if err != nil {
			return err
		}
		r.closers = append(r.closers, copied)
		size, err := io.Copy(copied, stream)
		if err != nil {
			return err
		}
		whole = io.NewSectionReader(copied, 0, size)
	}
	defer recoverDamage(&err)
	file, err := parquet.OpenFile(whole, whole.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(32<<10))
	if err != nil {
		return damaged(err)
	}
	t := &parquetTable{r: r}
	for _, group := range file.RowGroups() {
		t.rows += group.NumRows()
	}
	for _, column := range file.Root().Columns() {
		t.addLeaves(file, column, []string{column.Name()}, nesting{})
	}
	t.addRangeIndex(file)
	if len(r.names) > MaxColumns {
		return errManyColumns
	}
	r.cells, r.parquet, r.next = make([]cell, len(r.names)), t, t.next
	return nil
}

// nesting is what the groups around a leaf column make of its values.
type nesting struct {
	listLevel    int // the definition level from which the outermost list is not null
	elementLevel int // the definition level from which the innermost list has an element
	inMap        bool
}

// addLeaves adds the columns under c. The fields of a struct are named as those
// of a JSON object are, with dots.
func (t *parquetTable) addLeaves(file *parquet.File, c *parquet.Column, path []string, n nesting) {
	if c.Repeated() {
		if n.elementLevel == 0 {
			n.listLevel = c.MaxDefinitionLevel() - 1
		}
		n.elementLevel = c.MaxDefinitionLevel()
	}
	if c.Leaf() {
		name := strings.Join(path, ".")
		if pandasIndex.MatchString(name) {
			name = ""
		}
		leaf := newParquetColumn(file, c, n)
		if _, ours := file.Lookup(literalKey); ours && leaf.kind == quoted {
			leaf.kind = literal
		}
		t.r.addName(name)
		t.columns, t.r.closers = append(t.columns, leaf), append(t.r.closers, leaf)
		return
	}
	_, isMap := logicalType(c).(*format.MapType)
	n.inMap = n.inMap || isMap
	// A list is a group around a repeated group around the element. The names of
	// the inner two are the writer's, not the user's.
	children := c.Columns()
	wraps := len(children) == 1 && (c.Repeated() || children[0].Repeated())
	for _, child := range children {
		if wraps {
			t.addLeaves(file, child, path, n)
		} else {
			t.addLeaves(file, child, append(slices.Clip(path), child.Name()), n)
		}
	}
}

// addRangeIndex adds a named index of evenly spaced integers, such as the ids 1
// to 500, which pandas describes in the metadata and does not store.
func (t *parquetTable) addRangeIndex(file *parquet.File) {
	var pandas struct {
		Indexes []struct {
			Kind, Name        string
			Start, Stop, Step int64
		} `json:"index_columns"`
	}
	// A stored index is given as a name, which does not decode, and needs nothing.
	text, _ := file.Lookup("pandas")
	if json.Unmarshal([]byte(text), &pandas) != nil {
		return
	}
	for _, index := range pandas.Indexes {
		// A tool that drops rows may keep the metadata, which then describes other rows.
		if index.Kind == "range" && index.Name != "" && index.Step != 0 {
			if rows := (index.Stop - index.Start + index.Step - max(-1, min(1, index.Step))) / index.Step; rows == t.rows {
				t.r.addName(index.Name)
				t.columns = append(t.columns, &rangeColumn{index.Start, index.Step})
			}
		}
	}
}

type rangeColumn struct{ value, step int64 }

func (c *rangeColumn) next() (cell, error) {
	text := strconv.FormatInt(c.value, 10)
	c.value += c.step
	return cell{text: text}, nil
}

// want has a column read from now on, and brings it up to the current row.
func (t *parquetTable) want(column int) error {
	if slices.Contains(t.wanted, column) {
		return nil
	}
	t.wanted = append(t.wanted, column)
	for range t.r.line {
		if err := t.read(column); err != nil {
			return err
		}
	}
	return nil
}

func (t *parquetTable) next() error {
	if int64(t.r.line) >= t.rows {
		return io.EOF
	}
	t.r.line++
	for _, column := range t.wanted {
		if err := t.read(column); err != nil {
			return err
		}
	}
	return nil
}

func (t *parquetTable) read(column int) (err error) {
	if t.r.cells[column], err = t.columns[column].next(); err != nil {
		return t.r.errorAt(t.r.names[column], err)
	}
	return nil
}

func damaged(cause error) error {
	return fmt.Errorf("the Parquet file is damaged or cut short: %w", cause)
}

// recoverDamage turns a panic of the decoder, which trusts the sizes and indexes
// in a file, into an error.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged(fmt.Errorf("%v", cause))
	}
}
