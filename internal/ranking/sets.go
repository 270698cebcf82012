package ranking

import (
	"strconv"
	"strings"
)

// SetPrefix begins the name of a list that holds a set. All its scores are 0, so its entries
// are in order of id.
const SetPrefix = "#set/"

// SplitSet takes a set's name apart at its first slash: follows/u42 is the set of the kind
// follows that the user u42 owns. A name with no slash has no owner.
func SplitSet(set string) (kind, owner string) {
	kind, owner, _ = strings.Cut(set, "/")
	return kind, owner
}

// SetsOf begins the names of the lists that hold a user's sets, and no others. The kind follows.
func SetsOf(owner string) string { return SetPrefix + strconv.Itoa(len(owner)) + ":" + owner + "/" }

// SetName names the list that holds a set.
func SetName(set string) string {
	kind, owner := SplitSet(set)
	return SetsOf(owner) + kind
}

// SetIn is the inverse of [SetName]. It reports whether the list holds a set.
func SetIn(list string) (set string, ok bool) {
	rest, ok := strings.CutPrefix(list, SetPrefix)
	_, rest, _ = strings.Cut(rest, ":")
	slash := strings.LastIndexByte(rest, '/') // An owner may have slashes, but a kind has none.
	if !ok || slash < 0 {
		return "", false
	}
	owner, kind := rest[:slash], rest[slash+1:]
	if owner == "" {
		return kind, true
	}
	return kind + "/" + owner, true
}
