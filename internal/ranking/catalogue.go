package ranking

import (
	"strconv"
	"strings"
)

// NewestLength is the most items in the newest list.
const NewestLength = 2048

// The catalogue is every item, in the order that the store heard of them, in lists of
// CataloguePart entries. The last list is shorter, and may be empty. It is how a reader of a
// shared store reaches the items that a top list has no room for.
const (
	CataloguePart   = 1024
	cataloguePrefix = TopPrefix + "catalogue/"
)

// CatalogueName names a part of the catalogue, counted from 0.
func CatalogueName(part int) string { return cataloguePrefix + strconv.Itoa(part) }

// CataloguePartOf is the inverse of [CatalogueName].
func CataloguePartOf(name string) (part int, ok bool) {
	number, ok := strings.CutPrefix(name, cataloguePrefix)
	n, err := strconv.ParseUint(number, 10, 20)
	return int(n), ok && err == nil
}
