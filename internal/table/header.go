package table

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// separators are those that are found without being given. \x01 is Hive's.
var separators = []string{",", ";", "\t", "|", "::", "\x01"}

var (
	sepLine = regexp.MustCompile(`^"?(?i:sep)=([,;\t|])"?[,;\t| ]*$`)

	numberShape = regexp.MustCompile(`^[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?$`)
	codePart    = regexp.MustCompile(`[0-9a-fA-F-]{16,}|\d+`)
	timeShape   = regexp.MustCompile(`^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d:\d\d`)
)

// A record is one of the first rows of a file, split at one separator.
type record struct {
	line   int // from 0
	cells  []cell
	faulty bool
}

// records splits head, less its empty rows. A faulty row stays, so that as the
// header it is reported.
func records(head []string, sep string) []record {
	var found []record
	for i := 0; i < len(head); i++ {
		if sepLine.MatchString(head[i]) {
			continue
		}
		last := i
		cells, err := split(nil, head[i], sep, func() (string, error) {
			if last++; last == len(head) {
				return "", io.EOF
			}
			return head[last], nil
		})
		if err != nil || filled(cells) > 0 {
			found = append(found, record{line: i, cells: cells, faulty: err != nil})
		}
		if err == nil {
			i = last
		}
	}
	return found
}

// isValue reports whether the cell is a number or a time, as names seldom are.
func (c cell) isValue() bool { return c.isTime() || numberShape.MatchString(c.text) }

func (c cell) isTime() bool { return timeShape.MatchString(c.text) }

// names returns how many cells are neither blank nor values.
func (r record) names() (n int) {
	for _, c := range r.cells {
		if !c.blank() && !c.isValue() {
			n++
		}
	}
	return n
}

func (r record) hasValue() bool { return slices.ContainsFunc(r.cells, cell.isValue) }

// expected returns how many of keys the row has.
func (r record) expected(keys map[string]bool) int {
	seen := map[string]bool{}
	for _, c := range r.cells {
		if key := Key(c.text); keys[key] {
			seen[key] = true
		}
	}
	return len(seen)
}

// numbered reports whether the row is 0, 1, 2 and so on, which is the header
// that pandas writes for columns without names.
func (r record) numbered() bool {
	cells := r.cells
	if len(cells) > 0 && cells[0].blank() {
		cells = cells[1:]
	}
	for i, c := range cells {
		if c.text != strconv.Itoa(i) {
			return false
		}
	}
	return len(r.cells) > 1
}

// countsFromZero reports whether the row has the cells 0 and 1, side by side.
func (r record) countsFromZero() bool {
	i := slices.IndexFunc(r.cells, func(c cell) bool { return c.text == "0" })
	return i >= 0 && i+1 < len(r.cells) && r.cells[i+1].text == "1"
}

// resembles reports whether the two rows are as wide as each other, and have
// numbers and times in the same columns.
func (r record) resembles(data record) bool {
	if len(r.cells) != len(data.cells) {
		return false
	}
	var own, shared int
	for i, c := range r.cells {
		other := data.cells[i]
		if !isGap(other.text) {
			own++
		}
		if isGap(c.text) || isGap(other.text) {
			continue
		}
		if c.isValue() != other.isValue() || c.isTime() != other.isTime() {
			return false
		}
		shared++
	}
	return shared >= 2 && 2*shared > own
}

// possibleSeparators returns the separators that a file which begins with head may have.
func possibleSeparators(head []string, given string) []string {
	if given != "" {
		return []string{given}
	}
	if m := sepLine.FindStringSubmatch(head[0]); m != nil {
		return []string{m[1]}
	}
	// Spaces are common inside cells, so they are taken for the separator only if
	// the first row has no other, and they cut every row into the same few cells.
	rows := records(head, " ")
	if len(rows) > 0 && len(rows[0].cells) >= 3 && agreeing(rows) == len(rows) &&
		!slices.ContainsFunc(separators, func(sep string) bool { return strings.Contains(head[rows[0].line], sep) }) {
		return append([]string{" "}, separators...)
	}
	return separators
}

// agreeing returns how many rows are sound, and as wide as the first.
func agreeing(rows []record) (n int) {
	for _, row := range rows {
		if !row.faulty && len(row.cells) == len(rows[0].cells) {
			n++
		}
	}
	return n
}

// A layout is the first rows of a file, split at one separator.
type layout struct {
	sep      string
	rows     []record
	header   int // in rows
	expected int // how many of the expected names the header has
}

// findHeader picks the first row that has the most expected names. With none
// to go by, it picks the first row of names that is as wide as the data.
func findHeader(head, seps []string, keys map[string]bool) (best layout, ok bool) {
	var bestRank []int
	for _, sep := range seps {
		rows := records(head, sep)
		for i, row := range rows {
			width, expected := len(row.cells), row.expected(keys)
			// One expected word below a full row of names is data: "user" in a
			// column of roles, in a file that lacks the user column.
			// So is any number of them, below such a row that begins with one.
			if expected > 0 && slices.ContainsFunc(rows[:i], func(above record) bool {
				return len(above.cells) == width && above.names() >= max(2, width-1) &&
					(expected == 1 || keys[Key(above.cells[0].text)])
			}) {
				continue
			}
			shape := 0
			// With expected names, data that holds one could outrank the header by its shape.
			if expected == 0 && width > 1 && filled(row.cells) > 1 {
				shape++
				if width == len(rows[len(rows)-1].cells) {
					shape++
				}
			}
			rank := []int{expected, shape, -row.line, width}
			if !ok || slices.Compare(rank, bestRank) > 0 {
				best, bestRank, ok = layout{sep, rows, i, expected}, rank, true
			}
		}
	}
	return best, ok
}

// firstData returns a row of data that would be lost if the layout's header
// were believed: a row above it that is no title, or the header itself.
func (l layout) firstData(keys map[string]bool) (record, bool) {
	header := l.rows[l.header]
	for _, row := range l.rows[:l.header] {
		if row.faulty || strings.HasPrefix(row.cells[0].text, "#") {
			continue
		}
		loneValue := len(header.cells) == 1 && len(row.cells) == 1 && row.hasValue()
		if loneValue || l.resemblesData(row, keys) {
			return row, true
		}
	}
	switch {
	case l.expected == 1 && l.headerFitsItsColumns(keys):
		return header, true
	case !header.hasValue(), header.numbered(), l.expected > 1:
		return record{}, false
	case !slices.ContainsFunc(header.cells, func(c cell) bool { return keys[Key(c.text)] && !c.isValue() }):
		return header, true
	case keys[Key(header.cells[0].text)], header.countsFromZero():
		// Some real names are numbers, as in item,2023,2024 and 0,1,2,item.
		return record{}, false
	default:
		// The one expected word may be data, as id is among the codes of countries.
		return header, l.resemblesData(header, keys)
	}
}

// headerFitsItsColumns reports whether a header of words has a cell that belongs with those
// below it: a code like theirs, as a1 is above a2, or the expected word, if they repeat it.
func (l layout) headerFitsItsColumns(keys map[string]bool) bool {
	header := l.rows[l.header]
	data := slices.DeleteFunc(slices.Clone(l.rows[l.header+1:]), func(row record) bool {
		// The header comes again where files were joined.
		return row.faulty || len(row.cells) != len(header.cells) ||
			slices.EqualFunc(row.cells, header.cells, func(a, b cell) bool { return Key(a.text) == Key(b.text) })
	})
	for i, c := range header.cells {
		if c.blank() || c.isValue() || len(data) == 0 {
			continue
		}
		shape := codeShape(c.text)
		if shape != c.text && !slices.ContainsFunc(data, func(row record) bool { return codeShape(row.cells[i].text) != shape }) {
			return true
		}
		// Other names do come again, as in a column called hidden that holds "hidden" or nothing.
		if i > 0 && keys[Key(c.text)] && slices.ContainsFunc(data, func(row record) bool { return row.cells[i].text == c.text }) {
			return true
		}
	}
	return false
}

// codeShape returns text with # in place of each number, hash or UUID.
func codeShape(text string) string { return codePart.ReplaceAllString(text, "#") }

// resemblesData reports whether row resembles one of those below the header.
func (l layout) resemblesData(row record, keys map[string]bool) bool {
	return slices.ContainsFunc(l.rows[l.header+1:], func(data record) bool { return data.expected(keys) < 2 && row.resembles(data) })
}

// readHeader finds the separator and the names of the columns, and passes over
// what comes before the first row of data.
func (r *Reader) readHeader(head []string) error {
	seps := possibleSeparators(head, r.opts.Separator)
	if r.opts.Header != nil || r.opts.ByPosition {
		return r.doWithoutHeader(head, seps)
	}
	keys := map[string]bool{}
	for _, name := range r.opts.Expect {
		keys[Key(name)] = true
	}
	l, ok := findHeader(head, seps, keys)
	if !ok {
		return r.Errorf("the file has only empty rows")
	}
	if row, found := l.firstData(keys); found {
		r.line = row.line + 1
		if l.expected > 1 && row.line < l.rows[l.header].line {
			return r.Errorf("this row looks like data, but the header is below it, on line %d; move the header to the top, or remove the row", l.rows[l.header].line+1)
		}
		return r.Errorf("%w: its first row, %s, looks like data", ErrNoHeader, Quote(head[row.line]))
	}
	return r.takeHeader(head, l)
}

func (r *Reader) takeHeader(head []string, l layout) error {
	r.sep, r.lines.ahead = l.sep, head[l.rows[l.header].line:]
	if err := r.readRecord(); err != nil {
		return err
	}
	for _, c := range r.cells[:filled(r.cells)] {
		r.addName(c.text)
	}
	r.cells = r.cells[:0]
	return nil
}

// doWithoutHeader names the columns of a file whose first row is data.
func (r *Reader) doWithoutHeader(head, seps []string) error {
	l, err := r.findSeparator(head, seps)
	if err != nil {
		return r.errorAt("", err)
	}
	first, rest := l.rows[0], l.rows[1:]
	names := r.opts.Header
	if names == nil {
		if first.numbered() {
			r.opts.ByPosition = false // the numbers are this header's names
			return r.takeHeader(head, l)
		}
		for i := range first.cells {
			names = append(names, strconv.Itoa(i+1))
		}
	}
	for _, name := range names {
		r.addName(name)
	}
	r.sep, r.lines.ahead, r.line = l.sep, head[first.line:], first.line+1
	if !first.hasValue() && !r.isHeader(first.cells) && len(rest) > 0 &&
		!slices.ContainsFunc(rest, func(row record) bool { return !row.faulty && !row.cells[0].isValue() }) {
		return r.Errorf("%s looks like a header, but the columns were given as for a file with none; use the header's names", Quote(head[first.line]))
	}
	return nil
}

// findSeparator picks the separator that cuts the first row into enough cells,
// and the most rows into as many.
func (r *Reader) findSeparator(head, seps []string) (layout, error) {
	need := len(r.opts.Header)
	if r.opts.Header == nil {
		for _, name := range r.opts.Expect {
			need = max(need, Position(name))
		}
	}
	type ranked struct {
		layout
		fit, agreeing int
		rare          int // 1 for a separator that cells seldom hold
	}
	var all []ranked
	for _, sep := range seps {
		if rows := records(head, sep); len(rows) > 0 {
			fit := min(len(rows[0].cells), need)
			if r.opts.Header != nil && filled(rows[0].cells) > need {
				fit = need - 1
			}
			rare := 0
			if sep == "\t" || sep == "::" || sep == "\x01" {
				rare = 1
			}
			all = append(all, ranked{layout{sep: sep, rows: rows}, fit, agreeing(rows), rare})
		}
	}
	if len(all) == 0 {
		return layout{}, errors.New("the file has only empty rows")
	}
	better := func(a, b ranked) int { return cmp.Or(b.fit-a.fit, b.agreeing-a.agreeing, b.rare-a.rare) }
	slices.SortStableFunc(all, better)
	if len(all) > 1 && need > 1 && all[0].fit == need && better(all[0], all[1]) == 0 {
		return layout{}, fmt.Errorf("both %q and %q may separate the cells; give the right one with --separator", all[0].sep, all[1].sep)
	}
	return all[0].layout, nil
}

// Position returns the position, from 1, that name spells, or else 0.
func Position(name string) int {
	n, err := strconv.ParseUint(name, 10, 62)
	if err != nil {
		return 0
	}
	return int(n)
}
