// Package table reads delimited text, JSON Lines and Parquet, plain or
// compressed with gzip or zstd, as rows of named text cells.
//
// A file as people really save it reads the same as a clean one; where it is
// ambiguous, the error names the file, the line and the column. Memory is
// bounded by maxRowBytes, or by a page of each Parquet column, whatever the
// length of the file. A [Reader] is not safe
// for concurrent use.
package table

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/winnowfeed/winnow/internal/attr"
)

// The limits past which a file is refused.
const (
	maxRowBytes  = 4 << 20 // of one row, quoted line breaks included
	MaxColumns   = 1 << 16 // cells or keys in one row
	maxDepth     = 64      // of JSON objects and arrays
	maxTitleRows = 100     // lines in which the header is looked for
)

// ErrNoColumn is wrapped by the error for a column that the file lacks.
var ErrNoColumn = errors.New("no column")

// ErrNoHeader is wrapped by the error for a file that begins with data, when
// [Options] do not say what its columns are.
var ErrNoHeader = errors.New("the file has no header")

// An Error is a fault in a file, and where it is.
type Error struct {
	File   string // empty if the input has no name
	Line   int    // from 1; 0 if the fault is in no one line
	Row    int    // from 1, in place of Line where the format has no lines
	Column string // empty if the fault is in no one column
	Err    error
}

func (e *Error) Error() string {
	var where []string
	if e.File != "" {
		where = append(where, e.File)
	}
	if e.Line > 0 {
		where = append(where, fmt.Sprintf("line %d", e.Line))
	}
	if e.Row > 0 {
		where = append(where, fmt.Sprintf("row %d", e.Row))
	}
	if e.Column != "" {
		where = append(where, "column "+Quote(e.Column))
	}
	if len(where) == 0 {
		return e.Err.Error()
	}
	return strings.Join(where, ", ") + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Quote quotes text from a file for a message, cutting it short if it is long.
func Quote(text string) string { return fmt.Sprintf("%.80q", text) }

// Key returns the form in which column names are compared, which is that of attributes.
func Key(name string) string { return attr.Key(name) }

// Options describe the input of a [Reader].
type Options struct {
	// Name is what errors call the input.
	Name string
	// Expect lists columns that the caller will ask for. They tell the header
	// from the title rows above it, and need not all be there.
	Expect []string
	// Separator is what stands between the cells of delimited text. If it is
	// empty, it is found.
	Separator string
	// Header names the columns, in order, of delimited text that has no header.
	Header []string
	// ByPosition says that columns are asked for as "1", "2" and so on, and that
	// delimited text has no header.
	ByPosition bool
	// KeepEmpty has rows of empty cells read like any other, not passed over.
	KeepEmpty bool
}

// A Reader steps through the rows of a table. Its columns read the current row.
type Reader struct {
	opts    Options
	next    func() error // moves to the next row, or returns io.EOF
	closers []io.Closer

	lines   *lines        // nil for Parquet
	sep     string        // empty but for delimited text
	parquet *parquetTable // nil but for Parquet

	names []string       // of the header, or the keys of the current object
	index map[string]int // by Key
	cells []cell
	line  int
	err   error
}

// repeated stands in the index for a name that several columns have.
const repeated = -1

var jsonArray = regexp.MustCompile(`^\[\s*($|\{|\])`)

// NewReader finds the format of in, from its content, and reads its header.
// Parquet is read in place if in is an [io.ReaderAt] and an [io.Seeker], and
// otherwise from a temporary copy. The caller must close the Reader.
func NewReader(in io.Reader, opts Options) (*Reader, error) {
	if strings.ContainsAny(opts.Separator, "\"\r\n") {
		return nil, fmt.Errorf("the separator %q holds a quote or a line break", opts.Separator)
	}
	opts.ByPosition = opts.ByPosition && opts.Header == nil
	r := &Reader{opts: opts, index: map[string]int{}}
	if err := r.open(in); err != nil {
		r.Close()
		if _, placed := errors.AsType[*Error](err); !placed {
			err = &Error{File: opts.Name, Err: err}
		}
		return nil, err
	}
	return r, nil
}

// openText tells JSON Lines from delimited text.
func (r *Reader) openText(in io.Reader) error {
	r.lines = newLines(in, r.opts.Name)
	head, err := r.lines.peek(maxTitleRows)
	if err != nil {
		return err
	}
	for i, line := range head {
		r.line = i + 1
		switch line = strings.TrimSpace(line); {
		case line == "":
			continue
		case jsonArray.MatchString(line):
			return r.Errorf("this is a JSON array; write one object a line, as jq -c '.[]' does")
		case line[0] != '{':
			r.next = r.nextRecord
			return r.readHeader(head)
		case r.opts.Header != nil:
			return errors.New("a header was given, but JSON Lines names its own columns")
		default:
			r.next = r.nextObject
			return nil
		}
	}
	return errors.New("the file is empty, or begins with too many empty lines")
}

// addName adds a column to the header.
func (r *Reader) addName(name string) {
	name = strings.TrimSpace(name)
	if _, dup := r.index[Key(name)]; dup {
		r.index[Key(name)] = repeated
	} else if name != "" {
		r.index[Key(name)] = len(r.names)
	}
	r.names = append(r.names, name)
}

// Close frees what the Reader holds. It does not close the input.
func (r *Reader) Close() {
	for _, c := range r.closers {
		_ = c.Close() // a fault in the data has been reported by the read that met it
	}
	r.closers = nil
}

// Next moves to the next row. It returns false at the end of the input or at a
// fault, which [Reader.Err] then returns.
func (r *Reader) Next() bool {
	if r.err == nil {
		r.err = r.next()
	}
	return r.err == nil
}

// Err returns the fault that stopped [Reader.Next], or nil.
func (r *Reader) Err() error {
	if r.err == io.EOF { //nolint:errorlint // a wrapped EOF is a failed read, not the end
		return nil
	}
	return r.err
}

// Place says where the current row is: "line 7", or in Parquet "row 7".
func (r *Reader) Place() string {
	if r.parquet != nil {
		return fmt.Sprintf("row %d", r.line)
	}
	return fmt.Sprintf("line %d", r.line)
}

// Empty reports whether the current row is one that only [Options.KeepEmpty] keeps.
func (r *Reader) Empty() bool { return r.sep != "" && filled(r.cells) == 0 }

// HasHeader reports whether every row has the same names. In JSON Lines each
// row has its own.
func (r *Reader) HasHeader() bool { return r.sep != "" || r.parquet != nil }

// Names returns the names of the current row's columns, "" for one that has
// none. The slice is the Reader's, and is valid until the next row.
func (r *Reader) Names() []string { return r.names }

// Errorf returns an [*Error] at the current row.
func (r *Reader) Errorf(format string, args ...any) error {
	return r.errorAt("", fmt.Errorf(format, args...))
}

func (r *Reader) errorAt(column string, err error) error {
	if r.parquet != nil {
		return &Error{File: r.opts.Name, Row: r.line, Column: column, Err: err}
	}
	return &Error{File: r.opts.Name, Line: r.line, Column: column, Err: err}
}

// Column returns the column called name, in any letter case. It fails if
// several columns have that name. See also [Column.Require].
func (r *Reader) Column(name string) (*Column, error) {
	c := &Column{r: r, name: name, key: Key(name)}
	if r.HasHeader() {
		if c.at, c.found = r.index[c.key]; c.at == repeated {
			return nil, r.Errorf("more than one column is called %s; rename or remove one", Quote(name))
		}
	}
	if r.parquet == nil {
		return c, nil
	}
	// Columns that pandas numbered from 0 are asked for by those names.
	if _, numbered := r.index["0"]; r.opts.ByPosition && !numbered {
		c.at = Position(name) - 1
		c.found = c.at >= 0 && c.at < len(r.names)
	}
	if c.found {
		return c, r.parquet.want(c.at)
	}
	return c, nil
}

// listNames spells out the columns for a message.
func (r *Reader) listNames() string {
	const most = 40
	var quoted []string
	for _, name := range r.names {
		if len(quoted) == most {
			quoted = append(quoted, "and more")
			break
		}
		if name != "" {
			quoted = append(quoted, Quote(name))
		}
	}
	if len(quoted) == 0 {
		return "none"
	}
	return strings.Join(quoted, ", ")
}
