package table

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

// A file can vouch for its text in two ways. In CSV, an apostrophe goes before a cell that would
// otherwise be misread, which also keeps a spreadsheet from running it. In Parquet, a key in the
// metadata speaks for every string.
const (
	literalMark = "'"
	literalKey  = "winnow.literal_text"
)

// formulaStarts has the full-width forms too, which spreadsheets in East Asia accept.
const formulaStarts = "=+-@＝＋－＠"

var negativeNumber = regexp.MustCompile(`^-\d+(\.\d+)?$`)

// needsMark reports whether a spreadsheet would run text as a formula, or [Column.ID] would
// not take it as it is. It looks past apostrophes, so that text which only seems to be marked
// gets a mark of its own.
func needsMark(text string) bool {
	text = strings.TrimLeft(text, literalMark)
	trimmed := strings.TrimSpace(text)
	first, _ := utf8.DecodeRuneInString(trimmed)
	switch {
	case trimmed == "":
		return text != ""
	case strings.ContainsRune(formulaStarts, first):
		return !negativeNumber.MatchString(text)
	}
	return strings.ContainsAny(text, ".,+#\u00a0\u202f") &&
		(roundedID.MatchString(text) || groupedID.MatchString(text) || errorID.MatchString(text))
}

// quotedCell returns the cell for text that stood in quotes. Any other apostrophe than a
// needed mark is part of the text, as in '80s.
func quotedCell(text string) cell {
	if rest, marked := strings.CutPrefix(text, literalMark); marked && needsMark(rest) {
		return cell{text: rest, kind: literal}
	}
	return cell{text: text, kind: quoted}
}
