package table

import (
	"errors"
	"io"

	"github.com/parquet-go/parquet-go"
)

// parquetValues is how many values of a column are decoded at a time.
const parquetValues = 512

// A parquetColumn reads one leaf column through all the row groups.
type parquetColumn struct {
	nesting
	index  int
	kind   kind
	format formatter
	groups []parquet.RowGroup // those not yet begun

	pages  parquet.Pages
	page   parquet.Page
	values parquet.ValueReader

	buffer   []parquet.Value
	text     []byte
	decoded  []decoded
	at       int // in decoded
	elements []string
}

// decoded is a value as text, with the levels that place it in its row.
type decoded struct {
	text       string
	end        int // of the text in the batch
	definition int
	null       bool
	continues  bool // it is a further element of the row's list
}

func newParquetColumn(file *parquet.File, leaf *parquet.Column, n nesting) *parquetColumn {
	c := &parquetColumn{nesting: n, index: leaf.Index(), groups: file.RowGroups()}
	c.kind, c.format = formatterOf(leaf)
	return c
}

func (c *parquetColumn) next() (cell, error) {
	if c.inMap {
		return cell{}, errors.New("a Parquet map is not read; drop the column, or make it a struct")
	}
	if more, err := c.fill(); err != nil {
		return cell{}, err
	} else if !more {
		return cell{}, damaged(errors.New("the column has too few rows"))
	}
	first := c.decoded[c.at]
	if c.elementLevel > 0 && first.definition >= c.listLevel {
		return c.nextList()
	}
	if c.at++; first.null {
		return cell{}, nil
	}
	return cell{text: first.text, kind: c.kind}, nil
}

// nextList gathers the elements of a row, which may lie in several pages.
func (c *parquetColumn) nextList() (cell, error) {
	c.elements = c.elements[:0]
	for size := 0; ; {
		if v := &c.decoded[c.at]; v.definition >= c.elementLevel {
			c.elements = append(c.elements, v.text)
			if size += len(v.text) + 1; size > maxRowBytes {
				return cell{}, errLongRow
			}
		}
		c.at++
		more, err := c.fill()
		if err != nil {
			return cell{}, err
		}
		if !more || !c.decoded[c.at].continues {
			return listCell(c.elements), nil
		}
	}
}

// fill reports whether a value is left, and decodes more if it has to.
func (c *parquetColumn) fill() (more bool, err error) {
	if c.at < len(c.decoded) {
		return true, nil
	}
	defer recoverDamage(&err)
	values, err := c.readValues()
	if err != nil {
		return false, damaged(err)
	}
	c.text, c.decoded, c.at = c.text[:0], c.decoded[:0], 0
	for _, v := range values {
		if !v.IsNull() {
			if c.text, err = c.format(c.text, v); err != nil {
				return false, err
			}
		}
		c.decoded = append(c.decoded, decoded{end: len(c.text), definition: v.DefinitionLevel(), null: v.IsNull(), continues: v.RepetitionLevel() > 0})
	}
	// The values share one string, so that a row costs no allocation.
	text, start := string(c.text), 0
	for i := range c.decoded {
		v := &c.decoded[i]
		v.text, start = text[start:v.end], v.end
	}
	return len(values) > 0, nil
}

// readValues returns the next values, which are valid until the next call. It
// returns none at the end of the file.
func (c *parquetColumn) readValues() ([]parquet.Value, error) {
	if c.buffer == nil {
		c.buffer = make([]parquet.Value, parquetValues)
	}
	for {
		if c.values != nil {
			n, err := c.values.ReadValues(c.buffer)
			if err != nil && !errors.Is(err, io.EOF) {
				return nil, err
			}
			if n > 0 {
				return c.buffer[:n], nil
			}
			parquet.Release(c.page)
			c.page, c.values = nil, nil
		}
		if c.pages == nil {
			if len(c.groups) == 0 {
				return nil, nil
			}
			c.pages, c.groups = c.groups[0].ColumnChunks()[c.index].Pages(), c.groups[1:]
		}
		page, err := c.pages.ReadPage()
		if errors.Is(err, io.EOF) {
			err = c.Close()
		} else if err == nil {
			c.page, c.values = page, page.Values()
		}
		if err != nil {
			return nil, err
		}
	}
}

// Close frees the pages of the current row group.
func (c *parquetColumn) Close() error {
	pages := c.pages
	if c.pages = nil; pages == nil {
		return nil
	}
	return pages.Close()
}
