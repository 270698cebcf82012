package table

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/winnowfeed/winnow/internal/attr"
)

var (
	// In 1,234 and 1.234 the mark may set off either decimals or thousands.
	eitherWay    = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}[.,]\d{3}$`)
	decimalComma = regexp.MustCompile(`^[+-]?(\d*|[1-9]\d{0,2}((\.\d{3})+|([ '’\x{a0}\x{202f}]\d{3})+)),\d+([eE][+-]?\d+)?$|^[+-]?[1-9]\d{0,2}(\.\d{3}){2,}$`)
	groupedPoint = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}((,\d{3})+|([ '’\x{a0}\x{202f}]\d{3})+)(\.\d+)?$`)
)

// marks is what a column has shown of its decimal mark.
type marks struct {
	comma     bool // a number such as 4,5
	point     bool // a number such as 4.5
	doubtLine int  // the first line with a number such as 1.234
}

func isEitherWay(text string) bool {
	n := len(text)
	return n > 4 && (text[n-4] == '.' || text[n-4] == ',') && eitherWay.MatchString(text)
}

// HasMarks reports whether text would be a number but for a decimal comma or thousands separators.
func HasMarks(text string) bool {
	return strings.ContainsAny(text, ", '’\u00a0\u202f") && (decimalComma.MatchString(text) || groupedPoint.MatchString(text))
}

// number returns the cell in Go's syntax, if it is a number at all.
func (c *Column) number() (string, error) {
	const fix = "write numbers with a decimal point and no thousands separator"
	if value, ok := attr.Bool(c.Text()); value {
		return "1", nil
	} else if ok {
		return "0", nil
	}
	text, m := strings.ReplaceAll(c.Text(), "−", "-"), &c.marks
	switch {
	case c.r.parquet != nil && !c.cell().isText():
		return text, nil
	case isEitherWay(text):
		if text[len(text)-4] == '.' && !m.comma {
			if m.point = true; m.doubtLine == 0 {
				m.doubtLine = c.r.line
			}
			return text, nil
		}
		if text[len(text)-4] == ',' && m.comma && !m.point {
			return strings.Replace(text, ",", ".", 1), nil
		}
		return "", c.Errorf("%s is ambiguous: the mark may set off decimals or thousands; %s", Quote(text), fix)
	case strings.Count(text, ".") < 2 && !strings.ContainsAny(text, ", '’\u00a0\u202f"):
		m.point = m.point || strings.Contains(text, ".")
		return text, nil
	case decimalComma.MatchString(text):
		if m.comma = true; m.doubtLine > 0 {
			return "", c.Errorf("%s makes line %d ambiguous: its point may set off decimals or thousands; %s", Quote(text), m.doubtLine, fix)
		}
		return strings.Replace(keep(text, "+-,eE"), ",", ".", 1), nil
	case groupedPoint.MatchString(text):
		m.point = m.point || strings.ContainsAny(text, ".,")
		return keep(text, "+-."), nil
	}
	return text, nil
}

// keep returns the digits of text and those of its characters that are in also.
func keep(text, also string) string {
	return strings.Map(func(r rune) rune {
		if '0' <= r && r <= '9' || strings.ContainsRune(also, r) {
			return r
		}
		return -1
	}, text)
}

func (c *Column) parseFloat(text string) (float64, error) {
	v, err := strconv.ParseFloat(text, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, c.Errorf("%s is too large a number", Quote(c.Text()))
	case err != nil || strings.ContainsAny(text, "xX_"):
		return 0, c.Errorf("%s is not a number", Quote(c.Text()))
	}
	return v, nil
}

// Float returns the cell as a number, NaN if it is [Column.Missing]. It reads
// Inf, booleans as 1 and 0, and decimal commas and thousands separators where
// they have one meaning.
func (c *Column) Float() (float64, error) {
	if c.Missing() {
		return math.NaN(), nil
	}
	text, err := c.number()
	if err != nil {
		return 0, err
	}
	return c.parseFloat(text)
}

// Feature is [Column.Float], but for a float32 in Parquet it returns the value that
// a model's trainer saw, 0.10000000149, rather than the 0.1 that was meant.
func (c *Column) Feature() (float64, error) {
	x, err := c.Float()
	if c.cell().kind == float32Number {
		x = float64(float32(x))
	}
	return x, err
}

// Int returns the cell as a whole number, which may be written as 12.0 or 1e3.
// It returns false if the cell is [Column.Missing].
func (c *Column) Int() (int64, bool, error) {
	if c.Missing() {
		return 0, false, nil
	}
	if isEitherWay(c.Text()) && (c.r.parquet == nil || c.cell().isText()) {
		return 0, false, c.Errorf("%s is ambiguous: the mark may set off decimals or thousands; write whole numbers as digits alone", Quote(c.Text()))
	}
	text, err := c.number()
	if err != nil {
		return 0, false, err
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, true, nil
	}
	switch v, err := c.parseFloat(text); {
	case err != nil:
		return 0, false, err
	case v != math.Trunc(v):
		return 0, false, c.Errorf("%s is not a whole number", Quote(c.Text()))
	case math.Abs(v) >= 1<<53:
		return 0, false, c.Errorf("%s is too large to be read exactly; write it as digits alone, within 64 bits", Quote(c.Text()))
	default:
		return int64(v), true, nil
	}
}

// NaN reports whether the cell spells out NaN, which [Column.Float] does not
// tell from a missing value.
func (c *Column) NaN() bool {
	return strings.EqualFold(strings.TrimSpace(c.cell().text), "nan")
}
