package table

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

var (
	errOpenQuote   = errors.New(`a quote is never closed; write a quote inside a quoted cell as ""`)
	errAfterQuote  = errors.New(`text follows a closing quote; write a quote inside a quoted cell as ""`)
	errManyColumns = fmt.Errorf("the row is over the limit of %d columns", MaxColumns)
)

// split appends the cells of the record that begins with line, calling more
// for the further lines of a quoted cell. Unlike encoding/csv it says which
// cells were quoted, bounds a record, and allows 5" in a bare cell without
// also letting an open quote swallow the rest of the file.
func split(cells []cell, line, sep string, more func() (string, error)) ([]cell, error) {
	size := len(line)
	for len(cells) < MaxColumns {
		var c cell
		rest := line
		if inside, found := strings.CutPrefix(trimPadding(line, sep), `"`); found {
			before := size
			text, after, err := unquote(inside, &size, more)
			if err != nil {
				return cells, err
			}
			switch after = trimPadding(after, sep); {
			case after == "" || strings.HasPrefix(after, sep):
				c, rest = quotedCell(text), after
			case sep != "\t" && sep != "::" || size != before || strings.Contains(text, sep):
				return cells, errAfterQuote
			}
			// Many writers of TSV never quote, so there `"Heat" again` is plain text.
		}
		text, after, found := strings.Cut(rest, sep)
		if c.kind == bare {
			c.text = strings.TrimSpace(text)
		}
		if cells = append(cells, c); !found {
			return cells, nil
		}
		line = after
	}
	return cells, errManyColumns
}

// trimPadding removes the spaces before text, unless they may be a separator.
func trimPadding(text, sep string) string {
	if sep[0] == ' ' {
		return text
	}
	return strings.TrimLeft(text, " ")
}

// unquote returns the text of a quoted cell, from just after its opening quote,
// and what follows the closing one. It adds the further lines' bytes to size.
func unquote(rest string, size *int, more func() (string, error)) (text, after string, err error) {
	var whole strings.Builder
	for {
		before, after, found := strings.Cut(rest, `"`)
		switch {
		case !found:
			if rest, err = more(); err == io.EOF { //nolint:errorlint // a wrapped EOF is a failed read
				return "", "", errOpenQuote
			} else if err != nil {
				return "", "", err
			}
			if *size += len(rest) + 1; *size > maxRowBytes {
				return "", "", fmt.Errorf("%w; is a quote left open?", errLongRow)
			}
			whole.WriteString(before)
			whole.WriteByte('\n')
		case strings.HasPrefix(after, `"`):
			whole.WriteString(rest[:len(before)+1])
			rest = after[1:]
		case whole.Len() == 0:
			return before, after, nil
		default:
			whole.WriteString(before)
			return whole.String(), after, nil
		}
	}
}

func (c cell) blank() bool { return strings.TrimSpace(c.text) == "" }

// filled returns the number of cells up to the last one that is not blank.
func filled(cells []cell) int {
	n := len(cells)
	for n > 0 && cells[n-1].blank() {
		n--
	}
	return n
}

func (r *Reader) readRecord() error {
	line, err := r.lines.next()
	if err != nil {
		return err
	}
	r.line = r.lines.number()
	if r.cells, err = split(r.cells[:0], line, r.sep, r.lines.next); err == nil {
		return nil
	}
	if _, placed := errors.AsType[*Error](err); placed {
		return err
	}
	e := &Error{File: r.opts.Name, Line: r.line, Err: err}
	if len(r.cells) < len(r.names) {
		e.Column = r.names[len(r.cells)]
	}
	return e
}

// isHeader reports whether cells are the names of the columns.
func (r *Reader) isHeader(cells []cell) bool {
	return !r.opts.ByPosition && slices.EqualFunc(cells, r.names, func(c cell, name string) bool { return c.text == name })
}

func (r *Reader) nextRecord() error {
	for {
		if err := r.readRecord(); err != nil {
			return err
		}
		switch n := filled(r.cells); {
		case n == 0:
			// An empty line is a row only where a row has no separator to show.
			if r.opts.KeepEmpty && (len(r.cells) > 1 || r.cells[0].kind == quoted || len(r.names) == 1) {
				return nil
			}
		case n > len(r.names):
			return r.Errorf("the row has %d cells and the file %d columns; put quotes around a cell that holds %q",
				n, len(r.names), r.sep)
		case len(r.cells) < len(r.names):
			return r.errorAt(r.names[len(r.cells)], fmt.Errorf("the row ends after %d of the file's %d columns", len(r.cells), len(r.names)))
		case n > 1 && r.isHeader(r.cells[:n]):
			// The header again, where two files were joined.
		default:
			return nil
		}
	}
}
