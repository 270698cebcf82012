package ranking

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/winnowfeed/winnow/pipeline"
)

// ByPrefix begins the name of a list that holds the items with one value of an attribute.
const ByPrefix = "#by/"

// ByLength is the most entries in the stored form of such a list.
const ByLength = 4096

// ByKey is what a manifest calls the lists that divide a ranking by an attribute. The ranking is
// [Newest] or a [TopName].
func ByKey(ranking, attribute string, typ pipeline.Type) string {
	return fmt.Sprintf("%s by %s %s", ranking, typ, attribute)
}

// ByName names the list of one value, given the number that the manifest has for a [ByKey].
func ByName(number uint32, value pipeline.ID) string {
	return ByPrefix + strconv.FormatUint(uint64(number), 10) + "/" + strconv.FormatUint(uint64(value), 10)
}

// ParseByName is the inverse of [ByName].
func ParseByName(name string) (number uint32, value pipeline.ID, ok bool) {
	rest, ok := strings.CutPrefix(name, ByPrefix)
	if !ok {
		return 0, 0, false
	}
	first, second, _ := strings.Cut(rest, "/")
	n, numberErr := strconv.ParseUint(first, 10, 32)
	v, valueErr := strconv.ParseUint(second, 10, 64)
	return uint32(n), pipeline.ID(v), numberErr == nil && valueErr == nil
}
