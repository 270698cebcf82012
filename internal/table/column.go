package table

import (
	"fmt"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/winnowfeed/winnow/internal/attr"
)

// A Column reads one named cell of its [Reader]'s current row. Where the row
// has no such cell, the value is missing. Use one Column for a whole file: it
// remembers how the numbers in it are written.
type Column struct {
	r         *Reader
	name, key string
	at        int // with found, the place in the header
	found     bool
	marks     marks
}

func (c *Column) place() (int, bool) {
	if c.r.HasHeader() {
		return c.at, c.found
	}
	at, found := c.r.index[c.key]
	return at, found
}

func (c *Column) cell() cell {
	if at, found := c.place(); found && at < len(c.r.cells) {
		return c.r.cells[at]
	}
	return cell{}
}

// Name returns the name by which the column was asked for.
func (c *Column) Name() string { return c.name }

// Present reports whether the header, or the current JSON object, has the column.
func (c *Column) Present() bool {
	_, found := c.place()
	return found
}

// Require returns nil if the column is present, or else an error that wraps
// [ErrNoColumn] and lists the columns that are.
func (c *Column) Require() error {
	if c.Present() {
		return nil
	}
	return c.r.Errorf("%w %s; the columns are %s", ErrNoColumn, Quote(c.name), c.r.listNames())
}

// Errorf returns an [*Error] at this column of the current row.
func (c *Column) Errorf(format string, args ...any) error {
	return c.r.errorAt(c.name, fmt.Errorf(format, args...))
}

// isGap reports whether text stands for no value even in a column of words. None
// does not, since it is a common category.
func isGap(text string) bool { return attr.IsGap(text) && text != "None" }

// Missing reports whether the cell is empty or a word such as NA or null, in
// quotes or not. It suits columns in which no word is a value.
func (c *Column) Missing() bool { return attr.IsGap(c.cell().text) }

// Text returns the cell, trimmed. It returns "" for a word such as NA or null,
// unless that is in quotes.
func (c *Column) Text() string {
	cell := c.cell()
	if cell.kind == literal {
		return cell.text
	}
	if !cell.isText() && isGap(cell.text) {
		return ""
	}
	return strings.TrimSpace(cell.text)
}

var (
	// 12e345 alone is a fair hexadecimal id; a point or a plus gives the number away.
	roundedID = regexp.MustCompile(`^-?\d([.,]\d+[eE]\+?|[eE]\+)\d+$`)
	floatID   = regexp.MustCompile(`^-?\d+[.,]0+$`)
	groupedID = regexp.MustCompile(`^[1-9]\d{0,2}([,\x{a0}\x{202f}]\d{3})+$`)
	pointedID = regexp.MustCompile(`^[1-9]\d{0,2}(\.\d{3})+$`)
	errorID   = regexp.MustCompile(`^#(REF!|VALUE!|NUM!|NULL!|DIV/0!|NAME\?|##+)$`)
)

// ID returns the cell as an identifier: its exact text, less any spaces outside
// quotes, or "" as [Column.Text] does. It refuses what a spreadsheet or a data
// frame makes of an id that it takes for a number.
func (c *Column) ID() (string, error) {
	if c.Text() == "" {
		return "", nil
	}
	cell := c.cell()
	id := cell.text
	switch cell.kind {
	case literal:
		return id, nil
	case list, listWithGaps:
		return "", c.Errorf("%s is a list, not an id", Quote(id))
	case float32Number, float64Number:
		return c.floatID(cell)
	}
	if !strings.ContainsAny(id, ".,+#=\u00a0\u202f") {
		return id, nil
	}
	switch {
	case len(id) > 3 && strings.HasPrefix(id, `="`) && strings.Index(id[2:], `"`) == len(id)-3:
		return id[2 : len(id)-1], nil // ="0042" is how exports keep zeros from Excel
	case roundedID.MatchString(id), groupedID.MatchString(id):
		return "", c.Errorf("the id %s was saved as a number and may have lost digits; export the column again as text", Quote(id))
	case !cell.isText() && floatID.MatchString(id):
		return "", c.Errorf("the id %s was saved as a decimal number; export the column as integers or text, or put the id in quotes if it is meant", Quote(id))
	case !cell.isText() && c.r.sep == ";" && pointedID.MatchString(id) && net.ParseIP(id) == nil:
		// The spreadsheets that put semicolons between cells are those that put points between thousands.
		return "", c.Errorf("the id %s looks like a number with thousands separators; export the column as text, or put the id in quotes if it is meant", Quote(id))
	case errorID.MatchString(id):
		return "", c.Errorf("%s is a spreadsheet error, not an id", Quote(id))
	}
	return id, nil
}

// floatID reads an id from a typed column of floats, which is what pandas makes
// of integers with a gap among them. Small whole numbers have come through intact.
func (c *Column) floatID(cell cell) (string, error) {
	exactBelow := float64(1 << 53)
	if cell.kind == float32Number {
		exactBelow = 1 << 24
	}
	x, err := strconv.ParseFloat(cell.text, 64)
	if err != nil || x != math.Trunc(x) || math.Abs(x) >= exactBelow {
		return "", c.Errorf("the id %s was saved as a floating-point number and may have lost digits; export the column as integers or text", Quote(cell.text))
	}
	return strconv.FormatInt(int64(x), 10), nil
}

// HasGaps reports whether the cell is a list that had missing elements, which
// [Column.Text] leaves out.
func (c *Column) HasGaps() bool { return c.cell().kind == listWithGaps }
