package table

import (
	"slices"

	"github.com/winnowfeed/winnow/internal/attr"
)

// A cell is a value as text, whatever the format of its file.
type cell struct {
	text string
	kind kind
}

// A kind is what a file says of a cell's type.
type kind uint8

const (
	bare    kind = iota // the text alone says what it is
	quoted              // written as text, so that NA is a word rather than a gap
	literal             // vouched for by its writer, so that nothing in it is trimmed or doubted
	float32Number
	float64Number
	list
	listWithGaps
)

func (c cell) isText() bool {
	return c.kind == quoted || c.kind == literal || c.kind == list || c.kind == listWithGaps
}

// listCell joins elements, of which the empty ones are missing.
func listCell(elements []string) cell {
	if slices.Contains(elements, "") {
		return cell{text: attr.List(elements), kind: listWithGaps}
	}
	return cell{text: attr.List(elements), kind: list}
}
